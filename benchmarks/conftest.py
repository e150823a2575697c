import textwrap

import pytest

from .machine import describe, in_words
from .summary import entry, summary

RUNS = pytest.StashKey[list]()


def pytest_configure(config):
    config.stash[RUNS] = []
    if not config.option.benchmark_columns:  # All ten columns would take 250 characters.
        config.option.benchmark_columns = ["min", "median"]


@pytest.fixture
def record(benchmark, request):
    """Call this after timing, to name the result and to turn each call's time into what we rank."""

    def record(group, name, convert, **labels):
        if benchmark.disabled:
            return
        result = benchmark.stats
        result.group, result.name = group, name
        result.extra_info.update(labels)
        times = result.stats.data
        times[:] = map(convert, times)
        request.config.stash[RUNS].append(entry(labels, min(times)))

    return record


def pytest_benchmark_update_machine_info(machine_info):
    machine_info["twinprop"] = describe()


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if table := summary(config.stash[RUNS]):
        terminalreporter.section("the ladder")
        terminalreporter.write_line(f"{table}\n\n{textwrap.fill(in_words(describe()), 100)}")
