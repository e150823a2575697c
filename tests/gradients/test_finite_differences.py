"""Both twins against the literal loop of reference/differences.py, entry by entry.

The checker takes no part here. `cases` and `layer_stacks` only draw the numbers.
"""

import numpy as np
import pytest
from hypothesis import given

import vectorized
from reference import gamma_theta, three_layer
from reference.differences import central_differences
from twinprop.testing import Case, cases, layer_stacks

from .proofs import assert_slopes, cross_entropy, loops_match_differences


@given(cases("gamma-theta"))
def test_gamma_theta_loops_give_the_slope_of_their_loss(case):
    loops_match_differences(gamma_theta, case)


@given(cases("three-layer"))
def test_three_layer_loops_give_the_slope_of_their_loss(case):
    loops_match_differences(three_layer, case)


def test_each_of_the_12849_published_derivatives_is_the_slope_on_a_real_digit(bundled):
    rng = np.random.default_rng(0)
    # The published start is all positive and gives a dw near 1e-5, where an error could hide.
    shapes = (784, 16), 16, (16, 16), 16, 16, 1
    p = gamma_theta.Parameters(*(rng.uniform(-0.3, 0.3, shape) for shape in shapes))
    x, y = bundled.train.pixels[0] / 255, 1.0
    measured = central_differences(lambda p: gamma_theta.loss(p, x, y), p)
    assert_slopes(gamma_theta.gradient(p, x, y), measured)


@given(layer_stacks())
def test_matrices_give_the_slope_of_their_loss_at_any_depth_and_batch_size(stack):
    layers, x, y = stack

    def arrays_of(layers):
        return [array for layer in layers for array in layer if array is not None]

    def loss(arrays):
        rest = iter(arrays)
        moved = [
            vectorized.Layer(next(rest), None if thresholds is None else next(rest))
            for _, thresholds in layers
        ]
        return vectorized.loss(moved, x, y)

    measured = central_differences(loss, arrays_of(layers))
    assert_slopes(arrays_of(vectorized.gradient(layers, x, y)), measured)


@given(cases("three-layer"))
def test_the_books_rule_descends_squared_error_in_who_but_cross_entropy_in_wih(case):
    p, x, t = case.arguments()
    book = three_layer.book_direction(p, x, t)
    _, who_slope = central_differences(lambda p: three_layer.loss(p, x, t), p)
    wih_slope, _ = central_differences(lambda p: cross_entropy(p, x, t), p)
    assert_slopes(book, [wih_slope, who_slope])


@pytest.mark.parametrize("h", [1e-1, 1e-2])
def test_a_tenth_of_the_step_leaves_a_hundredth_of_the_error(h):
    assert largest_error(h) / largest_error(h / 10) == pytest.approx(100, rel=0.05)


def test_a_step_that_is_too_small_loses_to_rounding():
    assert largest_error(1e-11) > 1000 * largest_error(1e-5)


def largest_error(h):
    p, x, y = Case("gamma-theta", (3, 2, 2, 1)).arguments()
    measured = central_differences(lambda p: gamma_theta.loss(p, x, y), p, h)
    pairs = zip(gamma_theta.gradient(p, x, y), measured, strict=True)
    return max(np.abs(derived - slope).max() for derived, slope in pairs)
