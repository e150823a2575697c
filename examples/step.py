"""A class that only has train(). The bug: a layer is updated before the error passes through."""

import numpy as np

from twinprop import check_step


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


class Network:
    def __init__(self, fixed):
        rng = np.random.default_rng(0)
        self.W1, self.W2 = rng.normal(size=(6, 4)), rng.normal(size=(3, 6))
        self.fixed = fixed

    def loss(self, x, t):
        return ((sigmoid(self.W2 @ sigmoid(self.W1 @ x)) - t) ** 2).sum() / 2

    def train(self, x, t, rate):
        h = sigmoid(self.W1 @ x)
        o = sigmoid(self.W2 @ h)
        delta, before = (o - t) * o * (1 - o), self.W2.copy()
        self.W2 -= rate * np.outer(delta, h)
        back = delta @ (before if self.fixed else self.W2)  # the bug
        self.W1 -= rate * np.outer(back * h * (1 - h), x)


def check(net):
    x, t = np.array([0.5, -1.0, 0.3, 0.8]), np.array([0.0, 1.0, 0.0])
    params = {"W1": net.W1, "W2": net.W2}
    return check_step(lambda _: net.loss(x, t), lambda _: net.train(x, t, 0.1), params, rate=0.1)


print(check(Network(fixed=False)))
print("\nFixed:", check(Network(fixed=True)).verdict)
