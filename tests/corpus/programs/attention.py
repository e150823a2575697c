"""One head of attention, with a residual connection."""

import numpy as np

rng = np.random.default_rng(12)
x, y = rng.normal(size=(5, 4)), rng.normal(size=(5, 4))
params = {name: rng.normal(0, 0.6, (4, 4)) for name in ("query", "key", "value", "out")}


def forward(p):
    q, k, v = x @ p["query"], x @ p["key"], x @ p["value"]
    scores = q @ k.T / np.sqrt(3)
    weights = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    mixed = weights @ v
    return q, k, v, weights, mixed, x + mixed @ p["out"]


def loss(p):
    return ((forward(p)[-1] - y) ** 2).mean()


def grad(p):
    q, k, v, weights, mixed, result = forward(p)
    g_result = 2 * (result - y) / y.size
    g_out = mixed.T @ g_result
    g_mixed = g_result @ p["out"].T
    g_v = weights.T @ g_mixed
    g_weights = g_mixed @ v.T
    inner = (g_weights * weights).sum(axis=1, keepdims=True)
    g_scores = weights * (g_weights - inner)
    g_q = g_scores @ k / np.sqrt(3)
    g_k = g_scores.T @ q / np.sqrt(3)
    return {"query": x.T @ g_q, "key": x.T @ g_k, "value": x.T @ g_v, "out": g_out}
