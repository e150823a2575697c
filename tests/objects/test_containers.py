"""Weights and state are found in slots, in any container, and in the frameworks' objects."""

import collections
import dataclasses
import functools
import random
import subprocess
import sys

import numpy as np
import pytest

from tests.premises import normal
from twinprop import (
    check_autodiff,
    check_gradient,
    check_layer,
    check_step,
)


@dataclasses.dataclass(slots=True)
class SlottedDense:
    W: np.ndarray
    dW: np.ndarray | None = None
    x: np.ndarray | None = None

    def forward(self, x):
        self.x = x
        return x @ self.W

    def backward(self, upstream):
        self.dW = -self.x.T @ upstream  # wrong
        return upstream @ self.W.T


class Dense:
    """Its weights' gradient is twice too large."""

    def __init__(self, holder=dict):
        self.params, self.grads = holder(W=normal(3, 4)), holder(W=np.zeros((3, 4)))

    def forward(self, x):
        self.x = x
        return x @ self.params["W"]

    def backward(self, upstream):
        self.grads["W"][:] = 2 * self.x.T @ upstream
        return upstream @ self.params["W"].T


def test_weights_in_slots_are_checked():
    assert check_layer(SlottedDense(normal(3, 4)), normal(5, 3)).verdict == "wrong"


def test_state_in_slots_comes_back():
    class Learner:
        __slots__ = ("W", "x")

        def forward(self, x):
            self.x = x
            return x @ self.W

        def backward(self, error, learning_rate):
            dx = error @ self.W.T
            self.W -= learning_rate * self.x.T @ error
            return dx

    layer = Learner()
    layer.W = normal(3, 4)
    report = check_layer(layer, normal(5, 3))
    assert np.array_equal(layer.W, normal(3, 4))
    assert report


def test_weights_in_a_mapping_that_is_no_dict_are_checked():
    assert check_layer(Dense(frozendict), normal(5, 3)).verdict == "wrong"


def test_deque():
    class Stack:
        def __init__(self):
            self.layers = collections.deque([Dense()])

        def forward(self, x):
            for layer in self.layers:
                x = layer.forward(x)
            return x

        def backward(self, upstream):
            for layer in reversed(self.layers):
                upstream = layer.backward(upstream)
            return upstream

    assert check_layer(Stack(), normal(5, 3)).verdict == "wrong"


WRONG_GAIN = """
import numpy as np

class Gain:
    def __init__(self):
        self.w = np.array([0.5, -2.0])

    def forward(self, x):
        self.x = x
        return x * self.w

    def backward(self, upstream):
        self.dw = -(upstream * self.x).sum(axis=0)
        return upstream * self.w
"""


def verdict_on_gain_from(module, folder):
    """A script's own folder comes first on the path, so its module wins over Python's."""
    script = (
        f"import numpy, twinprop, {module}\n"
        f"print(twinprop.check_layer({module}.Gain(), numpy.array([[1, 2], [3, 5.0]])).verdict)"
    )
    run = [sys.executable, "-c", script]
    return subprocess.run(run, cwd=folder, capture_output=True, text=True, check=True).stdout


def test_a_users_module_with_a_standard_modules_name(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "__init__.py").touch()
    (tmp_path / "code" / "layers.py").write_text(WRONG_GAIN)
    assert verdict_on_gain_from("code.layers", tmp_path) == "wrong\n"


def test_a_dataclass_with_a_cached_property():
    @dataclasses.dataclass(frozen=True)
    class Params:
        w: np.ndarray

        @functools.cached_property
        def penalty(self):
            return (self.w**2).sum()

    def loss(p):
        return p.penalty + np.sin(p.w).sum()

    params = Params(normal(3))
    loss(params)  # as anyone does before a check
    assert check_gradient(loss, lambda p: Params(2 * p.w + np.cos(p.w)), params)


RNG = np.random.default_rng(3)


def test_dropout_from_a_generator_that_the_layer_does_not_hold():
    class Dropout:
        def forward(self, x):
            self.mask = RNG.random(x.shape) > 0.3
            return x * self.mask

        def backward(self, upstream):
            return upstream * self.mask

    before = RNG.bit_generator.state
    assert check_layer(Dropout(), normal(5, 3))
    assert RNG.bit_generator.state == before


def test_a_generator_whose_state_is_not_the_usual_kind():
    layer = Dense()
    layer.names = random.SystemRandom()  # which has no state to save
    assert check_layer(layer, normal(5, 3)).verdict == "wrong"


def test_a_torch_generator(torch):
    class Dropout(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.generator = torch.Generator().manual_seed(1)

        def forward(self, x):
            return x * (torch.rand(x.shape, generator=self.generator) > 0.3)

    module = Dropout()
    before = module.generator.get_state()
    assert check_autodiff(module, torch.randn(5, 3, dtype=torch.float64, requires_grad=True))
    assert module.generator.get_state().equal(before)


def batch(torch, *shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


def test_an_earlier_grad_comes_back(torch):
    model, x = torch.nn.Linear(4, 2).double(), batch(torch, 5, 4)
    model(x).sum().backward()
    before = model.weight.grad.clone()

    def both(x):
        loss = (model(x) ** 2).sum()
        loss.backward()
        return loss, x.grad

    assert check_gradient(both, x)
    assert model.weight.grad.equal(before)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_compressed_sparse_layouts(torch):
    class GraphLayer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("adjacency", torch.eye(5, dtype=torch.float64).to_sparse_csr())
            self.dense = torch.nn.Linear(3, 2).double()

        def forward(self, x):
            return self.adjacency @ self.dense(x)

    assert check_autodiff(GraphLayer(), batch(torch, 5, 3))


def test_a_typed_random_key(jax):
    def loss(p):
        return (p["w"] ** 2 * jax.random.normal(p["key"], (4,))).sum()

    def grad(p):
        return {"w": 2 * p["w"] * jax.random.normal(p["key"], (4,))}

    assert check_gradient(loss, grad, {"w": jax.numpy.array(normal(4)), "key": jax.random.key(0)})


def test_a_step_that_donates_its_argument(jax):
    def loss(p):
        return (p**2).sum()

    step = jax.jit(lambda p: p - 0.1 * jax.grad(loss)(p), donate_argnums=0)
    assert check_step(loss, step, jax.numpy.array(normal(4)), rate=0.1)


def test_a_slot_behind_a_subclasss_property():
    class Base:
        __slots__ = ("value",)

    class Computed(Base):
        value = property(lambda self: [2.0])

    factor = Computed()
    assert check_gradient(lambda w: factor.value[0] * w.sum(), lambda w: 0 * w + 2, normal(3))
