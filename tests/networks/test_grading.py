"""check_network."""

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
