"""check_network."""

import itertools
import sys
import time
import types

import numpy as np
import pytest

import vectorized
from reference import gamma_theta, three_layer
from tests.helpers import python
from twinprop.networks.networks import NETWORKS
from twinprop.testing import Case, check_network


def matrix_gradient(p, x, y):
    kind = NETWORKS["gamma-theta"]
    return kind.from_layers(vectorized.gradient(kind.to_layers(p), x, y[:, None]))


def test_right_implementations_pass():
    assert check_network("three-layer", three_layer, examples=20)
    assert check_network("gamma-theta", matrix_gradient, batched=True, examples=20)


def test_a_failure_shrinks_to_the_smallest_case_and_replays():
    def summed(p, x, y):
        return [len(x) * g for g in matrix_gradient(p, x, y)]

    report = check_network("gamma-theta", summed, batched=True)
    assert report.case == Case("gamma-theta", (1, 1, 1, 1), batch=2)
    assert {array.cause for array in report.arrays.values()} == {"scale"}
    assert repr(report.case) in report.hints[-1]


@pytest.mark.parametrize(
    ("functions", "name", "words"),
    [
        ({"loss": lambda *a: 2 * gamma_theta.loss(*a)}, "loss", "differs from the reference"),
        ({"gradient": lambda p, x, y: p.u}, "gradient", "raises"),
        ({"gradient": lambda *a: [g * np.nan for g in gamma_theta.gradient(*a)]}, "w", "NaN"),
    ],
)
def test_other_failures_are_named(functions, name, words):
    module = types.SimpleNamespace(**{"gradient": gamma_theta.gradient} | functions)
    report = check_network("gamma-theta", module)
    assert report.verdict == "wrong"
    assert words in report.arrays[name].reason


def test_grading_works_beside_a_teachers_own_reference(tmp_path):
    (tmp_path / "reference.py").write_text("def gradient(p, x, t):\n    return p\n")
    code = (
        "import reference; from twinprop.testing import check_network;"
        "print(check_network('three-layer', reference).verdict)"
    )
    assert python("-c", code, cwd=tmp_path).stdout == "wrong\n"


def test_a_float32_port_may_widen_its_results():
    def port(p, x, t):
        wih, who, x, t = (np.float32(a) for a in (*p, x, t))
        h = 1 / (1 + np.exp(-wih @ x))
        o = 1 / (1 + np.exp(-who @ h))
        delta = (o - t) * o * (1 - o)
        return [
            np.float64(np.outer(who.T @ delta * h * (1 - h), x)),
            np.float64(np.outer(delta, h)),
        ]

    check_network("three-layer", port).require()


def test_an_unfinished_loss_is_not_laid_on_the_gradient():
    module = types.SimpleNamespace(gradient=three_layer.gradient, loss=lambda p, x, t: None)
    report = check_network("three-layer", module, examples=5)
    assert report.functions == {"gradient": "right", "loss": "wrong"}
    assert str(report).startswith("The submission is wrong. Its gradient is right.")


def test_a_bare_except_cannot_outlast_the_time():
    give_up = time.monotonic() + 20

    def gradient(p, x, t):
        while time.monotonic() < give_up:
            try:
                while time.monotonic() < give_up:
                    pass
            except:  # noqa: E722
                pass

    report = check_network("three-layer", gradient, seconds=0.5)
    assert report.verdict == "inconclusive" and time.monotonic() < give_up


def test_input_gets_nothing():
    keyboard = sys.stdin
    report = check_network("three-layer", lambda p, x, t: input())
    assert "EOFError" in report.arrays["gradient"].reason and "input()" in report.lines[0].text
    assert sys.stdin is keyboard


def test_one_wrong_call_in_all_is_found():
    calls = itertools.count()

    def gradient(p, x, t):
        factor = 2 if next(calls) == 50 else 1
        return [factor * g for g in three_layer.gradient(p, x, t)]

    assert check_network("three-layer", gradient).arrays["gradient"].cause == "random"
