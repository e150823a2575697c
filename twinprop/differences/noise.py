"""Measure how much rounding shakes a function, instead of trusting its dtype.

As in Moré and Wild's ECnoise (Estimating Computational Noise, 2011), high differences of nearby
values cancel the smooth part and leave the noise. We add windows of several widths, to find
coarse rounding behind fine, and a test that tells noise from kinks and ripples: only noise jumps.
"""

import math
from collections.abc import Iterable

import numpy as np

from ..numerics import Vector, fits_float32
from ..thresholds import FLAW, JUMP_SHARE, NOISE_RISE
from . import Line

SPACINGS = tuple(32.0**k / 128 for k in range(-6, 0))  # from 7e-12 to 2e-4
# Uneven, so as not to beat against the grid of floats, and all on one side of any kink at zero.
POINTS = np.arange(1, 13) + np.arange(1, 13) * (math.sqrt(5) - 1) / 2 % 1 / 2
ROUNDING = 12**-0.5  # the deviation of a value that is rounded to whole steps
NORMAL_MEDIAN = 0.6745  # of the size of a standard normal draw


def differences(points: Vector, order: int) -> Vector:
    """Return rows that cancel polynomials below `order` and leave noise at its own size."""
    rows = np.eye(len(points))
    for k in range(1, order + 1):
        rows = np.diff(rows, axis=0) / (points[k:] - points[:-k])[:, None]
    unit: Vector = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return unit


FOURTH, EVEN_FOURTH = differences(POINTS, 4), differences(np.arange(9.0), 4)


def measure_noise(line: Line, expected: float, spacings: Iterable[float] = SPACINGS) -> float:
    """Return the deviation of one value of `line` near zero, or NaN if it is not defined there.

    The windows widen until curvature, kinks or a ripple rise above the noise. Levels near
    `expected` are taken for noise without a test.
    """
    noise, size, doubted = math.nan, math.nan, 0.0
    for spacing in spacings:
        points = spacing * POINTS
        values = np.array([line(t) for t in points.tolist()])
        if not np.isfinite(values).all():
            break
        level, start = _roughness(values)
        top = float(np.abs(values).max())
        if math.isnan(noise):
            noise, size = ROUNDING * math.ulp(np.abs(values).min()), top
        elif top > 2 * size and level < NOISE_RISE * math.ulp(top):
            break  # The function rounds more coarsely out here only because it has grown.
        is_new = level > NOISE_RISE * max(noise, expected, doubted)
        if not is_new or has_jump(line, points[start], points[start + 4], 3 * noise):
            noise, doubted = max(noise, level), 0.0
        elif doubted or level > FLAW * noise:
            break
        else:  # If these are many jumps, each too small to show, the next window is no rougher.
            doubted = level
    return noise


def _roughness(values: Vector) -> tuple[float, int]:
    """Return the level of a window's fourth differences, and where a typical one starts."""
    rises = np.abs(np.diff(values))
    if (
        rises.any() and not rises.all()
    ):  # Coarse rounding leaves the function constant between jumps.
        step = int(np.where(rises > 0, rises, np.inf).argmin())
        return ROUNDING * rises[step], min(max(step - 2, 0), len(values) - 5)
    residuals = np.abs(FOURTH @ (values - values[0]))
    median = int(residuals.argsort()[(len(residuals) - 1) // 2])  # One kink cannot sway a median.
    return residuals[median] / NORMAL_MEDIAN, median


def has_jump(line: Line, start: float, stop: float, noise: float) -> bool:
    """Halve the interval around its roughest part ten times.

    A jump stays as rough, while curvature and kinks fade, and a pole grows.
    """
    points = np.linspace(start, stop, 5)
    values, first = np.array([line(t) for t in points.tolist()]), 0.0
    for _ in range(10):
        middles = (points[:-1] + points[1:]) / 2
        points = np.insert(points, range(1, 5), middles)
        values = np.insert(values, range(1, 5), [line(t) for t in middles.tolist()])
        residuals = np.abs(EVEN_FOURTH @ (values - values[0]))
        first = first or residuals.max()
        if not max(noise, JUMP_SHARE * first) < residuals.max() < NOISE_RISE * first:
            return False
        roughest = slice(residuals.argmax(), residuals.argmax() + 5)
        points, values = points[roughest], values[roughest]
    return True


def first_step(line: Line, centre: float, start: float, stop: float) -> float:
    """Return the first change of a function that is flat as far as `start`, or 0 up to `stop`.

    The tail of GELU is flat only through rounding, and this is how coarse that rounding is.
    """
    flat = 0.0
    while abs(start) < abs(stop) and line(start) == centre:
        flat, start = start, 4 * start
    for _ in range(40 * (line(start) != centre)):
        middle = (flat + start) / 2
        flat, start = (middle, start) if line(middle) == centre else (flat, middle)
    step = abs(line(start) - centre)
    return step if math.isfinite(step) else 0.0


def is_float32(line: Line) -> bool:
    """Are the values all float32 numbers, and ones that use its last digits?

    What rounding leaves of a float64 sum that cancels has few digits, and so fits float32 too.
    """
    values = np.array([line(t) for t in (POINTS / 100).tolist()])
    fractions = np.frexp(values[np.isfinite(values)])[0]
    return fits_float32(fractions) and bool((fractions * 2.0**20 % 1).any())
