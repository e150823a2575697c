"""One watched run of the loss and one of the gradient, with what is known of each value."""

import ast
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ..checker.check import measure_along
from ..checker.evaluator import Evaluator
from ..numerics import Array, Arrays, differ, eps_of, random_signs, signed, typical_size
from ..report.values import Cause
from .adjoints import Adjoints, Match
from .recorder import Event, Recorder, Replacement, work_of
from .sites import Site, span

NUDGE = 0.01  # of a value, to see what it feeds. This much survives a cast to float32.
SAMPLED = 16  # This many entries show whether a line has made new numbers.


class Trace:
    def __init__(self, evaluator: Evaluator, recorder: Recorder, causes: set[Cause | None]) -> None:
        self.evaluator, self.recorder = evaluator, recorder
        self.claimed, self.events = recorder.record(evaluator.claim, {})
        self.claimed = {name: recorder.kept(array) for name, array in self.claimed.items()}
        self.rounds = recorder.counts  # how often each site runs
        self.ran = [recorder.sites[number] for number in self.rounds]
        self.bulk = work_of(self.events)
        self._follow_forward()
        self._follow_backward()
        self.fed = {line: self.influence(events) for line, events in self.results.items()}
        self._slopes: dict[str, tuple[float, float]] = {}
        # Many passes carry a multiple of the true gradients, and apply a sign or 1/m at the end.
        # That is no fault, unless the factor or the sign is just what is wrong.
        first = next(filter(None, (self.match(event.value) for event in self.parts)), None)
        self.multiples = {1.0}
        if first and causes != {Cause.SCALE}:
            self.multiples.add(abs(first.factor) if causes == {Cause.SIGN} else first.factor)

    def _follow_forward(self) -> None:
        evaluator = self.evaluator
        loss, seen = self.recorder.record(evaluator.loss, {})
        # One function may go on from the loss to its gradient, which is no part of this pass.
        ends = (e.time for e in seen if loss and e.value.size == 1 and e.value.item() == loss)
        self.forward = seen[: next(ends, len(seen)) + 1]
        self.in_loss = {event.site for event in self.forward}
        self.adjoints = Adjoints(self.recorder, evaluator.loss, self.forward, loss, evaluator.eps)
        self.live = self.adjoints.live
        values = [event.value for event in self.forward if event.site.line_site in self.live]
        self._forward = set(map(_rounded, [*values, *evaluator.problem.point.values()]))

    def _follow_backward(self) -> None:
        self.results: dict[Site, list[Event]] = defaultdict(list)  # of each line, in each round
        self.parts: dict[Event, list[Event]] = {}  # that went into each result
        waiting: dict[Site, list[Event]] = defaultdict(list)
        seen = {event.site for event in self.events}
        for event in self.events:
            site = event.site
            # In dx, dw = backward(dh + later), the sum stands for a line whose result is no array.
            stands_in = (
                site.line_site not in seen and site.is_arithmetic and site not in self.in_loss
            )
            if site.result and not stands_in:
                waiting[site.result].append(event)
            elif site not in self.live:
                self.results[site].append(event)
                self.parts[event] = waiting.pop(site.line_site, [])

    def match(self, value: Array) -> Match | None:
        """Return the true gradient of which this is the plainest multiple, if there is one."""
        matches = self.adjoints.matches(value)
        return min(matches, key=lambda m: (abs(np.log(abs(m.factor))), -m.factor), default=None)

    def is_true(self, value: Array) -> bool:
        return any(match.factor in self.multiples for match in self.adjoints.matches(value))

    def is_forward(self, event: Event) -> bool:
        """Is this a value of the forward pass, fetched or computed again?"""
        return bool(event.value.any()) and _rounded(event.value) in self._forward

    def changes_nothing(self, event: Event) -> bool:
        """Is a line's value just that of one of its factors, as in dz = dh?"""
        site = event.site
        if isinstance(site.node, ast.Name) and not site.is_update:
            return site.name.isidentifier()
        factors = (p for p in self.parts[event] if p.site.is_load and p.site.role == "part")
        return site.is_arithmetic and any(part.content == event.content for part in factors)

    def is_handed_on(self, event: Event) -> bool:
        """Does this line make no new numbers, so that it can hardly hold a wrong formula?

        It may store, cut, pad or reshape a value, count something, or repeat the forward pass.
        """
        site = event.site
        erases = site.name.endswith("]") and isinstance(site.node, ast.Constant)  # dz[z < 0] = 0
        if site.is_update or erases:
            return False
        if self.is_forward(event) or (_is_count(event.value) and site.is_lookup):
            return True
        if site.is_arithmetic or isinstance(site.node, ast.Compare) or self.changes_nothing(event):
            return False
        if site.is_load:
            return True
        # What a call returns was seen just before, if the function is the user's own.
        before = [*self.parts[event], self.events[event.time - 1]]
        sources = [e.value for e in before if e.site.is_load or e.site.role == "result"]
        return _is_among(event.value, sources)

    def influence(self, events: Sequence[Event]) -> frozenset[str]:
        """Nudge these values, and return the arrays whose claimed gradient changes."""
        rng = np.random.default_rng(0)
        nudges = {e.key: NUDGE * typical_size(e.value) * signed(rng, e.value.shape) for e in events}
        try:
            return changed(self.claimed, self.recorder.run(self.evaluator.claim, nudges))
        except Exception:  # An index cannot be nudged.
            return frozenset()

    def expression(self, line: Site) -> Site:
        """Return what a line computes: for x += y, that is y."""
        if not isinstance(line.statement, ast.AugAssign):
            return line
        parts = (site for site in self.recorder.sites if site.result is line)
        return next((s for s in parts if span(s.node) == span(line.statement.value)), line)

    def truth_after(self, replacements: Mapping[int, Replacement]) -> int:
        """Score an edit by the lines that are then true gradients, or multiples of them."""
        _, events = self.recorder.record(self.evaluator.claim, {}, replacements)
        last = {event.site: event.value for event in events if event.site in self.results}
        return sum(map(self._truth, last.values()))

    def _truth(self, value: Array) -> int:
        """Give 3 to a true gradient, 2 to a multiple, and 1 to a multiple of the unusual sign."""
        if not (match := self.match(value)):
            return 0
        if self.is_true(value):
            return 3
        return 2 if match.factor * min(self.multiples) > 0 else 1

    def slope_of(self, name: str) -> tuple[Array, float, float]:
        """Return a random direction in an array, with the true slope along it and its error bar."""
        problem = self.evaluator.problem
        direction = random_signs(problem.point[name].size).reshape(problem.point[name].shape)
        if name not in self._slopes:
            slope = self.recorder.run(lambda: measure_along(problem, name, direction), {})
            self._slopes[name] = slope
        return direction, *self._slopes[name]


def changed(before: Arrays, after: Arrays) -> frozenset[str]:
    """Name the arrays that differ by more than rounding."""
    # A nudged value may be one of a great many, so a much smaller change than usual must count.
    return frozenset(
        name
        for name, old in before.items()
        if not np.isfinite(old.sum() + after[name].sum())
        or differ(old, after[name], eps_of(old) ** 0.75)
    )


def _rounded(value: Array) -> int:
    """The backward pass may compute a forward value again, in another order."""
    return hash(value.astype(np.float32).tobytes())


def _is_count(value: Array) -> bool:
    return value.size == 1 and value.item() >= 1 and float(value.item()).is_integer()


def _is_among(value: Array, sources: list[Array]) -> bool:
    """Is each sampled entry 0, 1, or an entry of one of the sources?"""
    sample = value.flat[:: value.size // SAMPLED + 1].astype(np.float32)
    known = np.concatenate([[0, 1], *sources], axis=None, dtype=np.float32, casting="unsafe")
    return all((known == entry).any() for entry in sample)
