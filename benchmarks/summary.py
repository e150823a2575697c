"""The table that ends `pytest benchmarks`: µs a sample, and the speed-up over the literal loops."""

from typing import Any

from twinprop.networks.networks import NETWORKS
from twinprop.text import columns

from .rungs import LITERAL, RUNGS, TASKS

Runs = list[dict[str, Any]]


def entry(labels: dict[str, Any], seconds: float) -> dict[str, Any]:
    """Join one benchmark's labels with its best time."""
    return labels | {"seconds": seconds, "microseconds": seconds * 1e6}


def find(runs: Runs, unit: str = "microseconds", **labels: Any) -> float | None:
    return next((run[unit] for run in runs if labels.items() <= run.items()), None)


def shown(value: float | None, least: float = 0.01) -> str:
    """Round to three digits."""
    if value is None:
        return ""
    return f"{float(f'{value:.3g}'):,.10g}" if value >= least else f"<{least}"


def summary(runs: Runs) -> str:
    """Return nothing if no rung of the ladder was timed."""
    rows = []
    for network in NETWORKS:
        mine = [run for run in runs if run["table"] == "ladder" and run["network"] == network]
        if not mine:
            continue
        rows.append([""] * (1 + 2 * len(TASKS)))
        rows.append([network, *[*(f"{task} µs", "speed-up") for task in TASKS]])
        for rung in RUNGS:
            cells = [*_cells(mine, rung, task) for task in TASKS]
            if any(cells):
                rows.append([f"  {rung}", *cells])
    if not rows:
        return ""
    title = f"The best time a sample, and the speed-up over the literal loops ({LITERAL})."
    return f"{title}\n{columns(rows, '<' + '>>' * len(TASKS))}"


def _cells(runs: Runs, rung: str, task: str) -> tuple[str, str]:
    time, literal = find(runs, rung=rung, task=task), find(runs, rung=LITERAL, task=task)
    speed_up = f"{shown(literal / time, least=0)}x" if time and literal else ""
    return shown(time), speed_up
