"""The gamma-theta network, classically 784-16-16-1, one scalar at a time.

i counts inputs, j the first hidden layer and k the second. Thresholds are subtracted.
Numbers in brackets are the formulas of docs/derivation.md.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from .shapes import Array, shapes
from .sigmoid import sigmoid


class Parameters(NamedTuple):
    w: Array
    theta_1: Array
    v: Array
    theta_2: Array
    gamma: Array
    theta_3: Array


AXES = {"w": "ij", "theta_1": "j", "v": "jk", "theta_2": "k", "gamma": "k", "theta_3": "1"}


@shapes(p=AXES, x="i")
@njit()
def forward(p: Parameters, x: Array) -> tuple[Array, Array, float]:
    """Return the activations m, n and y_out."""
    w, theta_1, v, theta_2, gamma, theta_3 = p
    m = np.zeros(len(theta_1))
    n = np.zeros(len(theta_2))

    for j in range(len(m)):
        z = 0.0
        for i in range(len(x)):
            z += x[i] * w[i, j]
        m[j] = sigmoid(z - theta_1[j])  # (3)

    for k in range(len(n)):
        z = 0.0
        for j in range(len(m)):
            z += m[j] * v[j, k]
        n[k] = sigmoid(z - theta_2[k])  # (4)

    z = 0.0
    for k in range(len(n)):
        z += n[k] * gamma[k]
    y_out = sigmoid(z - theta_3[0])  # (5)

    return m, n, y_out


@shapes(p=AXES, x="i", y="")
def loss(p: Parameters, x: Array, y: float) -> float:
    """Return half the squared error."""
    _, _, y_out = forward(p, x)
    return 0.5 * (y_out - y) ** 2  # (6)


@shapes(p=AXES, x="i", y="", m="j", n="k", y_out="")
@njit()
def backward(p: Parameters, x: Array, y: float, m: Array, n: Array, y_out: float) -> Parameters:
    """Return the six derivatives, with the published loop nests and order of factors."""
    v, gamma = p.v, p.gamma
    dw = np.zeros((len(x), len(m)))  # dw and dtheta_1 are sums, so they must start at zero.
    dtheta_1 = np.zeros(len(m))
    dv = np.zeros((len(m), len(n)))
    dtheta_2 = np.zeros(len(n))
    dgamma = np.zeros(len(n))
    dtheta_3 = np.zeros(1)

    c = (y_out - y) * (y_out * (1 - y_out))  # (7)

    dtheta_3[0] = -c  # (8)

    for k in range(len(n)):
        dtheta_2[k] = -c * gamma[k] * (n[k] * (1 - n[k]))  # (9)
        dgamma[k] = c * n[k]  # (10)

    for j in range(len(m)):
        for k in range(len(n)):
            dv[j, k] = c * (n[k] * (1 - n[k])) * gamma[k] * m[j]  # (11)
            # (12)
            dtheta_1[j] += -c * gamma[k] * (n[k] * (1 - n[k])) * v[j, k] * (m[j] * (1 - m[j]))

    # (13). The sum over k is redone for every i: being literal is this file's job.
    for i in range(len(x)):
        for j in range(len(m)):
            for k in range(len(n)):
                dw[i, j] += (
                    c * gamma[k] * (n[k] * (1 - n[k])) * v[j, k] * (m[j] * (1 - m[j])) * x[i]
                )

    return Parameters(dw, dtheta_1, dv, dtheta_2, dgamma, dtheta_3)


def gradient(p: Parameters, x: Array, y: float) -> Parameters:
    """Run forward, then backward."""
    m, n, y_out = forward(p, x)
    return backward(p, x, y, m, n, y_out)


@shapes(p=AXES, d=AXES, rate="")
@njit()
def step(p: Parameters, d: Parameters, rate: float) -> None:
    """Formula (14), in place. The published name of `rate` is study_step."""
    w, theta_1, v, theta_2, gamma, theta_3 = p
    dw, dtheta_1, dv, dtheta_2, dgamma, dtheta_3 = d

    for i in range(len(w)):
        for j in range(len(theta_1)):
            w[i, j] -= rate * dw[i, j]

    for j in range(len(theta_1)):
        theta_1[j] -= rate * dtheta_1[j]
        for k in range(len(theta_2)):
            v[j, k] -= rate * dv[j, k]

    for k in range(len(theta_2)):
        theta_2[k] -= rate * dtheta_2[k]
        gamma[k] -= rate * dgamma[k]

    theta_3[0] -= rate * dtheta_3[0]
