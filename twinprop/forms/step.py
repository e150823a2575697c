"""check_step: recover a gradient from a training step, and examine that."""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ..checker.options import Options
from ..checker.problem import Problem
from ..errors import InputError
from ..numerics import Array, Arrays, typical_size
from ..objects.signatures import Function, required
from ..objects.snapshot import ROOM, Snapshot
from ..report.report import Report
from ..report.values import Cause
from ..text import listed
from . import conventions
from .calling import as_tuple, calling
from .gradient import read_params
from .guard import Guard
from .parameters import Form
from .readings import Reading, conclude
from .results import read_loss
lazy from ..programs.step import behind_rule


def check_step(
    loss: Function,
    step: Function,
    params: object,
    args: object = (),
    *,
    rate: float,
    every_entry: bool = False,
    tolerance: float | None = None,
    seconds: float | None = None,
) -> Report:
    """Judge the gradient behind a step of descent, momentum, Adagrad, RMSprop or Adam.

    `step(params, *args)` updates its argument in place, or returns the new arrays in its form.
    """
    if not 0 < rate < math.inf:
        raise InputError(f"rate must be the step's positive learning rate, not {rate}")
    names, data = required(step), as_tuple(args)
    wants_rate = len(names) > len(required(loss)) and conventions.role_of(names[-1]) == "rate"
    guard = Guard(loss, step, params, args, options=Options(every_entry, tolerance, seconds))

    forms: list[Form] = []  # The last is the one in which the code could be read.

    def pose(form: Form) -> Problem:
        forms.append(form)
        call_loss = calling(loss, params, data, guard)
        call_step = calling(step, params, (*data, rate) if wants_rate else data, guard)

        def gradient(arrays: Arrays) -> Arrays:
            before = {name: array.copy() for name, array in arrays.items()}
            after = _stepped(form, before, form.build(arrays), call_step)
            return {name: descent(before[name], after[name], rate) for name in before}

        return Problem(
            form.point,
            lambda arrays: read_loss(call_loss(form.build(arrays))),
            gradient,
            lambda point: {name: step_rounding(array, rate) for name, array in point.items()},
        )

    def check() -> Report:
        start = Snapshot(step, args, room=ROOM)
        form = Form(params, "params", guard)
        reading = read_params(form, pose, guard)
        idle = _without_effect(reading)
        if kept := [name for name in idle if _is_overwritten(reading.problem, name, rate)]:
            form = form.without(kept)
            reading = read_params(form, pose, guard)
            reading = reading.noting(
                f"Not parameters, since each step overwrites them: {listed(kept)}."
            )
        if all(array.cause == Cause.ZERO for array in reading.report.arrays.values()):
            raise InputError(
                "step changed nothing: it must update the arrays that it is given in place "
                "(w -= ..., not w = w - ...), or return the new ones"
            )
        if reading.wrong:  # It need not be one step of plain descent.
            start.restore()
            call_step = calling(step, params, (*data, rate) if wants_rate else data, guard)

            def advance(arrays: Arrays) -> Arrays:
                before = {name: array.copy() for name, array in arrays.items()}
                return _stepped(forms[-1], before, forms[-1].build(arrays), call_step)

            memory = [name for name in idle if name not in kept]
            with suppress(Exception):
                reading = behind_rule(reading, advance, (step, args), memory, rate, guard)
        return conclude(reading, guard)

    return guard.run(check)


def descent(before: Array, after: Array, rate: float) -> Array:
    """Return the gradient that a step followed. If it broadcast an array, return that."""
    return np.subtract(before, after, dtype=float) / rate if before.shape == after.shape else after


def step_rounding(array: Array, rate: float) -> Array:
    """Return how much of a gradient is lost when a step is rounded into the array."""
    return np.asarray(np.nan_to_num(2 * np.spacing(np.abs(array)).astype(float) / rate))


def _without_effect(reading: Reading) -> list[str]:
    """Name what is only kept beside the weights, such as an activation or a velocity."""
    problem, found = reading.problem, []
    for name in (name for name, a in reading.report.arrays.items() if a.verdict != "right"):
        with suppress(Exception):  # The code need not run that far from the point.
            if problem.loss(_shifted(problem, name, 0)) == problem.loss(_shifted(problem, name, 1)):
                found.append(name)
    return found if len(found) < len(problem.point) else []


def _is_overwritten(problem: Problem, name: str, rate: float) -> bool:
    """Does a step leave the same in this array, whatever it held before?"""

    def after(share: float) -> Array:
        point = _shifted(problem, name, share)
        return np.asarray(point[name].copy() - rate * problem.gradient(point)[name])

    with suppress(Exception):
        return np.allclose(after(0), after(1), atol=typical_size(problem.point[name]) * 1e-6)
    return False


def _shifted(problem: Problem, name: str, share: float) -> Arrays:
    """Return a copy of the point, with a share of its usual size added to one array."""
    point = {other: array.copy("K") for other, array in problem.point.items()}
    point[name] += share * typical_size(point[name])
    return point


def _stepped(
    form: Form, before: Arrays, argument: object, step: Callable[[object], object]
) -> Arrays:
    """Find the new arrays in what the step returned, or else in its argument."""
    result = step(argument)
    try:
        after = form.read(argument, "step")
    except InputError:  # A jitted step may have taken over its argument's memory.
        return form.read(result, "step", gradients=False)
    if result is None:
        return after
    # A step that works in place may return anything, such as its loss or its gradient.
    changed = [n for n, a in after.items() if not np.array_equal(a, before[n], equal_nan=True)]
    try:
        returned = form.read(result, "step", gradients=False)
    except InputError:
        if changed:
            return after
        raise
    return returned if all(np.array_equal(returned[n], after[n]) for n in changed) else after
