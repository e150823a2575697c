"""Lists of floats and comprehensions, with no NumPy at all."""

import math
import random

random.seed(15)
inputs, wanted = [0.5, -1.1, 0.8], [0.2, 0.9]
params = {
    "hidden": [[random.gauss(0, 1) for _ in range(3)] for _ in range(4)],
    "output": [[random.gauss(0, 1) for _ in range(4)] for _ in range(2)],
}


def dot(u, v):
    return sum(a * b for a, b in zip(u, v, strict=True))


def predict(p):
    middle = [math.tanh(dot(row, inputs)) for row in p["hidden"]]
    final = [1 / (1 + math.exp(-dot(row, middle))) for row in p["output"]]
    return middle, final


def loss(p):
    return sum((o - t) ** 2 for o, t in zip(predict(p)[1], wanted, strict=True)) / 2


def grad(p):
    middle, final = predict(p)
    misses = [o - t for o, t in zip(final, wanted, strict=True)]
    signals = [miss * o * (1 - o) for miss, o in zip(misses, final, strict=True)]
    for_output = [[signal * m for m in middle] for signal in signals]
    shares = [sum(signals[k] * p["output"][k][j] for k in range(2)) for j in range(4)]
    inner = [share * (1 - m**2) for share, m in zip(shares, middle, strict=True)]
    for_hidden = [[signal * x for x in inputs] for signal in inner]
    return {"hidden": for_hidden, "output": for_output}
