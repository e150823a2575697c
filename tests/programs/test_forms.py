"""The many shapes of a training program. Each is right as it is, and wrong with one slip."""

import json

import numpy as np
import pytest

from twinprop import check_training

from .programs import XOR, check, spoiled

NEURONS = """\
import math, random
net = [[{"w": [random.gauss(0, 1) for _ in range(3)]} for _ in range(n)] for n in (2, 1)]
def forward(row):
    for layer in net:
        for unit in layer:
            unit["x"] = row + [1]
            unit["out"] = math.tanh(sum(w * x for w, x in zip(unit["w"], unit["x"])))
        row = [unit["out"] for unit in layer]
    return row[0]
for epoch in range(1000):
    for *row, target in [0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]:
        top = net[1][0]
        top["delta"] = (target - forward(row)) * (1 - top["out"] ** 2)
        for j, unit in enumerate(net[0]):
            unit["delta"] = top["w"][j] * top["delta"] * (1 - unit["out"] ** 2)
        for unit in net[0] + net[1]:
            for i, x in enumerate(unit["x"]):
                unit["w"][i] += 0.1 * unit["delta"] * x
"""
RECURRENT = """\
import numpy as np
text, h = np.arange(400) * 7 % 5, np.zeros(6)
U, W, V = (0.01 * np.random.randn(*shape) for shape in [(5, 6), (6, 6), (6, 5)])
for at in range(0, 390, 4):
    hs, ps, loss = [h], [], 0
    for t in range(4):
        hs.append(np.tanh(U[text[at + t]] + hs[-1] @ W))
        ps.append(np.exp(hs[-1] @ V) / np.exp(hs[-1] @ V).sum())
        loss -= np.log(ps[-1][text[at + t + 1]])
    dU, dW, dV, later = 0 * U, 0 * W, 0 * V, np.zeros(6)
    for t in reversed(range(4)):
        dy = ps[t] - np.eye(5)[text[at + t + 1]]
        dz = (V @ dy + later) * (1 - hs[t + 1] ** 2)
        dV += np.outer(hs[t + 1], dy)
        dW += np.outer(hs[t], dz)
        dU[text[at + t]] += dz
        later = W @ dz
    U, W, V, h = U - 0.1 * dU, W - 0.1 * dW, V - 0.1 * dV, hs[-1]
"""
DROPOUT = """\
import numpy as np
def batches():
    while True:
        x = np.random.randn(8, 3).astype("f")
        yield x, x[:, :1] * x[:, 1:2]
def main():
    A, B, data = np.random.randn(3, 6).astype("f"), np.random.randn(6, 1).astype("f"), batches()
    def hidden(x):
        return np.tanh(x @ A)
    for step in range(1000):
        x, y = next(data)
        h, mask = hidden(x), np.random.rand(8, 6) < 0.7
        error = -y + (h * mask) @ B
        back = error @ B.T * mask * (1 - h * h)
        A, B = A - 0.01 * x.T @ back, B - 0.01 * (h * mask).T @ error
main()
"""
LINE = """\
points, m, c = [(1, 3), (2, 5.5), (4, 9)], 0, 0
for epoch in range(100):
    dm = dc = 0
    for x, y in points:
        dm += -2 * x * (y - (m * x + c))
        dc += -2 * (y - (m * x + c))
    m, c = m - 0.02 * dm, c - 0.02 * dc
"""
TORCH = """\
import torch
x, y, A, B = torch.randn(8, 3), torch.randn(8, 2), torch.randn(3, 4), torch.randn(4, 2)
for step in range(500):
    h = torch.tanh(x @ A)
    loss = ((h @ B - y) ** 2).sum()
    back = (h @ B - y) @ B.T * (1 - h * h)
    B -= 0.01 * h.T @ (h @ B - y)
    A.sub_(0.01 * x.T @ back)
"""
RESCALED = spoiled(
    XOR,
    "A, B =",
    "X = X + 0.5\nfor i in range(4):\n    X[i] = (X[i] - 0.2) / np.linalg.norm(X[i])\nA, B =",
)


@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        (NEURONS, 'top["w"][j]', 'top["w"][0]'),
        (RECURRENT, "W @ dz", "dz @ W"),
        (DROPOUT, "B.T * mask", "B.T"),
        (LINE, "-2 * x *", "-2 *"),
        (TORCH, "1 - h * h", "1 - h"),
        (RESCALED, "1 - h**2", "h"),
    ],
    ids=["neurons", "recurrent", "dropout", "line", "torch", "rescaled"],
)
def test_right_as_it_is_and_wrong_with_a_slip(tmp_path, source, old, new):
    if "torch" in source:
        pytest.importorskip("torch")
    report = check(tmp_path, source)
    assert report.verdict == "right", report
    assert check(tmp_path, spoiled(source, old, new)).verdict == "wrong"


def test_a_lone_number(tmp_path):
    source = "w = 0.5\nfor n in range(20):\n    w -= 0.01 * (w * 2 - 0.8) * 2\n"
    assert check(tmp_path, source).training.parameters == ("w",)


def test_a_notebook(tmp_path):
    head, loop = spoiled(XOR, "1 - h**2", "1 - h").split("for n in")
    sources = ["%matplotlib inline\n!echo ran\n" + head, "%%bash\nls", "%%time\nfor n in" + loop]
    cells = [{"cell_type": "markdown", "source": ["# XOR"]}]
    cells += [{"cell_type": "code", "source": source} for source in sources]
    line = check(tmp_path, json.dumps({"cells": cells}), name="xor.ipynb").lines[0]
    assert (line.file, line.number) == (f"{tmp_path / 'xor.ipynb'}, cell 4", 9)
    assert line.text.startswith("low =")


class Net:
    def __init__(self, power):
        rng = np.random.default_rng(0)
        self.power, self.layers = power, [rng.normal(size=(3, 5)), rng.normal(size=(5, 2))]
        self.__rate, self.m, self.v, self.t = 0.01, [0, 0], [0, 0], 0

    def fit(self, x, y, epochs=10**9):
        for _ in range(epochs):
            for start in range(0, len(x), 4):
                self.step(x[start : start + 4], y[start : start + 4], self.__rate)

    def step(self, x, y, rate=0.01):
        h = np.tanh(x @ self.layers[0])
        error = h @ self.layers[1] - y
        back = error @ self.layers[1].T * (1 - h**self.power)
        self.t += 1
        for n, g in enumerate([x.T @ back, h.T @ error]):
            self.m[n] = 0.9 * self.m[n] + 0.1 * g
            self.v[n] = 0.999 * self.v[n] + 0.001 * g * g
            m, v = self.m[n] / (1 - 0.9**self.t), self.v[n] / (1 - 0.999**self.t)
            self.layers[n] -= rate * m / (np.sqrt(v) + 1e-8)


@pytest.mark.parametrize("method", ["fit", "step"])
@pytest.mark.parametrize(("power", "verdict"), [(2, "right"), (1, "wrong")])
def test_a_method_that_loops_or_takes_one_step(method, power, verdict):
    net, rng = Net(power), np.random.default_rng(1)
    x, y = rng.normal(size=(12, 3)), rng.normal(size=(12, 2))
    report = check_training(getattr(net, method), x, y)
    assert (report.verdict, report.training.rule) == (verdict, "Adam")
    assert net.t == 0 and all(map(np.array_equal, net.layers, Net(power).layers, strict=True))


def test_single_weights_that_one_sample_saturates_are_still_parameters(tmp_path):
    source = """\
import numpy as np
a, b, c, d, e, f = 1.8, 0.4, 1.0, 2.2, 1.9, -1.0
for epoch in range(100):
    for x, y in (-2, 1), (25, 0), (17, 0), (-15, 1):
        g, h = 1 / (1 + np.exp(-a * x - b)), 1 / (1 + np.exp(-c * x - d))
        miss = e * g + f * h - y
        dg, dh = miss * e * g * (1 - g), miss * f * h * (1 - h)
        a, b, c, d = a - 0.1 * dg * x, b - 0.1 * dg, c - 0.1 * dh * x, d - 0.1 * dh
        e, f = e - 0.1 * miss * g, f - 0.1 * miss * h
"""
    report = check(tmp_path, source)
    assert report and report.training.parameters == tuple("abcdef")


def test_float32_tensors_that_keep_their_gradients_between_steps(tmp_path, torch):
    source = """\
import torch
X, y = torch.randn(64, 4), torch.randn(64, 1)
w = torch.randn(4, 1, requires_grad=True)
for epoch in range(30):
    loss = ((X @ w - y).tanh() ** 2).mean()
    loss.backward()
    with torch.no_grad():
        w -= 0.1 * w.grad
        w.grad.zero_()
"""
    assert check(tmp_path, source)
