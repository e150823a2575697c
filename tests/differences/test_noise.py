"""The noise estimate against planted noise, and against what only looks like it."""

import math

import numpy as np
import pytest

from twinprop.differences.noise import (
    FOURTH,
    POINTS,
    first_step,
    has_jump,
    is_float32,
    measure_noise,
)
from twinprop.numerics import EPS


def test_fourth_differences_cancel_a_cubic_and_keep_noise_at_its_size():
    assert np.abs(FOURTH @ np.vander(POINTS, 4)).max() < 1e-12
    assert np.abs(FOURTH @ POINTS**4).min() > 1
    assert np.linalg.norm(FOURTH, axis=1) == pytest.approx(1)


def test_planted_noise_is_found_at_its_size():
    rng, ratios = np.random.default_rng(0), []
    for size in 10 ** rng.uniform(-13, -3, 300):
        ratios.append(measure_noise(lambda t, s=size: math.exp(t) + s * rng.normal(), EPS) / size)
    assert 1.1 < np.median(ratios) < 2
    assert 0.5 < np.quantile(ratios, 0.02) < np.quantile(ratios, 0.98) < 4


@pytest.mark.parametrize("step", [1e-12, 1e-9, 1e-7, 1e-5, 1e-3])
def test_a_staircase_is_noise_of_its_steps_size(step):
    assert 0.2 * step < measure_noise(lambda t: step * round((1.2345 + t) / step), EPS) < step


@pytest.mark.parametrize("seed", range(5))
def test_many_float32_roundings_behind_float64(seed):
    x = np.random.default_rng(seed).uniform(1, 2, 10_000)
    found = measure_noise(lambda t: (x * (1 + t)).astype("f").sum(dtype=float) + t, 1e4 * EPS)
    assert 0.3 < found / (100 * 2.0**-23 / 12**0.5) < 4


@pytest.mark.parametrize(
    "f",
    [
        lambda t: 1 + math.sin(1e5 * t) ** 2,
        lambda t: 1 + abs(math.sin(3e4 * t)),
        lambda t: np.interp(t, knots := np.linspace(0, 1e-2, 101), np.cos(300 * knots)),
        lambda t: 1 + 1e-9 / (t - 1e-3),
        lambda t: 1 + t + (t > 1e-6),
    ],
    ids=["ripple", "kinks", "table", "pole", "one jump"],
)
def test_what_is_no_noise(f):
    assert measure_noise(f, EPS) < 1e-13


def test_rounding_far_out_is_not_the_noise_at_a_zero():
    assert measure_noise(lambda t: 1e-20 + t * t * math.pi, 0.0) < 1e-34


def test_the_first_step_of_a_flat_tail():
    def gelu(t):
        return (t - 20) * (1 + math.erf((t - 20) / math.sqrt(2))) / 2

    assert first_step(gelu, 0.0, 1e-3, 100) == pytest.approx(8.3 * 2.0**-54, rel=0.1)
    assert first_step(gelu, 0.0, -1e-3, -100) == 0


def test_only_float32_values_are_called_float32():
    assert is_float32(lambda t: float(np.float32(math.exp(t))))
    assert not is_float32(math.exp)
    assert not is_float32(lambda t: (0.1 + t) + 0.2 - t - 0.3)


def test_curvature_just_above_the_noise_is_not_taken_for_it():
    assert measure_noise(lambda t: 1 + 2.5 * t**4, 1e-15) < 1e-15


def test_many_small_jumps_are_jumps():
    walks = np.random.default_rng(0).normal(size=(20, 2**14 + 1)).cumsum(axis=1)
    assert all(has_jump(lambda t: walk[int(t * 2**14)], 0, 1, 0) for walk in walks)
