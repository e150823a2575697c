"""Code can often be read in more than one way. Each reading poses a problem, and gets a report."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from ..checker.check import examine
from ..checker.problem import Problem
from ..lines.blame import name_lines
from ..lines.numba import interpreted
from ..report.report import Report
from ..report.values import ArrayReport, Cause
from .guard import Guard


class Reading(NamedTuple):
    problem: Problem
    report: Report

    @classmethod
    def of(cls, problem: Problem, guard: Guard) -> Reading:
        return cls(problem, examine(problem, guard.options, guard.budget))

    def noting(self, *hints: str) -> Reading:
        return Reading(self.problem, self.report.noting(*hints))

    def changing(self, arrays: Iterable[ArrayReport]) -> Reading:
        """Replace the reports on some arrays, or add reports on others."""
        changed = self.report.arrays | {array.name: array for array in arrays}
        return Reading(self.problem, replace(self.report, arrays=changed))

    def doubting(
        self, reasons: Mapping[str, str], cause: Cause | None = Cause.CONVENTION
    ) -> Reading:
        """Withdraw the verdicts on some arrays."""
        return self.changing(
            replace(self.report.arrays[name], verdict="inconclusive", cause=cause, reason=reason)
            for name, reason in reasons.items()
        )

    @property
    def wrong(self) -> list[ArrayReport]:
        return [array for array in self.report.arrays.values() if array.verdict == "wrong"]

    def has_cause(self, *causes: Cause) -> bool:
        return any(array.cause in causes for array in self.report.arrays.values())

    @property
    def is_unread(self) -> bool:
        """Might the code have read, or stepped, other arrays than it was given?"""
        return self.has_cause(Cause.UNREAD, Cause.STATEFUL)


def unchecked(name: str, shape: tuple[int, ...], reason: str) -> ArrayReport:
    """Something that was left out keeps the whole from being called right."""
    return ArrayReport(name, shape, "inconclusive", Cause.UNCHECKED, reason)


def without_gradient(name: str, shape: tuple[int, ...]) -> ArrayReport:
    reason = "affects the result but gets no gradient: forgotten? If not, name it in constant="
    return unchecked(name, shape, reason)


def best(readings: Iterable[Reading]) -> Reading:
    """Return the first reading that is right, or else the fullest that accuses fewest."""
    tried = []
    for reading in readings:
        if reading.report:
            return reading
        tried.append(reading)
    return min(tried, key=lambda reading: (reading.has_cause(Cause.UNCHECKED), len(reading.wrong)))


def conclude(reading: Reading, guard: Guard) -> Report:
    """Finish a report by naming the suspect lines."""
    with interpreted(guard.reached if reading.wrong else ()):
        return name_lines(reading.problem, reading.report, guard.budget)
