"""Any depth in one loop, with helpers for the activation."""

from itertools import pairwise

import numpy as np

rng = np.random.default_rng(3)
sizes = [4, 5, 5, 3]
x, target = rng.normal(size=(4, 1)), rng.random((3, 1))
params = {
    "weights": [rng.normal(size=(b, a)) for a, b in pairwise(sizes)],
    "biases": [rng.normal(size=(b, 1)) for b in sizes[1:]],
}


def squash(z):
    return 1 / (1 + np.exp(-z))


def squash_slope(z):
    s = squash(z)
    return s * (1 - s)


def forward(p):
    sums, outputs = [], [x]
    for w, b in zip(p["weights"], p["biases"], strict=True):
        sums.append(w @ outputs[-1] + b)
        outputs.append(squash(sums[-1]))
    return sums, outputs


def loss(p):
    return ((forward(p)[1][-1] - target) ** 2).sum() / 2


def grad(p):
    sums, outputs = forward(p)
    dw, db = [None] * 3, [None] * 3
    error = outputs[-1] - target
    for n in (2, 1, 0):
        delta = error * squash_slope(sums[n])
        dw[n] = delta @ outputs[n].T
        db[n] = delta.copy()
        error = p["weights"][n].T @ delta
    return {"weights": dw, "biases": db}
