"""check_step: recover a gradient from a training step, and examine that."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ..errors import InputError
from . import tree
from .check import examine
from .claim import rms
from .hints import split_at_fault
from .problem import Array, Arrays, Problem
from .report import Report

P = TypeVar("P")


def check_step(
    loss: Callable[[P], Any],
    step: Callable[[P], Any],
    params: P,
    *,
    rate: float,
    every_entry: bool = False,
) -> Report:
    """Judge one step of plain gradient descent, by the gradient (before - after) / rate.

    `step(params)` updates its argument in place, or returns the new arrays in the same form.
    """
    if not 0 < rate < math.inf:
        raise InputError(f"rate must be the step's positive learning rate, not {rate}")
    moved: dict[str, float] = {}  # how far the first step takes each array, relative to its size

    build = tree.builder(params)

    def grad(p: P) -> Any:
        before = problem.read(p)
        after = _stepped(problem, before, p, step(p))
        changes = {name: _change(array, after[name]) for name, array in before.items()}
        if not moved:
            moved.update({name: rms(d) / (rms(before[name]) or 1) for name, d in changes.items()})
        return build(change / rate for change in changes.values())

    problem = Problem(loss, grad, params, source="step")
    rounding = {n: 2 * np.spacing(np.abs(p)).astype(float) / rate for n, p in problem.point.items()}
    report = examine(problem, every_entry, rounding)

    hints = list(report.hints)
    if not any(moved.values()) and report.verdict == "wrong":
        raise InputError(
            "step changed nothing: it must update the arrays that it is given in place "
            "(w -= ..., not w = w - ...), or return the new ones"
        )
    before, after = split_at_fault(list(report.arrays.values()))
    if before and before[-1].worst:
        # Weights that moved too early spoil the error by about as much as they moved.
        _, claimed, measured, _ = before[-1].worst[0]
        plausible = min(0.5, 30 * max(moved[a.name] for a in after))
        if abs(claimed - measured) < plausible * abs(claimed):
            hints.append(
                f"The error is about as small as the step itself: is {after[0].name} updated "
                "before the error is passed back through it?"
            )
    if any(a.cause == "stale" for a in report.arrays.values()):
        hints.append("Momentum looks like this too: check with it turned off.")
    return replace(report, hints=tuple(hints))


def _stepped(problem: Problem, before: Arrays, argument: Any, result: Any) -> Arrays:
    """Find the new arrays in what the step returned, or else in its argument."""
    after = problem.read(argument)
    if result is None:
        return after
    # A step that works in place may return anything, such as its loss or its gradient.
    changed = [n for n, a in after.items() if not np.array_equal(a, before[n], equal_nan=True)]
    try:
        returned = problem.read(result)
    except InputError:
        if changed:
            return after
        raise
    return returned if all(np.array_equal(returned[n], after[n]) for n in changed) else after


def _change(before: Array, after: Array) -> Array:
    """A step that broadcast an array to another shape is reported as having that shape."""
    return np.subtract(before, after, dtype=float) if before.shape == after.shape else after
