"""A check leaves no trace, in the places where people really keep their state."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from tests.premises import judge, normal, sigmoid
from twinprop import (
    check_gradient,
    check_jacobian,
    check_layer,
    check_step,
)


class Net:
    def __init__(self):
        self.w = np.array([1.0, 2.0, 3.0])

    def loss(self, x):
        return ((x @ self.w) ** 2).sum() / 2

    def grad(self, x):
        return x.T @ (x @ self.w)


def test_plot_keeps_the_trained_weights():
    """With the vars(model).update(params) pattern of docs/reference.md."""
    pytest.importorskip("matplotlib")
    net, x = Net(), normal(4, 3)

    def loss(p):
        vars(net).update(p)
        return net.loss(x)

    def step(p):
        vars(net).update(p)
        net.w = net.w - 0.01 * net.grad(x)
        return vars(net)

    report = check_step(loss, step, {"w": net.w}, rate=0.01)
    net.w = np.array([7.0, 8.0, 9.0])  # training goes on
    report.plot()
    assert net.w.tolist() == [7, 8, 9]


def test_weights_come_back():
    """The model is a list of layers."""
    layers, x = [Net()], normal(4, 3)

    def both(w):
        layers[0].w = w
        return layers[0].loss(x), layers[0].grad(x)

    assert check_gradient(both, layers[0].w.copy())
    assert layers[0].w.tolist() == [1, 2, 3]


def test_state_in_args_comes_back():
    def step(w, velocity):
        velocity *= 0.9
        velocity += 2 * w
        w -= 0.1 * velocity

    velocity = np.array([0.1, 0.2, 0.3])
    check_step(lambda w, velocity: w @ w, step, np.ones(3), args=(velocity,), rate=0.1)
    assert velocity.tolist() == [0.1, 0.2, 0.3]


def test_hidden_state_comes_back():
    """An optimiser that makes its momentum on first use."""

    class Momentum:
        def __init__(self):
            self.velocity = {}

        def update(self, name, w, g):
            self.velocity[name] = 0.9 * self.velocity.get(name, 0) + g
            w -= 0.1 * self.velocity[name]

    optimiser = Momentum()
    check_step(lambda w: w @ w, lambda w: optimiser.update("w", w, 2 * w), np.ones(3), rate=0.1)
    assert optimiser.velocity == {}


RNG = np.random.default_rng(0)


class Dropout:
    def forward(self, x):
        self.mask = RNG.random(x.shape) > 0.5
        return x * self.mask

    def backward(self, grad):
        return grad * self.mask


def test_generator_comes_back():
    """A module's generator, used by a layer's method. The docs also promise one mask."""
    before = RNG.bit_generator.state
    report = check_layer(Dropout(), normal(4, 3))
    assert RNG.bit_generator.state == before
    assert report.verdict == "right"


def test_threads_leave_the_function_as_it_was():
    def loss(w):
        return np.sin(w).sum()

    def grad(w):
        g = np.cos(w)
        g = g * np.arange(1, len(w) + 1)
        return g

    code, value = grad.__code__, grad(np.ones(5))
    for _ in range(3):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda n: check_gradient(loss, grad, normal(5, seed=n)), range(12)))
        assert np.array_equal(grad(np.ones(5)), value)
        assert grad.__code__ is code


def test_an_optimiser_beside_the_step_comes_back_as_it_was():
    class Adam:
        def __init__(self):
            self.m, self.v, self.t = None, None, 0

        def update(self, w, g):
            if self.m is None:
                self.m, self.v = np.zeros_like(g), np.zeros_like(g)
            self.t += 1
            self.m = 0.9 * self.m + 0.1 * g
            self.v = 0.999 * self.v + 0.001 * g * g
            m, v = self.m / (1 - 0.9**self.t), self.v / (1 - 0.999**self.t)
            return w - 0.001 * m / (np.sqrt(v) + 1e-8)

    adam = Adam()
    check_step(lambda w: w @ w, lambda w: adam.update(w, 2 * w), np.array([1.0, -2, 3]), rate=0.001)
    assert adam.t == 0 and adam.m is None and adam.v is None


class Neuron:
    def __init__(self):
        self.w1, self.w2, self.b = 0.3, -0.7, 0.1

    def output(self):
        return sigmoid(0.5 * self.w1 + 2 * self.w2 + self.b)

    def train(self):
        o = self.output()
        d = -2 * (1 - o) * o * (1 - o)
        self.w1 -= 0.1 * d * 0.5
        self.w2 -= 0.1 * d * 2
        self.b -= 0.1 * d


def test_weight_of_a_class_with_slots():
    class Layer:
        __slots__ = ("W", "dW", "slip", "x")

        def __init__(self, slip):
            self.slip, self.W = slip, normal(4, 3)

        def forward(self, x):
            self.x = x
            return x @ self.W

        def backward(self, dy):
            self.dW = (3 if self.slip else 1) * self.x.T @ dy
            return dy @ self.W.T

    judge(Layer, normal(5, 4), "W", lambda layer, _: layer.dW)


SQUARES = {
    "gradient": lambda f, x: check_gradient(f, lambda x: 2 * x, x),
    "layer": lambda f, x: check_layer(f, lambda dy, x: 2 * x * dy, x),
    "jacobian": lambda f, x: check_jacobian(f, lambda x: np.diag(2 * x), x),
}


@pytest.mark.parametrize("form", SQUARES)
@pytest.mark.parametrize("holder", ["dict", "array"])
def test_state_in_a_closure_comes_back(form, holder):
    stats, running = {"mean": np.zeros(3)}, np.zeros(3)

    def in_dict(x):
        stats["mean"] = 0.9 * stats["mean"] + 0.1 * x
        return x @ x if form == "gradient" else x**2

    def in_array(x):
        running[:] = 0.9 * running + 0.1 * x
        return x @ x if form == "gradient" else x**2

    assert SQUARES[form](in_dict if holder == "dict" else in_array, normal(3)).verdict == "right"
    assert not stats["mean"].any() and not running.any()


class Tracker:
    def __init__(self):
        self.mean = np.zeros(3)

    def square(self, x):
        self.mean = 0.9 * self.mean + 0.1 * x
        return x**2


def test_state_of_a_model_comes_back():
    model = Tracker()
    assert check_jacobian(model.square, lambda x: np.diag(2 * x), normal(3)).verdict == "right"
    assert not model.mean.any()


def test_model_that_holds_a_pandas_multiindex():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame(normal(6, 3), pd.MultiIndex.from_product([["a", "b"], [1, 2, 3]]))
    model = SimpleNamespace(rows=table.index, x=table.to_numpy().copy())  # as MNLogit does

    def loss(w):
        return ((model.x @ w) ** 2).sum() / 2

    assert check_gradient(loss, lambda w: model.x.T @ model.x @ w, normal(3)).verdict == "right"
    assert check_gradient(loss, lambda w: -model.x.T @ model.x @ w, normal(3)).verdict == "wrong"
