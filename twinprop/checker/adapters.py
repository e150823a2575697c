"""Checks for code that is not a loss and gradient pair. Each builds one and examines it."""

import inspect
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ..errors import InputError
from ..text import listed
from . import tree
from .check import examine
from .claim import rms
from .layers import split_at_fault
from .probes import signed
from .problem import Array, Problem
from .report import Report

P = TypeVar("P")
UPSTREAM = {"upstream", "dout", "d_out", "dy", "grad", "grad_out", "grad_output", "g", "delta"}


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

    def grad(p: P) -> Any:
        before = problem.read(p)
        result = step(p)
        after = problem.read(p)
        # A step that works in place may return anything, such as its loss or its gradient.
        changed = [n for n, a in after.items() if not np.array_equal(a, before[n], equal_nan=True)]
        if result is not None:
            with suppress(*[InputError] if changed else []):
                returned = problem.read(result)
                if all(np.array_equal(returned[n], after[n]) for n in changed):
                    after = returned
        if not moved:
            moved.update({n: rms(_change(a, after[n])) / (rms(a) or 1) for n, a in before.items()})
        return tree.builder(params)(_change(a, after[n]) / rate for n, a in before.items())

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
        if abs(claimed - measured) < min(0.5, 30 * max(moved[a.name] for a in after)) * abs(
            claimed
        ):
            hints.append(
                f"The error is about as small as the step itself: is {after[0].name} updated "
                "before the error is passed back through it?"
            )
    if any(a.cause == "stale" for a in report.arrays.values()):
        hints.append("Momentum looks like this too: check with it turned off.")
    return replace(report, hints=tuple(hints))


def _change(before: Array, after: Array) -> Array:
    """A step that broadcast an array to another shape is reported as having that shape."""
    return np.subtract(before, after, dtype=float) if before.shape == after.shape else after


def check_layer(
    forward: Callable[..., Any],
    backward: Callable[..., Any],
    inputs: Any,
    *,
    every_entry: bool = False,
) -> Report:
    """Judge a layer's backward pass, under random upstream gradients.

    `forward(inputs)` returns arrays, and `backward(inputs, upstream)` returns the gradient in
    the form of `inputs`. Either may take the inputs as separate arguments. A layer that
    remembers its forward pass may have `backward(upstream)`, or return `(outputs, cache)` for
    `backward(upstream, cache)`.
    """
    takes, wants = _required(forward), _required(backward)
    spread = len(takes) > 1 and isinstance(inputs, Mapping | list | tuple)
    cached = wants[1:] == ["cache"]
    upstream_first = [name in UPSTREAM for name in wants[:1] + wants[-1:]] == [True, False]
    cache = None

    def run(p: Any) -> Any:
        nonlocal cache
        outputs = forward(*_in_order(p, takes)) if spread else forward(p)
        if cached:
            outputs, cache = outputs
        return outputs

    def pull(p: Any, upstream: Any) -> Any:
        if cached:
            result = backward(upstream, cache)
        elif len(wants) == 1:
            result = backward(upstream)
        else:
            given = _in_order(p, takes) if len(wants) > 2 else [p]
            result = backward(*([upstream, *given] if upstream_first else [*given, upstream]))
        if isinstance(p, np.ndarray) and isinstance(result, tuple) and len(result) == 1:
            return result[0]
        if spread and isinstance(p, Mapping) and isinstance(result, tuple | list):
            return dict(zip(takes if set(takes) == set(p) else p, result, strict=False))
        return result

    return check_pullback(run, pull, inputs, "inputs", every_entry)


def _required(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # some built-in functions have no signature
        return []
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return [p.name for p in parameters if p.default is p.empty and p.kind in positional]


def _in_order(inputs: Any, names: list[str]) -> list[Any]:
    if isinstance(inputs, Mapping):
        return [inputs[name] for name in (names if set(names) == set(inputs) else inputs)]
    return list(inputs)


def check_pullback(
    forward: Callable[[Any], Any],
    backward: Callable[[Any, Any], Any],
    inputs: Any,
    root: str,
    every_entry: bool,
) -> Report:
    """Examine the loss sum(upstream * forward(inputs)), whose gradient `backward` claims to be."""
    upstream: list[Array] = []
    build: Callable[..., Any]

    def loss(p: Any) -> float:
        nonlocal build
        result = forward(p)
        outputs = [np.asarray(output) for _, output in tree.leaves(result, "outputs")]
        if not upstream:
            if not outputs or any(output.dtype.kind != "f" for output in outputs):
                raise InputError(
                    "forward must return arrays of floats and nothing else, or (outputs, cache) "
                    "for backward(upstream, cache)"
                )
            rng, build = np.random.default_rng(1), tree.builder(result)
            upstream.extend(signed(rng, o.shape).astype(o.dtype) for o in outputs)
        return sum(
            float(np.vdot(u.astype(float), o)) for u, o in zip(upstream, outputs, strict=True)
        )

    def grad(p: Any) -> Any:
        return backward(p, build(u.copy() for u in upstream))

    problem = Problem(loss, grad, inputs, root, "backward")
    report = examine(problem, every_entry)
    suspects = [a for a in report.arrays.values() if a.verdict == "wrong" and a.cause != "stale"]
    if not suspects:
        return report

    # A backward pass is linear in its upstream gradient, so see what -2 times it does.
    with problem.guarded():
        once = problem.gradient({})
        upstream[:] = [-2 * u for u in upstream]
        again = problem.gradient({})
    arrays, nonlinear = dict(report.arrays), []
    for array in suspects:
        g, h = once[array.name], again[array.name]
        if g.any() and np.array_equal(g, h):
            reason = "ignores the upstream gradient: multiply the local derivative by it"
            arrays[array.name] = replace(array, cause="upstream", reason=reason)
        elif rms(h + 2 * g) > 1e-3 * rms(g):
            nonlinear.append(array.name)
    hints = [hint for hint in report.hints if "passed back" not in hint]  # inputs are not layers
    if nonlinear:
        hints.append(
            f"The gradient of {listed(nonlinear)} is not proportional to the upstream gradient: "
            "does a term leave it out, or are backward's arguments in another order?"
        )
    return Report(arrays, tuple(hints))
