"""The loops against the matrices, to rounding."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

import vectorized
from tests.helpers import LOOPS, assert_close
from twinprop.networks.engines import ENGINES
from twinprop.networks.networks import NETWORKS
from twinprop.testing import cases, layer_stacks
from vectorized import blocked

from .proofs import loops_match_matrices


@pytest.mark.parametrize("network", NETWORKS)
@given(data=st.data())
def test_loops_and_matrices_give_the_same_activations_loss_and_gradient(network, data):
    loops_match_matrices(LOOPS[network], data.draw(cases(network)))


@given(layer_stacks(), st.sampled_from([vectorized.gradient, vectorized.book_direction]))
def test_the_gradient_of_a_batch_is_the_mean_over_its_samples(stack, direction):
    layers, x, y = stack
    total = vectorized.gradient(layers, x, y)
    vectorized.step(total, total, 1.0)
    for t in range(len(x)):
        vectorized.step(total, direction(layers, x[t : t + 1], y[t : t + 1]), -1 / len(x))
    assert_close(direction(layers, x, y), total, 1e-11)


@pytest.mark.parametrize("engine", ["numpy", "blocked"], ids=["matrices", "kernel"])
@pytest.mark.parametrize("network", NETWORKS)
@given(data=st.data(), rate=st.floats(0.01, 2))
def test_training_makes_the_same_steps_as_the_loops(engine, network, data, rate):
    kind, (p, x, y) = NETWORKS[network], data.draw(cases(network, batched=True)).arguments()
    rule = data.draw(st.sampled_from(kind.rules))
    arguments = kind, kind.to_layers(p), x, y.reshape(len(x), -1), rate, rule
    assert_close(ENGINES[engine](*arguments), ENGINES["reference"](*arguments))


@given(
    layer_stacks(), st.floats(0.01, 2), st.sampled_from(["gradient", "book"]), st.integers(1, 10)
)
def test_blocks_of_any_length_make_the_same_steps_as_single_samples(stack, rate, rule, block):
    layers, x, y = stack
    before = copy.deepcopy(stack)
    expected = ENGINES["numpy"](None, layers, x, y, rate, rule)
    assert_close(blocked.sgd(layers, x, y, rate, rule=rule, block=block), expected)
    assert_close(stack, before, 0)
