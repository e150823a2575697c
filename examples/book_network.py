"""The 784-200-10 network in its published form: a class that updates inline, and has no loss.

`twinprop check examples/book_network.py` shows that the book's rule is no gradient: it passes the
error back without the output's slope. The network learns all the same.
"""

import numpy as np

from twinprop import read_data


class Network:
    def __init__(self, inputs, hidden, outputs, rate):
        rng = np.random.default_rng(0)
        self.wih = rng.normal(0, hidden**-0.5, (hidden, inputs))
        self.who = rng.normal(0, outputs**-0.5, (outputs, hidden))
        self.rate = rate
        self.squash = lambda z: 1 / (1 + np.exp(-z))

    def train(self, row, wanted):
        x, t = np.array(row, ndmin=2).T, np.array(wanted, ndmin=2).T
        h = self.squash(self.wih @ x)
        o = self.squash(self.who @ h)
        miss = t - o
        blame = self.who.T @ miss
        self.who += self.rate * (miss * o * (1 - o)) @ h.T
        self.wih += self.rate * (blame * h * (1 - h)) @ x.T


digits = read_data().train
network = Network(784, 200, 10, 0.1)
for pixels, label in zip(digits.pixels, digits.required_labels(), strict=True):
    wanted = np.full(10, 0.01)
    wanted[label] = 0.99
    network.train(pixels / 255 * 0.99 + 0.01, wanted)
