"""The two ways in which a network's loops are put to the test, and how close they must come."""

import numpy as np

import vectorized
from reference import three_layer
from reference.differences import central_differences
from tests.helpers import assert_close
from twinprop.networks.networks import NETWORKS

# By formula (34), a step of 1e-5 errs by 1e-11 times the loss or its third derivative, and here
# those stay well under 100.
DIFFERENCE_ERROR = 1e-9


def assert_slopes(derived, measured):
    for found, slope in zip(derived, measured, strict=True):
        np.testing.assert_allclose(found, slope, rtol=0, atol=DIFFERENCE_ERROR, strict=True)


def loops_match_differences(loops, case):
    p, x, y = case.arguments()
    measured = central_differences(lambda p: loops.loss(p, x, y), p)
    assert_slopes(loops.gradient(p, x, y), measured)


def loops_match_matrices(loops, case):
    kind, (p, x, y) = NETWORKS[case.network], case.arguments()
    layers, xs, ys = kind.to_layers(p), x[None], np.reshape(y, (1, -1))
    activations = [a[0] for a in vectorized.forward(layers, xs)]
    assert_close([np.atleast_1d(a) for a in loops.forward(p, x)], activations)
    assert_close(loops.loss(p, x, y), vectorized.loss(layers, xs, ys))
    for name in {"gradient", "book_direction"} & set(vars(loops)):
        expected = kind.from_layers(getattr(vectorized, name)(layers, xs, ys))
        assert_close(getattr(loops, name)(p, x, y), expected)


def cross_entropy(p, x, t):
    """With o = σ(z), this is -Σ [t ln o + (1 - t) ln(1 - o)], without the rounding in 1 - o."""
    h, _ = three_layer.forward(p, x)
    z = p.who @ h
    return (np.logaddexp(0, z) - t * z).sum()
