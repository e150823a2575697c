"""Rank the lines of a backward pass by what their values are, and which arrays they feed.

The rule: the first suspect is the earliest line that computes something which is no true gradient
or local slope, that feeds the wrong arrays, and that feeds nothing right.
"""

import ast
import functools
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..report.report import Report
from ..report.values import Cause
from .recorder import Event
from .sites import Site
from .trace import Trace


class Rank(IntEnum):
    """How likely a line is to hold the fault, the likeliest first."""

    EARLY_UPDATE = 0  # it moves a parameter that the backward pass still needs
    NONFINITE = 1
    MISMATCHED = 2  # its value is no true gradient, and leads to nothing right
    LAST_RIGHT = 3  # its value is right for something, but perhaps not for what it is used as
    HANDED_ON = 4  # it computes nothing, but may pass on the wrong thing
    CLEARED = 5  # some of what it feeds is right


class Suspect(NamedTuple):
    rank: Rank
    order: float  # within the rank
    event: Event
    fed: frozenset[str]  # the wrong arrays that it feeds


class Ranking:
    def __init__(self, trace: Trace, report: Report) -> None:
        self.trace = trace
        self.wrong, self.right = frozenset(report.named("wrong")), frozenset(report.named("right"))
        self.causes = {report.arrays[name].cause for name in self.wrong}
        self.fed = {site: trace.influence(events)[0] for site, events in trace.results.items()}
        # A backward value may be a multiple of a true gradient, if 1/m is applied only later. A
        # multiple is harmless if it is also found on the way to a right array.
        self.harmless = {1.0} | {
            match.factor
            for site, events in trace.results.items()
            if self.fed[site] & self.right and (match := trace.matches[events[0]])
        }
        gradients = [event for event in trace.parts if self._is_true(event)]
        self.true = set(gradients)
        # If the upstream gradient is left out, the slope that it belongs to is never multiplied.
        factors = (
            e for e in trace.parts if trace.is_used_as_factor(e) or Cause.UPSTREAM in self.causes
        )
        self.cleared = self.true | {
            e for e in factors if e not in self.true and trace.is_slope(e, gradients)
        }
        self._rank = functools.cache(self._rank_of)

    def suspects(self, wrong: frozenset[str]) -> list[Suspect]:
        """Return the lines that feed the most of these wrong arrays, the likeliest first."""
        found = []
        for site, events in self.trace.results.items():
            if spoiled := self.fed[site] & wrong:
                if update := self._early_update(events, self.fed[site]):
                    found.append(Suspect(Rank.EARLY_UPDATE, update.time, update, spoiled))
                else:
                    found.append(Suspect(*self._rank(site), spoiled))
        # Lines that only store or zero the gradients affect every array, so they are not counted.
        computing = [s for s in found if s.rank != Rank.HANDED_ON]
        # Two faults may lie behind a line that feeds both, if its value is exactly a true gradient.
        doubted = [s for s in computing if not self._is_exact(s.event)] or computing
        most = max((len(s.fed) for s in doubted), default=0)
        found = [s for s in found if len(s.fed) >= most or s.rank == Rank.EARLY_UPDATE]
        return sorted(found, key=self._likelihood)

    def _is_exact(self, event: Event) -> bool:
        match = self.trace.matches[event]
        return event in self.true and match is not None and match.factor in self.harmless

    def _likelihood(self, suspect: Suspect) -> tuple[Rank, bool, float]:
        """Within a rank, a line that the loss runs too, or that only returns a name, comes last."""
        site = suspect.event.site
        is_unlikely = site in self.trace.in_loss or (site.is_load and not site.name)
        return suspect.rank, is_unlikely and suspect.rank > Rank.MISMATCHED, suspect.order

    def index_lines(self) -> list[Site]:
        """Return the lines of the backward pass that no nudge can judge: indices, sizes and masks.

        Those that only look up a size or a setting are left out.
        """
        trace = self.trace
        scopes = {site.scope for site, fed in self.fed.items() if fed}
        ran = (trace.recorder.sites[number] for number in trace.rounds)
        return [
            site
            for site in ran
            if site.role == "result"
            and site.scope in scopes
            and (site.name or site.is_index)  # What a line prints or saves is never edited.
            and not (site in trace.live or self.fed.get(site) or _is_lookup(site))
        ]

    def _rank_of(self, site: Site) -> tuple[Rank, float, Event]:
        events, fed = self.trace.results[site], self.fed[site]
        if Cause.NONFINITE in self.causes:
            for event in events:
                if np.isnan(event.value).any() or np.isposinf(event.value).any():
                    return Rank.NONFINITE, event.time, event
        computed = [event for event in events if not self.trace.is_handed_on(event)]
        if not (doubted := [event for event in computed if event not in self.cleared]):
            rank = Rank.LAST_RIGHT if computed else Rank.HANDED_ON
            return Rank.CLEARED if fed & self.right else rank, -events[-1].time, events[-1]
        arrays, moved = self.trace.influence(doubted, watch=True)
        own = {event.content for event in doubted}
        helps = any(
            e.key in moved and e.content not in own and not e.site.is_update for e in self.true
        )
        is_mismatched = arrays & self.wrong and not (arrays & self.right or helps)
        return Rank.MISMATCHED if is_mismatched else Rank.CLEARED, doubted[0].time, doubted[0]

    def _is_true(self, event: Event) -> bool:
        trace = self.trace
        if any(np.array_equal(event.value, trace.claimed[name]) for name in self.right):
            return True
        if not (match := trace.matches[event]) or trace.changes_nothing(event):
            return False
        if match.factor in self.harmless:
            return True
        # In a long loop some value fits some multiple by chance, but a real one is there at once.
        in_first_round = trace.matches[trace.results[event.site][0]]
        if match.factor not in (trace.opening, in_first_round and in_first_round.factor):
            return False
        return self._is_convention(match.factor)

    def _is_convention(self, multiple: float) -> bool:
        """Is a multiple that no right array clears still the author's intent, and not the fault?"""
        trace = self.trace
        if self.causes == {Cause.SCALE}:
            return False
        if self.causes == {Cause.SIGN}:
            # The lines before the slip have the right sign, and the size that the pass opened with.
            return multiple == abs(trace.opening) and -multiple not in self.harmless
        return multiple * trace.opening > 0

    def _early_update(self, events: Sequence[Event], fed: frozenset[str]) -> Event | None:
        """Find w -= ... or w = w - ..., where w is a parameter that feeds another's gradient."""
        point = self.trace.evaluator.problem.point
        for event in events[:8]:
            if event.site.is_arithmetic and not self.trace.is_handed_on(event):
                for old in self.trace.terms(event)[:1]:
                    own = {n for n in fed if old.value.any() and np.isin(old.value, point[n]).all()}
                    if own and self.trace.influence([event])[0] & self.wrong - own:
                        return event
        return None


def _is_lookup(site: Site) -> bool:
    """Is this a line such as n = len(x), or stride = self.stride?"""
    has_arithmetic = any(isinstance(node, ast.BinOp) for node in ast.walk(site.node))
    is_fetch = isinstance(site.node, ast.Call | ast.Attribute | ast.Subscript)
    return bool(site.name) and is_fetch and not has_arithmetic
