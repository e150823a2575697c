"""A dull point is checked again at a livelier one, and an ordinary point pays nothing for that."""

import numpy as np
import pytest

from tests.premises import normal, sigmoid
from twinprop import check_gradient, check_jacobian, check_layer, check_step

pytestmark = pytest.mark.usefixtures("no_lines")
SLOPES = {
    "right": lambda z: 1 - np.tanh(z) ** 2,
    "tanh twice": lambda z: 1 - np.tanh(np.tanh(z)) ** 2,
    "of the input": lambda z: 1 - z**2,
}


def network(seed, slope, start=0.01, data=1.0, guard=0.0):
    x, y = data * normal(2, 40, seed=seed), normal(1, 40, seed=seed) > 0
    params = {"W1": start * normal(4, 2, seed=seed), "W2": start * normal(1, 4, seed=seed)}

    def loss(p):
        o = sigmoid(p["W2"] @ np.tanh(p["W1"] @ x))
        return -np.log(np.where(y, o, 1 - o) + guard).mean()

    def grad(p):
        z = p["W1"] @ x
        error = (sigmoid(p["W2"] @ np.tanh(z)) - y) / 40
        return {"W1": p["W2"].T @ error * SLOPES[slope](z) @ x.T, "W2": error @ np.tanh(z).T}

    return loss, grad, params


@pytest.mark.parametrize("slope", SLOPES)
@pytest.mark.parametrize("seed", range(10))
def test_the_tutorials_start_hides_no_wrong_slope(seed, slope):
    report = check_gradient(*network(seed, slope))
    assert report.named("wrong") == ([] if slope == "right" else ["W1"])
    assert not report or report.calls <= 15


def test_the_report_says_at_which_point_the_fault_shows():
    assert (
        "other values were put in W1 (of size" in check_gradient(*network(0, "tanh twice")).hints[0]
    )


def test_an_ordinary_point_with_biases_of_zero_pays_nothing():
    loss, grad, params = network(0, "right", start=0.4)
    report = check_gradient(
        lambda p: loss(p) + np.sin(p["b"]).sum(),
        lambda p: grad(p) | {"b": np.cos(p["b"])},
        params | {"b": np.zeros(3)},
    )
    assert report.require().calls == 12


def test_weights_that_are_small_because_the_data_is_large_are_not_driven_into_the_clip():
    x, y = 255 * np.abs(normal(30, 6)), normal(30) > 0

    def loss(w):
        o = np.clip(sigmoid(x @ w), 1e-7, 1 - 1e-7)
        return -np.log(np.where(y, o, 1 - o)).mean()

    for start in (1e-4 * normal(6), np.zeros(6)):
        assert check_gradient(loss, lambda w: x.T @ (sigmoid(x @ w) - y) / 30, start)


def test_a_gradient_that_was_computed_beforehand_speaks_for_its_own_point():
    w = 0.01 * normal(3)
    claim = np.cos(w)
    assert check_gradient(lambda w: np.sin(w).sum(), lambda _: claim, w)


def test_every_form_looks_beyond_zeros_and_ones():
    zeros, ones = np.zeros(3), np.ones(3)
    assert (
        check_step(lambda w: np.exp(w).sum(), lambda w: w - 0.1 / (1 + w), zeros, rate=0.1).verdict
        == "wrong"
    )
    assert check_jacobian(lambda x: x**3, lambda x: 3 * x, ones).verdict == "wrong"
    assert check_layer(np.tanh, lambda up, x: up * (1 - x**2), zeros).verdict == "wrong"


@pytest.mark.parametrize(("factor", "verdict"), [(1, "right"), (2, "wrong")])
def test_an_input_behind_weights_of_zero_is_judged_at_the_livelier_point(factor, verdict):
    def backward(up, x, w):
        return factor * up @ w.T, x.T @ up

    report = check_layer(lambda x, w: x @ w, backward, (normal(5, 4), np.zeros((4, 3))))
    assert report.arrays["inputs[0]"].verdict == verdict


@pytest.mark.parametrize(("gap", "is_cheap"), [(3e-5, True), (5e-4, False)])
def test_only_a_gap_at_the_livelier_point_costs_a_second_whole_check(gap, is_cheap):
    report = check_gradient(np.exp, lambda x: np.exp(x) * (1 + gap * (abs(x - 1) > 0.05)), 1.0)
    assert (report.calls <= 15) == is_cheap
