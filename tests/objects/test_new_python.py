"""Users' code may be written in the newest Python."""

import importlib
import subprocess
import sys
import textwrap
from typing import TYPE_CHECKING

import numpy as np
import pytest

from tests.premises import normal
from twinprop import (
    check_gradient,
)

if TYPE_CHECKING:
    from numpy.typing import NDArray


def first_line(report):
    assert report.verdict == "wrong"
    assert report.lines, report.hints
    return report.lines[0].text


def command(folder, *args):
    run = [sys.executable, "-m", "twinprop", *args]
    return subprocess.run(run, cwd=folder, capture_output=True, text=True, timeout=120, check=False)


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write a user's module where it can be imported."""
    monkeypatch.syspath_prepend(tmp_path)
    names = []

    def write(name, source):
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(source))
        importlib.invalidate_caches()
        names.append(name)
        return name

    yield write
    for name in names:
        sys.modules.pop(name, None)


def test_annotations_that_only_a_type_checker_imports():
    def loss(p: NDArray) -> float:
        return (p**2).sum()

    def grad(p: NDArray) -> NDArray:
        return 2 * p

    assert check_gradient(loss, grad, normal(3))


def test_line_is_named_beside_dict_unpacking_in_a_comprehension():
    def loss(p):
        return (np.tanh(p["w"]) * p["v"]).sum()

    def grad(p):
        h = np.tanh(p["w"])
        dw = p["v"] * (1 - h)  # the slip
        parts = [{"w": dw}, {"v": h}]
        return {**part for part in parts}

    params = {"w": normal(4), "v": normal(4)[::-1] + 2}
    assert "the slip" in first_line(check_gradient(loss, grad, params))


def test_lazy_import(write, tmp_path):
    write("bowl", "loss = lambda p: (p**2).sum()\ngrad = lambda p: 2 * p\n")
    write("mine", "lazy from bowl import grad, loss\nimport numpy\nparams = numpy.arange(1.0, 4)\n")
    done = command(tmp_path, "check", "mine.py")
    assert done.returncode == 0, done.stderr
