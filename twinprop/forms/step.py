"""check_step: recover a gradient from a training step, and examine that."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..checker.budget import Budget
from ..checker.check import Options
from ..checker.problem import Array, Arrays, Problem
from ..errors import InputError
from ..report.report import Report
from ..report.values import Cause
from . import conventions, state
from .containers import Form
from .gradient import calling, keeping, read_loss, read_params
from .readings import conclude
from .signatures import Function, required


def check_step(
    loss: Function,
    step: Function,
    params: Any,
    args: Any = (),
    *,
    rate: float,
    every_entry: bool = False,
    tolerance: float | None = None,
    seconds: float | None = None,
) -> Report:
    """Judge one step of plain gradient descent, by the gradient (before - after) / rate.

    `step(params, *args)` updates its argument in place, or returns the new arrays in its form.
    """
    if not 0 < rate < math.inf:
        raise InputError(f"rate must be the step's positive learning rate, not {rate}")
    names = required(step)
    wants_rate = len(names) > len(required(loss)) and conventions.role_of(names[-1]) == "rate"
    call_loss = calling(loss, params, args)
    call_step = calling(step, params, args, *([rate] if wants_rate else []))

    def pose(form: Form) -> Problem:
        def gradient(arrays: Arrays) -> Arrays:
            before = {name: array.copy() for name, array in arrays.items()}
            after = _stepped(form, before, form.build(arrays), call_step)
            return {name: descent(before[name], after[name], rate) for name in before}

        return Problem(
            form.point,
            lambda arrays: read_loss(call_loss(form.build(arrays))),
            gradient,
            keep_state=keeping(form, loss, step),
            rounding={name: step_rounding(array, rate) for name, array in form.point.items()},
        )

    # A step changes its model by design: the weights, but also momentum and counters.
    with Budget(seconds) as budget, state.undoing(state.model_state(loss, step)):
        reading = read_params(Form(params, "params"), pose, Options(every_entry, tolerance), budget)
        if all(array.cause == Cause.ZERO for array in reading.report.arrays.values()):
            raise InputError(
                "step changed nothing: it must update the arrays that it is given in place "
                "(w -= ..., not w = w - ...), or return the new ones"
            )
        return conclude(reading, budget)


def descent(before: Array, after: Array, rate: float) -> Array:
    """The gradient that a step followed. One that broadcast an array has that other shape."""
    return np.subtract(before, after, dtype=float) / rate if before.shape == after.shape else after


def step_rounding(array: Array, rate: float) -> Array:
    """How much of a gradient is lost when a step is rounded into the array."""
    return np.asarray(np.nan_to_num(2 * np.spacing(np.abs(array)).astype(float) / rate))


def _stepped(form: Form, before: Arrays, argument: Any, step: Callable[[Any], Any]) -> Arrays:
    """Find the new arrays in what the step returned, or else in its argument."""
    result = step(argument)
    after = form.read(argument, "step")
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
