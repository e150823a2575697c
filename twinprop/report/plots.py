"""Pictures of a report, in which colour means verdict. Needs the plot extra."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from ..figures import LITERAL, Figure, MaxNLocator, saved
from ..files import PathName
from .values import ArrayReport, Sketch, as_matrix, flat_index

from matplotlib.axes import Axes  # isort: skip  (figures says what to do if it is missing)
from matplotlib.colors import to_rgb  # isort: skip

MOST_ARRAYS = 12
COLOURS = {"wrong": "#d62728", "inconclusive": "#e69f00", "right": "#2a9d8f"}
KEY = "Red: wrong, darker where worse. Amber: not judged. Green: no error. Rings: worst entries."


def plot_arrays(
    title: str,
    arrays: Sequence[ArrayReport],
    sketch: Callable[[str], Sketch] | None,
    path: PathName | None,
) -> Figure:
    """Draw error against step size, and beside it a map of each array, the doubtful first."""
    arrays = sorted(arrays, key=lambda array: list(COLOURS).index(array.verdict))[:MOST_ARRAYS]
    sketches = [sketch(array.name) if sketch and array.worst else None for array in arrays]
    curves = [(a, s.curve) for a, s in zip(arrays, sketches, strict=True) if s]
    curves = [
        (a, curve) for a, curve in curves if curve is not None and np.isfinite(curve[1]).any()
    ]
    across = math.ceil(math.sqrt(len(arrays)))
    down = math.ceil(len(arrays) / across)
    maps_width = max(2.7 * across, 6.0)
    widths = [6.0, maps_width] if curves else [maps_width]
    figure = Figure((sum(widths), max(4.5, 2.3 * down)), layout="constrained")
    figure.suptitle(title)
    halves = figure.add_gridspec(1, len(widths), width_ratios=widths)
    if curves:
        axes = figure.add_subfigure(halves[0]).subplots()
        for (array, curve), marker in zip(curves, itertools.cycle("osv^D<>PXph*"), strict=False):
            _draw_curve(axes, array, np.asarray(curve), marker)
        axes.set(xlabel="step size", ylabel="|central difference − claim|, relative")
        axes.set_title("A right entry dips toward zero; a wrong one levels off", size=10)
        low, high = axes.get_ylim()
        axes.set_ylim(min(low, 1e-10), max(high, 10))  # A lone wrong entry must look level too.
        axes.grid(alpha=0.3)
        labels = [f"{a.name}{list(a.worst[0].at)}: {a.verdict}" for a, _ in curves]
        for label in axes.legend(axes.lines, labels, fontsize=8).get_texts():
            label.set(**LITERAL)
    maps = figure.add_subfigure(halves[-1])
    maps.supxlabel(KEY, size=8)
    for n, (array, drawn) in enumerate(zip(arrays, sketches, strict=True)):
        _draw_map(maps.add_subplot(down, across, n + 1), array, drawn)
    return saved(figure, path)


def _draw_curve(axes: Axes, array: ArrayReport, curve: np.ndarray, marker: str) -> None:
    steps, gaps = curve
    style = "-" if array.verdict == "wrong" else "--"
    axes.loglog(
        steps, np.clip(gaps, 1e-17, 1e6), marker + style, color=COLOURS[array.verdict], ms=5
    )


def _draw_map(axes: Axes, array: ArrayReport, sketch: Sketch | None) -> None:
    cause = f" ({array.cause})" if array.cause else ""
    axes.set_title(f"{array.name}: {array.verdict}{cause}", size=10, **LITERAL)
    rows, columns = as_matrix(array.shape)
    hue, strength = np.array([[to_rgb(COLOURS[array.verdict])]]), np.full((1, 1), 0.35)
    if sketch and array.verdict != "right" and sketch.errors.any():
        errors, (red, amber, green) = sketch.errors, map(to_rgb, COLOURS.values())
        hue = np.select([errors[..., None] > 0, errors[..., None] == 0], [red, green], amber)
        strength = 0.35 + 0.65 * np.nan_to_num(errors / (np.nan_to_num(errors).max() or 1))
    else:
        words = (
            f"no error above {array.detectable:.0e}" if array.verdict == "right" else "all of it"
        )
        axes.text(0.5, 0.5, words, ha="center", va="center", transform=axes.transAxes, size=9)
    extent = (-0.5, columns - 0.5, rows - 0.5, -0.5)
    image = 1 - strength[..., None] * (1 - hue)
    axes.imshow(image, aspect="auto", interpolation="nearest", extent=extent)
    for entry in (e for e in array.worst if array.verdict == "wrong" or math.isnan(e.measured)):
        flat = flat_index(entry.at, array.shape)
        axes.plot(flat % columns, flat // columns, "ko", fillstyle="none", ms=9, clip_on=False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    axes.tick_params(labelsize=8)
