"""check_layer: a forward and a backward pass, with the weights that their layer holds."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..checker.budget import Budget
from ..checker.check import Options
from ..errors import InputError, printable
from ..report.report import Report
from ..report.values import Cause
from ..text import listed
from ..thresholds import APPROXIMATE
from . import conventions, state
from .calls import Call
from .passes import Passes
from .pullback import read_gains
from .readings import Reading, best, conclude
from .signatures import Function
from .wiring import Wiring


def check_layer(
    forward: Any,
    backward: Any,
    inputs: Any = None,
    *more: Any,
    every_entry: bool = False,
    tolerance: float | None = None,
    seconds: float | None = None,
) -> Report:
    """Judge a layer's backward pass under a random upstream gradient, for inputs and weights.

    Call `check_layer(layer, x)` with an object that has `forward` and `backward`, or
    `check_layer(forward, backward, inputs)` with two functions. docs/reference.md lists the
    signatures that are understood, and where a layer's weights and gradients are found.
    """
    given = (*(() if inputs is None else (inputs,)), *more)
    forwards = [forward]
    if not callable(backward):
        layer, given = forward, (backward, *given)
        forwards = [_method(layer, conventions.FORWARD_METHODS), *[layer] * callable(layer)]
        backward = _method(layer, conventions.BACKWARD_METHODS)
    if not given:
        raise InputError("call check_layer(layer, x) or check_layer(forward, backward, inputs)")
    inputs, options = given[0] if len(given) == 1 else given, Options(every_entry, tolerance)
    owners, errors = state.owners(forwards[0], backward), []
    with Budget(seconds) as budget:
        # Calling the layer may prepare what its backward pass needs. Whole numbers are indices,
        # unless there is nothing else to check.
        for moves_whole, function in itertools.product((False, True), forwards):
            with state.undoing(state.snapshot(owners), state.generators(function, backward)):
                try:
                    passes = Passes(function, backward, inputs, owners, budget, moves_whole)
                    return conclude(best(_readings(passes, options, budget)), budget)
                except Exception as error:
                    errors.append(error)
    raise errors[0]


def _method(layer: Any, names: tuple[str, ...]) -> Function:
    if method := conventions.method(layer, names):
        return method
    raise InputError(
        f"the layer has no method {names[0]}: call check_layer(forward, backward, inputs)"
    )


def _readings(passes: Passes, options: Options, budget: Budget) -> Iterator[Reading]:
    """Examine each way of calling backward that runs, and gives gradients that could be right."""
    fitting, wirings, failures = _candidates(passes)
    for wiring in itertools.chain.from_iterable(map(Wiring.variants, fitting)):
        reading = read_gains(wiring.pullback(), options, budget)
        if reading.is_unread:  # it may read the caller's own arrays, as a method does
            passes.form.in_place = passes.form.movable()
            reading = read_gains(wiring.pullback(), options, budget)
        reading = reading.doubting(_doubts(reading.report, wiring, passes))
        if wiring.missing:
            reading = reading.noting(
                f"Not checked, having no gradient that shows: {listed(wiring.missing)}."
            )
        if totals := [held.name for held in wiring.totals.values()]:
            reading = reading.noting(f"Gradients were read from {listed(totals)}.")
        is_usual = wiring.call is fitting[0].call
        is_plain = is_usual and reading.report and wiring.call.only is None
        if len(wirings) + len(failures) > 1 and not is_plain:
            others = [str(other.call) for other in wirings if other.call is not wiring.call]
            also = f" Also tried: {listed(others)}." if others and not reading.report else ""
            reading = reading.noting(f"It was read as {wiring.call}.{also}")
        yield reading


def _candidates(passes: Passes) -> tuple[list[Wiring], list[Wiring], dict[str, Exception]]:
    """Return the calls that are worth examining, all those that ran, and those that failed."""
    calls = passes.calls()
    wirings, failures = _wirings(passes, calls)
    if not wirings and passes.is_loss:  # it may call its predictions dvalues
        wirings = _wirings(passes, passes.calls(doubted="upstream"))[0]
    if fitting := [wiring for wiring in wirings if wiring.fits]:
        return fitting, wirings, failures

    partial, raised = _wirings(passes, passes.partial_calls())
    if fitting := [wiring for wiring in partial if wiring.fits]:
        return fitting, wirings + fitting, failures
    if failures and not any(call.count("cache") for call in calls):  # then those were as likely
        failures |= raised

    if not wirings and len(failures) == 1:  # the names leave no doubt
        raise next(iter(failures.values()))
    if wirings and (not failures or wirings[0].is_linear):
        return wirings[:1], wirings, failures
    tried = [f"{wiring.call} gave no gradient that fits" for wiring in wirings]
    tried += [f"{call} raised {type(e).__name__}: {e}" for call, e in failures.items()]
    tried = tried or ["it takes more than the inputs, the outputs, a cache and their gradient"]
    raise InputError(
        printable("; ".join(["no reading of backward fits", *tried[:6]]))
        + ". Wrap it as backward(inputs, upstream)"
    )


def _wirings(passes: Passes, calls: list[Call]) -> tuple[list[Wiring], dict[str, Exception]]:
    """Part the calls that run from those that fail."""
    wirings, failures = [], {}
    for call in calls:
        try:
            wirings.append(Wiring(passes, call))
        except Exception as error:
            failures[str(call)] = error
    return wirings, failures


def _doubts(report: Report, wiring: Wiring, passes: Passes) -> dict[str, str]:
    """Say which accusations rest on a guess at the author's convention."""
    wrong = [report.arrays[name] for name in report.named("wrong")]
    reasons = {
        a.name: f"does not match {wiring.guesses[a.name]}, which was only a guess"
        for a in wrong
        if a.name in wiring.guesses
    }
    reasons |= {
        a.name: "is one number with a gradient of several: right if the first update is to make it "
        "an array, and otherwise a sum left out"
        for a in wrong
        if a.cause == Cause.SHAPE and not a.shape and a.name in passes.weights
    }
    # A slope of zero is what comes of handing backward its own output in place of the targets.
    is_void = not wiring.call.count("upstream") and any(a.cause == Cause.ZERO for a in wrong)
    if (is_void or not wiring.is_linear) and len(passes.calls()) > 1:
        reason = f"does not match when called as {wiring.call}, which was only a guess"
        return {array.name: reason for array in wrong}
    if batch := _divided_by_batch(report, passes.outputs[0].shape):
        reason = (
            f"is the true gradient over {batch}: right if this layer averages over the batch "
            "and the loss does not, and otherwise a mean where it needs a sum"
        )
        return {array.name: reason for array in wrong}
    return reasons


def _divided_by_batch(report: Report, shape: tuple[int, ...]) -> int | None:
    """Some courses divide each layer's weight gradients by the batch size, and not the loss."""
    first, *weights = report.arrays.values()
    if first.verdict != "right" or len(weights) < 2 or any(a.cause != Cause.SCALE for a in weights):
        return None
    factors = [entry.measured / entry.claimed for array in weights for entry in array.worst[:1]]
    return next((n for n in shape[:1] + shape[-1:] if np.allclose(factors, n, APPROXIMATE)), None)
