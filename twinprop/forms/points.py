"""A dull point hides faults, so a gradient that is right there is checked at a livelier one too.

At tiny weights tanh is a straight line, and almost any formula for its slope gives 1. A factor
that is left out does no harm while it is 1, and nor does a term while it is 0.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..checker.budget import OutOfTime
from ..checker.evaluator import Evaluator
from ..checker.problem import Problem
from ..checker.verdict import UNFINISHED
from ..numerics import Array, Arrays, norm, random_signs, rms, typical_size
from ..report.values import Cause
from ..text import listed
from ..thresholds import DULL, SCREENED
from .guard import Guard
from .readings import Reading

LARGEST = 0.9  # No entry is moved past this, since 1 is the edge of many a domain.
STEP = 1e-7  # A forward difference is best near the square root of the rounding.
SHARES = tuple(3.0**-k for k in range(8))  # of the way to the livelier point, in the order tried


def also_livelier(
    reading: Reading,
    guard: Guard,
    read_at: Callable[[Arrays], Reading] | None = None,
    may_be_precomputed: bool = False,
) -> Reading:
    """Return the reading at a livelier point if that is wrong, and otherwise this one."""
    problem, arrays = reading.problem, reading.report.arrays
    # Behind weights of zero an input has no slope to judge, so only the other point can speak.
    flat = [name for name, array in arrays.items() if array.cause == Cause.FLAT]
    is_accepted = len(reading.report.named("right")) + len(flat) == len(arrays)
    if not is_accepted or not (dull := _dull_arrays(problem.point)):
        return reading
    try:
        lively = {name: _lively(problem.point[name], seed) for seed, name in enumerate(dull)}
        if not flat and _seems_right(problem, {**problem.point, **lively}):
            return reading
        point = _as_far_as_safe(problem, lively)
        if point is None or (may_be_precomputed and _has_same_claim(problem, point)):
            return reading
        again = read_at(point) if read_at else Reading.of(replace(problem, point=point), guard)
    except OutOfTime:
        return reading.doubting(dict.fromkeys(dull, UNFINISHED.reason), UNFINISHED.cause)
    except Exception:  # The code need not run there.
        return reading
    if flat and again.report:
        reason = "has no slope at the point that you gave, and is right at a livelier one"
        return reading.changing(replace(again.report.arrays[n], reason=reason) for n in flat)
    if not again.wrong:
        return reading
    sizes = listed([f"{name} (of size {rms(point[name]):.2g})" for name in dull])
    return again.noting(
        "At the point that you gave, small weights, zeros or ones hide this fault. It shows where "
        f"other values were put in {sizes}, and the table is for that point."
    )


def _dull_arrays(point: Arrays) -> list[str]:
    """Biases of zero beside matrices of a usual size are an ordinary point, and cost nothing."""
    ones = [name for name, array in point.items() if _is_ones(array)]
    dull = [name for name, array in point.items() if name in ones or _is_small(array)]
    matrices = [name for name, a in point.items() if a.size > max(a.shape, default=1)]
    return dull if ones or not matrices or any(name in dull for name in matrices) else []


def _is_ones(array: Array) -> bool:
    return array.size > 0 and array.item(0) == 1 and bool((array == 1).all())


def _is_small(array: Array) -> bool:
    return array.size > 0 and rms(array) * math.sqrt(max(array.shape, default=1)) < DULL


def _lively(array: Array, seed: int) -> Array:
    """Signs are kept and zeros become positive, which stays inside most domains."""
    if _is_ones(array):
        return np.random.default_rng(seed).uniform(0.6, LARGEST, array.shape)
    if not (size := rms(array)):
        size = rms(array := np.random.default_rng(seed).uniform(0.1, 1, array.shape))
    usual = 1 / math.sqrt(max(array.shape, default=1))
    return np.asarray(array * min(usual / size, LARGEST / float(np.abs(array).max())))


def _towards(start: Arrays, lively: Arrays, share: float) -> Arrays:
    moved = {n: start[n] + share * (lively[n] - start[n]) for n in lively}
    return {**start, **{n: np.asarray(a, start[n].dtype) for n, a in moved.items()}}


def _seems_right(problem: Problem, point: Arrays) -> bool:
    """Spare a right gradient a second whole check: take one forward difference, in three calls.

    The direction gives each array an equal share of the slope, so that none hides another.
    """
    if problem.is_float32 or any(array.itemsize < 8 for array in problem.point.values()):
        return False  # One short step would be lost in rounding.
    loss = float(problem.loss({name: array.copy("K") for name, array in point.items()}))
    claim = problem.gradient({name: array.copy("K") for name, array in point.items()})
    signs = {name: random_signs(a.size).reshape(a.shape) for name, a in point.items()}
    terms = {name: claim[name].ravel() * signs[name].ravel() for name in point}
    pulls = {name: norm(term) for name, term in terms.items()}
    # This is what the weakest array adds to the loss, if it moves by STEP of its own size.
    share = min((STEP * typical_size(point[n]) * pulls[n] for n in point if pulls[n]), default=0.0)
    moved, expected = {}, 0.0
    for name, array in point.items():
        step = share / pulls[name] if pulls[name] else STEP * typical_size(array)
        moved[name] = np.asarray(array + step * signs[name])
        expected += step * float(terms[name].sum())
    return abs(float(problem.loss(moved)) - loss - expected) < SCREENED * share


def _as_far_as_safe(problem: Problem, lively: Arrays) -> Arrays | None:
    """Go as far toward lively values as the loss allows.

    Weights may be small because the data is large. Larger ones would then saturate the units,
    where a loss's clipping or epsilon takes over, and where its author never meant to go. So a
    loss that is far from zero at tiny weights, as a cross-entropy is, may at most double.
    """
    evaluator, start = Evaluator(problem), problem.point

    def loss_at(point: Arrays) -> float:
        return abs(evaluator.loss_at(evaluator.flatten(point)))

    loss, doubled = loss_at(start), loss_at({**start, **{n: 2 * start[n] for n in lively}})
    limit = 2 * loss if doubled < 1.5 * loss else math.inf
    points = (_towards(start, lively, share) for share in SHARES)
    return next((point for point in points if loss_at(point) < limit), None)


def _has_same_claim(problem: Problem, point: Arrays) -> bool:
    """A gradient that was computed beforehand speaks for one point only."""
    first, second = (Evaluator(replace(problem, point=p)).claim() for p in (problem.point, point))
    return all(np.array_equal(first[name], second[name]) for name in first)
