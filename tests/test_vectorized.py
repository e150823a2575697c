"""What the matrix twin does beyond the two published networks."""

import copy
import itertools
import tracemalloc

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vectorized
from twinprop.networks.engines import ENGINES
from twinprop.testing import layer_stacks
from vectorized import Layer, blocked
from vectorized.simd import wide_layer

from .helpers import ROOT, assert_close, python


@given(layer_stacks(), st.floats(0.01, 2), st.sampled_from(["gradient", "book"]))
def test_sgd_makes_the_plain_steps_at_any_depth(stack, rate, rule):
    layers, x, y = stack
    before = copy.deepcopy(stack)
    expected = ENGINES["numpy"](None, layers, x, y, rate, rule)
    assert_close(vectorized.sgd(layers, x, y, rate, rule=rule), expected)
    assert_close(stack, before, 0)


@pytest.mark.parametrize("widths", [(131, 67, 35, 3), (9, 130, 2), (70, 1), (530, 21, 2)])
# At a rate of 1 the longer run is chaotic, and the plain steps are themselves off by 1e-12.
@pytest.mark.parametrize(("n", "rate"), [(23, 1), (37, 0.25)])
def test_sgd_on_widths_that_fill_vectors_unevenly(widths, n, rate):
    rng = np.random.default_rng(0)
    shapes = itertools.pairwise(widths)
    layers = [Layer(rng.normal(0, 0.3, shape), rng.normal(size=shape[1])) for shape in shapes]
    x, y = rng.random((widths[0], n), np.float32).T, rng.integers(2, size=(n, widths[-1]))
    assert_close(
        vectorized.sgd(layers, x, y, rate), ENGINES["numpy"](None, layers, x, y, rate, "gradient")
    )
    assert_close(vectorized.sgd(layers, x[:0], y[:0], 1), layers, 0)


def test_sgd_has_an_exact_sigmoid_everywhere():
    far = np.linspace(800, 3000, 200)
    z = np.concatenate([np.linspace(-200, 30, 4001), -far, far])
    x, y = np.array([[1.0, 0.0]]), np.zeros((1, len(z)))
    layers = [Layer(np.array([z, 0 * z]), np.zeros(len(z)))]
    found = vectorized.sgd(layers, x, y, 1.0)[0].thresholds
    expected = -vectorized.gradient(layers, x, y)[0].thresholds
    assert (np.abs(found - expected) <= 1e-14 * expected + 5e-16 * (z > 0)).all()


@pytest.mark.parametrize("width", [2, 33])
def test_sgd_does_not_hide_nan(width):
    x = np.ones((1, width))
    x[0, 0] = np.nan
    [(weights, _)] = vectorized.sgd([Layer(np.ones((width, width)))], x, np.ones((1, width)), 1)
    assert np.isnan(weights).all()


@pytest.mark.parametrize("units", [3, 17, 33])
@pytest.mark.parametrize("inputs", [40, 45])
def test_sgd_uses_nothing_beyond_the_last_sample(units, inputs):
    rng = np.random.default_rng(0)
    layers = [Layer(rng.normal(0, 0.3, (inputs, units)), rng.normal(size=units))]
    for n in *range(1, 10), 31, 32, 33:
        x, y = np.full((n + 32, inputs), np.nan), np.full((n + 32, units), np.nan)
        x[:n], y[:n] = rng.random((n, inputs)), rng.random((n, units))
        expected = ENGINES["numpy"](None, layers, x[:n], y[:n], 0.1, "gradient")
        assert_close(vectorized.sgd(layers, x[:n], y[:n], 0.1), expected)


def test_sgd_takes_a_layer_of_no_units():
    [(weights, _)] = vectorized.sgd([Layer(np.ones((64, 0)))], np.ones((3, 64)), np.ones((3, 0)), 1)
    assert weights.shape == (64, 0)


def test_sgd_on_a_strip_of_every_width():
    rng = np.random.default_rng(0)
    x = rng.random((35, 70)) * (rng.random((35, 70)) < 0.3)
    for units in range(33, 240, 7):
        layers, y = [Layer(rng.normal(0, 0.3, (70, units)))], rng.random((35, units))
        expected = ENGINES["numpy"](None, layers, x, y, 0.1, "gradient")
        assert_close(vectorized.sgd(layers, x, y, 0.1), expected)


@pytest.mark.parametrize(
    "call",
    [
        vectorized.loss,
        vectorized.gradient,
        lambda *a: vectorized.sgd(*a, 1),
        lambda *a: blocked.sgd(*a, 1),
    ],
)
@pytest.mark.parametrize(
    ("thresholds", "x", "y", "message"),
    [
        (1, (3,), (1, 1), "one row a sample"),
        (1, (4, 2), (4, 1), "layer 0 has 2 inputs"),
        (2, (4, 3), (4, 1), "thresholds of shape"),
        (1, (4, 3), (4,), "y has shape"),
    ],
)
def test_shapes_that_would_broadcast_are_refused(call, thresholds, x, y, message):
    with pytest.raises(ValueError, match=message):
        call([Layer(np.ones((3, 1)), np.ones(thresholds))], np.ones(x), np.ones(y))


@pytest.mark.parametrize(
    ("statement", "absent"),
    [
        ("import vectorized.blocked", "numba reference twinprop"),
        ("import reference.gamma_theta, reference.three_layer", "vectorized twinprop"),
        (
            "from twinprop import check_gradient, check_step, check_layer, check_autodiff",
            "reference vectorized numba torch jax matplotlib",
        ),
        ("import twinprop.cli", "numpy numba"),
    ],
)
def test_imports_stay_apart(statement, absent):
    loaded = python("-c", f"{statement}; import sys; print(*sys.modules)").stdout.split()
    assert "sys" in loaded
    assert not set(absent.split()) & set(loaded)


@pytest.mark.parametrize(
    ("widths", "background", "rule"),
    [
        ((784, 9, 2), 0.0, "book"),
        ((784, 16, 16, 1), 0.01, "gradient"),
        ((784, 17, 2), -0.42, "gradient"),
        ((784, 32, 2), 0.0, "gradient"),  # This is the widest layer that is narrow.
        ((784, 33, 2), 0.0, "gradient"),
        ((783, 5), 0.01, "gradient"),
        ((421, 65, 7, 2), 0.01, "book"),
        ((64, 56, 3), 0.0, "gradient"),  # These inputs fill a word of bits.
        ((783, 130), 0.01, "gradient"),  # This has more than one strip.
        ((3, 1), 0.0, "gradient"),
    ],
)
def test_sgd_skips_the_background_and_makes_the_same_steps(
    bundled, monkeypatch, widths, background, rule
):
    monkeypatch.setattr(wide_layer, "background_to_skip", lambda x: background)
    rng = np.random.default_rng(0)
    shapes = itertools.pairwise(widths)
    layers = [Layer(rng.normal(0, 0.1, shape), rng.normal(size=shape[1])) for shape in shapes]
    x, y = (
        bundled.train.pixels[:203, -widths[0] :] / 255 + background,
        rng.random((203, widths[-1])),
    )
    x[8:16], x[20], x[9, min(63, widths[0] - 1)] = background, rng.random(widths[0]), 1
    assert_close(
        vectorized.sgd(layers, x, y, 0.1, rule=rule),
        ENGINES["numpy"](None, layers, x, y, 0.1, rule),
    )


def test_the_background_is_skipped_only_where_that_pays(bundled):
    x, dense = bundled.train.pixels / 255, np.random.default_rng(0).random((99, 784))
    skipped = wide_layer.background_to_skip
    assert skipped(x) == 0
    assert skipped(x * 0.99 + 0.01) == 0.01
    assert skipped(np.maximum(dense, 0.7)) == 0.7
    assert skipped(np.maximum(dense, 0.1)) == 0
    assert skipped(x[:, :8] + 0.01) == 0
    assert skipped(np.vstack([x[:9] + 0.01, dense])) == 0
    assert skipped(x + 1e6) == 0  # Formula (31) would cancel away six digits.


def test_sgd_with_the_registers_of_the_other_kind_of_processor(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    tests = [
        __file__,
        "-p",
        "no:cacheprovider",
        "-k",
        "unevenly or skip or sigmoid or beyond or strip",
    ]
    swap = (
        "import vectorized.simd.tiles as p; "
        "p.LANES, p.BAND, p.STRIP = {4: (8, 2, 112), 8: (4, 1, 56)}[p.LANES]"
    )
    usual = "from vectorized import *; import numpy as n; a = n.eye(2); sgd([Layer(a)], a, a, 1)"
    assert python("-c", usual).returncode == 0
    done = python("-c", f"{swap}; import pytest; raise SystemExit(pytest.main({tests}))", cwd=ROOT)
    assert done.returncode == 0, done.stdout
    if not numba.config.DISABLE_JIT:
        assert len(list(tmp_path.rglob("*.nbc"))) == 2  # Neither width was handed the other's code.


def test_a_block_of_no_samples_and_an_unknown_rule_are_refused():
    given = [Layer(np.ones((3, 1)))], np.ones((4, 3)), np.ones((4, 1)), 0.1
    with pytest.raises(ValueError, match="at least one sample, not -1"):
        blocked.sgd(*given, block=-1)
    for sgd in blocked.sgd, vectorized.sgd:
        with pytest.raises(ValueError, match="'gradient' or 'book', not 'Book'"):
            sgd(*given, rule="Book")


def test_sgd_needs_memory_in_proportion_to_the_parameters():
    layers = [Layer(np.ones(shape)) for shape in itertools.pairwise((4, 4000, 8, 4000, 4))]
    vectorized.sgd(layers, np.ones((1, 4)), np.ones((1, 4)), 0.1)
    tracemalloc.start()
    vectorized.sgd(layers, np.ones((1, 4)), np.ones((1, 4)), 0.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * sum(layer.weights.nbytes for layer in layers)
