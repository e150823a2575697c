"""Each twin against finite differences, and the twins against each other."""

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vectorized
from tests.helpers import LOOPS, assert_close
from twinprop import assert_gradient, check_gradient
from twinprop.networks.engines import ENGINES
from twinprop.networks.loops import interpreted
from twinprop.networks.networks import NETWORKS
from twinprop.testing import Case, cases, layer_stacks

either = st.sampled_from(list(NETWORKS))


def loops_match_differences(loops, case):
    p, x, y = case.arguments()
    assert_gradient(lambda p: loops.loss(p, x, y), lambda p: loops.gradient(p, x, y), p)


def loops_match_matrices(loops, case):
    kind, (p, x, y) = NETWORKS[case.network], case.arguments()
    layers, xs, ys = kind.to_layers(p), x[None], np.reshape(y, (1, -1))
    activations = [a[0] for a in vectorized.forward(layers, xs)]
    assert_close([np.atleast_1d(a) for a in loops.forward(p, x)], activations)
    assert_close(loops.loss(p, x, y), vectorized.loss(layers, xs, ys))
    for name in {"gradient", "book_direction"} & set(vars(loops)):
        expected = kind.from_layers(getattr(vectorized, name)(layers, xs, ys))
        assert_close(getattr(loops, name)(p, x, y), expected)


@pytest.mark.parametrize("check", [loops_match_differences, loops_match_matrices])
@pytest.mark.parametrize("network", NETWORKS)
@given(data=st.data())
def test_loops(check, network, data):
    check(LOOPS[network], data.draw(cases(network)))


@given(layer_stacks())
def test_matrices_match_differences(stack):
    layers, x, y = stack
    assert_gradient(
        lambda p: vectorized.loss(p, x, y), lambda p: vectorized.gradient(p, x, y), layers
    )


@given(layer_stacks(), st.sampled_from([vectorized.gradient, vectorized.book_direction]))
def test_a_batch_is_the_mean_of_its_samples(stack, direction):
    layers, x, y = stack
    total = vectorized.gradient(layers, x, y)
    vectorized.step(total, total, 1.0)
    for t in range(len(x)):
        vectorized.step(total, direction(layers, x[t : t + 1], y[t : t + 1]), -1 / len(x))
    assert_close(direction(layers, x, y), total, 1e-11)


@pytest.mark.parametrize("engine", ["numpy", "blocked"])
@given(either.flatmap(lambda network: cases(network, batched=True)), st.floats(0.01, 2), st.data())
def test_trajectories_match_the_loops(engine, case, rate, data):
    kind, (p, x, y) = NETWORKS[case.network], case.arguments()
    rule = data.draw(st.sampled_from(kind.rules))
    arguments = kind, kind.to_layers(p), x, y.reshape(len(x), -1), rate, rule
    assert_close(ENGINES[engine](*arguments), ENGINES["reference"](*arguments))


@given(cases("three-layer"))
def test_each_half_of_the_books_rule_is_the_gradient_of_another_loss(case):
    loops, (p, x, t) = LOOPS["three-layer"], case.arguments()

    def cross_entropy(p):
        o = loops.forward(p, x)[1]
        return -(t * np.log(o) + (1 - t) * np.log(1 - o)).sum()

    def verdicts(loss):
        report = check_gradient(loss, lambda p: loops.book_direction(p, x, t), copy.deepcopy(p))
        return [array.verdict for array in report.arrays.values()]

    assert verdicts(lambda p: loops.loss(p, x, t)) == ["wrong", "right"]
    assert verdicts(cross_entropy) == ["right", "wrong"]


# For each derivative: the line as it stands, with its sign flipped, and with a factor dropped.
TERMS = {
    "dtheta_3": ("= -c  #", "= c  #", "= -(y_out - y)  #"),
    "dtheta_2": ("[k] = -c * gamma[k]", "[k] = c * gamma[k]", "[k] = -c"),
    "dgamma": ("= c * n[k]", "= -c * n[k]", "= c"),
    "dv": ("gamma[k] * m[j]", "gamma[k] * -m[j]", "m[j]"),
    "dtheta_1": ("+= -c * gamma[k]", "+= c * gamma[k]", "+= -c"),
    "dw": ("(1 - m[j])) * x[i]", "(1 - m[j])) * -x[i]", "1) * x[i]"),
}
NOT_ZEROED = (
    "dw = np.zeros((len(x), len(m)))",
    "dw = globals().setdefault('dw', np.zeros(p.w.shape))",
)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [(name, old, new) for name, (old, *news) in TERMS.items() for new in news]
    + [("dw", *NOT_ZEROED)],
)
def test_a_planted_bug_fails_the_properties(name, old, new):
    def edit(source):
        assert source.count(old) == 1
        return source.replace(old, new)

    loops, case = interpreted(LOOPS["gamma-theta"], edit), Case("gamma-theta", (4, 3, 2, 1))
    with pytest.raises(AssertionError) as failure:
        loops_match_differences(loops, case)
    arrays = failure.value.args[0].arrays.values()
    assert [array.name for array in arrays if array.verdict == "wrong"] == [name[1:]]
    with pytest.raises(AssertionError):
        loops_match_matrices(loops, case)
