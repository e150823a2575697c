"""The three-layer network, classically 784-200-10, one scalar at a time.

i counts inputs, j hidden units and k outputs. There are no thresholds.
Numbers in brackets are the formulas of docs/derivation.md.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from .shapes import Array, shapes
from .sigmoid import sigmoid


class Parameters(NamedTuple):
    wih: Array
    who: Array


AXES = {"wih": "ji", "who": "kj"}


@shapes(p=AXES, x="i")
@njit()
def forward(p: Parameters, x: Array) -> tuple[Array, Array]:
    """Return the activations h and o."""
    wih, who = p
    h = np.zeros(len(wih))
    o = np.zeros(len(who))

    for j in range(len(h)):
        z = 0.0
        for i in range(len(x)):
            z += wih[j, i] * x[i]
        h[j] = sigmoid(z)  # (15)

    for k in range(len(o)):
        z = 0.0
        for j in range(len(h)):
            z += who[k, j] * h[j]
        o[k] = sigmoid(z)  # (16)

    return h, o


@shapes(p=AXES, x="i", targets="k")
def loss(p: Parameters, x: Array, targets: Array) -> float:
    """Return half the summed squared error."""
    _, o = forward(p, x)
    return _squared_error(targets, o)


@njit()
def _squared_error(t: Array, o: Array) -> float:
    total = 0.0
    for k in range(len(o)):
        total += 0.5 * (t[k] - o[k]) ** 2  # (17)
    return total


@shapes(p=AXES, x="i", targets="k")
def gradient(p: Parameters, x: Array, targets: Array) -> Parameters:
    """Return the true gradient of `loss`."""
    h, o = forward(p, x)
    return _backward(p, x, targets, h, o, book=False)


@shapes(p=AXES, x="i", targets="k")
def book_direction(p: Parameters, x: Array, targets: Array) -> Parameters:
    """Return the book's update, signed like a gradient so that `step` serves both."""
    h, o = forward(p, x)
    return _backward(p, x, targets, h, o, book=True)


@njit()
def _backward(p: Parameters, x: Array, t: Array, h: Array, o: Array, book: bool) -> Parameters:
    who = p.who
    dwih = np.zeros((len(h), len(x)))
    dwho = np.zeros((len(o), len(h)))

    for k in range(len(o)):
        for j in range(len(h)):
            dwho[k, j] = (o[k] - t[k]) * (o[k] * (1 - o[k])) * h[j]  # (18)

    for j in range(len(h)):
        b = 0.0
        for k in range(len(o)):
            if book:
                b += who[k, j] * (o[k] - t[k])  # (21)
            else:
                b += who[k, j] * (o[k] - t[k]) * (o[k] * (1 - o[k]))  # (19)
        for i in range(len(x)):
            dwih[j, i] = b * (h[j] * (1 - h[j])) * x[i]  # (20)

    return Parameters(dwih, dwho)


@shapes(p=AXES, d=AXES, rate="")
@njit()
def step(p: Parameters, d: Parameters, rate: float) -> None:
    """Formula (14), in place."""
    wih, who = p
    dwih, dwho = d

    for j in range(wih.shape[0]):
        for i in range(wih.shape[1]):
            wih[j, i] -= rate * dwih[j, i]

    for k in range(who.shape[0]):
        for j in range(who.shape[1]):
            who[k, j] -= rate * dwho[k, j]
