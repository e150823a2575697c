"""A gated recurrent unit, with a tape of tuples."""

import numpy as np

rng = np.random.default_rng(11)
xs, target = rng.normal(size=(3, 2, 4)), rng.normal(size=(2, 4))
params = {name: rng.normal(0, 0.5, (4, 4)) for name in ("Wz", "Uz", "Wr", "Ur", "Wc", "Uc")}


def sigmoid(a):
    return 1 / (1 + np.exp(-a))


def run(p):
    h, tape = np.full((2, 4), 0.3), []
    for x in xs:
        z = sigmoid(x @ p["Wz"] + h @ p["Uz"])
        r = sigmoid(x @ p["Wr"] + h @ p["Ur"])
        c = np.tanh(x @ p["Wc"] + (r * h) @ p["Uc"])
        tape.append((x, h, z, r, c))
        h = (1 - z) * h + z * c
    return h, tape


def loss(p):
    return 0.5 * np.sum((run(p)[0] - target) ** 2)


def grad(p):
    last, tape = run(p)
    g = {name: np.zeros((4, 4)) for name in p}
    dh = last - target
    for x, h, z, r, c in reversed(tape):
        dc = dh * z * (1 - c**2)
        dz = dh * (c - h) * z * (1 - z)
        dgated = dc @ p["Uc"].T
        dr = dgated * h * r * (1 - r)
        g["Wc"] += x.T @ dc
        g["Uc"] += (r * h).T @ dc
        g["Wz"] += x.T @ dz
        g["Uz"] += h.T @ dz
        g["Wr"] += x.T @ dr
        g["Ur"] += h.T @ dr
        dh = dh * (1 - z) + dgated * r + dz @ p["Uz"].T + dr @ p["Ur"].T
    return g
