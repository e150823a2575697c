"""pytest benchmarks: every rung, validated and compiled before it is timed.

A call may take many digits, so the number is in each name, and in extra_info.
"""

import pytest

from twinprop.networks.networks import NETWORKS

from .process import run
from .rungs import RUNGS, Work, validate

pytestmark = pytest.mark.benchmark(max_time=0.4, min_rounds=3)


def time_rung(benchmark, table, network, task, rung, samples, width=None):
    work = Work(network, samples, width and [width] * len(NETWORKS[network].defaults["widths"]))
    call = RUNGS[rung].prepare(task, work)
    validate(call(), rung, task, work)
    benchmark.group = f"{table}: {network} {task}"
    benchmark.extra_info.update(
        table=table, network=network, task=task, rung=rung, samples=samples, width=width
    )
    benchmark(call)


@pytest.mark.parametrize(
    ("task", "rung", "samples"),
    [(task, name, count) for name, rung in RUNGS.items() for task, count in rung.samples.items()],
)
@pytest.mark.parametrize("network", NETWORKS)
def test_ladder(benchmark, network, task, rung, samples):
    time_rung(benchmark, "ladder", network, task, rung, samples)


@pytest.mark.parametrize("width", [1, 4, 16, 64])
@pytest.mark.parametrize("rung", ["compiled loops", "hoisted loops", "NumPy, one sample"])
@pytest.mark.parametrize("network", NETWORKS)
def test_width(benchmark, network, rung, width):
    time_rung(benchmark, "width", network, "gradient", rung, 1, width)


@pytest.mark.parametrize("samples", [1, 4, 16, 64, 1024])
@pytest.mark.parametrize("network", NETWORKS)
def test_batch(benchmark, network, samples):
    time_rung(benchmark, "batch", network, "gradient", "NumPy, a batch", samples)


FIRST_CALL = """
import time
from benchmarks.rungs import RUNGS, Work
call = RUNGS[{rung!r}].prepare("training", Work({network!r}, 1))
start = time.perf_counter()
call()
print(time.perf_counter() - start)
"""


@pytest.mark.parametrize("rung", ["compiled loops", "hoisted loops", "blocked descent"])
@pytest.mark.parametrize("network", NETWORKS)
def test_compile(benchmark, network, rung, tmp_path, monkeypatch):
    """The table shows a whole new process. extra_info has its first call alone."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    benchmark.group = "compile: a new process with an empty cache"
    code = FIRST_CALL.format(rung=rung, network=network)
    done = benchmark.pedantic(run, ("-c", code))
    benchmark.extra_info.update(
        table="compile", network=network, rung=rung, seconds=float(done.output)
    )
