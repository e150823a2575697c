"""Layers that invite a false verdict, each as it should be and with a slip."""

import numpy as np
import pytest

from tests.premises import differences, is_true, judge, matches, normal, sigmoid
from twinprop import check_gradient, check_layer

NOT_RIGHT = ("wrong", "inconclusive")


class Dense:
    def __init__(self, slip):
        self.slip, self.W, self.b = slip, normal(4, 3), normal(3)

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b


class TwoSquares:
    def __init__(self, slip):
        self.slip, self.U, self.V = slip, normal(4, 4, seed=1) / 2, normal(4, 4, seed=2) / 2

    def forward(self, x):
        self.x, self.h = x, np.tanh(x @ self.U)
        return self.h @ self.V

    def gradients(self, dy):
        dz = dy @ self.V.T * (1 - self.h**2)
        return dz @ self.U.T, (3 if self.slip else 1) * self.x.T @ dz, self.h.T @ dy


def test_upstream_left_out_under_an_unlisted_name():
    class Tanh:
        def __init__(self, slip):
            self.slip = slip

        def forward(self, x):
            self.t = np.tanh(x)
            return self.t

        def backward(self, d):
            return 1 - self.t**2 if self.slip else d * (1 - self.t**2)

    judge(Tanh, normal(5, 4), bad=NOT_RIGHT)


def test_returned_gradient_of_a_scalar_weight():
    class PReLU:
        def __init__(self, slip):
            self.slip, self.alpha = slip, 0.25

        def forward(self, x):
            self.x = x
            return np.where(x > 0, x, self.alpha * x)

        def backward(self, dy):
            part = np.maximum(self.x, 0) if self.slip else np.minimum(self.x, 0)
            return dy * np.where(self.x > 0, 1, self.alpha), (dy * part).sum()

    judge(PReLU, normal(5, 4), "alpha", lambda _, result: result[1])


def test_scalar_input_with_an_unsummed_gradient():
    x, dy = normal(5, 4), normal(5, 4, seed=1)

    def forward(x, alpha):
        return np.where(x > 0, x, alpha * x)

    def sound(dy, x, alpha):
        return dy * np.where(x > 0, 1, alpha), (dy * np.minimum(x, 0)).sum()

    def slipped(dy, x, alpha):
        return dy * np.where(x > 0, 1, alpha), dy * np.minimum(x, 0)

    true = differences(lambda a: (dy * forward(x, a)).sum(), 0.25)
    assert matches(sound(dy, x, 0.25)[1], true) and not matches(slipped(dy, x, 0.25)[1], true)
    assert check_layer(forward, sound, (x, 0.25)).verdict == "right"
    assert check_layer(forward, slipped, (x, 0.25)).verdict in NOT_RIGHT


def test_buffer_that_is_right_only_on_the_first_pass():
    class Layer(Dense):
        dx = None

        def backward(self, dy):
            if self.dx is None or not self.slip:
                self.dx = np.zeros_like(self.x)
            for j in range(3):
                self.dx += np.outer(dy[:, j], self.W[:, j])
            self.dW, self.db = self.x.T @ dy, dy.sum(0)
            return self.dx

    def second_pass(layer, _):
        layer.forward(layer.x)
        return layer.backward(normal(5, 3, seed=9))

    judge(Layer, normal(5, 4), claim=second_pass, bad=NOT_RIGHT)


def test_weights_that_the_instance_does_not_hold():
    params, x, dy = {"W": normal(4, 3)}, normal(5, 4), normal(5, 3)

    def forward(x):
        return x @ params["W"]

    def sound(dy, x):
        return dy @ params["W"].T, x.T @ dy

    def slipped(dy, x):
        return dy @ params["W"].T, -x.T @ dy

    true = differences(lambda w: (dy * (x @ w)).sum(), params["W"])
    assert matches(sound(dy, x)[1], true) and not matches(slipped(dy, x)[1], true)
    assert check_layer(forward, sound, x).verdict == "right"
    assert check_layer(forward, slipped, x).verdict in NOT_RIGHT


def test_weight_typed_as_whole_numbers():
    class Layer(Dense):
        def __init__(self, slip):
            super().__init__(slip)
            self.W = np.array([[1, 2, 0], [3, -1, 1], [0, 2, 2], [1, 1, -2]])

        def backward(self, dy):
            self.dW, self.db = (-1 if self.slip else 1) * self.x.T @ dy, dy.sum(0)
            return dy @ self.W.T

    judge(Layer, normal(5, 4), "W", lambda layer, _: layer.dW, NOT_RIGHT)


def hidden_by_its_start(Layer, name, elsewhere):
    """The slip is invisible at the usual start, as with an array of ones, which twinprop moves."""

    def moved(slip):
        layer = Layer(slip)
        setattr(layer, name, elsewhere)
        return layer

    x = normal(5, 4)
    assert is_true(lambda: moved(False), x, None, lambda _, dx: dx)
    assert not is_true(lambda: moved(True), x, None, lambda _, dx: dx)
    assert check_layer(Layer(False), x).verdict == "right"
    assert check_layer(Layer(True), x).verdict == "wrong"


def test_gain_that_starts_at_one():
    class Swish:
        def __init__(self, slip):
            self.slip, self.beta = slip, 1.0

        def forward(self, x):
            self.x, self.s = x, sigmoid(self.beta * x)
            return x * self.s

        def backward(self, dy):
            q = self.x * self.s * (1 - self.s)
            self.dbeta = (dy * q * self.x).sum()
            return dy * (self.s + (q if self.slip else self.beta * q))

    hidden_by_its_start(Swish, "beta", 0.8)


def test_second_upstream_gradient_dropped():
    class Cell:
        def __init__(self, slip):
            self.slip = slip

        def forward(self, x):
            self.f, self.g = sigmoid(x), np.tanh(x)
            self.c = self.f * self.g
            return np.tanh(self.c), self.c

        def backward(self, dh, dc):
            total = dh * (1 - np.tanh(self.c) ** 2) + (0 if self.slip else dc)
            return total * (self.c * (1 - self.f) + self.f * (1 - self.g**2))

    judge(Cell, normal(5, 4))


@pytest.mark.parametrize("name", ["{}_bar", "dC_d{}", "{}_err", "grads"])
def test_gradient_under_an_unlisted_name(name):
    class Layer(TwoSquares):
        def backward(self, dy):
            dx, dU, dV = self.gradients(dy)
            named = {name.format("U"): dU, name.format("V"): dV}
            vars(self).update({"grads": [dU, dV]} if name == "grads" else named)
            return dx

    def claim(layer, _):
        return layer.grads[0] if name == "grads" else getattr(layer, name.format("U"))

    judge(Layer, normal(5, 4), "U", claim, NOT_RIGHT)


def test_gradient_forgotten():
    class Layer(Dense):
        def __init__(self, slip):
            super().__init__(slip)
            self.dW = self.db = None

        def backward(self, dy):
            self.dW = self.x.T @ dy
            if not self.slip:
                self.db = dy.sum(0)
            return dy @ self.W.T

    judge(Layer, normal(5, 4), "b", lambda layer, _: layer.db, NOT_RIGHT)


def test_update_at_a_rate_with_no_known_name():
    class Layer(Dense):
        def backward(self, dy):
            dx = dy @ self.W.T
            self.W += (0.1 if self.slip else -0.1) * self.x.T @ dy  # the slip climbs
            self.b -= 0.1 * dy.sum(0)
            return dx

    judge(Layer, normal(5, 4), "W", lambda layer, _: (normal(4, 3) - layer.W) / 0.1, NOT_RIGHT)


def held_constant(loss, gradient, params, key, spelled):
    """A gradient that is returned and never looked at must not pass. Refusing it is fine."""
    true = differences(lambda v: loss(params | {key: v}), params[key])
    assert matches(gradient(params, key, False)[key], true)
    assert not matches(gradient(params, spelled, True)[spelled], true)
    assert check_gradient(loss, lambda p: gradient(p, key, False), params).verdict == "right"
    try:
        report = check_gradient(loss, lambda p: gradient(p, spelled, True), params)
    except ValueError:
        return
    assert report.verdict in NOT_RIGHT, str(report)


def test_number_held_constant_though_it_has_a_gradient():
    x, y = normal(9, 3), normal(9)

    def loss(p):
        return ((x @ p["w"] + p["b"] - y) ** 2).mean()

    def gradient(p, key, slip):
        e = 2 * (x @ p["w"] + p["b"] - y)
        return {"dw": x.T @ e / 9, key: e.sum() if slip else e.mean()}

    held_constant(loss, gradient, {"w": normal(3), "b": 0.5}, "b", "dbias")


def test_gradients_returned_last_to_first():
    class Layer(TwoSquares):
        def backward(self, dy):
            dx, dU, dV = self.gradients(dy)
            return dV, dU, dx

    judge(Layer, normal(5, 4), "U", lambda _, result: result[1], NOT_RIGHT)


class MeanDense(Dense):
    """It divides by the batch size, as many courses do. The slip does so for one weight only."""

    def backward(self, dy):
        self.dW, self.db = self.x.T @ dy / len(dy), dy.sum(0) if self.slip else dy.mean(0)
        return dy @ self.W.T


def test_backward_that_divides_by_the_batch():
    assert is_true(lambda: MeanDense(False), normal(5, 4), "W", lambda layer, _: 5 * layer.dW)
    judge(MeanDense, normal(5, 4), "b", lambda layer, _: 5 * layer.db)


def fills(Layer, make, read):
    x, dy = normal(5, 4), normal(5, 3)
    true = differences(lambda w: (dy * (x @ w)).sum(), normal(4, 3))
    for slip in False, True:
        (layer := Layer(slip)).forward(x)
        layer.backward(dy, given := make())
        assert matches(read(given), true) != slip
    assert check_layer(Layer(False), x).verdict == "right"
    assert check_layer(Layer(True), x).verdict == "wrong"


def test_backward_that_fills_a_dict():
    class Layer(Dense):
        def backward(self, dy, grads):
            grads["W"], grads["b"] = (3 if self.slip else 1) * self.x.T @ dy, dy.sum(0)
            return dy @ self.W.T

    fills(Layer, dict, lambda grads: grads["W"])


def blames_only(Layer, weight):
    x = normal(5, 4)
    assert is_true(lambda: Layer(True), x, None, lambda _, result: result[1])
    judge(Layer, x, weight, lambda _, result: result[0])
    report = check_layer(Layer(True), x)
    assert report.arrays[weight].verdict == "wrong"
    assert report.arrays["inputs"].verdict != "wrong", str(report)


def test_unsummed_gradient_spares_the_input():
    class PReLU:
        def __init__(self, slip):
            self.slip, self.alpha = slip, np.full(4, 0.25)

        def forward(self, x):
            self.x = x
            return np.where(x > 0, x, self.alpha * x)

        def backward(self, dy):
            dalpha = dy * np.minimum(self.x, 0)
            return dalpha if self.slip else dalpha.sum(0), dy * np.where(self.x > 0, 1, self.alpha)

    blames_only(PReLU, "alpha")


def test_a_forward_pass_that_adds_into_its_bias_does_not_pass():
    class Layer:
        def __init__(self):
            self.W, self.biases = normal(4, 3), normal(3)

        def forward(self, x):
            self.x, out = x, self.biases
            out += x @ self.W
            return out

        def backward(self, up):
            self.dW = np.outer(self.x, up)
            return self.W @ up

    report = check_layer(Layer(), normal(4))
    assert not report and "is a copy missing" in report.arrays["biases"].reason
    assert check_layer(Layer(), normal(4), constant="biases")


@pytest.mark.parametrize(("divisor", "verdict"), [(5, "right"), (4, "wrong")])
def test_a_loss_may_ignore_an_upstream_gradient_that_it_need_not_be_given(divisor, verdict):
    class Loss:
        def forward(self, scores, labels):
            self.p = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
            self.t = np.eye(4)[labels]
            return -(self.t * np.log(self.p)).sum() / 5

        def backward(self, dout=1):
            return (self.p - self.t) / divisor

    assert check_layer(Loss(), normal(5, 4), np.arange(5) % 4).verdict == verdict
