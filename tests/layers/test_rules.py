"""The rules by which a layer is read: roles from behaviour, and nothing left out."""

import numpy as np
import pytest

from tests.premises import normal
from twinprop import InputError, check_layer

pytestmark = pytest.mark.usefixtures("no_lines")
X = normal(5, 4)


class Gated:
    """It has two weights of one shape. `keep` puts its three gradients somewhere."""

    def __init__(self, keep, factor=1):
        self.U, self.V = normal(4, 3, seed=1), normal(4, 3, seed=2)
        self.keep, self.factor = keep, factor

    def forward(self, x):
        self.x, self.h, self.g = x, np.tanh(x @ self.U), x @ self.V
        return self.h * self.g

    def backward(self, dy):
        da, dg = dy * self.g * (1 - self.h**2), dy * self.h
        dx = da @ self.U.T + dg @ self.V.T
        return self.keep(self, dx, self.factor * self.x.T @ da, self.x.T @ dg)


def stored_as(pattern):
    def keep(layer, dx, dU, dV):
        vars(layer).update({pattern.format("U"): dU, pattern.format("V"): dV})
        return dx

    return keep


SPELLINGS = {
    **{name: stored_as(name) for name in ("d{}", "{}_bar", "dC_d{}", "{}_err", "partial_{}")},
    "in a list": lambda layer, dx, dU, dV: setattr(layer, "slopes", [dV, dU]) or dx,
    "returned": lambda layer, dx, dU, dV: (dx, dU, dV),
    "returned last to first": lambda layer, dx, dU, dV: (dV, dU, dx),
    "returned under other names": lambda layer, dx, dU, dV: {"in": dx, "gate": dV, "main": dU},
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_gradient_is_found_wherever_it_is_put(spelling):
    assert list(check_layer(Gated(SPELLINGS[spelling]), X).require().arrays) == ["inputs", "U", "V"]
    assert check_layer(Gated(SPELLINGS[spelling], 3), X).named("wrong") == ["U"]


def test_gradients_in_one_flat_vector_are_not_passed_unseen():
    layer = Gated(lambda layer, dx, dU, dV: (dx, np.append(dU, dV)))
    assert check_layer(layer, X).verdict == "inconclusive"


def test_swapped_names_and_a_right_temporary_excuse_nothing():
    def swapped(layer, dx, dU, dV):
        layer.dU, layer.dV = dV, dU
        return dx

    def beside(layer, dx, dU, dV):
        layer.temporary, layer.dU, layer.dV = dU, -dU, dV
        return dx

    assert check_layer(Gated(swapped), X).arrays["U"].cause == "swapped"
    assert check_layer(Gated(beside), X).arrays["U"].cause == "sign"


def stepping(first, second, store=False):
    def keep(layer, dx, dU, dV):
        if store:
            layer.dU, layer.dV = dU, dV
        layer.U, layer.V = layer.U - first * dU, layer.V - second * dV
        return dx

    return keep


@pytest.mark.parametrize("store", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        (0.03, 0.03, "right"),
        (0.03, 0.06, "inconclusive"),
        (-0.03, 0.03, "wrong"),
        (-1, -1, "inconclusive"),
    ],
)
def test_one_positive_rate_must_explain_every_update(first, second, verdict, store):
    report = check_layer(Gated(stepping(first, second, store)), X)
    assert report.verdict == verdict
    assert store or not report or "at the rate 0.03." in report.hints[0]


@pytest.mark.parametrize(("kept", "verdict"), [(0.9, "right"), (1, "wrong")])
def test_momentum_is_no_fault_but_a_total_that_is_never_cleared_is(kept, verdict):
    def keep(layer, dx, dU, dV):
        layer.u, layer.v = kept * layer.u + dU, kept * layer.v + dV
        return stepping(0.1, 0.1)(layer, dx, layer.u, layer.v)

    layer = Gated(keep)
    layer.u, layer.v = np.zeros((2, 4, 3))
    assert check_layer(layer, X).verdict == verdict


@pytest.mark.parametrize(("divisor", "verdict"), [(5, "right"), (4, "wrong"), (3, "wrong")])
def test_only_the_batch_size_is_a_convention(divisor, verdict):
    layer = Gated(lambda layer, dx, dU, dV: (dx, dU / divisor, dV / divisor))
    assert check_layer(layer, X).verdict == verdict


def test_a_penalty_is_not_called_wrong():
    layer = Gated(lambda layer, dx, dU, dV: stored_as("d{}")(layer, dx, dU + 0.01 * layer.U, dV))
    assert "penalty" in check_layer(layer, X).arrays["U"].reason
    assert check_layer(layer, X).verdict == "inconclusive"


class Positioned(Gated):
    def __init__(self):
        super().__init__(stored_as("d{}"))
        self.pe, self.mask, self.eps = normal(5, 4, seed=3), np.tri(5, 3), 1e-3

    def forward(self, x):
        return super().forward(x + self.pe) * self.mask + self.eps

    def backward(self, dy):
        return super().backward(dy * self.mask)


def test_an_array_with_no_gradient_must_be_named_as_constant():
    assert check_layer(Positioned(), X).named("inconclusive") == ["pe"]
    assert check_layer(Positioned(), X, constant=("pe",))
    with pytest.raises(InputError, match="constant names 'PE', but there is only"):
        check_layer(Positioned(), X, constant=("PE",))


def test_a_lone_weight_and_a_functions_last_input_need_gradients_too():
    assert check_layer(Gated(lambda layer, dx, *_: dx), X).named("inconclusive") == ["U", "V"]
    report = check_layer(
        lambda x, w, b: x @ w + b,
        lambda up, x, w, b: (up @ w.T, x.T @ up),
        (X, normal(4, 3), normal(3)),
    )
    assert report.named("inconclusive") == ["inputs[2]"]


@pytest.mark.parametrize("name", ["d", "e", "x", "y", "a", "z", "value", "out", "eta", "signal"])
def test_no_name_excuses_a_forgotten_upstream_gradient(name):
    def layer(factor):
        source = f"def backward(self, {name}): return {factor} * (1 - self.t**2)"
        exec(source, methods := {})

        class Tanh:
            backward = methods["backward"]

            def forward(self, x):
                self.t = np.tanh(x)
                return self.t

        return Tanh()

    assert check_layer(layer(name), X)
    assert not check_layer(layer("1"), X)


def test_a_slope_in_terms_of_the_output_is_not_called_wrong():
    assert check_layer(np.tanh, lambda x: 1 - x**2, X).verdict == "inconclusive"
    assert check_layer(np.tanh, lambda output: 1 - output**2, X)


@pytest.mark.parametrize(
    ("method", "verdict"), [("describe", "wrong"), ("update", "inconclusive"), ("reset", "right")]
)
def test_a_buffer_that_only_another_method_could_reset(method, verdict):
    class Square:
        dx = 0

        def forward(self, x):
            self.x = x
            return x**2

        def backward(self, dy):
            self.dx = self.dx + 2 * self.x * dy
            return self.dx

    setattr(Square, method, lambda self: setattr(self, "dx", 0))
    assert check_layer(Square(), X).verdict == verdict


def test_settings_and_scalars_as_arguments():
    class Learner(Gated):
        def backward(self, dy, step, momentum):
            self.keep = stepping(step * (1 + momentum), step)
            return super().backward(dy)

    assert check_layer(Learner(None), X)
    assert check_layer(Learner(None, -1), X).verdict == "wrong"
    assert check_layer(lambda a, b: a * b, lambda dout, a, b: (dout * b, dout * a), 2.0, 3.0)


def test_a_loss_that_takes_its_targets_under_another_name():
    class SquaredError:
        def forward(self, scores, y_true):
            self.scores = scores
            return ((scores - y_true) ** 2).sum()

        def backward(self, labels):
            return 2 * (self.scores - labels)

    assert check_layer(SquaredError(), X, X**2)


def test_a_right_temporary_beside_a_gradient_under_an_unlisted_name():
    def keep(layer, dx, dU, dV):
        layer.temporary, layer.U_bar, layer.V_bar = dU, 3 * dU, dV
        return dx

    assert check_layer(Gated(keep), X).named("inconclusive") == ["U_bar"]


@pytest.mark.parametrize(("factor", "verdict"), [(1, "right"), (2, "inconclusive")])
def test_an_inputs_gradient_that_is_stored_under_an_unlisted_name(factor, verdict):
    def keep(layer, dx, dU, dV):
        layer.back, layer.dU, layer.dV = factor * dx, dU, dV

    assert check_layer(Gated(keep), X).arrays["inputs"].verdict == verdict


@pytest.mark.parametrize(("sign", "verdict"), [(1, "right"), (-1, "inconclusive")])
def test_a_wrong_sign_is_not_taken_for_the_gradient_of_the_targets(sign, verdict):
    report = check_layer(
        lambda p, q: ((p - q) ** 2).sum(), lambda p, q: sign * 2 * (p - q), X, X**2
    )
    assert report.verdict == verdict


@pytest.mark.parametrize(("factor", "verdict"), [(2, "right"), (1, "wrong")])
def test_a_loss_that_also_returns_its_predictions(factor, verdict):
    class SquaredError:
        def forward(self, scores, targets):
            return ((scores - targets) ** 2).sum(), np.exp(scores)

        def compute_gradients(self, scores, targets):
            return factor * (scores - targets)

    assert check_layer(SquaredError(), X, X**2).verdict == verdict
