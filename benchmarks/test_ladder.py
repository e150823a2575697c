"""pytest benchmarks: every rung, validated and compiled before it is timed.

One call takes from 1 to 2,000 digits, so each time is divided by that number before it is ranked,
saved or compared.
"""

import pytest

from twinprop.networks.networks import NETWORKS

from .process import run
from .rungs import KERNEL, LITERAL, RUNGS, Work, validate

pytestmark = pytest.mark.benchmark(max_time=0.4, min_rounds=3)


@pytest.fixture
def time_rung(benchmark, record):
    def time_rung(table, network, task, rung, samples, width=None):
        hidden = [width] * len(NETWORKS[network].defaults["widths"]) if width else None
        work = Work(network, samples, hidden)
        call = RUNGS[rung].prepare(task, work)
        validate(call(), rung, task, work)
        benchmark(call)
        kind = f"width {width}" if width else table
        record(
            f"{kind}: {network} {task}, a sample",
            f"batch of {samples}" if table == "batch" else rung,
            lambda seconds: seconds / samples,
            table=table,
            network=network,
            task=task,
            rung=rung,
            samples=samples,
            width=width,
        )

    return time_rung


@pytest.mark.parametrize(
    ("task", "rung"), [(task, name) for name, rung in RUNGS.items() for task in rung.samples]
)
@pytest.mark.parametrize("network", NETWORKS)
def test_ladder(time_rung, network, task, rung):
    time_rung("ladder", network, task, rung, RUNGS[rung].samples[task])


@pytest.mark.parametrize("width", [1, 4, 16, 64])
@pytest.mark.parametrize("rung", [LITERAL, "hoisted loops", "NumPy, one sample"])
@pytest.mark.parametrize("network", NETWORKS)
def test_width(time_rung, network, rung, width):
    time_rung("width", network, "gradient", rung, 1, width)


@pytest.mark.parametrize("samples", [1, 4, 16, 64, 1024])
@pytest.mark.parametrize("network", NETWORKS)
def test_batch_size(time_rung, network, samples):
    time_rung("batch", network, "gradient", "NumPy, a batch", samples)


FIRST_CALL = """
import time
from benchmarks.rungs import RUNGS, Work
call = RUNGS[{rung!r}].prepare("training", Work({network!r}, 1))
start = time.perf_counter()
call()
print(time.perf_counter() - start)
"""


@pytest.mark.parametrize("rung", [LITERAL, "hoisted loops", KERNEL])
@pytest.mark.parametrize("network", NETWORKS)
def test_first_call(benchmark, record, network, rung, tmp_path, monkeypatch):
    """A new process with an empty cache times its own first call, which leaves out its imports."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    done = benchmark.pedantic(run, ("-c", FIRST_CALL.format(rung=rung, network=network)))
    group, seconds = f"compile: {network}, the first call", float(done.output)
    record(group, rung, lambda _: seconds, table="compile", network=network, rung=rung)
