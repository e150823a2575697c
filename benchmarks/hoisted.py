"""The reference's loops with each shared factor computed once: the rung between loops and NumPy."""

import numpy as np
from numba import njit

from reference import gamma_theta, three_layer
from reference.shapes import Array


@njit()
def _gamma_theta(
    p: gamma_theta.Parameters, x: Array, y: float, m: Array, n: Array, y_out: float
) -> gamma_theta.Parameters:
    c = (y_out - y) * (y_out * (1 - y_out))
    delta_n = c * p.gamma * (n * (1 - n))
    delta_m = np.zeros(len(m))
    for j in range(len(m)):
        for k in range(len(n)):
            delta_m[j] += delta_n[k] * p.v[j, k]
    delta_m *= m * (1 - m)
    dw, dv = _outer(x, delta_m), _outer(m, delta_n)
    return gamma_theta.Parameters(dw, -delta_m, dv, -delta_n, c * n, np.array([-c]))


@njit()
def _three_layer(
    p: three_layer.Parameters, x: Array, t: Array, h: Array, o: Array
) -> three_layer.Parameters:
    delta_o = (o - t) * (o * (1 - o))
    delta_h = np.zeros(len(h))
    for k in range(len(o)):
        for j in range(len(h)):
            delta_h[j] += delta_o[k] * p.who[k, j]
    delta_h *= h * (1 - h)
    return three_layer.Parameters(_outer(delta_h, x), _outer(delta_o, h))


@njit()
def _outer(a: Array, b: Array) -> Array:
    product = np.empty((len(a), len(b)))
    for i in range(len(a)):
        for j in range(len(b)):
            product[i, j] = a[i] * b[j]
    return product


BACKWARD = {"gamma-theta": _gamma_theta, "three-layer": _three_layer}
