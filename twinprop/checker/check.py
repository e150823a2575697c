"""The order in which a problem is examined."""

import functools
import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..differences.noise import is_float32
from ..errors import InputError
from ..report.report import Report
from ..report.values import ArrayReport, Cause, Finding
from ..thresholds import NOISE_RISE, ROUNDINGS, TOLERANCE
from .budget import Budget, OutOfTime
from .causes import diagnose
from .evaluator import Evaluator
from .evidence import Evidence
from .glance import glance
from .neighbours import neighbours
from .preflight import RANDOM, UNREAD, Start, is_random, is_unread, preflight
from .probes import Prober
from .problem import Problem, Vector, norm
from .search import Search
from .sketch import sketch
from .verdict import UNFINISHED, judge


@dataclass(frozen=True)
class Options:
    """What every check takes."""

    every_entry: bool = False
    tolerance: float | None = None

    def __post_init__(self) -> None:
        if self.tolerance is not None and not 0 < self.tolerance < 1:
            raise InputError(f"tolerance is a relative gap between 0 and 1, not {self.tolerance}")


def examine(problem: Problem, options: Options, budget: Budget) -> Report:
    """Judge each array of a problem, as far as the budget allows."""
    evaluator = Evaluator(problem, budget)
    exam = None
    with evaluator.guarded():
        with suppress(OutOfTime):
            exam = Examination(evaluator, preflight(evaluator), options)
            exam.gather()
        return exam.report() if exam else undecided(problem, UNFINISHED)


def undecided(problem: Problem, finding: Finding) -> Report:
    shapes = {name: array.shape for name, array in problem.point.items() if array.size}
    return Report(
        {n: ArrayReport(n, shape, "inconclusive", *finding) for n, shape in shapes.items()}
    )


class Examination:
    """Glances at all the arrays together, then at halves, and searches those that are left."""

    def __init__(self, evaluator: Evaluator, start: Start, options: Options) -> None:
        self.evaluator, self.start, self.options = evaluator, start, options
        self.tolerance = options.tolerance or TOLERANCE
        self.unusable = start.unusable
        self.accepted: dict[str, ArrayReport] = {}
        self.evidence: dict[str, Evidence] = {}

        self.raw = evaluator.flatten(start.claimed)
        self.raw[evaluator.held] = 0
        self.finite = np.isfinite(self.raw)
        self.claim = self.raw if self.finite.all() else np.where(self.finite, self.raw, 0.0)
        rounding = evaluator.problem.rounding
        self.rounding = evaluator.flatten(rounding) if rounding else None
        self.names = [name for name, span in evaluator.spans.items() if span.stop > span.start]
        self.noise = 0.0  # until it is measured; NaN if some array is at the edge of its domain

    def gather(self) -> None:
        if self.unusable:
            return
        evaluator, start = self.evaluator, self.start
        names = [name for name in self.names if name not in start.faults]
        if self.options.every_entry or not self._glance(names) or len(self.accepted) < len(names):
            if evaluator.problem.may_be_unread and is_unread(evaluator, start.loss):
                self.unusable = UNREAD
                return
            self.noise = self._prober(self.names).measure_noise() or math.nan
            if not self.options.every_entry:
                self._halve([name for name in names if name not in self.accepted])

        for n, name in enumerate(left := [name for name in names if name not in self.accepted]):
            evaluator.budget.stage, evaluator.budget.done = f"checking {name}", n / len(left)
            evidence = self._search(name)
            if (evidence.flawed or evidence.failing()) and self._is_sometimes_random:
                self.unusable = RANDOM
                return
        if start.faults and self._is_sometimes_random:
            self.unusable = RANDOM

    @functools.cached_property
    def _is_sometimes_random(self) -> bool:
        return is_random(self.evaluator, self.start.loss)

    def _prober(self, names: Sequence[str]) -> Prober:
        spans = self.evaluator.spans
        span = slice(spans[names[0]].start, spans[names[-1]].stop)
        blur = None if self.rounding is None else self.rounding[span]
        prober = Prober(self.evaluator, span, self.start.loss, self.claim[span], blur)
        if self.noise > 0:
            prober.noise = self.noise
        prober.is_noise_measured = self.noise != 0
        return prober

    def _glance(self, names: list[str]) -> bool:
        """Accept what a glance can, and say whether everything agreed."""
        agreed, wanted = True, set(names)
        for is_wanted, neighbouring in itertools.groupby(self.names, wanted.__contains__):
            if is_wanted:
                prober = self._prober(run := list(neighbouring))
                is_finite = self.finite[prober.span].all()
                reports = glance(prober, run, self.tolerance) if is_finite else None
                self.accepted |= reports or {}
                agreed = agreed and reports is not None
        return agreed

    def _halve(self, names: list[str]) -> None:
        if names and not self._glance(names) and len(names) > 1:
            self._halve(names[: len(names) // 2])
            self._halve(names[len(names) // 2 :])

    @functools.cached_property
    def _swing(self) -> Vector:
        near = neighbours(self.evaluator, slice(0, len(self.claim)), self.claim)
        return near.spread / near.distance

    def _search(self, name: str) -> Evidence:
        evaluator, prober = self.evaluator, self._prober([name])
        span, shape = prober.span, evaluator.problem.point[name].shape
        near = neighbours(evaluator, span, prober.claim)
        prober.blur = near.spread + (0 if prober.blur is None else prober.blur)
        # One array can make the noise of all: by its size, or by lying outside a domain.
        own = ROUNDINGS * evaluator.eps * prober.terms
        if len(self.names) > 1 and not self.noise <= NOISE_RISE * own:
            prober.noise = own
            prober.noise = float(np.fmax(prober.measure_noise(), own / NOISE_RISE))
        nonfinite = {int(i): float(self.raw[span][i]) for i in np.flatnonzero(~self.finite[span])}
        self.evidence[name] = evidence = Evidence(
            name,
            shape,
            prober.point,
            prober.scale,
            prober.claim,
            nonfinite,
            self.tolerance,
            evaluator.single,
            self._swing[span],
            prober.blur,
        )
        effect = norm(self.claim * evaluator.scale)
        Search(prober, evidence, near.mean, effect).run(self.options.every_entry)
        if not evidence.single and not evidence.is_sharp():
            evidence.single = is_float32(prober.line(prober.all, prober.scale))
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
        hint = "The arithmetic is float32, which hides small errors. float64 would show more."
        return Report(
            {name: arrays[name] for name in self.names},
            (hint,) if self.evaluator.single and not findings else (),
            sketch=functools.partial(
                sketch, problem, start.loss, self.claim, self.evidence, arrays
            ),
        )
