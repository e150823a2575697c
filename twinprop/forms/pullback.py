"""A forward and a backward pass, which layers, Jacobians and autodiff all come down to."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..checker.budget import OutOfTime
from ..checker.check import measure_entry, undecided
from ..checker.problem import Problem
from ..checker.verdict import UNFINISHED
from ..numerics import Array, Arrays, differ, signed
from ..report.values import ArrayReport, Cause
from ..text import listed
from ..thresholds import APPROXIMATE, MODEST
from .guard import Guard
from .half import also_in_half
from .points import also_livelier
from .readings import Reading
from .ties import read

SEED = 0x5EED_BACC  # It is unusual, so that the upstream gradient never repeats the user's inputs.
type Outputs = Sequence[Array]


@dataclass(frozen=True)
class Pullback:
    """`backward` claims to give the gradient of sum(upstream * forward)."""

    point: Arrays
    forward: Callable[[Arrays], Outputs]
    backward: Callable[[Arrays, Outputs], Arrays]  # called straight after `forward`
    rounding: Callable[[Arrays], Arrays] | None = None
    may_be_unread: bool = True

    def fresh(self) -> Arrays:
        return {name: array.copy("K") for name, array in self.point.items()}

    def problem(self, upstream: Outputs) -> Problem:
        # An output that is not finite has an upstream gradient of zero, and must be left out.
        used = [np.flatnonzero(u) if not u.all() else slice(None) for u in upstream]
        weights = [u.ravel()[at].astype(float) for u, at in zip(upstream, used, strict=True)]

        def loss(arrays: Arrays) -> float:
            outputs = zip(weights, used, self.forward(arrays), strict=True)
            return sum(float(u @ output.ravel()[at]) for u, at, output in outputs)

        def gradient(arrays: Arrays) -> Arrays:
            return self.backward(arrays, [u.copy() for u in upstream])

        is_float32 = any(u.itemsize < 8 for u in upstream)
        return Problem(self.point, loss, gradient, self.rounding, is_float32, self.may_be_unread)

    def claim(self, upstream: Outputs) -> Arrays:
        """Run both passes at the point, and return a copy of each gradient."""
        self.forward(self.fresh())
        found = self.backward(self.fresh(), [u.copy() for u in upstream])
        return {name: np.array(gradient) for name, gradient in found.items()}


def draw_upstream(outputs: Outputs, seed: int = SEED) -> list[Array]:
    """Draw an upstream gradient under which one huge output hides no other."""
    sizes = np.concatenate([np.abs(output[np.isfinite(output)], dtype=float) for output in outputs])
    usual = max(1.0, float(np.quantile(sizes, 0.25, method="lower"))) if sizes.size else 1.0
    rng = np.random.default_rng(seed)
    shares = (np.nan_to_num(usual / np.maximum(np.abs(o), usual)) for o in outputs)
    return [
        np.asarray(signed(rng, o.shape) * share, o.dtype)
        for o, share in zip(outputs, shares, strict=True)
    ]


def read_thoroughly(pullback: Pullback, guard: Guard) -> Reading:
    """Examine a backward pass at its point, and where needed at a livelier one or in half."""

    def read_at(point: Arrays) -> Reading:
        return read_pullback(replace(pullback, point=point), guard)

    return also_in_half(also_livelier(read_at(pullback.point), guard, read_at), guard)


def read_pullback(pullback: Pullback, guard: Guard) -> Reading:
    """Examine a backward pass under a random upstream gradient."""
    try:
        outputs = [np.array(output) for output in pullback.forward(pullback.fresh())]
    except OutOfTime:
        return Reading(problem := pullback.problem([]), undecided(problem, UNFINISHED))
    reading = read_under(draw_upstream(outputs), pullback, guard)
    # In float32 one random upstream gradient can hide an error by chance, so try a second.
    is_small = sum(array.size for array in pullback.point.values()) <= MODEST
    if reading.report and is_small and reading.problem.is_float32:
        again = read_under(draw_upstream(outputs, SEED + 1), pullback, guard)
        return again if again.wrong else reading
    return reading


def read_under(upstream: Outputs, pullback: Pullback, guard: Guard) -> Reading:
    reading = read(pullback.problem(upstream), guard)
    if left_out := sum(int((u == 0).sum()) for u in upstream):
        # Zero times the slope of an output that is not finite is NaN, by nobody's fault.
        reason = "feeds an output that is not finite: move inside the domain"
        names = [array.name for array in reading.wrong if array.cause == Cause.NONFINITE]
        reading = reading.doubting(dict.fromkeys(names, reason), Cause.EDGE)
        reading = reading.noting(f"Not checked: {left_out} outputs that are not finite.")
    with suppress(OutOfTime):
        return _blame_upstream(pullback, upstream, reading)
    return reading


def _blame_upstream(pullback: Pullback, upstream: Outputs, reading: Reading) -> Reading:
    """A backward pass is linear in its upstream gradient, so see what another one does to it."""
    unsteady = (Cause.STALE, Cause.RANDOM, Cause.SHAPE)
    if not (suspects := [array for array in reading.wrong if array.cause not in unsteady]):
        return reading
    once, again = pullback.claim(upstream), pullback.claim(reversed_and_doubled(upstream))
    rounding = pullback.rounding(pullback.point) if pullback.rounding else {}
    changed, nonlinear = [], []
    for array in suspects:
        g, h = once[array.name], again[array.name]
        if g.any() and np.array_equal(g, h):
            reason = "ignores the upstream gradient: multiply the local derivative by it"
            changed.append(replace(array, cause=Cause.UPSTREAM, reason=reason))
        elif not is_linear(g, h):
            if not np.any(rounding.get(array.name, 0)):  # An optimiser's step need not be linear.
                nonlinear.append(array.name)
        elif array.cause is None and _is_diagonal(pullback, upstream, array):
            reason = (
                "has only the diagonal of its Jacobian: each output also depends on other "
                "entries, as in a softmax, so the slope cannot be taken entry by entry"
            )
            changed.append(replace(array, cause=Cause.DIAGONAL, reason=reason))
    if nonlinear:
        reading = reading.noting(
            f"The gradient of {listed(nonlinear)} is not proportional to the upstream gradient: "
            "does a term leave it out?"
        )
    return reading.changing(changed)


def reversed_and_doubled(upstream: Outputs) -> Outputs:
    """Return the second upstream gradient of the test for linearity."""
    return [np.asarray(-2 * u) for u in upstream]


def is_linear(once: Array, again: Array) -> bool:
    """Is `again` the gradient that -2 times the upstream gradient should give?"""
    return not differ(once, again / -2, APPROXIMATE)


def _is_diagonal(pullback: Pullback, upstream: Outputs, array: ArrayReport) -> bool:
    """Does one output's gradient go to its own entry alone, where it is right?"""
    if [u.shape for u in upstream] != [array.shape] or not array.worst:
        return False
    one = np.zeros_like(upstream[0])
    one[array.worst[0].at] = 1
    i = int(one.argmax())
    if np.flatnonzero(pullback.claim([one])[array.name]).tolist() != [i]:
        return False
    return not measure_entry(pullback.problem([one]), array.name, i, False).is_off(APPROXIMATE)
