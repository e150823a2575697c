"""Each formula of the ladder, on functions whose answers are known."""

import math

import numpy as np
import pytest

from twinprop.differences.slope import Stencil, measure_slope, richardson
from twinprop.numerics import EPS


def ladder(f, step=1.0, noise=0.0):
    return Stencil(lambda t: f(step * t), f(0.0), noise, EPS)


def slope(f, step=1e-3, noise=EPS):
    found = measure_slope(ladder(f, step, noise), lambda window: False, 1e-15 / step, 1)
    return found._replace(value=found.value / step, error=found.error / step)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_richardson_cancels_one_power(order):
    assert richardson(5 + 0.1**order, 5 + 0.3**order, order) == pytest.approx(5, abs=1e-14)


@pytest.mark.parametrize(("estimate", "order"), [(Stencil.pair, 4), (lambda it: it.window(0), 6)])
def test_the_order_of_convergence(estimate, order):
    coarse, fine = (abs(estimate(ladder(math.exp, h)).value / h - 1) for h in (0.4, 0.2))
    assert math.log2(coarse / fine) == pytest.approx(order, abs=0.05)


def test_roughness_ignores_a_quartic_and_measures_a_kink():
    def quartic(t):
        return 1 + 2 * t + 3 * t**2 + 4 * t**3 + 5 * t**4

    assert ladder(quartic).window(0).roughness < 1e-13
    assert ladder(lambda t: t + 3 * t * t).pair().roughness < 1e-14
    assert ladder(lambda t: quartic(t) + 0.7 * abs(t)).window(0).roughness == pytest.approx(0.7)
    assert ladder(lambda t: t**5).window(0).roughness == pytest.approx((1 / 9 - 1 / 729) / 2)


def test_the_bar_covers_noise_without_being_far_wider():
    rng, shares = np.random.default_rng(0), []
    for _ in range(4000):
        noise, step = 10 ** rng.uniform(-12, -6), 10 ** rng.uniform(-4, -1)
        line = ladder(lambda t, s=noise: math.sin(1 + t) + s * rng.normal(), step, noise)
        window = line.window(0)
        shares.append(abs(window.value - step * math.cos(1)) / window.error)
    assert max(shares) < 1
    assert np.quantile(shares, 0.99) > 0.2


def test_the_bar_covers_a_kink_anywhere_among_the_steps():
    windows = [
        ladder(lambda t, at=at: max(t - at, 0)).window(0) for at in np.linspace(1e-3, 0.99, 3000)
    ]
    assert 0.3 < max(abs(window.value) / window.error for window in windows) < 1


def test_the_bar_covers_curvature_in_thousands_of_smooth_functions():
    rng, shares = np.random.default_rng(1), []
    for _ in range(2000):
        pace, phase = 10 ** rng.uniform(-1, 5), rng.uniform(0, 6)
        found = slope(lambda t, k=pace, c=phase: math.sin(k * t + c), noise=4 * EPS)
        shares.append(abs(found.value - pace * math.cos(phase)) / found.error)
        assert found.flaw is None
        assert found.error < 1e-9 * pace
    assert max(shares) < 1


@pytest.mark.parametrize(
    ("f", "flaw"),
    [
        (lambda t: 1 + t + 1e-6 * abs(t), "kink"),
        (lambda t: 1 + t + 4e-9 * abs(t), "kink"),
        (lambda t: 1 + t + 1e-6 * (t >= 0), "jump"),
        (lambda t: math.sqrt(t) if t >= 0 else math.nan, "edge"),
        (lambda t: 1 + abs(t - 1e-8), None),
        (lambda t: max(t, 0) ** 2, None),
        (lambda t: t**5, None),
    ],
)
def test_flaws_lie_at_the_point_itself(f, flaw):
    assert slope(f).flaw == flaw


def test_noise_that_was_put_too_low_is_no_flaw():
    rng = np.random.default_rng(2)
    flaws = [slope(lambda t: t + 3e-9 * rng.normal(), noise=1e-10).flaw for _ in range(20)]
    assert flaws == [None] * 20


def test_steps_grow_out_of_the_noise_but_do_not_stride_over_a_feature():
    def climbed(f):
        return measure_slope(ladder(f, 1e-8, 1e-10), lambda window: False, 0, 1e8)

    assert climbed(lambda t: round(t, 10)).error < 1e-8 * 1e-7
    assert climbed(lambda t: t + 1e-5 * math.tanh(1e5 * t)).value == pytest.approx(2e-8, rel=0.01)


def test_a_large_step_that_looks_smooth_counts_only_if_the_smaller_ones_agree():
    def f(t):  # the slope is 2 at the point, and 1 as seen from afar, with a faint corner
        return t + t * math.exp(-((300 * t) ** 2)) + 1e-8 * math.sqrt(t * t + 1e-4)

    assert slope(f, step=1.0, noise=1e-12).value == pytest.approx(2)
