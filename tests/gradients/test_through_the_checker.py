"""Both twins under twinprop's checker, which measures its own error bars."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

import vectorized
from reference import gamma_theta, three_layer
from tests.helpers import LOOPS
from twinprop import Model, assert_gradient, check_gradient
from twinprop.networks.networks import NETWORKS
from twinprop.networks.recipe import make_recipe
from twinprop.testing import cases, layer_stacks

from .proofs import cross_entropy


@pytest.mark.parametrize("network", NETWORKS)
@given(data=st.data())
def test_the_checker_calls_the_loops_right(network, data):
    loops, (p, x, y) = LOOPS[network], data.draw(cases(network)).arguments()
    assert_gradient(lambda p: loops.loss(p, x, y), lambda p: loops.gradient(p, x, y), p)


@given(layer_stacks())
def test_the_checker_calls_the_matrices_right(stack):
    layers, x, y = stack
    assert_gradient(
        lambda p: vectorized.loss(p, x, y), lambda p: vectorized.gradient(p, x, y), layers
    )


@given(cases("three-layer"))
def test_the_books_rule_is_the_gradient_of_neither_loss_alone(case):
    p, x, t = case.arguments()

    def verdicts(loss):
        report = check_gradient(loss, three_layer.book_direction, copy.deepcopy(p), (x, t))
        return {name: array.verdict for name, array in report.arrays.items()}

    assert verdicts(three_layer.loss) == {"wih": "wrong", "who": "right"}
    assert verdicts(cross_entropy) == {"wih": "right", "who": "wrong"}


def check_gamma_theta(bundled, every_entry=False, **settings):
    model = Model.start(make_recipe("gamma-theta", 784, **settings))
    p, x = gamma_theta.Parameters(**model.arrays), model.inputs(bundled.train.pixels[0])
    return check_gradient(
        gamma_theta.loss, gamma_theta.gradient, p, (x, 1.0), every_entry=every_entry
    )


def test_the_checker_calls_the_published_size_right_on_a_real_digit(bundled):
    check_gamma_theta(bundled).require()


@pytest.mark.parametrize("seed", range(5))
def test_a_saturated_start_is_never_called_right(bundled, seed):
    w = check_gamma_theta(bundled, start_rand_max=1, seed=seed).arrays["w"]
    assert w.verdict == "inconclusive"
    assert "saturated" in w.reason
