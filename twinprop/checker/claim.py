"""The claimed gradient, and how far its own rounding can excuse it."""

import math
from typing import NamedTuple

import numpy as np

from .noise import differences
from .problem import DOMAIN_ERRORS, Array, Arrays, Problem
from .slope import EPS

EPS32 = float(np.finfo(np.float32).eps)
POINTS = 2.0**-21 * np.array([1.0, 2.3, 3.1, 4.6])  # far enough apart to round afresh in float32
THIRD = differences(POINTS, 3)[0]
SAMPLE = 2048


class Claim(NamedTuple):
    """One array of the gradient, flattened to float64."""

    values: Array
    blur: Array  # how far each entry moves when the point moves by a few roundings
    slack: Array  # a difference too small to call a mistake
    tolerance: float  # the least slack, as a fraction
    eps: float  # the precision that it seems to be computed in


def rms(values: Array) -> float:
    """The root mean square, without overflow or underflow."""
    top = float(np.abs(values).max(initial=0))
    return top and top * math.sqrt(np.square(values / top).mean())


def gradient_along(problem: Problem, directions: Arrays, t: float) -> dict[str, Array]:
    """Return the flat claimed gradient near the point, or NaN where there is none."""
    try:
        found = problem.gradient(problem.shifted(directions, t))
    except DOMAIN_ERRORS:
        found = {}
    return {
        name: found[name].astype(float, copy=False).ravel()
        if name in found and found[name].size == array.size
        else np.full(array.size, np.nan)
        for name, array in problem.point.items()
    }


def measure_claims(
    problem: Problem, claimed: Arrays, shake: Arrays, rounding: Arrays
) -> dict[str, Claim]:
    """Find the precision of each claimed array. `shake` moves each entry by about its size."""
    values = {name: np.nan_to_num(g.astype(float).ravel(), False, 0, 0, 0) for name, g in claimed.items()}
    shown = {name: np.flatnonzero(g) for name, g in values.items()}
    shown = {name: index[:: len(index) // SAMPLE + 1] for name, index in shown.items()}
    # A kink close by looks like rounding, but only on one side.
    sides = [_jitter(problem, shake, side * POINTS, shown) for side in (1, -1)]
    eps = {
        name: max(
            min(sides[0][name], sides[1][name], EPS32),
            float(np.finfo(claimed[name].dtype).eps),
            float(np.finfo(problem.point[name].dtype).eps),
        )
        for name in claimed
    }

    unit = min(max(eps.values(), default=EPS), EPS32)
    nudged = [gradient_along(problem, shake, ulps * unit) for ulps in (4, -3, 2)]
    claims = {}
    for name, g in values.items():
        size = np.abs(g)
        blur = 4 * eps[name] * size + np.ravel(rounding.get(name, 0.0))
        blur += 2 * np.nan_to_num(np.fmax.reduce([np.abs(n[name] - g) for n in nudged]), posinf=0)
        tolerance = min(max(math.sqrt(EPS), 1000 * eps[name]), 4e-3)
        # A small entry may be a difference of large terms, so it borrows slack from the others.
        slack = np.clip(tolerance * rms(g), tolerance * size, math.sqrt(tolerance) * size)
        claims[name] = Claim(g, blur, slack, tolerance, eps[name])
    return claims


def _jitter(problem: Problem, shake: Arrays, points: Array, shown: Arrays) -> dict[str, float]:
    """Return each array's median relative noise, from a third difference along `shake`."""
    samples = [gradient_along(problem, shake, t) for t in points]
    jitter = {}
    for name, index in shown.items():
        g = np.array([sample[name][index] for sample in samples])
        size = np.abs(g[0]) + np.abs((g[-1] - g[0]) / (points[-1] - points[0]))
        relative = np.abs(THIRD @ (g - g[0])) / size
        relative = relative[np.isfinite(relative)]
        jitter[name] = float(np.median(relative)) if relative.size else 0.0
    return jitter
