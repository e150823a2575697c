"""Faults that show without any finite difference."""

import math
from typing import NamedTuple

import numpy as np

from ..numerics import EPS, EPS32, Array, differ, fits_float32, is_shaped_for, rms, signed
from ..report.values import Cause, Finding
from ..thresholds import FINE, NEIGHBOUR, REPEATS
from .evaluator import Evaluator

RANDOM = Finding(
    Cause.RANDOM,
    "cannot be judged, because the loss differs between calls at the same point: seed its "
    "dropout or sampling inside the call, and reset any state that it keeps",
)
UNREAD = Finding(
    Cause.UNREAD,
    "cannot be judged, because the loss never reads the arrays that it is given: compute it "
    "from its argument",
)
STATEFUL = Finding(
    Cause.STATEFUL,
    "cannot be judged, because the loss moved on once a gradient or step was taken. If a model "
    "replaces its arrays (w = w - ...), begin both functions with vars(model).update(params), "
    "and have the step return vars(model)",
)
STALE = Finding(
    Cause.STALE,
    "changes from call to call: a sum that is never reset, or the averages of momentum or Adam?",
)
SHAKY = Finding(Cause.RANDOM, "is random though the loss is not: a mask or batch drawn anew?")
INNER = "an inner product where an outer one belongs? np.dot of two vectors gives one number"


class Start(NamedTuple):
    """What two calls of each function at the point show."""

    loss: float
    claimed: dict[str, Array]
    faults: dict[str, Finding]  # arrays that are wrong as they stand
    unusable: Finding | None  # why no slope can be taken of the loss


def preflight(evaluator: Evaluator) -> Start:
    (loss, claimed), (again, second) = evaluator.evaluate(), evaluator.evaluate()
    faults, third = {}, None
    for name, p in evaluator.problem.point.items():
        g = claimed[name]
        if not is_shaped_for(g, p):
            faults[name] = _misshapen(g, p)
        elif differ(g, second[name]):
            third = third or evaluator.evaluate()[1]
            faults[name] = _unsteady(g, second[name], third[name])

    unusable = None
    if not math.isfinite(loss):
        reason = f"cannot be judged, because the loss is {loss} here: move inside its domain"
        unusable = Finding(Cause.EDGE, reason)
    elif not _is_same(loss, again):
        unusable = RANDOM if is_random(evaluator, evaluator.loss()) else STATEFUL
    return Start(loss, claimed, faults, unusable)


def is_random(evaluator: Evaluator, loss: float) -> bool:
    return not all(_is_same(loss, evaluator.loss()) for _ in range(REPEATS))


def is_unread(evaluator: Evaluator, loss: float) -> bool:
    """Tell a loss that is flat here from one that would not even notice NaN."""
    line = evaluator.line(evaluator.scale * signed(np.random.default_rng(0), len(evaluator.x)))
    return all(line(t) == loss for t in (1.0, math.nan, 1e6, -1e6))


def _is_same(first: float, second: float) -> bool:
    """Allow for threads that add in another order, which is only more rounding."""
    if first == second:
        return True
    eps = EPS32 if fits_float32([first, second]) else EPS
    return abs(first - second) <= NEIGHBOUR * eps * abs(first)


def _misshapen(g: Array, p: Array) -> Finding:
    if g.shape == p.shape[::-1]:
        guess = "transposed?"
    elif g.size == p.size:
        guess = "a missing reshape? An update might broadcast it silently"
    elif g.size == 1 and p.ndim == 2 and p.shape[0] == p.shape[1]:
        guess = INNER
    else:
        guess = "a sum over the batch left out, or taken over the wrong axis?"
    return Finding(Cause.SHAPE, f"has a gradient of shape {g.shape}, not {p.shape}: {guess}")


def _unsteady(first: Array, second: Array, third: Array) -> Finding:
    if not first.shape == second.shape == third.shape:
        return STALE
    a, b = (second - first).ravel(), (third - second).ravel()
    # This is the share of the first change that is found again in the second.
    kept = float((a / (rms(a) or 1)) @ (b / (rms(a) or 1))) / len(a)
    if 0 < kept < 1 - FINE and rms(b - kept * a) < FINE * rms(b):
        reason = (
            f"builds on earlier calls, as a momentum of {kept:.3g} does: check with it turned off"
        )
        return Finding(Cause.STALE, reason)
    # An accumulator keeps going the same way. Random draws come back, with a correlation of -1/2.
    return SHAKY if kept * rms(a) < -rms(b) / 4 else STALE
