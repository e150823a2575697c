"""The integral test, on functions whose answers are known."""

import math

import numpy as np
import pytest

from twinprop.differences.quadrature import mean_gap


def test_the_rule_is_exact_for_a_cubic_claim():
    gap, bar = mean_gap(lambda t: t**4 + t**3, lambda t: 4 * t**3 + 3 * t**2, 2.0, 0.0, 6)
    assert abs(gap) < 1e-14
    assert bar < 1e-13


def test_a_gap_that_changes_along_the_segment_is_still_sharp():
    gap, bar = mean_gap(lambda t: t * t + t, lambda t: 1.02 * (2 * t + 1), 1.0, 0.0, 6)
    assert (gap, bar) == pytest.approx((-0.02, 0), abs=1e-13)


def test_the_bar_covers_kinks_and_noise_without_being_far_wider():
    rng, shares = np.random.default_rng(0), []
    for _ in range(1000):
        at, turn = rng.uniform(-1, 1, 100), rng.normal(size=100)
        noise = 10 ** rng.uniform(-4, 0)
        gap, bar = mean_gap(
            lambda t, at=at, turn=turn, s=noise: turn @ np.maximum(t - at, 0) + s * rng.normal(),
            lambda t, at=at, turn=turn: turn @ (t > at),
            1.0,
            noise,
            12,
        )
        shares.append(abs(gap) / bar)
    assert max(shares) < 1
    assert np.quantile(shares, 0.99) > 0.25


def test_a_jump_accuses_nobody_and_a_frozen_claim_says_nothing():
    gap, bar = mean_gap(lambda t: math.sin(t) + (t > 0.3), math.cos, 1.0, 0.0, 12)
    assert 0 < gap < bar
    assert mean_gap(math.sin, lambda t: 1.0, 1.0, 0.0, 12) is None
