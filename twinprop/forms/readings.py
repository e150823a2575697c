"""Code can often be read in more than one way. A gradient that is right under one is right."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..checker.budget import Budget, OutOfTime
from ..checker.check import Options, examine
from ..checker.evaluator import Evaluator
from ..checker.problem import Array, Arrays, Problem, rms, signed
from ..lines.blame import name_lines
from ..lines.recorder import Kinds
from ..report.report import Report
from ..report.values import ArrayReport, Cause
from ..text import listed
from . import arrays as kinds
from . import state

KINDS = Kinds(
    kinds.as_floats, kinds.like, lambda *functions: state.snapshot(state.owners(*functions))
)


class Reading(NamedTuple):
    problem: Problem
    report: Report

    def noting(self, *hints: str) -> Reading:
        return Reading(self.problem, self.report.noting(*hints))

    def changing(self, arrays: dict[str, ArrayReport]) -> Reading:
        return Reading(self.problem, replace(self.report, arrays=self.report.arrays | arrays))

    def doubting(self, reasons: dict[str, str], cause: Cause = Cause.CONVENTION) -> Reading:
        """Withdraw the verdicts on some arrays."""
        arrays = self.report.arrays
        return self.changing(
            {
                n: replace(arrays[n], verdict="inconclusive", cause=cause, reason=r)
                for n, r in reasons.items()
            }
        )

    @property
    def is_unread(self) -> bool:
        """Might the code have read, or stepped, other arrays than it was given?"""
        return any(
            array.cause in (Cause.UNREAD, Cause.STATEFUL) for array in self.report.arrays.values()
        )


def best(readings: Iterable[Reading]) -> Reading:
    """Return the first reading that is right, or else the one that accuses fewest arrays."""
    tried = []
    for reading in readings:
        if reading.report:
            return reading
        tried.append(reading)
    return min(tried, key=lambda reading: len(reading.report.named("wrong")))


def conclude(reading: Reading, budget: Budget) -> Report:
    """Finish a report: name the suspect lines, and count the calls."""
    report = name_lines(reading.problem, reading.report, budget, KINDS)
    return replace(report, calls=budget.calls)


def read(problem: Problem, options: Options, budget: Budget) -> Reading:
    """Examine a problem, and if that fails, again with symmetric matrices kept symmetric."""
    reading = Reading(problem, examine(problem, options, budget))
    doubted = [name for name, a in reading.report.arrays.items() if a.verdict != "right"]
    if square := [name for name in doubted if _is_symmetric(problem.point[name])]:
        with suppress(OutOfTime):
            return _read_as_symmetric(reading, square, options, budget)
    return reading


def _read_as_symmetric(
    plain: Reading, square: list[str], options: Options, budget: Budget
) -> Reading:
    evaluator = Evaluator(plain.problem, budget)
    with evaluator.guarded():
        loss, claimed = evaluator.evaluate()
        by_triangle = [name for name in square if _reads_one_triangle(evaluator, name, loss)]
    # Otherwise only a symmetric claim says that it is meant so: a transposed one must not pass.
    names = [name for name in square if name in by_triangle or _is_symmetric(claimed[name])]
    if not names:
        return plain

    def symmetric(arrays: Arrays) -> Arrays:
        fitting = (n for n in names if arrays[n].shape == plain.problem.point[n].shape)
        return {**arrays, **{n: (arrays[n] + arrays[n].mT) / 2 for n in fitting}}

    problem = _projected(plain.problem, symmetric, symmetric)
    reading = Reading(problem, examine(problem, options, budget))
    if by_triangle or all(reading.report.arrays[name].verdict == "right" for name in names):
        return reading.noting(
            f"Moved as a symmetric matrix, both triangles together: {listed(names)}."
        )
    return plain


def _is_symmetric(a: Array) -> bool:
    if a.ndim < 2 or not a.shape[-1] == a.shape[-2] > 1 or not np.isfinite(a).all() or not a.any():
        return False
    return rms(a - a.mT) <= float(np.sqrt(np.finfo(a.dtype).eps)) * rms(a)


def _reads_one_triangle(evaluator: Evaluator, name: str, loss: float) -> bool:
    a = evaluator.problem.point[name]
    nudge = 1e-3 * rms(a) * signed(np.random.default_rng(0), a.shape)
    moves = (
        evaluator.spread(evaluator.spans[name], m.ravel())
        for m in (np.triu(nudge, 1), np.tril(nudge, -1))
    )
    return [evaluator.loss_near(move) == loss for move in moves].count(True) == 1


def sharing_memory(problem: Problem, originals: Arrays) -> Iterator[Problem]:
    """If some arrays overlap, yield the problem with them tied: for totals, then for parts."""
    bounds = sorted((*np.lib.array_utils.byte_bounds(a), name) for name, a in originals.items())
    ends = itertools.accumulate((stop for _, stop, _ in bounds), max)
    if not any(start < end for (start, _, _), end in zip(bounds[1:], ends, strict=False)):
        return
    addresses = [
        (a.ctypes.data + np.tensordot(np.array(a.strides, int), np.indices(a.shape), 1)).ravel()
        for a in originals.values()
    ]
    _, group, counts = np.unique(np.concatenate(addresses), return_inverse=True, return_counts=True)
    cuts = np.cumsum([a.size for a in originals.values()])[:-1]

    def shared(combine: Callable[[Array], Array]) -> Callable[[Arrays], Arrays]:
        def apply(arrays: Arrays) -> Arrays:
            if any(arrays[name].shape != a.shape for name, a in originals.items()):
                return arrays
            flat = combine(np.concatenate([arrays[name].ravel() for name in originals]))
            pairs = zip(originals.items(), np.split(flat / counts[group], cuts), strict=True)
            return {**arrays, **{n: v.reshape(a.shape).astype(a.dtype) for (n, a), v in pairs}}

        return apply

    mean = shared(lambda flat: np.bincount(group, flat)[group])
    if counts.max() > 1:
        yield from (_projected(problem, mean, claim) for claim in (shared(np.asarray), mean))


def _projected(
    problem: Problem, project: Callable[[Arrays], Arrays], claim: Callable[[Arrays], Arrays]
) -> Problem:
    return replace(
        problem,
        loss=lambda arrays: problem.loss(project(arrays)),
        gradient=lambda arrays: claim(problem.gradient(project(arrays))),
    )
