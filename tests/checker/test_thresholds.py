"""What each verdict means, on both sides of each threshold."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from twinprop import check_gradient
from twinprop.checker import confirm
from twinprop.checker.causes import diagnose
from twinprop.checker.evidence import Evidence, Probe
from twinprop.checker.fits import Table
from twinprop.differences.slope import Slope

pytestmark = pytest.mark.usefixtures("no_lines")
X = np.linspace(0.1, 1.2, 12)
UNEVEN = np.random.default_rng(0).uniform(0.5, 1, 12)


def sines(edit, x=X, offset=0.0, **options):
    def loss(x):
        return np.sin(x).sum() + offset

    return check_gradient(loss, lambda x: edit(np.cos(x)), x, **options).arrays["params"]


@pytest.mark.parametrize(
    ("gap", "verdict", "cause"),
    [
        (8e-6, "right", None),
        (3e-5, "inconclusive", "approximate"),
        (8e-4, "inconclusive", "approximate"),
        (3e-3, "wrong", None),
    ],
)
def test_an_unexplained_gap(gap, verdict, cause):
    array = sines(lambda g: g * (1 + gap * UNEVEN))
    assert (array.verdict, array.cause) == (verdict, cause)
    assert "off by" in array.reason
    assert sines(lambda g: g * (1 + gap * UNEVEN), tolerance=1.1 * gap).verdict == "right"


def test_a_slight_gap_with_a_cause_or_a_place_is_wrong():
    assert sines(lambda g: g * 1.00003).cause == "scale"
    assert sines(lambda g: g * (1 + 3e-5 * (X[4] == X))).cause == "partial"
    assert sines(lambda g: g * (1 + 1e-6)).verdict == "right"


def test_a_gap_is_relative_to_its_own_entry_beside_a_diffuse_one():
    weights = np.where(X[3] == X, 1e-8, 1.0)

    def grad(x):
        return np.cos(x) * weights * (1 + 1e-6 * UNEVEN) * np.where(weights < 1, -1, 1)

    array = check_gradient(lambda x: np.sin(x) @ weights, grad, X).arrays["params"]
    assert (array.verdict, array.worst[0].at) == ("wrong", (3,))


@pytest.mark.parametrize(("extra", "verdict"), [(4e-8, "right"), (2e-7, "wrong")])
def test_an_entry_that_cancels_may_share_a_diffuse_gap_but_no_more(extra, verdict):
    x = np.append(X, np.pi / 2 - 1e-4)
    assert (
        sines(lambda g: g * (1 + 1e-8 * np.append(UNEVEN, 0)) + extra * (x > 1.5), x).verdict
        == verdict
    )


@pytest.mark.parametrize(("offset", "verdict"), [(3e10, "right"), (1e13, "inconclusive")])
def test_right_means_that_one_percent_would_have_shown(offset, verdict):
    assert sines(lambda g: g, X[:1], offset).verdict == verdict
    assert sines(lambda g: 1.01 * g, X[:1], offset).verdict != "right"


@pytest.mark.parametrize(("faint", "verdict"), [(1e-9, "right"), (1e-16, "inconclusive")])
def test_right_means_that_most_entries_were_seen(faint, verdict):
    weights = np.where(X > 1, 1, faint)
    assert (
        check_gradient(lambda x: np.sin(x) @ weights, lambda x: np.cos(x) * weights, X).verdict
        == verdict
    )


@pytest.mark.parametrize(("offset", "verdict"), [(1e10, "right"), (1e11, "inconclusive")])
def test_a_minimum_must_be_pinned_down(offset, verdict):
    report = check_gradient(lambda x: offset + (x - 1) @ (x - 1), lambda x: 2 * (x - 1), np.ones(1))
    assert report.verdict == verdict


@pytest.mark.parametrize(("claim", "verdict"), [(0, "right"), (3e-13, "right"), (4e-12, "wrong")])
def test_an_array_with_no_effect_may_claim_only_rounding(claim, verdict):
    report = check_gradient(
        lambda p: 10 + np.sin(p[0]),
        lambda p: [np.cos(p[0]), np.full(1, claim)],
        [X[5:6], np.ones(1)],
    )
    assert report.verdict == verdict


def test_a_large_offset_does_not_make_an_array_unused():
    assert sines(lambda g: 0 * g, X, 1e15).verdict == "inconclusive"


def test_float32_inside_a_float64_loss_is_not_overlooked():
    def loss(x):
        return float(np.sin(x.astype("f")).sum()) + 50 * x @ x

    assert check_gradient(loss, lambda x: 100 * x, X).verdict == "wrong"


def test_a_gradient_that_was_computed_beforehand():
    g = np.cos(X)
    assert check_gradient(lambda x: np.sin(x).sum(), lambda _: g, X)
    assert check_gradient(lambda x: np.sin(x).sum(), lambda _: 1.01 * g, X).verdict == "wrong"


def test_a_claim_that_is_wrong_only_at_the_point_itself():
    report = check_gradient(
        lambda x: np.sin(x).sum(), lambda x: np.where(x == 1, 0, np.cos(x)), np.array([1.0, 2])
    )
    assert report.verdict == "wrong"


def test_an_input_on_a_jump_hides_no_fault_in_another():
    def loss(p):
        return np.where(p["label"] == 1, p["x"] ** 2, np.sin(p["x"])).sum()

    def grad(p):
        return {"x": 1.02 * np.where(p["label"] == 1, 2 * p["x"], np.cos(p["x"])), "label": 0 * X}

    arrays = check_gradient(loss, grad, {"x": X, "label": np.ones(12)}).arrays
    assert (arrays["x"].cause, arrays["label"].cause) == ("scale", "jump")


@pytest.mark.parametrize("x", [-9.0, -20.0])
def test_the_tail_of_gelu_accuses_nobody(x):
    from math import erf, exp, pi, sqrt

    def slope(x):
        return (1 + erf(x / sqrt(2))) / 2 + x * exp(-x * x / 2) / sqrt(2 * pi)

    assert (
        check_gradient(lambda x: x * (1 + erf(x / sqrt(2))) / 2, slope, x).verdict == "inconclusive"
    )


@pytest.mark.parametrize(("right", "cause"), [(1, None), (4, "partial")])
def test_partly_right_takes_a_fair_share(right, cause):
    assert sines(lambda g: g * np.where(np.arange(12) < right, 1, 2 + UNEVEN)).cause == cause


@pytest.mark.parametrize(
    ("factor", "cause"), [(1.001, "scale"), (7.3, "scale"), (2.54, None), (1.00013, "approximate")]
)
def test_one_number_is_a_factor_only_if_it_is_round(factor, cause):
    assert sines(lambda g: factor * g, X[:1]).cause == cause


def test_clipping_by_norm_and_momentum_are_named():
    assert "clipped to a norm of 0.5" in sines(lambda g: g * 0.5 / np.linalg.norm(g)).reason
    velocity = np.zeros(12)
    assert "momentum of 0.995" in sines(lambda g: np.add(0.995 * velocity, g, out=velocity)).reason


def test_a_transposed_gradient_does_not_pass_at_a_symmetric_point():
    m = np.random.default_rng(0).normal(size=(3, 3))
    assert check_gradient(lambda w: (m * w).sum(), lambda w: m.T, np.eye(3)).verdict == "wrong"


@pytest.mark.parametrize(("hidden", "is_resolved"), [(5.0, True), (50.0, False)])
def test_a_large_array_needs_an_error_in_its_bulk_to_show(hidden, is_resolved):
    ones = np.ones(10_000)
    probe = Probe(np.arange(10_000), ones, 10_000, Slope(10_000, hidden, 1), hidden)
    evidence = Evidence("w", ones.shape, ones, ones, ones, {}, 1e-5, True, ones, 0 * ones, [probe])
    assert evidence.is_resolved() == is_resolved


@pytest.mark.parametrize(("size", "is_resolved"), [(900, False), (3000, True)])
def test_a_modest_array_needs_every_entry_to_show(size, is_resolved):
    ones = np.ones(size)
    probe = Probe(np.arange(size), ones, size, Slope(size, 2, 1), 2)
    assert (
        Evidence(
            "w", (size,), ones, ones, ones, {}, 1e-5, True, ones, 0 * ones, [probe]
        ).is_resolved()
        == is_resolved
    )


@pytest.mark.parametrize(("roundings", "verdict"), [(8, "right"), (100, "inconclusive")])
def test_threads_may_add_in_another_order(roundings, verdict):
    turns = itertools.cycle([0, roundings * 2.0**-52])
    assert (
        check_gradient(lambda x: np.exp(x) * (1 + (x == 0.1) * next(turns)), np.exp, 0.1).verdict
        == verdict
    )


def test_a_loss_that_differs_once_in_forty_calls_is_random():
    turns = itertools.cycle(range(40))
    report = check_gradient(lambda x: np.exp(x) + (x == 0.1 and next(turns) == 39), np.sin, 0.1)
    assert report.arrays["params"].cause == "random"


def test_error_bars_are_near_what_rounding_allows():
    assert sines(lambda g: g).worst[0].error_bar < 2e-8
    assert max(entry.error_bar for entry in sines(np.negative).worst) < 3e-8


@pytest.mark.parametrize(("size", "count"), [(30, "in 15 of 30 entries"), (200, "in some entries")])
def test_only_a_few_entries_are_all_measured(size, count):
    assert count in sines(lambda g: g * (1 + np.arange(size) % 2), np.linspace(0, 1, size)).reason


def test_a_faint_entry_that_is_dropped_in_float32():
    x, weights = np.ones(100, "f"), np.append(np.ones(99), 8e-3).astype("f")
    assert (
        check_gradient(lambda x: x @ weights, lambda x: weights * (weights == 1), x).verdict
        == "wrong"
    )


@pytest.mark.parametrize(("stair", "verdict"), [(3e-4, "inconclusive"), (2e-5, "wrong")])
def test_a_zero_gradient_is_not_wrong_for_a_loss_that_rounds_by_design(stair, verdict):
    report = check_gradient(lambda x: stair * np.round(x / stair).sum(), np.zeros_like, 1 + UNEVEN)
    assert report.verdict == verdict


def one_entry(claimed, measured, error_bar):
    ones, claim = np.ones(1), np.array([claimed])
    probe = Probe(np.arange(1), ones, claimed, Slope(measured, error_bar, 1), error_bar)
    return Evidence("w", (1,), ones, ones, claim, {}, 1e-5, False, ones, 0 * ones, [probe])


@pytest.mark.parametrize(("error_bar", "is_resolved"), [(0.005, True), (0.009, False)])
def test_one_percent_must_be_well_over_the_error_bar(error_bar, is_resolved):
    assert one_entry(1.0, 1.0, error_bar).is_resolved() == is_resolved


@pytest.mark.parametrize(("error_bar", "is_named"), [(0.02, True), (0.15, False)])
def test_a_cause_is_named_only_for_a_slope_that_stands_clear(error_bar, is_named):
    assert Table(one_entry(-1.0, 1.0, error_bar)).accepts(np.ones(1)) == is_named


@pytest.mark.parametrize(("error_bar", "witnesses"), [(0.05, 1), (0.2, 0)])
def test_a_factor_counts_only_if_an_entry_pins_it_down(error_bar, witnesses):
    table = Table(one_entry(3.0, 1.0, error_bar))
    assert table.fit(0 * table.g, table.g).witnesses == witnesses


@pytest.mark.parametrize(("unevenness", "cause"), [(5e-5, "scale"), (1e-3, "approximate")])
def test_a_factor_must_explain_nearly_all_of_a_slight_gap(unevenness, cause):
    assert sines(lambda g: g * (1 + 5e-4 * (1 + unevenness * UNEVEN))).cause == cause


@pytest.mark.parametrize(("slight", "cause"), [(6e-7, "partial"), (5e-6, None)])
def test_entries_beside_wrong_ones_count_as_right_if_their_gap_is_far_less(slight, cause):
    gaps = np.where(np.arange(12) < 6, slight, 0.015) * UNEVEN
    assert sines(lambda g: g * (1 + gaps)).cause == cause


@pytest.mark.parametrize(("error_bar", "is_partial"), [(0.005, True), (0.03, False)])
def test_a_right_entry_counts_only_if_it_would_hardly_agree_by_chance(error_bar, is_partial):
    ones, claim = np.ones(2), np.array([1.0, 2.0])
    probes = [
        Probe(np.array([i]), ones[:1], claim[i], Slope(1.0, error_bar, 1), error_bar)
        for i in (0, 1)
    ]
    evidence = Evidence("w", (2,), ones, ones, claim, {}, 1e-5, False, ones, 0 * ones, probes)
    assert (diagnose({"w": evidence}, {"w": claim})["w"].cause == "partial") == is_partial


def confirming(monkeypatch, noise_found, second_slope):
    """Confirm a claim of 2 against a slope of 1, given what the second look finds."""
    evidence = one_entry(2.0, 1.0, 1e-3)
    first = evidence.probes[0]._replace(slope=Slope(1.0, 1e-3, 1.0, curvature=0.1))
    evidence.probes = [first]

    def probe(at, weights):
        slope = Slope(second_slope * weights[0], 1e-3, 1.0, curvature=0.1)
        return Probe(at, weights, 2 * weights[0], slope, 1e-3)

    monkeypatch.setattr(confirm, "_noise_along", lambda *_: noise_found)
    monkeypatch.setattr(confirm, "_by_integral", lambda prober, probe, around: probe)
    prober = SimpleNamespace(noise=0.01, claim=evidence.claim, probe=probe, raise_noise=float)
    return confirm.confirm(prober, evidence, evidence.claim).name


@pytest.mark.parametrize(("noise", "outcome"), [(0.02, "CONFIRMED"), (0.05, "MORE_NOISE")])
def test_only_clearly_more_noise_starts_the_search_again(monkeypatch, noise, outcome):
    assert confirming(monkeypatch, noise, 1.0) == outcome


@pytest.mark.parametrize(("slope", "outcome"), [(1.1, "CONFIRMED"), (1.4, "NO_FAILURE")])
def test_a_gap_must_be_far_more_than_two_measurements_differ(monkeypatch, slope, outcome):
    assert confirming(monkeypatch, 0.0, slope) == outcome


@pytest.mark.parametrize(("x", "verdict"), [(1e-39, "inconclusive"), (1e-20, "wrong")])
def test_an_infinite_gradient_is_no_fault_if_the_true_one_overflows(x, verdict):
    report = check_gradient(lambda x: np.log(x).sum(), lambda x: x * np.inf, np.array([x], "f"))
    assert report.verdict == verdict
