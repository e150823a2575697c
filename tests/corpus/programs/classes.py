"""Layer objects that remember their forward pass."""

import numpy as np

rng = np.random.default_rng(4)
x, y = rng.normal(size=(6, 4)), rng.normal(size=(6, 3))
shapes = {"W1": (4, 5), "b1": (5,), "gain": (5,), "W2": (5, 3), "b2": (3,)}
params = {name: rng.normal(size=shape) for name, shape in shapes.items()}


class Dense:
    def __init__(self, W, b):
        self.W, self.b = W, b

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, up):
        self.dW = self.x.T @ up
        self.db = up.sum(axis=0)
        return up @ self.W.T


class Tanh:
    def forward(self, x):
        self.out = np.tanh(x)
        return self.out

    def backward(self, up):
        return up * (1 - self.out**2)


class Norm:
    def __init__(self, gain):
        self.gain = gain

    def forward(self, x):
        self.std = np.sqrt(x.var(axis=1, keepdims=True) + 1e-5)
        self.unit = (x - x.mean(axis=1, keepdims=True)) / self.std
        return self.unit * self.gain

    def backward(self, up):
        self.dgain = (up * self.unit).sum(axis=0)
        dunit = up * self.gain
        along = (dunit * self.unit).mean(axis=1, keepdims=True)
        centred = dunit - dunit.mean(axis=1, keepdims=True)
        return (centred - self.unit * along) / self.std


def run(p):
    layers = [Dense(p["W1"], p["b1"]), Norm(p["gain"]), Tanh(), Dense(p["W2"], p["b2"])]
    out = x
    for layer in layers:
        out = layer.forward(out)
    return layers, out


def loss(p):
    return ((run(p)[1] - y) ** 2).sum() / len(x)


def grad(p):
    layers, out = run(p)
    up = 2 * (out - y) / len(x)
    for layer in reversed(layers):
        up = layer.backward(up)
    first, norm, _, last = layers
    return {"W1": first.dW, "b1": first.db, "gain": norm.dgain, "W2": last.dW, "b2": last.db}
