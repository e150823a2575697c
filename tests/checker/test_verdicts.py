"""The checker's verdicts: on labelled cases, under changes of units, and at bad points."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.corpus import classic, families, mistakes
from tests.corpus.classic import edited, mlp, rescaled, times
from twinprop import check_gradient

pytestmark = pytest.mark.usefixtures("no_lines")


def test_labelled_cases():
    # Its gaps are all under 1e-3 and have no cause or place, which makes it "approximate".
    slight = ["rnn_long_truncated"]
    assert mistakes(classic.cases() + families.cases()) == {
        "inconclusive": slight,
        "mislocated": slight,
    }


def verdicts(model):
    return {name: array.verdict for name, array in check_gradient(*model).arrays.items()}


@st.composite
def models(draw):
    """A small network, with or without a fault in W1, and the verdicts that it deserves."""
    model = mlp(draw(st.integers(0, 10**6)), (draw(st.sampled_from([2, 12])), 3, 2), relu=False)
    factor = draw(st.sampled_from([1, 1.01, -1, 0]))
    expected = dict.fromkeys(model.params, "right") | ({} if factor == 1 else {"W1": "wrong"})
    return edited(model, times(factor), "W1"), expected


def powers(most):
    return st.floats(-most, most).map(lambda exponent: 10.0**exponent)


@given(models(), powers(100), powers(7), st.sampled_from([1, -1]))
def test_scaling_and_shifting_the_loss_changes_nothing(drawn, factor, offset, sign):
    model, expected = drawn
    assert verdicts(rescaled(model, sign * factor, offset * factor)) == expected


@given(models(), powers(30), st.sampled_from(["W1", "b2"]))
def test_changing_units_changes_nothing(drawn, unit, name):
    (loss, grad, params), expected = drawn

    def scaled(arrays, factor=unit):
        return arrays | {name: arrays[name] * factor}

    model = lambda p: loss(scaled(p)), lambda p: scaled(grad(scaled(p))), scaled(params, 1 / unit)
    assert verdicts(model) == expected


@given(st.integers(0, 10**6), st.sampled_from([np.float32, np.float64]), st.sampled_from([3, 200]))
def test_an_error_of_twice_the_detectable_size_is_detected(seed, dtype, inputs):
    model = mlp(seed, (inputs, 4, 2), dtype=dtype)
    size = 2 * check_gradient(*model).arrays["W1"].detectable
    error = size * (np.arange(inputs * 4) == seed % (inputs * 4)).reshape(-1, 4).astype(dtype)
    assert verdicts(edited(model, lambda g: g + error, "W1"))["W1"] == "wrong"


@pytest.mark.parametrize("size", [1e3, 1e30, 1.7e308])
def test_saturation_is_not_taken_for_no_effect_however_deep(size):
    def loss(p):
        return np.tanh(p["v"][0] * np.tanh(p["w"]).mean() / 2 + p["v"][1])

    params = {"w": size * np.array([0.9, 1.0]), "v": size * np.array([0.01, 0.9])}
    report = check_gradient(loss, lambda p: {name: 0 * p[name] for name in p}, params)
    assert report.arrays["w"].verdict == "inconclusive"


def test_the_detectable_size_holds_for_an_array_with_no_effect():
    def check(error):
        params = {"w": np.array([0.3, -1.2, 2.0]), "b": np.array([0.7])}

        def centred(p):
            z = p["w"] + p["b"]
            return z - z.mean()

        def grad(p):
            return {"w": 2 * centred(p), "b": np.array([error])}

        return check_gradient(lambda p: (centred(p) ** 2).sum(), grad, params).arrays["b"]

    assert check(0.0).cause == "unused"
    assert check(2 * check(0.0).detectable).verdict == "wrong"


def elementwise(f, slope, x):
    return check_gradient(lambda x: np.sum(f(x)), slope, np.array(x, float)).arrays["params"]


def strict_sqrt(x):
    return [math.sqrt(value) for value in x]


@pytest.mark.parametrize(
    ("f", "slope", "x", "cause"),
    [
        (np.abs, np.sign, [0, 1], "kink"),
        (lambda x: np.floor(x) + x, np.ones_like, [1, 0.5], "jump"),
        (np.sqrt, lambda x: 0.5 / np.sqrt(x), [0, 1], "edge"),
        (strict_sqrt, lambda x: 0.5 / np.sqrt(x), [0, 1], "edge"),
        (np.cbrt, lambda x: np.cbrt(x) ** -2 / 3, [0, 1], "edge"),
        (np.log, np.reciprocal, [-1, 1], "edge"),
        (lambda x: x * np.random.default_rng().random(), np.ones_like, [1], "random"),
        (np.tanh, lambda x: 1 - np.tanh(x) ** 2, [40, 50], "flat"),
        (lambda x: np.tanh(x) + 1e15, lambda x: 1 - np.tanh(x) ** 2, [1, 2], "saturated"),
        (lambda x: np.sin(x.astype("f")) + 1e5, np.cos, [1, 2], "float32"),
        (lambda x: 1.0, np.ones_like, [1, 2], "unread"),
    ],
)
def test_a_bad_point_is_not_a_bug(f, slope, x, cause):
    array = elementwise(f, slope, x)
    assert (array.verdict, array.cause) == ("inconclusive", cause)


@pytest.mark.parametrize(
    ("f", "slope", "x"),
    [
        (np.log, np.reciprocal, [1e-100, 1]),
        (strict_sqrt, lambda x: 0.5 / np.sqrt(x), [1e-14, 1]),
        (lambda x: np.sin(1e6 * x), lambda x: 1e6 * np.cos(1e6 * x), [0.3, -2]),
        (lambda x: np.maximum(x, 0) ** 2, lambda x: 2 * np.maximum(x, 0), [0, 1]),
        (lambda x: np.sin(x).round(7), np.cos, [0.3, 1]),
        (np.sin, lambda x: np.cos(x.astype("f")).astype(float) * 0.1 / 0.1, [0.3, 1, 2]),
        (lambda x: np.exp(x.astype("f")) + x**2, lambda x: np.exp(x) + 2 * x, [1e-6, 3e-6]),
    ],
)
def test_hard_points_are_still_decided(f, slope, x):
    assert elementwise(f, slope, x).verdict == "right"
    assert elementwise(f, lambda x: 1.1 * slope(x), x).verdict == "wrong"


def test_a_minimum_is_right_and_says_what_it_cannot_show():
    array = elementwise(np.square, lambda x: 2 * x, [0, 0])
    assert (array.verdict, array.cause) == ("right", "stationary")


def test_entries_off_the_kink_are_still_judged():
    x = np.random.default_rng(0).normal(size=3000) * (np.arange(3000) % 2)
    array = elementwise(np.abs, lambda x: times(1.01, 1501)(np.sign(x)), x)
    assert (array.verdict, array.worst[0].at) == ("wrong", (1501,))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nan_never_passes(bad):
    array = elementwise(np.square, lambda x: times(bad, 777)(2 * x), np.ones(1000))
    assert (array.verdict, array.cause, array.worst[0].at) == ("wrong", "nonfinite", (777,))


@pytest.mark.parametrize("seed", range(3))
def test_many_float32_kinks_raise_no_false_alarm(seed):
    model = mlp(seed, (10, 60, 40, 5), relu=True, softmax=True, batch=128, dtype=np.float32)
    assert "wrong" not in verdicts(model).values()


@pytest.mark.parametrize("digits", [3, 5])
def test_a_rounded_loss_raises_no_false_alarm(digits):
    for seed in range(5):
        loss, grad, params = mlp(seed)
        assert (
            "wrong" not in verdicts((lambda p, f=loss: round(f(p), digits), grad, params)).values()
        )
