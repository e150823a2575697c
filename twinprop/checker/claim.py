"""The claimed gradient, and how far its own rounding can excuse it."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .noise import EPS, EPS32, differences
from .problem import Array, Arrays, Problem

POINTS = 2.0**-21 * np.array([1.0, 2.3, 3.1, 4.6])  # far enough apart to round afresh in float32
SECOND, THIRD = differences(POINTS, 2)[0], differences(POINTS, 3)[0]
SAMPLE = 2048


class Claim(NamedTuple):
    """One array of the gradient, flattened to float64."""

    values: Array
    blur: Array  # how far each entry moves when the point moves by a few roundings
    slack: Array  # a difference too small to call a mistake
    tolerance: float  # the least slack, as a fraction
    finite: bool  # if not, the infinite entries are held as zero


def rms(values: Array) -> float:
    """The root mean square, without overflow or underflow."""
    top = float(np.abs(values).max(initial=0))
    return top and top * math.sqrt(np.square(values / top).mean())


def norm(values: Array) -> float:
    return rms(values) * math.sqrt(values.size)


def measure_precision(problem: Problem, claimed: Arrays, shake: Arrays) -> dict[str, float]:
    """Return the relative rounding of each claimed array, which may be float32 in disguise."""
    shown = {name: np.flatnonzero(g) for name, g in claimed.items()}
    shown = {name: index[:: len(index) // SAMPLE + 1] for name, index in shown.items()}
    # A kink close by looks like rounding, but only on one side.
    sides = [_jitter(problem, shake, side * POINTS, shown) for side in (1, -1)]
    return {
        name: max(
            min(sides[0][name], sides[1][name], EPS32),
            float(np.finfo(g.dtype).eps),
            float(np.finfo(problem.point[name].dtype).eps),
        )
        for name, g in claimed.items()
    }


def _jitter(problem: Problem, shake: Arrays, points: Array, shown: Arrays) -> dict[str, float]:
    """Return each array's median relative noise, from a third difference along `shake`."""
    samples = [
        {
            name: g[shown[name]]
            for name, g in problem.gradient_along(shake, t).items()
            if name in shown
        }
        for t in points
    ]
    jitter = {}
    for name in shown:
        g = np.array([sample[name] for sample in samples])
        relative = g / g[0] - 1
        relative = relative[:, np.isfinite(relative).all(axis=0)]
        second, third = (np.sort(np.append(np.abs(row @ relative), 0)) for row in (SECOND, THIRD))
        middle = len(third) // 2
        # Rounding is small, and as large in one difference as in the next. Curvature is not.
        jitter[name] = float(third[middle]) * (second[middle] / 20 < third[middle] < 1e-4)
    return jitter


def measure_claims(
    problem: Problem, claimed: Arrays, eps: Mapping[str, float], nudge: Arrays, rounding: Arrays
) -> dict[str, Claim]:
    """Allow for each array's precision `eps`, and for a point that is rounded by `nudge`."""
    nudged = [problem.gradient_along(nudge, ulps) for ulps in (4, -3, 2)]
    claims = {}
    for name, array in claimed.items():
        g = np.where(np.isfinite(array), array, 0).astype(float, copy=False).ravel()
        size = np.abs(g)
        moved = np.fmax.reduce([np.abs(other[name] - g) for other in nudged])
        blur = 2 * np.where(np.isfinite(moved), moved, 0) + 4 * eps[name] * size
        blur += np.ravel(rounding.get(name, 0.0))
        tolerance = min(max(math.sqrt(EPS), 1000 * eps[name]), 4e-3)
        # A small entry may be a difference of large terms, so it borrows slack from the others.
        slack = np.clip(tolerance * rms(g), tolerance * size, math.sqrt(tolerance) * size)
        claims[name] = Claim(g, blur, slack, tolerance, bool(np.isfinite(array).all()))
    return claims
