"""Both twins against mpmath, whose differences are exact to far beyond float64."""

import mpmath
import numpy as np
import pytest

import vectorized
from tests.helpers import LOOPS, assert_close
from twinprop.networks.networks import NETWORKS
from twinprop.testing import Case


@pytest.mark.parametrize(
    "case",
    [Case("gamma-theta", (4, 3, 2, 1)), Case("three-layer", (4, 3, 2))],
    ids=lambda case: case.network,
)
def test_both_twins_match_fifty_digit_derivatives_to_fourteen_digits(case):
    kind, (p, x, y) = NETWORKS[case.network], case.arguments()

    def loss(value, n, index):
        q = [array.astype(object) for array in p]
        q[n][index], a = value, [mpmath.mpf(pixel) for pixel in x]
        for weights, thresholds in kind.to_layers(q):
            z = np.array(a) @ weights - (0 if thresholds is None else thresholds)
            a = [1 / (1 + mpmath.exp(-total)) for total in z]
        return ((np.array(a) - y) ** 2).sum() / 2

    exact = [np.zeros(array.shape) for array in p]
    with mpmath.workdps(50):
        for n, array in enumerate(p):
            for i in np.ndindex(array.shape):
                exact[n][i] = mpmath.diff(lambda v, n=n, i=i: loss(v, n, i), array[i])
    assert_close(LOOPS[case.network].gradient(p, x, y), exact, 1e-14)
    matrices = vectorized.gradient(kind.to_layers(p), x[None], np.reshape(y, (1, -1)))
    assert_close(kind.from_layers(matrices), exact, 1e-14)
