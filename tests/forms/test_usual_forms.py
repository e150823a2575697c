"""The first call that a person would try, on code as courses and libraries write it."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

import twinprop
from twinprop import InputError, check_autodiff, check_gradient, check_layer

pytestmark = pytest.mark.usefixtures("reseed")
rng = np.random.default_rng(0)


both_ways = pytest.mark.parametrize("factor, verdict", [(1, "right"), (3, "wrong")])


class Dense:
    def __init__(self, factor):
        self.W, self.b, self.factor = rng.normal(size=(5, 3)), rng.normal(size=3), factor

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, dout):
        self.dW, self.db = self.factor * self.x.T @ dout, dout.sum(0)
        return dout @ self.W.T


@both_ways
def test_a_layer_keeps_its_weights_and_their_gradients(factor, verdict):
    layer, x = Dense(factor), rng.normal(size=(4, 5))
    assert check_layer(layer.forward, layer.backward, x).verdict == verdict
    report = check_layer(layer, x)
    assert report.verdict == report.arrays["W"].verdict == verdict


@both_ways
def test_a_layer_that_learns_inside_backward(factor, verdict):
    class Learner(Dense):
        def backward(self, output_gradient, learning_rate):
            back = output_gradient @ self.W.T
            self.W = self.W - learning_rate * self.factor * self.x.T @ output_gradient
            self.b -= learning_rate * output_gradient.sum(0)
            return back

    layer = Learner(factor)
    before = layer.W.copy(), layer.b.copy()
    assert check_layer(layer, rng.normal(size=(4, 5))).verdict == verdict
    assert np.array_equal(layer.W, before[0]) and np.array_equal(layer.b, before[1])


@both_ways
def test_a_torch_module_with_its_parameters_and_buffers(torch, factor, verdict):
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, w):
            ctx.save_for_backward(x, w)
            return x @ w

        @staticmethod
        def backward(ctx, up):
            x, w = ctx.saved_tensors
            return up @ w.T, factor * x.T @ up

    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight, self.norm = torch.nn.Parameter(torch.randn(4, 3)), torch.nn.BatchNorm1d(3)

        def forward(self, x, gain=1.0):
            return gain * self.norm(Product.apply(x, self.weight))

    block, x = Block().double(), torch.randn(5, 4).double().requires_grad_()
    assert check_autodiff(block, x).verdict == verdict
    assert check_autodiff(block, x, gain=2.0).arrays["weight"].verdict == verdict
    assert block.norm.num_batches_tracked == 0 and block.weight.grad is None


@both_ways
def test_one_function_returns_both_and_takes_data(factor, verdict):
    def both(w, x, y):
        return ((x @ w - y) ** 2).sum() / 2, factor * x.T @ (x @ w - y)

    data = rng.normal(size=(6, 3)), rng.normal(size=6)
    assert check_gradient(both, rng.normal(size=3), args=data).verdict == verdict
    assert check_gradient(both, both, [0, 1, 2], args=data).verdict == verdict


@both_ways
def test_gradients_named_with_a_d(factor, verdict):
    x = rng.normal(size=(3, 5))

    def grad(p):
        dz = 1 - np.tanh(p["W1"] @ x + p["b1"]) ** 2
        return {"dZ1": dz, "dW1": factor * dz @ x.T, "db1": dz.sum(axis=1, keepdims=True)}

    params = {"W1": rng.normal(size=(2, 3)), "b1": np.zeros((2, 1))}
    report = check_gradient(lambda p: np.tanh(p["W1"] @ x + p["b1"]).sum(), grad, params)
    assert report.arrays["W1"].verdict == verdict and report.arrays["b1"].verdict == "right"


@both_ways
def test_plain_lists_and_a_bias_of_zero(factor, verdict):
    x = [0.3, -0.8, 0.5]

    def outputs(p):
        assert isinstance(p["w"][0], list)
        return [
            math.tanh(sum(w * v for w, v in zip(row, x, strict=True)) + p["b"]) for row in p["w"]
        ]

    def grad(p):
        slopes = [1 - o * o for o in outputs(p)]
        return {"w": [[factor * s * v for v in x] for s in slopes], "b": sum(slopes)}

    report = check_gradient(
        lambda p: sum(outputs(p)), grad, {"w": rng.normal(size=(4, 3)).tolist(), "b": 0}
    )
    assert report.verdict == verdict and report.arrays["w"].shape == (4, 3)


@both_ways
@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_a_dataclass_and_a_matrix(factor, verdict):
    @dataclass
    class Weights:
        w: np.matrix

    report = check_gradient(
        lambda p: (p.w * p.w.T).trace().item(),
        lambda p: Weights(2 * factor * p.w),
        Weights(np.matrix(rng.normal(size=(2, 3)))),
    )
    assert report.verdict == verdict


@both_ways
def test_hand_written_backpropagation_on_tensors(torch, factor, verdict):
    x = torch.randn(6, 4)

    def grad(p):
        slope = 1 - torch.tanh(x @ p["w"] + p["b"]) ** 2
        return {"w": x.T @ slope, "b": factor * slope.sum(0)}

    params = {"w": torch.randn(4, 3), "b": torch.randn(3)}
    assert (
        check_gradient(lambda p: torch.tanh(x @ p["w"] + p["b"]).sum(), grad, params).verdict
        == verdict
    )


@both_ways
def test_constants_pass_through_a_layer(factor, verdict):
    def forward(table, index, settings):
        return settings["gain"] * table[index][:: settings["stride"]], (table, index, settings)

    def backward(dz, saved):
        table, index, settings = saved
        out = np.zeros_like(table)
        np.add.at(out, index[:: settings["stride"]], factor * settings["gain"] * dz)
        return out

    inputs = rng.normal(size=(4, 3)), np.array([0, 1, 2, 3, 0, 1]), {"stride": 2, "gain": 2}
    assert check_layer(forward, backward, inputs).verdict == verdict


@pytest.mark.parametrize(
    "backward",
    [
        lambda dz, x: dz * (1 - np.tanh(x) ** 2),
        lambda output, dy: dy * (1 - output**2),
        lambda x: 1 - np.tanh(x) ** 2,
    ],
)
def test_a_failed_guess_at_the_convention_never_accuses(backward):
    try:
        assert check_layer(np.tanh, backward, rng.normal(size=(4, 5))).verdict != "wrong"
    except InputError as error:
        assert "backward" in str(error)


def test_a_jacobian_says_which_row_and_column():
    t = np.linspace(0.1, 1, 7)

    def jacobian(p, slip=0.0):
        j = np.stack([np.exp(-p[1] * t), -t * p[0] * np.exp(-p[1] * t)], axis=1)
        j[4, 1] += slip
        return j

    residuals, p = lambda p: p[0] * np.exp(-p[1] * t) - 1, np.array([1.3, 0.8])
    assert twinprop.check_jacobian(residuals, jacobian, p).verdict == "right"
    [array] = twinprop.check_jacobian(residuals, lambda p: jacobian(p, 0.01), p).arrays.values()
    assert array.verdict == "wrong" and array.worst[0].at == (4, 1)


@both_ways
def test_a_hessian_and_an_activation(factor, verdict):
    optimize = pytest.importorskip("scipy.optimize")
    rosen_der, rosen_hess = optimize.rosen_der, optimize.rosen_hess

    x = rng.normal(size=5)
    assert (
        twinprop.check_jacobian(rosen_der, lambda x: factor * rosen_hess(x), x).verdict == verdict
    )
    assert (
        twinprop.check_jacobian(np.tanh, lambda x: factor / np.cosh(x) ** 2, x).verdict == verdict
    )


def test_complex_tensors_and_double_backward(torch):
    def cube(conjugate, detach):
        class Cube(torch.autograd.Function):
            @staticmethod
            def forward(ctx, z):
                ctx.save_for_backward(z)
                return z**3

            @staticmethod
            def backward(ctx, up):
                (z,) = ctx.saved_tensors
                slope = 3 * z * (z.detach() if detach else z)
                return up * (slope.conj() if conjugate else slope)

        return Cube

    z, x = (
        torch.randn(4, dtype=torch.complex128).requires_grad_(),
        torch.randn(4).double().requires_grad_(),
    )
    assert check_autodiff(cube(True, False), z).verdict == "right"
    assert check_autodiff(cube(False, False), z).verdict == "wrong"
    assert check_autodiff(cube(True, False), x, order=2).verdict == "right"
    assert check_autodiff(cube(True, True), x, order=2).verdict == "wrong"


def test_any_report_can_fail_a_test_in_full():
    report = check_layer(np.sin, lambda x, up: up * np.sin(x), rng.normal(size=3))
    with pytest.raises(AssertionError) as raised:
        report.require()
    assert str(report) in str(raised.value)


@dataclass(frozen=True)
class WithSettings:
    w: np.ndarray
    repeats: int = 3
    rate: float = 0.1


@pytest.mark.parametrize(
    ("loss", "grad", "params"),
    [
        (
            lambda p: sum(p.w @ p.w for _ in range(p.repeats)),
            lambda p: WithSettings(6 * p.w),
            WithSettings(np.ones(2)),
        ),
        (
            lambda p: p["reg"] * p["w"] @ p["w"],
            lambda p: {"dw": 2 * p["reg"] * p["w"]},
            {"w": np.ones(2), "reg": 0.1},
        ),
        (lambda x: x[0] ** 2 + x[1] ** 2, lambda x: 2 * x, [1.0, 2.0]),
        (lambda w, b: w @ w + b**3, lambda w, b: (2 * w, 3 * b * b), (np.ones(2), 0.5)),
        (lambda x: (x @ x, "a cache"), lambda x: (x @ x, 2 * x), np.arange(3)),
    ],
)
def test_settings_lists_and_separate_arguments(loss, grad, params):
    check_gradient(loss, grad, params).require()


def test_a_guess_at_the_order_of_gradients_accuses_nobody():
    params = {"a": rng.normal(size=2), "b": rng.normal(size=2)}
    assert check_gradient(lambda p: p["a"] @ p["b"], lambda p: (p["b"], p["a"]), params)
    assert (
        check_gradient(lambda p: p["a"] @ p["b"], lambda p: (p["a"], p["b"]), params).verdict
        == "inconclusive"
    )


def test_a_cell_with_two_upstream_gradients_and_an_input_of_whole_numbers():
    def backward(dh, dc, cache):
        x, c = cache
        return dh * np.cos(x) + dc * c, dc * x

    assert check_layer(
        lambda x, c: (np.sin(x), x * c, (x, c)), backward, tuple(rng.normal(size=(2, 3)))
    )
    assert check_layer(lambda x: x**2.0, lambda x, up: 2 * x * up, np.array([[1, 2], [3, 4]]))


def test_the_second_derivative_of_relu_is_rightly_zero(torch):
    assert check_autodiff(torch.relu, torch.randn(6).double(), order=2)
