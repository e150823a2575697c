"""time_twins, and what its report makes of the times."""

import json
import time

import numba
import numpy as np
import pytest

from twinprop import InputError, time_twins
from twinprop.timing.report import Cell, Timings


def loops(x):
    return [[sum((p - q) ** 2 for p, q in zip(a, b, strict=True)) for b in x] for a in x]


def broadcast(x):
    return ((x[:, None] - x) ** 2).sum(axis=2)


def points(n):
    return (np.random.default_rng(n).normal(size=(n, 3)),)


def test_twins_are_timed_over_sizes(tmp_path):
    report = time_twins({"loops": loops, "broadcast": broadcast}, points, sizes=[2, 8, 64])
    assert report.verdict == "right" and list(report.sizes) == [2, 8, 64]
    assert report.seconds["loops"][2] > report.seconds["broadcast"][2] > 0
    assert json.loads(report.to_json())["sizes"] == [2, 8, 64]
    pytest.importorskip("matplotlib")
    report.plot(tmp_path / "times.png")
    assert (tmp_path / "times.png").read_bytes().startswith(b"\x89PNG")


def test_a_wrong_twin_gets_no_time():
    twins = {
        "loops": loops,
        "broadcast": broadcast,
        "tiled": lambda x: broadcast(x) * (np.arange(len(x)) < 16),
    }
    report = time_twins(twins, points, sizes=[8, 32])
    assert report.verdict == "wrong" and "tiled" in str(report)
    assert report.seconds["tiled"][1] is None and report.seconds["broadcast"][1] > 0


def test_orders_speedups_and_crossings_follow_from_the_times():
    sizes = (10, 100, 1000)
    formulas = {"square": lambda n: 1e-6 * n**2, "line": lambda n: 3e-4 * n}
    cells = {name: tuple(Cell("timed", (f(n),) * 3) for n in sizes) for name, f in formulas.items()}
    report = Timings(sizes, cells)
    assert report.orders == pytest.approx({"square": 2, "line": 1})
    assert report.speedups["line"] == pytest.approx([1 / 30, 1 / 3, 10 / 3])
    assert report.crossings == [(pytest.approx(300), "square", "line")]
    assert "line takes the lead from square near size 300." in repr(report)
    assert report.verdict == "inconclusive"  # Nothing was compared.


def test_a_slow_twin_is_dropped_and_the_next_takes_its_place():
    def slow(x):
        time.sleep(len(x) / 100)
        return x

    twins = {"slow": slow, "copy": np.copy, "cut": lambda x: x[:50]}
    report = time_twins(twins, np.ones, [1, 1000], seconds=10)
    assert [cells[1].status for cells in report.cells.values()] == ["slow", "timed", "wrong"]
    assert "held against copy" in str(report)


def test_compiling_is_kept_apart_and_arguments_stay_fresh():
    @numba.njit
    def doubled(x):
        if x[0] != 1:
            raise ValueError
        x *= 2
        return x

    x = np.ones(4)
    report = time_twins({"plain": lambda x: 2 * x, "numba": doubled}, lambda n: x, [4]).require()
    [cell] = report.cells["numba"]
    assert cell.first_call > 20 * cell.seconds
    assert x.tolist() == [1, 1, 1, 1]


def test_asynchronous_results_are_waited_for():
    jax = pytest.importorskip("jax")
    chain = jax.jit(lambda a: {"out": jax.numpy.tanh(a @ a) @ a})
    twins = {"waits": lambda a: jax.block_until_ready(chain(a)), "returns": chain}
    report = time_twins(twins, jax.numpy.eye, [400])
    assert report.speedups["returns"][0] < 5


def test_a_twin_that_raises_is_wrong_and_names_stay_text(tmp_path):
    report = time_twins({"$a_": np.copy, "_b\x1b$$": lambda x: x[99]}, np.ones, [2])
    assert report.verdict == "wrong" and "IndexError" in str(report) and "\x1b" not in str(report)
    pytest.importorskip("matplotlib")
    assert len(report.plot(tmp_path / "times.svg").axes[0].get_legend().texts) == 2


@pytest.mark.parametrize(
    ("twins", "sizes"),
    [({}, [1]), ([lambda x: x, lambda x: x], [1]), ([abs], []), ([abs], [0]), ([abs], 5)],
)
def test_bad_input_is_refused(twins, sizes):
    with pytest.raises(InputError):
        time_twins(twins, np.ones, sizes)
