"""Rank the lines of a backward pass by what their values are, and which arrays they feed.

The rule: the first suspect is the earliest line that computes something which is no true gradient,
that feeds the wrong arrays, and that feeds nothing right.
"""

import ast
import functools
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..report.report import Report
from ..report.values import Cause
from .recorder import Event
from .sites import Site
from .trace import Trace

FIRST_ROUNDS = 8  # An early update shows in the first few layers or steps.


class Rank(IntEnum):
    """How likely a line is to hold the fault, the likeliest first."""

    EARLY_UPDATE = 0  # it moves a parameter that the backward pass still needs
    NONFINITE = 1
    MISMATCHED = 2  # its value is no true gradient, and leads to nothing right
    PLAUSIBLE = 3  # its value is a true gradient or is handed on, but may not be the one needed
    CLEARED = 4  # some of what it feeds is right


class Suspect(NamedTuple):
    rank: Rank
    event: Event  # the value that gives the line its rank
    fed: frozenset[str]  # the wrong arrays that it feeds


class Ranking:
    def __init__(self, trace: Trace, report: Report) -> None:
        self.trace = trace
        self.wrong, self.right = frozenset(report.named("wrong")), frozenset(report.named("right"))
        self.has_nan = any(report.arrays[name].cause == Cause.NONFINITE for name in self.wrong)
        self._rank = functools.cache(self._rank_of)

    def suspects(self, wrong: frozenset[str]) -> list[Suspect]:
        """Return the lines that feed the most of these wrong arrays, the likeliest first."""
        found = [
            Suspect(*self._rank(line), fed & wrong)
            for line, fed in self.trace.fed.items()
            if fed & wrong
        ]
        # Two faults may lie behind a sound line that feeds both, so only the others are counted.
        doubted = [suspect for suspect in found if suspect.rank <= Rank.MISMATCHED] or found
        most = max((len(suspect.fed) for suspect in doubted), default=0)
        found = [s for s in found if len(s.fed) >= most or s.rank == Rank.EARLY_UPDATE]
        return sorted(found, key=self._likelihood)

    def index_lines(self) -> list[Site]:
        """Return the backward pass's lines that no nudge can judge: indices, sizes and masks."""
        scopes = {line.scope for line, fed in self.trace.fed.items() if fed}
        return [
            site
            for site in self.trace.ran
            if site.role == "result"
            and site.scope in scopes
            and not isinstance(site.statement, ast.Expr)  # It may print or save its value.
            and not (site in self.trace.live or self.trace.fed.get(site) or site.is_lookup)
        ]

    def _likelihood(self, suspect: Suspect) -> tuple[Rank, bool, int]:
        """The first mismatch is the likeliest, and after it the last value that seemed sound."""
        line, time = suspect.event.site, suspect.event.time
        if suspect.rank <= Rank.MISMATCHED:
            return suspect.rank, False, time
        # A line that the loss runs too, or that only returns a name, comes last.
        return suspect.rank, line in self.trace.in_loss or line.only_passes_on, -time

    def _rank_of(self, line: Site) -> tuple[Rank, Event]:
        trace, events = self.trace, self.trace.results[line]
        for event in events[:FIRST_ROUNDS]:
            if self._is_early_update(event):
                return Rank.EARLY_UPDATE, event
        for event in events if self.has_nan else ():
            if np.isnan(event.value).any() or np.isposinf(event.value).any():
                return Rank.NONFINITE, event
        doubted = [e for e in events if not (trace.is_true(e.value) or trace.is_handed_on(e))]
        if not doubted:
            return Rank.CLEARED if trace.fed[line] & self.right else Rank.PLAUSIBLE, events[-1]
        # In a loop over layers, a line may feed right arrays in the rounds in which it is true.
        fed = trace.fed[line] if len(doubted) == len(events) else trace.influence(doubted)
        is_mismatched = fed & self.wrong and not fed & self.right
        return Rank.MISMATCHED if is_mismatched else Rank.CLEARED, doubted[0]

    def _is_early_update(self, event: Event) -> bool:
        """Is this w -= ... or w = w - ..., where w is a parameter that feeds another's gradient?"""
        trace, point = self.trace, self.trace.evaluator.problem.point
        old = next((part.value for part in trace.parts[event] if part.site.role == "term"), None)
        if old is None or not old.any() or not event.site.is_arithmetic or trace.is_forward(event):
            return False
        own = {name for name in trace.fed[event.site] if np.isin(old, point[name]).all()}
        return bool(own and trace.influence([event]) & self.wrong - own)
