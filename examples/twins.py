"""From loops to matrices in three steps, each held against the loops. The bug: a wrong axis."""

import math

import numpy as np

from twinprop import check_twins


def loops(x, centres):
    """The distance from each point to each centre."""
    out = np.zeros((len(x), len(centres)))
    for n in range(len(x)):
        for k in range(len(centres)):
            for i in range(x.shape[1]):
                out[n, k] += (x[n, i] - centres[k, i]) ** 2
            out[n, k] = math.sqrt(out[n, k])
    return out


def by_rows(x, centres):
    return [np.sqrt(((row - centres) ** 2).sum(axis=1)) for row in x]


def broadcast(x, centres, fixed=False):
    return np.sqrt(((x[:, None] - centres) ** 2).sum(axis=2 if fixed else 1))  # the bug


def expanded(x, centres):
    """|x - c|² = |x|² - 2 x·c + |c|², which rounds worse and is right all the same."""
    return np.sqrt((x**2).sum(axis=1)[:, None] - 2 * x @ centres.T + (centres**2).sum(axis=1))


shapes = ("n i", "k i")
print(check_twins(loops, broadcast, shapes=shapes), end="\n\n")

rng = np.random.default_rng(0)
points = rng.normal(size=(100, 20)), rng.normal(size=(10, 20))
steps = {"by rows": by_rows, "broadcast": lambda *a: broadcast(*a, True), "expanded": expanded}
for name, step in steps.items():
    slow, fast = check_twins(loops, step, *points).require().seconds
    print(f"{name}: {slow / fast:.0f} times as fast as the loops")
print("\nFixed:", check_twins(loops, steps["broadcast"], shapes=shapes).verdict)
