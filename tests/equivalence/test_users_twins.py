"""A user's own two implementations, and a teacher's grading."""

import json
import subprocess
import sys

import numpy as np
import pytest

import twinprop
from reference import gamma_theta, three_layer
from tests.helpers import ROOT
from tests.test_docs import blocks
from twinprop.testing import check_network

pytestmark = pytest.mark.usefixtures("reseed")
rng = np.random.default_rng(0)


def loops(x, w, short=0):
    out = np.zeros((len(x), w.shape[1]), x.dtype)
    for n in range(len(x) - short):
        for j in range(w.shape[1]):
            for i in range(len(w)):
                out[n, j] += x[n, i] * w[i, j]
    return out


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_another_order_of_summing_agrees_and_a_slip_does_not(dtype):
    x, w = rng.normal(size=(5, 300)).astype(dtype), rng.normal(size=(300, 4)).astype(dtype)
    report = twinprop.check_twins(loops, np.matmul, x, w)
    assert report.verdict == "right" and report.seconds[0] > report.seconds[1] > 0
    assert twinprop.check_twins(loops, lambda x, w: 1.001 * x @ w, x, w).verdict == "wrong"
    [array] = twinprop.check_twins(lambda x, w: loops(x, w, 1), np.matmul, x, w).arrays.values()
    assert array.verdict == "wrong" and array.worst[0].at[0] == 4


def test_cancellation_is_not_a_bug():
    x = 1e4 + rng.normal(size=200)
    assert (
        twinprop.check_twins(np.var, lambda x: (x * x).mean() - x.mean() ** 2, x).verdict != "wrong"
    )


def test_shapes_are_searched_and_shrunk():
    def square_only(x, w):
        return x @ w.reshape(w.shape[::-1]).T if len(w) != w.shape[1] else x @ w

    assert twinprop.check_twins(loops, np.matmul, shapes=("n i", "i j")).verdict == "right"
    report = twinprop.check_twins(loops, square_only, shapes=("n i", "i j"))
    assert report.verdict == "wrong" and sum(a.size for a in report.case.arguments()) <= 9


def test_a_right_float32_submission_passes():
    def gradient(p, x, t):
        wih, who, x, t = (np.float32(a) for a in (*p, x, t))
        h = 1 / (1 + np.exp(-wih @ x))
        o = 1 / (1 + np.exp(-who @ h))
        delta = (o - t) * o * (1 - o)
        return np.outer(who.T @ delta * h * (1 - h), x), np.outer(delta, h)

    assert check_network("three-layer", gradient).verdict == "right"


def test_a_port_of_one_fixed_size():
    def gradient(p, x, y):
        assert p.w.shape == (784, 16)
        return gamma_theta.gradient(p, x, y)

    assert check_network("gamma-theta", gradient, widths=(784, 16, 16, 1)).verdict == "right"


def test_no_submission_stops_the_grading():
    def sometimes(p, x, t):
        return [g * (rng.random() < 0.7) for g in three_layer.gradient(p, x, t)]

    assert not check_network("three-layer", sometimes)
    assert not check_network("three-layer", lambda p, x, t: sys.exit(0))


def test_a_trace_can_be_replayed():
    words = ["-m", "twinprop", "trace", "--network", "gamma-theta", "--widths", "3-2-2-1", "--json"]
    trace = json.loads(subprocess.check_output([sys.executable, *words]))
    p = gamma_theta.Parameters(**{name: np.array(a) for name, a in trace["parameters"].items()})
    expected = gamma_theta.gradient(p, np.array(trace["x"]), trace["y"])
    assert all(np.array_equal(trace["gradient"][name], g) for name, g in expected._asdict().items())


@pytest.mark.parametrize("page", ["twins.md", "grading.md"])
def test_the_manual_runs(page, capsys):
    for code in blocks(ROOT / "docs" / page, "python"):
        exec(code, {})
        assert capsys.readouterr().out
