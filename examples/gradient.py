"""A loss and its gradient. Run it, or try: twinprop check examples/gradient.py"""

import numpy as np

from twinprop import check_gradient

rng = np.random.default_rng(0)
x, y = rng.normal(size=(8, 5)), rng.normal(size=(8, 3))
params = {
    "W1": rng.normal(size=(5, 6)),
    "b1": rng.normal(size=6),
    "W2": rng.normal(size=(6, 3)),
    "b2": rng.normal(size=3),
}


def forward(p):
    h = np.tanh(x @ p["W1"] + p["b1"])
    return h, h @ p["W2"] + p["b2"] - y


def loss(p):
    return (forward(p)[1] ** 2).sum() / (2 * len(x))


def grad(p, fixed=False):
    h, error = forward(p)
    back = error @ p["W2"].T * (1 - h**2)
    return {
        "W1": x.T @ back / len(x),
        "b1": back.mean(axis=0) if fixed else back.sum(axis=0),  # the bug
        "W2": h.T @ error / len(x),
        "b2": error.mean(axis=0),
    }


if __name__ == "__main__":
    print(check_gradient(loss, grad, params))
    print("\nFixed:", check_gradient(loss, lambda p: grad(p, fixed=True), params).verdict)
