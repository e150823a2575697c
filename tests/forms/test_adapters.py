"""check_step, check_layer and check_network."""

import types

import numpy as np
import pytest

import vectorized
from reference import gamma_theta, three_layer
from tests.helpers import python
from twinprop import InputError, check_layer, check_step
from twinprop.testing import Case, check_network
from twinprop.training.networks import NETWORKS

P, X, T = Case("three-layer", (6, 5, 3)).arguments()


def loss(p):
    return three_layer.loss(p, X, T)


def stepped(p, rate=0.1):
    return [a - rate * d for a, d in zip(p, three_layer.gradient(p, X, T), strict=True)]


@pytest.mark.parametrize("rate", [1e-6, 0.1, 30])
def test_a_step_may_work_in_place_or_return(rate):
    def in_place(p):
        three_layer.step(p, three_layer.gradient(p, X, T), rate)
        return loss(p)

    assert check_step(loss, in_place, P, rate=rate)
    assert check_step(loss, lambda p: stepped(p, rate), P, rate=rate)


def test_a_step_may_do_both_or_return_its_gradient():
    def both(p):
        p.wih[:], who = stepped(p)
        return p.wih, who

    def reporting(p):
        three_layer.step(p, d := three_layer.gradient(p, X, T), 0.1)
        return d

    assert check_step(loss, both, P, rate=0.1)
    assert check_step(loss, reporting, P, rate=0.1)


def test_a_step_lost_in_rounding_is_inconclusive():
    report = check_step(loss, lambda p: stepped(p, 1e-14), P, rate=1e-14)
    assert (report.verdict, report.arrays["wih"].cause) == ("inconclusive", "rounding")


def test_the_books_rule():
    def step(p):
        three_layer.step(p, three_layer.book_direction(p, X, T), 0.1)

    report = check_step(loss, step, P, rate=0.1)
    assert [array.verdict for array in report.arrays.values()] == ["wrong", "right"]
    assert [hint.partition(": ")[2] for hint in report.hints] == [
        "look at the error passed back from the output layer."
    ]


def test_an_accumulator_that_is_never_reset():
    total = np.zeros_like(P.wih)

    def step(p):
        d = three_layer.gradient(p, X, T)
        three_layer.step(p, d._replace(wih=np.add(total, d.wih, out=total)), 0.1)

    report = check_step(loss, step, P, rate=0.1)
    assert [array.cause for array in report.arrays.values()] == ["stale", None]


def test_a_model_that_replaces_its_arrays_gets_advice_that_works():
    class Net:
        def loss(self):
            return np.sin(self.w).sum()

        def train(self):
            self.w = self.w - 0.1 * np.cos(self.w)

    net = Net()
    net.w = np.array([0.3, 2.0])
    report = check_step(lambda _: net.loss(), lambda _: net.train(), {"w": net.w}, rate=0.1)
    assert (report.verdict, report.arrays["w"].cause) == ("inconclusive", "stateful")
    assert check_step(
        lambda p: vars(net).update(p) or net.loss(),
        lambda p: vars(net).update(p) or net.train() or vars(net),
        {"w": net.w},
        rate=0.1,
    )


def test_unusable_steps():
    with pytest.raises(InputError, match="changed nothing"):
        check_step(loss, lambda p: None, P, rate=0.1)
    with pytest.raises(InputError, match="positive"):
        check_step(loss, stepped, P, rate=0)


INPUTS = tuple(np.random.default_rng(0).normal(size=shape) for shape in [(3, 4), (4, 2)])


def product_backward(x, w, upstream):
    return upstream @ w.T, x.T @ upstream


class Remembering:
    def forward(self, inputs):
        self.inputs = inputs
        return np.matmul(*inputs)

    def backward(self, upstream):
        return product_backward(*self.inputs, upstream)


@pytest.mark.parametrize(
    ("forward", "backward", "inputs"),
    [
        (lambda p: p[0] @ p[1], lambda p, up: product_backward(*p, up), INPUTS),
        (lambda x, w: x @ w, product_backward, INPUTS),
        (lambda x, w: x @ w, product_backward, {"w": INPUTS[1], "x": INPUTS[0]}),
        (lambda x, w: (x @ w, (x, w)), lambda up, cache: product_backward(*cache, up), INPUTS),
        ((layer := Remembering()).forward, layer.backward, INPUTS),
        (lambda x: (np.sin(x), x.sum()), lambda x, up: up[0] * np.cos(x) + up[1], INPUTS[0]),
        (np.sin, lambda dout, x: (dout * np.cos(x),), INPUTS[0]),
        (np.exp, lambda x, up: up * np.exp(x), INPUTS[0].astype(np.float32)),
    ],
)
def test_layers_in_their_usual_forms(forward, backward, inputs):
    assert check_layer(forward, backward, inputs)


def test_a_softmax_backward_that_ones_would_pass():
    report = check_layer(lambda x: np.exp(x) / np.exp(x).sum(), lambda x, up: 0 * up, INPUTS[0])
    assert report.arrays["inputs"].cause == "zero"


@pytest.mark.parametrize("seed", range(3))
def test_the_upstream_gradient_does_not_repeat_the_inputs(seed):
    x = np.random.default_rng(seed).uniform(-1, 1, 20)
    assert (
        check_layer(lambda x: np.maximum(x, 0), lambda x, up: up * (up > 0), x).verdict == "wrong"
    )


def test_an_upstream_gradient_that_is_ignored_or_misplaced():
    assert (
        check_layer(np.sin, lambda x, up: np.cos(x), INPUTS[0]).arrays["inputs"].cause == "upstream"
    )
    [hint] = check_layer(np.sin, lambda up, x: up * np.cos(x), INPUTS[0]).hints
    assert "arguments in another order" in hint


def matrix_gradient(p, x, y):
    kind = NETWORKS["gamma-theta"]
    return kind.from_layers(vectorized.gradient(kind.to_layers(p), x, y[:, None]))


def test_right_implementations_pass():
    assert check_network("three-layer", three_layer, examples=20)
    assert check_network("gamma-theta", matrix_gradient, batched=True, examples=20)


def test_a_failure_shrinks_to_the_smallest_case_and_replays():
    def summed(p, x, y):
        return [len(x) * g for g in matrix_gradient(p, x, y)]

    report = check_network("gamma-theta", summed, batched=True)
    assert report.case == Case("gamma-theta", (1, 1, 1, 1), batch=2)
    assert {array.cause for array in report.arrays.values()} == {"scale"}
    assert repr(report.case) in report.hints[-1]


@pytest.mark.parametrize(
    ("functions", "name", "words"),
    [
        ({"loss": lambda *a: 2 * gamma_theta.loss(*a)}, "loss", "differs from the reference"),
        ({"gradient": lambda p, x, y: p.v @ x}, "gradient", "raises"),
        ({"gradient": lambda *a: [g * np.nan for g in gamma_theta.gradient(*a)]}, "w", "NaN"),
    ],
)
def test_other_failures_are_named(functions, name, words):
    module = types.SimpleNamespace(**{"gradient": gamma_theta.gradient} | functions)
    report = check_network("gamma-theta", module)
    assert report.verdict == "wrong"
    assert words in report.arrays[name].reason


def test_grading_works_beside_a_teachers_own_reference(tmp_path):
    (tmp_path / "reference.py").write_text("def gradient(p, x, t):\n    return p\n")
    code = (
        "import reference; from twinprop.testing import check_network;"
        "print(check_network('three-layer', reference).verdict)"
    )
    assert python("-c", code, cwd=tmp_path).stdout == "wrong\n"
