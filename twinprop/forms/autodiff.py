"""check_autodiff: a function or module of a framework, with all the rules that it defines."""

from dataclasses import replace

import numpy as np

from ..checker.options import Options
from ..errors import InputError
from ..numerics import Array, Arrays, signed, typical_size
from ..objects.signatures import Function
from ..report.report import Report
from ..report.values import Cause
from . import jax, torch
from .derivatives import Derivatives
from .guard import Guard
from .pullback import Outputs, Pullback, read_pullback, read_thoroughly
from .readings import conclude


def check_autodiff(
    fn: Function,
    /,
    *args: object,
    order: int = 1,
    every_entry: bool = False,
    tolerance: float | None = None,
    seconds: float | None = None,
    **kwargs: object,
) -> Report:
    """Judge the derivatives that a framework gives for `fn(*args, **kwargs)`.

    `fn` is a module, a function with a custom derivative, or any function built on them. Its
    floating-point arguments and a module's parameters are checked, and the rest passes through.
    `order=2` also checks the derivative of the backward pass.
    """
    if order not in (1, 2):
        raise InputError(f"order must be 1 or 2, not {order}")
    framework = next((f for f in (torch, jax) if f.takes(fn, args, kwargs)), None)
    if framework is None:
        raise InputError("check_autodiff needs a framework's tensors: for NumPy use check_layer")
    guard = Guard(fn, args, kwargs, options=Options(every_entry, tolerance, seconds))

    def check() -> Report:
        rules: Derivatives = framework.differentiate(fn, args, kwargs, guard)
        reading = read_thoroughly(_pullback(rules), guard).noting(*rules.notes)
        more = list(rules.faults)
        if rules.tangent and not reading.wrong:
            found = read_pullback(_forward_mode(rules), guard).report.arrays.values()
            doubted = [array for array in found if array.verdict != "right"]
            more += [replace(array, name=f"{array.name} (forward mode)") for array in doubted]
            reading = reading.noting("The forward-mode rule was checked too, along two tangents.")
        if order == 2:
            for name, array in read_pullback(
                _pullback(rules.second()), guard
            ).report.arrays.items():
                # A gradient that is right and stays the same, as ReLU's does, is not saturated.
                if array.cause == Cause.FLAT and name in reading.report.named("right"):
                    array = replace(array, verdict="right", cause=None, reason="")
                more.append(replace(array, name=f"{name} (order 2)"))
        return reading._replace(report=conclude(reading, guard)).changing(more).report

    return guard.run(check)


def _pullback(rules: Derivatives) -> Pullback:
    return Pullback(rules.point, rules.forward, rules.backward, may_be_unread=False)


def _forward_mode(rules: Derivatives) -> Pullback:
    """Pose the forward-mode rule as the gradient of a function of two numbers for each array.

    They are the distances along two random tangents, and each costs one call of the rule.
    """
    plain, rng = _pullback(rules), np.random.default_rng(0)
    tangents = {
        name: np.array([typical_size(a) * signed(rng, a.shape) for _ in range(2)], a.dtype)
        for name, a in plain.point.items()
        if a.size and name not in rules.without_tangent
    }

    def moved(distances: Arrays) -> Arrays:
        shifts = {n: np.tensordot(distances[n], t, 1) for n, t in tangents.items()}
        return {
            name: np.asarray(a + shifts.get(name, 0), a.dtype) for name, a in plain.point.items()
        }

    def backward(distances: Arrays, upstream: Outputs) -> Arrays:
        def slope(name: str, tangent: Array) -> float:
            assert rules.tangent
            changes = rules.tangent(moved(distances), {name: np.asarray(tangent)})
            return sum(float(np.vdot(u, c)) for u, c in zip(upstream, changes, strict=True))

        return {name: np.array([slope(name, t) for t in pair]) for name, pair in tangents.items()}

    point = {name: np.zeros(2, pair.dtype) for name, pair in tangents.items()}
    return replace(
        plain, point=point, forward=lambda at: plain.forward(moved(at)), backward=backward
    )
