"""A forward and a backward pass, which layers, Jacobians and autodiff all come down to."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace

import numpy as np

from ..checker.budget import Budget, OutOfTime
from ..checker.check import Options, undecided
from ..checker.evaluator import Evaluator
from ..checker.probes import Prober
from ..checker.problem import Array, Arrays, Problem, rms, signed
from ..checker.verdict import UNFINISHED
from ..report.values import ArrayReport, Cause
from ..text import listed
from ..thresholds import APPROXIMATE, MODEST
from .readings import Reading, read

SEED = 0x5EED_BACC  # an unusual one, lest the upstream gradient repeat the caller's own inputs
Outputs = Sequence[Array]


@dataclass(frozen=True)
class Pullback:
    """`backward` claims to give the gradient of sum(upstream * forward)."""

    point: Arrays
    forward: Callable[[Arrays], Outputs]
    backward: Callable[[Arrays, Outputs], Arrays]  # called straight after `forward`
    keep_state: Callable[[], AbstractContextManager[object]] = nullcontext
    rounding: Arrays | None = None
    may_be_unread: bool = True

    def fresh(self) -> Arrays:
        return {name: array.copy("K") for name, array in self.point.items()}

    def problem(self, upstream: Outputs) -> Problem:
        used = [np.flatnonzero(u) if not u.all() else slice(None) for u in upstream]
        weights = [u.ravel()[at].astype(float) for u, at in zip(upstream, used, strict=True)]

        def loss(arrays: Arrays) -> float:
            outputs = zip(weights, used, self.forward(arrays), strict=True)
            return sum(float(u @ output.ravel()[at]) for u, at, output in outputs)

        def gradient(arrays: Arrays) -> Arrays:
            return self.backward(arrays, [u.copy() for u in upstream])

        single = any(u.itemsize < 8 for u in upstream)
        return Problem(
            self.point,
            loss,
            gradient,
            1,
            self.keep_state,
            self.rounding,
            single,
            self.may_be_unread,
        )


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


def read_pullback(pullback: Pullback, options: Options, budget: Budget) -> Reading:
    """Examine a backward pass under a random upstream gradient."""
    try:
        with pullback.keep_state(), np.errstate(all="ignore"):
            budget.spend()
            outputs = [np.array(output) for output in pullback.forward(pullback.fresh())]
    except OutOfTime:
        return Reading(problem := pullback.problem([]), undecided(problem, UNFINISHED))
    reading = read_under(draw_upstream(outputs), pullback, options, budget)
    # By chance an entry's terms may cancel down to float32's rounding, but hardly twice.
    is_small = sum(array.size for array in pullback.point.values()) <= MODEST
    if reading.report and is_small and reading.problem.single:
        again = read_under(draw_upstream(outputs, SEED + 1), pullback, options, budget)
        return again if again.report.verdict == "wrong" else reading
    return reading


def read_gains(pullback: Pullback, options: Options, budget: Budget) -> Reading:
    """Examine it, and again with other values if an array is all ones, as a new norm's gain is."""
    reading = read_pullback(pullback, options, budget)
    # A backward pass that leaves out such a factor is right at this one point.
    ones = {name: a for name, a in pullback.point.items() if a.size > 1 and (a == 1).all()}
    if not (ones and reading.report):
        return reading
    rng = np.random.default_rng(SEED)  # they go down, since one is the edge of many a domain
    moved = {name: rng.uniform(0.6, 0.9, a.shape).astype(a.dtype) for name, a in ones.items()}
    with suppress(Exception):  # the code need not run there
        again = read_pullback(replace(pullback, point={**pullback.point, **moved}), options, budget)
        if again.report.verdict == "wrong":
            return again.noting(f"Ones hide this, so other values were put in {listed([*ones])}.")
    return reading


def read_under(upstream: Outputs, pullback: Pullback, options: Options, budget: Budget) -> Reading:
    reading = read(pullback.problem(upstream), options, budget)
    if left_out := sum(int((u == 0).sum()) for u in upstream):
        reading = _excuse_nan(
            reading.noting(f"Not checked: {left_out} outputs that are not finite.")
        )
    with suppress(OutOfTime):
        return _blame_upstream(pullback, upstream, reading, budget)
    return reading


def _excuse_nan(reading: Reading) -> Reading:
    """Zero times the slope of an output that is not finite is NaN, by nobody's fault."""
    reason = "feeds an output that is not finite: move inside the domain"
    names = [name for name, a in reading.report.arrays.items() if a.cause == Cause.NONFINITE]
    return reading.doubting(dict.fromkeys(names, reason), Cause.EDGE)


def _blame_upstream(
    pullback: Pullback, upstream: Outputs, reading: Reading, budget: Budget
) -> Reading:
    """A backward pass is linear in its upstream gradient, so see what others do to it."""
    arrays = reading.report.arrays.values()
    unsteady = (Cause.STALE, Cause.RANDOM, Cause.SHAPE)
    if not (suspects := [a for a in arrays if a.verdict == "wrong" and a.cause not in unsteady]):
        return reading
    once, again = (_claim(pullback, [c * u for u in upstream], budget) for c in (1, -2))
    changed, nonlinear = {}, []
    for array in suspects:
        g, h = once[array.name], again[array.name]
        if g.any() and np.array_equal(g, h):
            reason = "ignores the upstream gradient: multiply the local derivative by it"
            changed[array.name] = replace(array, cause=Cause.UPSTREAM, reason=reason)
        elif not is_linear(g, h):
            is_step = pullback.rounding and pullback.rounding[array.name].any()
            nonlinear += [] if is_step else [array.name]  # an optimiser need not be linear
        elif array.cause is None and _is_diagonal(pullback, upstream, array, budget):
            reason = (
                "has only the diagonal of its Jacobian: each output also depends on other "
                "entries, as in a softmax, so the slope cannot be taken entry by entry"
            )
            changed[array.name] = replace(array, cause=Cause.DIAGONAL, reason=reason)
    hint = (
        "The gradient of {} is not proportional to the upstream gradient: does a term leave it out?"
    )
    return reading.changing(changed).noting(*[hint.format(listed(nonlinear))] if nonlinear else [])


def is_linear(once: Array, again: Array) -> bool:
    """Is `again` the gradient that -2 times the upstream gradient should give?"""
    return once.shape == again.shape and not rms(again + 2 * once) > APPROXIMATE * rms(once)


def _claim(pullback: Pullback, upstream: Outputs, budget: Budget) -> Arrays:
    with (evaluator := Evaluator(pullback.problem(upstream), budget)).guarded():
        return evaluator.evaluate()[1]


def _is_diagonal(pullback: Pullback, upstream: Outputs, array: ArrayReport, budget: Budget) -> bool:
    """Does one output's gradient go to its own entry alone, where it is right?"""
    if [u.shape for u in upstream] != [array.shape] or not array.worst:
        return False
    one = np.zeros_like(upstream[0])
    one[array.worst[0].at] = 1
    with (evaluator := Evaluator(pullback.problem([one]), budget)).guarded():
        loss, claimed = evaluator.evaluate()
        g, i = claimed[array.name].astype(float).ravel(), int(one.argmax())
        if np.flatnonzero(g).tolist() != [i]:
            return False
        probe = Prober(evaluator, evaluator.spans[array.name], loss, g, None).entry(i)
    return probe.gap <= probe.bar + APPROXIMATE * abs(probe.claimed)
