"""A picture of what time_twins found. Needs the plot extra."""

import itertools

import numpy as np

from ..equivalence.comparator import WORDING
from ..figures import LITERAL, Figure, saved
from ..files import PathName
lazy from .report import Timings

from matplotlib.ticker import EngFormatter  # isort: skip  (figures says what to do if it is missing)


def plot_timings(timings: Timings, path: PathName | None) -> Figure:
    figure = Figure((11, 4.6), layout="constrained")
    figure.suptitle(WORDING.headlines[timings.verdict])
    times, speedups = figure.subplots(1, 2, sharex=True)
    labels: list[str] = []
    for (name, cells), marker in zip(timings.cells.items(), itertools.cycle("os^Dv"), strict=False):
        # None becomes NaN, which leaves a gap in the line.
        style = f"C{len(labels) % 10}{marker}-"
        [line] = times.plot(timings.sizes, np.array(timings.seconds[name], float), style, ms=4)
        low, high = np.array([cell.quartiles or (np.nan, np.nan) for cell in cells]).T
        times.fill_between(timings.sizes, low, high, color=line.get_color(), alpha=0.2, lw=0)
        speedups.plot(timings.sizes, np.array(timings.speedups[name], float), style, ms=4)

        order = timings.orders[name]
        wrong = [s for s, c in zip(timings.sizes, cells, strict=True) if c.status == "wrong"]
        growth = "" if order is None else f", grows as n^{order:.1f}"
        labels.append(name + growth + (f", first WRONG at {wrong[0]:,}" if wrong else ""))
    for label in times.legend(times.lines, labels, fontsize=8).get_texts():
        label.set(**LITERAL)
    for axes in times, speedups:
        axes.set(xscale="log", xlabel="size")
        axes.grid(alpha=0.3)
        if any(map(timings.timed, timings.cells)):
            axes.set_yscale("log")
        for crossing in timings.crossings:
            axes.axvline(crossing.size, color="grey", ls=":")
    times.yaxis.set_major_formatter(EngFormatter("s"))
    speedups.yaxis.set_major_formatter("{x:,g}×")
    times.set_title("One call: median and quartiles. Dotted: the lead changes", size=10)
    speedups.set_title(f"Speed-up over {next(iter(timings.cells))}", size=10, **LITERAL)
    return saved(figure, path)
