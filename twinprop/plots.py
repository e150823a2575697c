"""Pictures of a report and of a training run. Needs the plot extra."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .checker.report import ArrayReport, Report
from .data.files import PathName, atomic, check_writable, fault
from .errors import InputError

try:
    from matplotlib import colormaps
    from matplotlib.axes import Axes
    from matplotlib.colors import ListedColormap
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator, PercentFormatter
except ImportError:
    raise InputError('plots need matplotlib: pip install ".[plot]" in the checkout') from None

if TYPE_CHECKING:
    from .training import Run

FORMATS = (".png", ".svg", ".pdf")
MOST_ARRAYS = 12
LITERAL: Any = {"parse_math": False}  # a $ in a user's name is not a formula


def check_plot(path: PathName) -> None:
    """Fail now, and not after the work, if no picture can be saved there."""
    if Path(path).suffix.lower() not in FORMATS:
        raise fault(path, f"a plot's name must end in {', '.join(FORMATS)}")
    check_writable(path)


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
    return _saved(figure, path)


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


def plot_run(run: "Run", path: PathName | None) -> Figure:
    """Draw the loss and accuracy after each epoch, and the confusion matrix."""
    figure = Figure((13, 4), layout="constrained")
    loss, accuracy, matrix = figure.subplots(1, 3)
    epochs, losses, seen, unseen = zip(*run.epochs, strict=True)
    loss.plot(epochs, losses, "o-")
    loss.set(title="Training loss", ylim=(0, None))
    accuracy.plot(epochs, seen, "o-", label="training")
    if run.test_accuracy is not None:
        accuracy.plot(epochs, unseen, "o-", label="test")
    accuracy.set_title("Accuracy")
    accuracy.yaxis.set_major_formatter(PercentFormatter(1))
    accuracy.legend()
    for axes in (loss, accuracy):
        axes.set_xlabel("epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))

    names = run.model.class_names
    matrix.imshow(run.confusion, "Blues")
    matrix.set(title=run.confusion_title, xlabel="answer", ylabel="true class")
    matrix.set_xticks(range(len(names)), names)
    matrix.set_yticks(range(len(names)), names)
    for (row, column), count in np.ndenumerate(run.confusion):
        colour = "white" if count > run.confusion.max() / 2 else "black"
        matrix.text(column, row, count, ha="center", va="center", size=7, color=colour)
    return _saved(figure, path)


def _saved(figure: Figure, path: PathName | None) -> Figure:
    if path is not None:
        check_plot(path)
        with atomic(path) as file:
            figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=110)
    return figure
