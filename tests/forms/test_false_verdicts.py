"""Gradients, steps and modules that invite a false verdict."""

import dataclasses

import numpy as np
import pytest

from tests.premises import central, is_gradient, normal, sigmoid
from twinprop import (
    InputError,
    check_autodiff,
    check_gradient,
    check_jacobian,
    check_step,
)


def test_step_with_kept_activations():
    rng = np.random.default_rng(0)
    layer = [{"weights": rng.normal(size=3).tolist()} for _ in range(2)]  # one dict a neuron
    row, targets = [1.2, -0.4, 1.0], [0, 1]

    def loss(layer):
        for neuron in layer:
            neuron["output"] = float(sigmoid(np.dot(neuron["weights"], row)))
        return sum((n["output"] - t) ** 2 for n, t in zip(layer, targets, strict=True)) / 2

    def step(layer):
        loss(layer)
        for n, t in zip(layer, targets, strict=True):
            n["delta"] = (n["output"] - t) * n["output"] * (1 - n["output"])
            for j in range(3):
                n["weights"][j] -= 0.5 * n["delta"] * row[j]

    before = np.array([n["weights"] for n in layer])
    step(layer)  # the student has trained a little
    moved = (before - [n["weights"] for n in layer]) / 0.5
    assert is_gradient(lambda: loss([{"weights": w} for w in before]), [before], [moved])
    report = check_step(loss, step, layer, rate=0.5)
    assert report.verdict != "wrong", str(report)


def two_layers():
    rng = np.random.default_rng(0)
    weights = [rng.normal(size=(4, 3)), rng.normal(size=(2, 4))]
    biases = [rng.normal(size=(4, 1)), rng.normal(size=(2, 1))]
    x, y = rng.normal(size=(3, 1)), np.array([[0.0], [1.0]])

    def forward(weights, biases):
        h = sigmoid(weights[0] @ x + biases[0])
        return h, sigmoid(weights[1] @ h + biases[1])

    def loss(weights, biases):
        return ((forward(weights, biases)[1] - y) ** 2).sum() / 2

    def backprop(weights, biases):
        h, o = forward(weights, biases)
        d2 = (o - y) * o * (1 - o)
        d1 = weights[1].T @ d2 * h * (1 - h)
        return [d1, d2], [d1 @ x.T, d2 @ h.T]  # biases first

    db, dw = backprop(weights, biases)
    assert is_gradient(lambda: loss(weights, biases), weights + biases, dw + db)
    return weights, biases, loss, backprop


def test_nested_list_last_to_first():
    weights, biases, loss, backprop = two_layers()
    report = check_gradient(loss, backprop, (weights, biases))
    assert report.verdict == "right", str(report)


def small_start(activation, wrong_slope, right_slope):
    rng = np.random.default_rng(0)
    p = {"W1": rng.normal(size=(4, 2)) * 0.01, "W2": rng.normal(size=(1, 4)) * 0.01}
    x = rng.normal(size=(2, 400))
    y = (x[:1] + rng.normal(size=(1, 400)) > 0) * 1

    def loss(p):
        o = sigmoid(p["W2"] @ activation(p["W1"] @ x))
        return -(y * np.log(o) + (1 - y) * np.log(1 - o)).mean()

    def grad(p, slope=wrong_slope):
        z = p["W1"] @ x
        error = (sigmoid(p["W2"] @ activation(z)) - y) / 400
        return {"W1": p["W2"].T @ error * slope(z) @ x.T, "W2": error @ activation(z).T}

    big = {name: 100 * array for name, array in p.items()}
    assert is_gradient(lambda: loss(big), big.values(), grad(big, right_slope).values())
    assert not np.allclose(central(lambda: loss(big), big["W1"]), grad(big)["W1"], rtol=0.02)
    report = check_gradient(loss, grad, p)
    assert check_gradient(loss, lambda p: grad(p, right_slope), p)
    assert report.verdict == "wrong", str(report)


def test_small_start_hides_a_wrong_slope():
    small_start(np.tanh, lambda z: 1 - np.tanh(np.tanh(z)) ** 2, lambda z: 1 - np.tanh(z) ** 2)


def test_half_precision():
    torch = pytest.importorskip("torch")

    def cube(factor):
        class Cube(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                return x**3

            @staticmethod
            def backward(ctx, upstream):
                return upstream * factor * ctx.saved_tensors[0] ** 2

        return Cube.apply

    x = torch.linspace(0.5, 2, 8)
    wide = x.double().requires_grad_()
    assert torch.autograd.gradcheck(cube(3), wide)
    assert not torch.autograd.gradcheck(cube(2), wide, raise_exception=False)
    half = x.bfloat16().requires_grad_()
    assert [check_autodiff(cube(f), half).verdict for f in (3, 2)] == ["right", "wrong"]


def advice_is_sound(fn, x):
    report = check_autodiff(fn, x.requires_grad_())
    if "compute the loss in float64" in " ".join(str(report).split()):
        followed = check_autodiff(lambda x: fn(x).double(), x.detach().double().requires_grad_())
        assert followed.verdict == "right", str(followed)
    assert report.verdict != "wrong"  # torch's own gradient


def test_bfloat16_inside():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    w = torch.randn(8, 5).bfloat16()
    advice_is_sound(lambda x: (x.bfloat16() @ w).to(x.dtype), torch.randn(4, 8))


def checkpointed(torch, inner, reentrant=False):
    from torch.utils.checkpoint import checkpoint

    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = inner

        def forward(self, x):
            return checkpoint(self.inner, x, use_reentrant=reentrant)

    return Block().double()


def batch(torch, *shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


def test_a_checkpointed_module_is_not_accused(torch):
    block = torch.nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0, activation="gelu")
    assert check_autodiff(checkpointed(torch, block), batch(torch, 5, 4))


def test_a_hook_on_a_parameter_is_part_of_its_gradient(torch):
    module = torch.nn.Linear(3, 2).double()
    module.weight.register_hook(lambda grad: -grad)
    report = check_autodiff(module, batch(torch, 5, 3))
    assert report.verdict != "right"


def test_a_module_that_torchs_functional_calls_refuse(torch):
    block = checkpointed(torch, torch.nn.Linear(3, 2), reentrant=True)
    try:
        assert check_autodiff(block, batch(torch, 5, 3))
    except InputError as error:  # a refusal must say what to change
        assert "use_reentrant" in str(error)


def wrong_product(jax):
    @jax.custom_vjp
    def product(x, w):
        return x @ w

    product.defvjp(lambda x, w: (x @ w, (x, w)), lambda kept, g: (g @ kept[1].T, -kept[0].T @ g))
    return product


def test_weights_of_a_callable_pytree_are_checked_or_named(jax):
    product = wrong_product(jax)

    @jax.tree_util.register_dataclass
    @dataclasses.dataclass(frozen=True)
    class Linear:
        w: jax.Array

        def __call__(self, x):
            return product(x, self.w)

    report = check_autodiff(Linear(jax.numpy.array(normal(3, 2))), jax.numpy.array(normal(5, 3)))
    assert report.verdict != "right"


def test_params_that_are_a_registered_pytree(jax):
    @jax.tree_util.register_dataclass
    @dataclasses.dataclass(frozen=True)
    class Model:
        w: jax.Array

        def __call__(self, x):
            return jax.numpy.tanh(x @ self.w)

    def loss(model):
        return model(jax.numpy.array(normal(5, 3))).sum()

    assert check_gradient(loss, jax.grad(loss), Model(jax.numpy.array(normal(3, 2)) / 3))


def test_a_call_that_does_not_fit_says_how_to_make_it_fit():
    def rhs(t, y, mu):
        return [y[1], mu * ((1 - y[0] ** 2) * y[1] - y[0])]

    def jac(t, y, mu):
        return [[0, 1], [mu * (-2 * y[0] * y[1] - 1), mu * (1 - y[0] ** 2)]]

    assert check_jacobian(lambda y: rhs(0, y, 5.0), lambda y: jac(0, y, 5.0), [2.0, 0.3])
    with pytest.raises(InputError, match="lambda"):
        check_jacobian(rhs, jac, [2.0, 0.3], args=(5.0,))


@pytest.mark.parametrize(("name", "verdict"), [("b", "inconclusive"), ("l2", "right")])
def test_a_number_with_no_gradient_is_a_setting_only_if_something_says_so(name, verdict):
    problem = lambda p: p[name] * p["w"] @ p["w"], lambda p: {"w": 2 * p[name] * p["w"]}
    assert check_gradient(*problem, {"w": normal(3), name: 0.5}).verdict == verdict
    assert check_gradient(*problem, {"w": normal(3), name: 0.5}, constant=[name])


def test_a_curve_that_takes_its_parameters_one_by_one_is_shown_its_lambda():
    def decay(t, a, k):
        return a * np.exp(-k * t)

    with pytest.raises(InputError, match=r"lambda p: decay\(t, \*p\)"):
        check_jacobian(decay, decay, [2.0, 0.3], args=(np.arange(5.0),))


def test_a_pytree_of_a_class_of_its_own(jax):
    @jax.tree_util.register_pytree_node_class
    class Model:
        def __init__(self, w):
            self.w = w

        def tree_flatten(self):
            return [self.w], None

        @classmethod
        def tree_unflatten(cls, _, leaves):
            return cls(*leaves)

    def loss(model):
        return jax.numpy.sin(model.w).sum()

    model = Model(jax.numpy.array(normal(3)))
    assert check_gradient(loss, jax.grad(loss), model)
    assert check_gradient(loss, lambda model: model, model).verdict == "wrong"
