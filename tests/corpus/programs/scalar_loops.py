"""One number at a time."""

import math

import numpy as np

rng = np.random.default_rng(6)
x, t = rng.normal(size=4), rng.random(2)
params = {
    "w": rng.normal(size=(4, 3)),
    "a": rng.normal(size=3),
    "v": rng.normal(size=(3, 2)),
    "b": rng.normal(size=2),
}


def forward(p):
    h, o = np.zeros(3), np.zeros(2)
    for j in range(3):
        z = sum(x[i] * p["w"][i, j] for i in range(4)) - p["a"][j]
        h[j] = 1 / (1 + math.exp(-z))
    for k in range(2):
        z = sum(h[j] * p["v"][j, k] for j in range(3)) - p["b"][k]
        o[k] = 1 / (1 + math.exp(-z))
    return h, o


def loss(p):
    return ((forward(p)[1] - t) ** 2).sum() / 2


def grad(p):
    h, o = forward(p)
    dw, da, dv, db = np.zeros((4, 3)), np.zeros(3), np.zeros((3, 2)), np.zeros(2)
    back = np.zeros(3)
    for k in range(2):
        c = (o[k] - t[k]) * o[k] * (1 - o[k])
        db[k] = -c
        for j in range(3):
            dv[j, k] = c * h[j]
            back[j] += c * p["v"][j, k]
    for j in range(3):
        e = back[j] * h[j] * (1 - h[j])
        da[j] = -e
        for i in range(4):
            dw[i, j] = e * x[i]
    return {"w": dw, "a": da, "v": dv, "b": db}
