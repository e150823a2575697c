"""The order in which a problem is examined."""

import functools
import itertools
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ..differences.noise import is_float32
from ..numerics import Array, Vector, norm
from ..report.report import Report
from ..report.values import ArrayReport, Cause, Entry, Finding, position
from ..thresholds import TOLERANCE
from .budget import Budget, OutOfTime
from .causes import diagnose
from .evaluator import Evaluator
from .evidence import Evidence
from .neighbours import neighbours
from .options import Options
from .preflight import RANDOM, UNREAD, Start, is_random, is_unread, preflight
from .probes import Prober
from .problem import Problem
from .quick import quick_check
from .search import search
from .sketch import sketch
from .verdict import UNFINISHED, judge

FLOAT32 = "The arithmetic is float32, which hides small errors. float64 would show more."


def examine(problem: Problem, options: Options, budget: Budget) -> Report:
    """Judge each array of a problem, as far as the budget allows."""
    evaluator, exam = Evaluator(problem), None
    with suppress(OutOfTime):
        exam = Examination(evaluator, preflight(evaluator), options, budget)
        exam.gather()
    return exam.report() if exam else undecided(problem, UNFINISHED)


def undecided(problem: Problem, finding: Finding) -> Report:
    shapes = {name: array.shape for name, array in problem.point.items() if array.size}
    return Report(
        {n: ArrayReport(n, shape, "inconclusive", *finding) for n, shape in shapes.items()}
    )


def measure_entry(problem: Problem, name: str, i: int, with_noise: bool = True) -> Entry:
    """Measure the slope in one entry of one array, by its place in the flattened array."""
    evaluator = Evaluator(problem)
    loss, claimed = evaluator.evaluate()
    claim = claimed[name].astype(float).ravel()
    prober = Prober(evaluator, evaluator.spans[name], loss, np.nan_to_num(claim))
    if with_noise:
        prober.remeasure_noise()
    probe = prober.entry(i)
    step, at = float(probe.weights[0]), position(i, problem.point[name].shape)
    return Entry(at, float(claim[i]), probe.slope.value / step, probe.error_bar / step)


def measure_along(problem: Problem, name: str, direction: Array) -> tuple[float, float]:
    """Measure the slope along a direction in one array, and its error bar. No claim is needed."""
    evaluator = Evaluator(problem)
    span, weights = evaluator.spans[name], direction.astype(float).ravel()
    prober = Prober(evaluator, span, evaluator.loss(), np.zeros(len(weights)))
    at = np.flatnonzero(weights)
    step = prober.step / float(np.abs(weights / prober.scale).max())
    probe = prober.probe(at, step * weights[at])
    return probe.slope.value / step, probe.error_bar / step


class Examination:
    """Checks all the arrays together, then halves of them, and searches those that are left."""

    def __init__(
        self, evaluator: Evaluator, start: Start, options: Options, budget: Budget
    ) -> None:
        self.evaluator, self.start, self.options, self.budget = evaluator, start, options, budget
        self.tolerance = options.tolerance or TOLERANCE
        self.unusable = start.unusable
        self.accepted: dict[str, ArrayReport] = {}
        self.evidence: dict[str, Evidence] = {}

        self.raw = evaluator.flatten(start.claimed)
        self.raw[evaluator.held] = 0
        self.finite = np.isfinite(self.raw)
        self.claim = self.raw if self.finite.all() else np.where(self.finite, self.raw, 0.0)
        rounding = evaluator.problem.rounding
        self.rounding = evaluator.flatten(rounding(evaluator.problem.point)) if rounding else None
        # Views of the flat claim take the place of the arrays that it was joined from.
        for name, span in evaluator.spans.items():
            if name not in start.faults and start.claimed[name].dtype == float:
                start.claimed[name] = self.raw[span].reshape(start.claimed[name].shape)
        self.names = [name for name, span in evaluator.spans.items() if span.stop > span.start]

    def gather(self) -> None:
        if self.unusable:
            return
        names = [name for name in self.names if name not in self.start.faults]
        if not self.options.every_entry:
            self._accept(names, noise=None, is_noise_known=False)
        if self.options.every_entry or self._left(names):
            self._look_closer(names)
        if self.start.faults and not self.unusable and self._is_sometimes_random:
            self.unusable = RANDOM

    def _look_closer(self, names: list[str]) -> None:
        if self.evaluator.problem.may_be_unread and is_unread(self.evaluator, self.start.loss):
            self.unusable = UNREAD
            return
        # There is no measuring the noise of all arrays if one of them is at its domain's edge.
        measured = self._prober(self.names, None).measure_noise()
        noise = measured if measured > 0 else None
        if not self.options.every_entry:
            self._halve(self._left(names), noise)
        for n, name in enumerate(left := self._left(names)):
            self.budget.stage, self.budget.done = f"checking {name}", n / len(left)
            evidence = self._search(name, noise)
            if (evidence.flawed or evidence.failing()) and self._is_sometimes_random:
                self.unusable = RANDOM
                return

    def _left(self, names: list[str]) -> list[str]:
        return [name for name in names if name not in self.accepted]

    @functools.cached_property
    def _is_sometimes_random(self) -> bool:
        return is_random(self.evaluator, self.start.loss)

    def _prober(self, names: Sequence[str], noise: float | None) -> Prober:
        spans = self.evaluator.spans
        span = slice(spans[names[0]].start, spans[names[-1]].stop)
        rounding = None if self.rounding is None else self.rounding[span]
        return Prober(self.evaluator, span, self.start.loss, self.claim[span], rounding, noise)

    def _accept(self, names: list[str], noise: float | None, is_noise_known: bool) -> bool:
        """Accept the arrays that pass the quick check, and say whether every slope agreed."""
        agreed, wanted = True, set(names)
        # Arrays that lie side by side in the flat vector can share their directions.
        for is_wanted, group in itertools.groupby(self.names, wanted.__contains__):
            if is_wanted:
                prober, reports = self._prober(together := list(group), noise), None
                if self.finite[prober.span].all():
                    reports = quick_check(prober, together, self.tolerance, is_noise_known)
                self.accepted |= reports or {}
                agreed = agreed and reports is not None
        return agreed

    def _halve(self, names: list[str], noise: float | None) -> None:
        if names and not self._accept(names, noise, is_noise_known=True) and len(names) > 1:
            self._halve(names[: len(names) // 2], noise)
            self._halve(names[len(names) // 2 :], noise)

    @functools.cached_property
    def _sensitivity(self) -> Vector:
        near = neighbours(self.evaluator, slice(0, len(self.claim)), self.claim)
        return near.spread / near.distance

    def _search(self, name: str, noise: float | None) -> Evidence:
        evaluator, prober = self.evaluator, self._prober([name], noise)
        span, sensitivity = prober.span, self._sensitivity
        around, prober.uncertainty, _ = neighbours(evaluator, span, prober.claim)
        if self.rounding is not None:
            prober.uncertainty += self.rounding[span]
        if len(self.names) > 1:
            prober.isolate_noise(noise)
        self.evidence[name] = evidence = Evidence(
            name,
            evaluator.problem.point[name].shape,
            prober.point,
            prober.scale,
            prober.claim,
            {int(i): float(self.raw[span][i]) for i in np.flatnonzero(~self.finite[span])},
            self.tolerance,
            evaluator.is_float32,
            sensitivity[span],
            prober.uncertainty,
        )
        effect = norm(self.claim * evaluator.scale)
        search(prober, evidence, around, effect, self.options.every_entry)
        evidence.is_half = prober.is_half
        if not evidence.is_float32 and not evidence.is_resolved():
            evidence.is_float32 = is_float32(prober.line(prober.all, prober.scale))
        return evidence

    def report(self) -> Report:
        problem, start = self.evaluator.problem, self.start
        arrays = undecided(problem, self.unusable or UNFINISHED).arrays
        for name, fault in start.faults.items():
            if fault.cause == Cause.SHAPE or not self.unusable:
                arrays[name] = ArrayReport(name, problem.point[name].shape, "wrong", *fault)
        if self.unusable:
            return Report(arrays)
        wrong = {name: e for name, e in self.evidence.items() if e.confirmed}
        findings = diagnose(wrong, start.claimed)
        arrays |= self.accepted | {n: judge(e, findings.get(n)) for n, e in self.evidence.items()}
        return Report(
            {name: arrays[name] for name in self.names},
            (FLOAT32,) if self.evaluator.is_float32 and not findings else (),
            sketch=functools.partial(
                sketch, problem, start.loss, self.claim, self.evidence, arrays
            ),
        )
