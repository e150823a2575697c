"""check_autodiff: a function or module of a framework, with all the rules that it defines."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from ..checker.budget import Budget
from ..checker.check import Options
from ..checker.problem import Arrays, signed, typical_size
from ..errors import InputError
from ..report.report import Report
from ..report.values import ArrayReport, Cause
from . import state
from .arrays import FRAMEWORKS
from .derivatives import Derivatives
from .pullback import Outputs, Pullback, read_gains, read_pullback
from .readings import conclude


def check_autodiff(
    fn: Any,
    /,
    *args: Any,
    order: int = 1,
    every_entry: bool = False,
    tolerance: float | None = None,
    seconds: float | None = None,
    **kwargs: Any,
) -> Report:
    """Judge the derivatives that a framework gives for `fn(*args, **kwargs)`.

    `fn` is a module, a function with a custom derivative, or any function built on them. Its
    floating-point arguments and a module's parameters are checked, and the rest passes through.
    `order=2` also checks the derivative of the backward pass.
    """
    if order not in (1, 2):
        raise InputError(f"order must be 1 or 2, not {order}")
    framework = next((f for f in FRAMEWORKS if f.takes(fn, args, kwargs)), None)
    if framework is None:
        raise InputError("check_autodiff needs a framework's tensors: for NumPy use check_layer")
    options, owners = Options(every_entry, tolerance), state.owners(fn)

    def keep_state() -> AbstractContextManager[None]:
        return state.undoing(state.snapshot(owners), state.generators())

    def pull(rules: Derivatives) -> Pullback:
        return Pullback(rules.point, rules.forward, rules.backward, keep_state, may_be_unread=False)

    with Budget(seconds) as budget, keep_state():
        rules: Derivatives = framework.differentiate(fn, args, kwargs, budget)
        reading = read_gains(pull(rules), options, budget).noting(*rules.notes)
        more = dict(rules.faults)
        if rules.tangent and reading.report.verdict != "wrong":
            found = read_pullback(_forward_mode(pull(rules), rules), options, budget).report
            more |= {
                f"{n} (forward mode)": a for n, a in found.arrays.items() if a.verdict != "right"
            }
            reading = reading.noting("The forward-mode rule was checked too, along two tangents.")
        if order == 2:
            second = read_pullback(pull(rules.second()), options, budget)
            for name, array in second.report.arrays.items():
                # A gradient that is right and stays the same, as ReLU's does, is not saturated.
                if array.cause == Cause.FLAT and name in reading.report.named("right"):
                    array = replace(array, verdict="right", cause=None, reason="")
                more[f"{name} (order 2)"] = array
        return replace(report := conclude(reading, budget), arrays=report.arrays | _renamed(more))


def _renamed(arrays: dict[str, ArrayReport]) -> dict[str, ArrayReport]:
    return {name: replace(array, name=name) for name, array in arrays.items()}


def _forward_mode(plain: Pullback, rules: Derivatives) -> Pullback:
    """Pose the forward-mode rule as the gradient of a function of two numbers for each array.

    They are the distances along two random tangents, and each costs one call of the rule.
    """
    rng = np.random.default_rng(0)
    tangents = {
        name: np.array(
            [typical_size(a) * signed(rng, a.shape) for _ in "ab"],
            a.dtype,
        )
        for name, a in plain.point.items()
        if a.size
    }

    def moved(distances: Arrays) -> Arrays:
        shifts = {n: np.tensordot(distances[n], t, 1) for n, t in tangents.items()}
        return {
            name: np.asarray(a + shifts.get(name, 0), a.dtype) for name, a in plain.point.items()
        }

    def backward(distances: Arrays, upstream: Outputs) -> Arrays:
        def slope(name: str, tangent: Any) -> float:
            assert rules.tangent
            changes = rules.tangent(moved(distances), {name: np.asarray(tangent)})
            return sum(float(np.vdot(u, c)) for u, c in zip(upstream, changes, strict=True))

        return {name: np.array([slope(name, t) for t in pair]) for name, pair in tangents.items()}

    point = {name: np.zeros(2, pair.dtype) for name, pair in tangents.items()}
    return replace(
        plain, point=point, forward=lambda at: plain.forward(moved(at)), backward=backward
    )
