"""One function returns the loss and the gradients."""

import numpy as np

rng = np.random.default_rng(1)
X, y, reg = rng.normal(size=(7, 5)), rng.integers(0, 4, 7), 0.05
params = {
    "W1": rng.normal(size=(5, 6)),
    "b1": rng.normal(size=6),
    "W2": rng.normal(size=(6, 4)),
    "b2": rng.normal(size=4),
}


def both(p):
    W1, b1, W2, b2 = p["W1"], p["b1"], p["W2"], p["b2"]
    N = len(X)
    z = X @ W1 + b1
    h = np.maximum(0, z)
    scores = h @ W2 + b2
    e = np.exp(scores - scores.max(axis=1, keepdims=True))
    probs = e / e.sum(axis=1, keepdims=True)
    value = -np.log(probs[np.arange(N), y]).mean() + reg * ((W1**2).sum() + (W2**2).sum())
    grads = {}
    dscores = probs.copy()
    dscores[np.arange(N), y] -= 1
    dscores /= N
    grads["W2"] = h.T @ dscores + 2 * reg * W2
    grads["b2"] = dscores.sum(axis=0)
    dh = dscores @ W2.T
    dz = dh * (z > 0)
    grads["W1"] = X.T @ dz + 2 * reg * W1
    grads["b1"] = dz.sum(axis=0)
    return value, grads


def loss(p):
    return both(p)[0]


def grad(p):
    return both(p)[1]
