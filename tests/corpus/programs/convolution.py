"""A convolution along a signal, by slices, with a softplus and a mean over time."""

import numpy as np

rng = np.random.default_rng(16)
signal, goal = rng.normal(size=(8, 2)), rng.normal(size=3)
params = {"kernel": rng.normal(0, 0.5, (3, 2, 4)), "bias": rng.normal(size=4)}
params["head"] = rng.normal(size=(4, 3))


class Model:
    def __init__(self, p):
        self.kernel, self.bias, self.head = p["kernel"], p["bias"], p["head"]

    def forward(self):
        self.pre = np.zeros((6, 4)) + self.bias
        for tap in range(3):
            self.pre += signal[tap : tap + 6] @ self.kernel[tap]
        self.pooled = np.log1p(np.exp(self.pre)).mean(axis=0)
        self.miss = self.pooled @ self.head - goal
        return np.log(np.cosh(self.miss)).sum()

    def backward(self):
        pull = np.tanh(self.miss)
        head = np.outer(self.pooled, pull)
        pooled = self.head @ pull
        gate = 1 / (1 + np.exp(-self.pre))
        pre = gate * pooled / 6
        kernel = np.zeros_like(self.kernel)
        for tap in range(3):
            kernel[tap] = signal[tap : tap + 6].T @ pre
        return {"kernel": kernel, "bias": pre.sum(axis=0), "head": head}


def loss(p):
    return Model(p).forward()


def grad(p):
    model = Model(p)
    model.forward()
    return model.backward()
