"""A forward and a backward function for each layer, joined by caches."""

import numpy as np

rng = np.random.default_rng(14)
data, labels = rng.normal(size=(6, 4)), rng.integers(0, 3, 6)
params = [rng.normal(size=shape) for shape in ((4, 5), (5,), (5, 3), (3,))]


def affine_forward(x, w, b):
    return x @ w + b, (x, w)


def affine_backward(dout, cache):
    x, w = cache
    dx = dout @ w.T
    dw = x.T @ dout
    db = dout.sum(axis=0)
    return dx, dw, db


def swish_forward(x):
    gate = 1 / (1 + np.exp(-x))
    return x * gate, (x, gate)


def swish_backward(dout, cache):
    x, gate = cache
    local = gate + x * gate * (1 - gate)
    return dout * local


def entropy_forward(scores):
    chances = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    return -np.log(chances[np.arange(6), labels]).mean(), chances


def entropy_backward(chances):
    hot = np.eye(3)[labels]
    return (chances - hot) / len(labels)


def network(p):
    a, first = affine_forward(data, p[0], p[1])
    h, second = swish_forward(a)
    scores, third = affine_forward(h, p[2], p[3])
    value, chances = entropy_forward(scores)
    return value, (first, second, third, chances)


def loss(p):
    return network(p)[0]


def grad(p):
    first, second, third, chances = network(p)[1]
    dscores = entropy_backward(chances)
    dh, dw2, db2 = affine_backward(dscores, third)
    da = swish_backward(dh, second)
    _, dw1, db1 = affine_backward(da, first)
    return [dw1, db1, dw2, db2]
