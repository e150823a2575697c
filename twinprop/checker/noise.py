"""Measure how much rounding shakes a loss, instead of trusting its dtype."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .problem import Array, Line

SPACINGS = 2.0 ** np.array([-42, -32, -22, -17, -12, -7])
# Uneven, so as not to beat against the grid of floats, and all on one side of any kink at zero.
POINTS = np.arange(1, 17) + np.arange(1, 17) * (math.sqrt(5) - 1) / 2 % 1 / 2


EPS = float(np.finfo(np.float64).eps)
EPS32 = float(np.finfo(np.float32).eps)


class Noise(NamedTuple):
    centre: float  # the loss at the point
    deviation: float  # of one value of the loss near there
    single: bool = False  # whether the loss is computed in float32
    constant: bool = False  # whether it never changed at all

    @property
    def eps(self) -> float:
        return EPS32 if self.single else EPS


def last_place(value: float, single: bool) -> float:
    """The gap between neighbouring numbers around `value`, in float32 if `single`."""
    return math.ulp(value) * (EPS32 / EPS if single else 1)


def differences(points: Array, order: int) -> Array:
    """Return rows that cancel polynomials below `order` and leave noise at its own size."""
    rows = np.eye(len(points))
    for k in range(1, order + 1):
        rows = np.diff(rows, axis=0) / (points[k:] - points[:-k])[:, None]
    unit: Array = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return unit


FOURTH = differences(POINTS, 4)


def measure_noise(line: Line, centre: float) -> Noise:
    """Sample `line` in windows from 4e-12 to 0.13 wide, and find the level of its noise.

    Curvature and kinks grow with the window, but noise stays level. So noise is the highest
    level that two neighbouring windows share, which also finds float32 hidden inside float64.
    """
    values = np.array([[line(t) for t in (d * POINTS).tolist()] for d in SPACINGS])
    values = values[np.isfinite(values).all(axis=1)]
    residuals = (values - values[:, :1]) @ FOURTH.T
    levels = np.median(np.abs(residuals), axis=1) / 0.6745  # the median outvotes one kink
    ragged = (np.diff(np.sign(residuals), axis=1) != 0).sum(axis=1) >= 5
    ragged &= levels < 0.05 * np.ptp(values, axis=1)  # not just a fast wave, sampled sparsely

    found = list(levels[levels > 0.01 * math.ulp(centre)][:1])
    distinct, repeats = np.unique(values, return_counts=True)
    if (repeats > 1).sum() > 1:  # a staircase, whose treads may be wider than most windows
        found.append(0.3 * np.diff(distinct).min())
    for (fine, coarse), is_ragged in zip(pairwise(levels), ragged[1:], strict=True):
        if is_ragged and fine / 8 < coarse < fine * 8:
            found.append(max(fine, coarse))

    single = len(distinct) > 2 and bool((distinct.astype(np.float32) == distinct).all())
    deviation = float(max([0.3 * last_place(centre, single), *found]))
    return Noise(centre, deviation, single, len(distinct) == 1)
