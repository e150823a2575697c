"""Training programs as people write them, and a way to check their source."""

import textwrap

from twinprop import check_training

XOR = """\
import numpy as np
X, y = np.array([[0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1]]), np.array([[0], [1], [1], [0]])
A, B = np.random.randn(3, 4), np.random.randn(4, 1)
for n in range(10**9):
    h = np.tanh(X @ A)
    out = 1 / (1 + np.exp(-h @ B))
    miss = y - out
    if n % 1000 == 0:
        print("error", np.abs(miss).mean())
    top = miss * out * (1 - out)
    low = top @ B.T * (1 - h**2)
    B = B + h.T @ top
    A = A + X.T @ low
"""

# Its update is left open, as UPDATE, in terms of each parameter p and its gradient g.
SOFTMAX = """\
import numpy as np
rng = np.random.default_rng()
X, y = rng.normal(size=(24, 3)), np.arange(24) % 3
P = {"W": rng.normal(size=(3, 5)), "b": np.zeros(5), "V": rng.normal(size=(5, 3)), "c": np.zeros(3)}
m, v = ({k: np.zeros_like(p) for k, p in P.items()} for _ in "mv")
rate, t = 0.05, 0
while True:
    for batch in rng.permutation(24).reshape(4, 6):
        t += 1
        h = np.maximum(0, X[batch] @ P["W"] + P["b"])
        e = np.exp(h @ P["V"] + P["c"])
        d = e / e.sum(1, keepdims=True)
        loss = -np.log(d[range(6), y[batch]]).mean()
        d[range(6), y[batch]] -= 1
        back = d @ P["V"].T * (h > 0)
        G = {"W": X[batch].T @ back, "b": back.sum(0), "V": h.T @ d, "c": d.sum(0)}
        for k, g in G.items():
            p = P[k]
UPDATE
"""


def softmax(update="p -= rate * g"):
    return SOFTMAX.replace("UPDATE", textwrap.indent(update.replace("; ", "\n"), " " * 12))


def spoiled(source, old, new):
    assert source.count(old) == 1
    return source.replace(old, new)


def check(folder, source, *arguments, name="train.py", **options):
    options.setdefault("seconds", 20)
    (folder / name).write_text(source)
    return check_training(folder / name, *arguments, **options)
