"""Pictures of a report. Needs the plot extra."""

import math

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from .checker.report import ArrayReport, Report
from .figures import LITERAL, Figure, MaxNLocator, saved
from .files import PathName

MOST_ARRAYS = 12


def plot_report(report: Report, path: PathName | None) -> Figure:
    """Draw error against step size, and beside it a map of each array, the doubtful first."""
    order = {"wrong": 0, "inconclusive": 1, "right": 2}
    arrays = sorted(report.arrays.values(), key=lambda a: order[a.verdict])[:MOST_ARRAYS]
    across = math.ceil(math.sqrt(len(arrays)))
    down = math.ceil(len(arrays) / across)
    figure = Figure((6 + 2.9 * across, max(4.5, 2.4 * down)), layout="constrained")
    halves = figure.add_gridspec(1, 2, width_ratios=[6, 2.9 * across])
    left, right = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    figure.suptitle(f"The gradient is {report.verdict}")
    _draw_curves(left.subplots(), arrays)
    right.supxlabel(
        "Red: error. White: none found. Grey: not judged. Rings: worst entries.", size=9
    )
    for n, array in enumerate(arrays):
        _draw_map(right.add_subplot(down, across, n + 1), array)
    return saved(figure, path)


def _draw_curves(axes: Axes, arrays: list[ArrayReport]) -> None:
    lines, names = [], []
    for array in arrays:
        if array.curve is not None:
            steps, errors = array.curve
            style = "o-" if array.verdict == "wrong" else ".--"
            lines += axes.loglog(steps, np.clip(errors, 1e-17, 1e6), style)
            names.append(f"{array.name}{list(array.worst[0].at)}: {array.verdict}")
    axes.set(xlabel="step size", ylabel="|central difference − claim|, relative")
    axes.set_title("A right entry dips toward zero; a wrong one levels off", size=10)
    axes.grid(alpha=0.3)
    if lines:
        for text in axes.legend(lines, names, fontsize=8).get_texts():
            text.set(**LITERAL)


def _draw_map(axes: Axes, array: ArrayReport) -> None:
    cause = f" ({array.cause})" if array.cause else ""
    axes.set_title(f"{array.name}: {array.verdict}{cause}", size=10, **LITERAL)
    errors = array.error_map
    if errors is None:
        axes.set(xticks=[], yticks=[], facecolor="0.8")
        return
    reds = ListedColormap(colormaps["Reds"](np.linspace(0.3, 1, 64)))  # even the least error shows
    colours = reds.with_extremes(under="white", bad="0.8")
    top = float(np.fmax.reduce(errors, axis=None, initial=0))
    image = axes.imshow(
        errors,
        colours,
        aspect="auto",
        interpolation="nearest",
        vmin=top * 1e-30 or 0.5,
        vmax=top or 1,
    )
    if top:
        axes.figure.colorbar(image).ax.tick_params(labelsize=8)
        for entry in array.worst:
            flat = int(np.ravel_multi_index(entry.at, array.shape)) if array.shape else 0
            row, column = divmod(flat, errors.shape[1])
            axes.plot(column, row, "ko", fillstyle="none", markersize=9, clip_on=False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    axes.tick_params(labelsize=8)
