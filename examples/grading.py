"""Grade a three-layer network. The bug: the error goes back without the output's derivative."""

import numpy as np

from twinprop.testing import check_network


def submission(p, x, t, fixed=False):
    wih, who = p
    h = 1 / (1 + np.exp(-wih @ x))
    o = 1 / (1 + np.exp(-who @ h))
    delta = (o - t) * o * (1 - o)
    back = who.T @ (delta if fixed else o - t)  # the bug
    return np.outer(back * h * (1 - h), x), np.outer(delta, h)


print(check_network("three-layer", submission))
print("\nFixed:", check_network("three-layer", lambda *a: submission(*a, fixed=True)).verdict)
