"""A layer. The bug: backward returns the local derivative, which an upstream of ones would pass."""

import numpy as np

from twinprop import check_layer


def softplus(x):
    return np.logaddexp(0, x)


def backward(x, upstream):
    return 1 / (1 + np.exp(-x))  # the bug


def fixed_backward(x, upstream):
    return upstream / (1 + np.exp(-x))


x = np.random.default_rng(0).normal(size=(4, 5))
print(check_layer(softplus, backward, x))
print("\nFixed:", check_layer(softplus, fixed_backward, x).verdict)
