"""A recurrent cell, with sums over time."""

import numpy as np

rng = np.random.default_rng(5)
T = 4
xs, ys = rng.normal(size=(T, 3)), rng.normal(size=(T, 2))
shapes = {"U": (5, 3), "W": (5, 5), "b": (5,), "V": (2, 5)}
params = {name: rng.normal(0, 0.5, shape) for name, shape in shapes.items()}


def forward(p):
    hs, outs = {-1: np.zeros(5)}, {}
    for t in range(T):
        hs[t] = np.tanh(p["U"] @ xs[t] + p["W"] @ hs[t - 1] + p["b"])
        outs[t] = p["V"] @ hs[t]
    return hs, outs


def loss(p):
    outs = forward(p)[1]
    return sum(((outs[t] - ys[t]) ** 2).sum() for t in range(T)) / 2


def grad(p):
    hs, outs = forward(p)
    dU, dW, db, dV = (np.zeros(shape) for shape in shapes.values())
    later = np.zeros(5)
    for t in reversed(range(T)):
        dout = outs[t] - ys[t]
        dV += np.outer(dout, hs[t])
        dh = p["V"].T @ dout + later
        dz = dh * (1 - hs[t] ** 2)
        db += dz
        dU += np.outer(dz, xs[t])
        dW += np.outer(dz, hs[t - 1])
        later = p["W"].T @ dz
    return {"U": dU, "W": dW, "b": db, "V": dV}
