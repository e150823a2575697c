"""Every public call takes functions that numba has compiled, and leaves them working."""

import numpy as np
import pytest
from numba import float64, njit
from numba.experimental import jitclass

import twinprop
from tests.premises import normal

X = normal(4)


@njit
def cubes(x):
    return x**3


@njit
def loss(x):
    return cubes(x).sum()


@njit
def right(x):
    return 3 * x**2


@njit
def wrong(x):
    slope = 3 * x
    return slope


def layer_of(slope):
    return twinprop.check_layer(cubes, njit(lambda upstream, x: upstream * slope(x)), X)


CALLS = {
    "gradient": lambda slope: twinprop.check_gradient(loss, slope, X),
    "step": lambda slope: twinprop.check_step(
        loss, njit(lambda x: x - 0.1 * slope(x)), X, rate=0.1
    ),
    "layer": layer_of,
    "jacobian": lambda slope: twinprop.check_jacobian(cubes, slope, X),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_verdict_and_a_line(call):
    assert CALLS[call](right)
    assert CALLS[call](wrong).lines[0].text == "slope = 3 * x"
    assert type(wrong) is type(right)
    assert np.array_equal(wrong(X), 3 * X)


def test_twins():
    assert twinprop.check_twins(right, lambda x: 3 * x * x, X)
    assert twinprop.check_twins(right, wrong, X).verdict == "wrong"


def test_the_fields_of_a_compiled_class_are_weights_too():
    @jitclass([(name, float64[::1]) for name in ("w", "dw", "x")])
    class Gain:
        def __init__(self, w):
            self.w, self.dw, self.x = w, 0 * w, 0 * w

        def forward(self, x):
            self.x = x
            return x * self.w

        def backward(self, upstream):
            self.dw = -upstream * self.x
            return upstream * self.w

    layer = Gain(normal(4, seed=1))
    assert twinprop.check_layer(layer, X).named("wrong") == ["w"]
    assert np.array_equal(layer.w, normal(4, seed=1)) and not layer.dw.any()
