"""check_layer: turn a forward and backward pass into a loss and gradient, and examine those."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..text import listed
from . import tree
from .check import examine
from .claim import rms
from .probes import signed
from .problem import Array, Problem
from .report import Report

UPSTREAM = {"upstream", "dout", "d_out", "dy", "grad", "grad_out", "grad_output", "g", "delta"}
SEED = 0x5EED_BACC  # an unusual one, lest the upstream gradient repeat the caller's own inputs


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


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # some built-in functions have no signature
        return []


def _required(function: Callable[..., Any]) -> list[str]:
    parameters = parameters_of(function)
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
            rng, build = np.random.default_rng(SEED), tree.builder(result)
            upstream.extend(signed(rng, o.shape).astype(o.dtype) for o in outputs)
        return sum(
            float(np.vdot(u.astype(float), o)) for u, o in zip(upstream, outputs, strict=True)
        )

    def grad(p: Any) -> Any:
        return backward(p, build(u.copy() for u in upstream))

    problem = Problem(loss, grad, inputs, root, "backward")
    report = examine(problem, every_entry, layered=False)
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
    hints = list(report.hints)
    if nonlinear:
        hints.append(
            f"The gradient of {listed(nonlinear)} is not proportional to the upstream gradient: "
            "does a term leave it out, or are backward's arguments in another order?"
        )
    return Report(arrays, tuple(hints))
