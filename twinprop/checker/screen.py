"""Faults that show without any finite difference."""

import math

import numpy as np

from .claim import rms
from .noise import Noise, last_place
from .problem import Array, Problem
from .report import ArrayReport, Entry, Finding, position
from .slope import Ladder, measure_slope

RANDOM = Finding(
    "random",
    "cannot be judged, because the loss differs between calls at the same point: seed its "
    "dropout or sampling inside the call, and reset any state that it keeps",
)
UNREAD = Finding(
    "unread",
    "cannot be judged, because the loss never reads the arrays that it is given: compute it "
    "from its argument",
)
STATEFUL = Finding(
    "stateful",
    "cannot be judged, because the loss moved on once a gradient or step was taken. If a model "
    "replaces its arrays (w = w - ...), begin both functions with vars(model).update(params), "
    "and have the step return vars(model)",
)
STALE = Finding("stale", "changes from call to call: an accumulator or state that is never reset?")
SHAKY = Finding("random", "is random though the loss is not: a mask or batch that is drawn anew?")


def screen_loss(problem: Problem) -> tuple[float, Finding | None]:
    """Return the loss at the point, and the reason if no slope can be taken of it."""
    values = [problem.loss({}) for _ in range(6)]
    if not all(map(math.isfinite, values)):
        found = next(value for value in values if not math.isfinite(value))
        reason = f"cannot be judged, because the loss is {found} here: move inside its domain"
        return found, Finding("edge", reason)
    return values[0], None if is_steady(values) else RANDOM


def is_steady(values: list[float]) -> bool:
    """Allow for threads that add in another order, which is only more rounding."""
    single = all(float(np.float32(value)) == value for value in values)
    return bool(np.ptp(values) <= 16 * last_place(values[0], single))


def unread(problem: Problem, centre: float) -> Finding | None:
    """Tell a loss that is flat here from one that would not even notice NaN."""
    everything = {name: np.ones(p.shape) for name, p in problem.point.items()}
    return UNREAD if problem.line(everything)(math.nan) == centre else None


def screen_gradient(
    problem: Problem, steady: bool
) -> tuple[dict[str, Array], dict[str, ArrayReport]]:
    """Return the claimed gradient, and reports on the arrays that need no further look."""
    calls = [problem.gradient({}) for _ in range(3)]
    claimed, reports = calls[0], {}
    for name, p in problem.point.items():
        g = claimed[name]
        if g.size == p.size == 1 and g.ndim < p.ndim:  # a bare number, for an array of one
            g = claimed[name] = g.reshape(p.shape)
        if g.shape != p.shape:
            reports[name] = ArrayReport(name, p.shape, "wrong", "shape", _misshapen(g, p))
        elif not steady:
            continue
        elif not np.isfinite(g).all():
            if report := _nonfinite(problem, name, g):
                reports[name] = report
        elif finding := _unsteady([call[name] for call in calls]):
            reports[name] = ArrayReport(name, p.shape, "wrong", *finding)
    return claimed, reports


def _misshapen(g: Array, p: Array) -> str:
    if g.shape == p.shape[::-1]:
        guess = "transposed?"
    elif g.size == p.size:
        guess = "a missing reshape? An update might broadcast it silently"
    else:
        guess = "a sum over the batch left out, or taken over the wrong axis?"
    return f"has a gradient of shape {g.shape}, not {p.shape}: {guess}"


def _nonfinite(problem: Problem, name: str, g: Array) -> ArrayReport | None:
    """NaN is always wrong. Infinity is too, unless the loss really has no finite slope there."""
    bad = np.flatnonzero(~np.isfinite(g))
    if not np.isnan(g).any():
        centre, scale = problem.loss({}), rms(problem.point[name]) or 1.0
        lines = (problem.axis(name, i) for i in bad[:8])
        ladders = (Ladder(line, Noise(centre, math.ulp(centre)), 1e-4 * scale) for line in lines)
        if all(measure_slope(ladder, 1e-3, 0.0, 0.0).flaw for ladder in ladders):
            return None
    reason = f"is NaN or infinite in {len(bad)} of {g.size} entries: an overflow in exp, or 0/0?"
    worst = tuple(
        Entry(position(i, g.shape), float(g.flat[i]), math.nan, math.nan) for i in bad[:5]
    )
    return ArrayReport(name, g.shape, "wrong", "nonfinite", reason, worst=worst)


def _unsteady(calls: list[Array]) -> Finding | None:
    if len({g.shape for g in calls}) > 1:
        return STALE
    first, second, third = (g.astype(float).ravel() for g in calls)
    a, b = second - first, third - second
    if max(rms(a), rms(b)) <= math.sqrt(np.finfo(calls[0].dtype).eps) * rms(first):
        return None
    # An accumulator keeps going the same way; a random draw tends to come back.
    return SHAKY if (a / (rms(a) or 1)) @ (b / (rms(b) or 1)) < -0.2 * len(a) else STALE
