"""One watched run of the loss and one of the gradient, with what is known of each value."""

import ast
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ..checker.check import measure_along
from ..checker.evaluator import Evaluator
from ..numerics import Array, Arrays, differ, eps_of, random_signs, signed, typical_size
from ..objects.origin import is_users
from .adjoints import Adjoints, Match
from .recorder import Event, Key, Recorder, Replacement
from .sites import Site, span

NUDGE = 0.01  # of a value, to see what it feeds. This much survives a cast to float32.


class Trace:
    def __init__(self, evaluator: Evaluator, recorder: Recorder) -> None:
        self.evaluator, self.recorder = evaluator, recorder
        self.claimed, self.events = recorder.record(evaluator.claim, {})
        self.claimed = {name: recorder.kept(array) for name, array in self.claimed.items()}
        self.rounds = recorder.counts  # how often each site runs
        # Work is counted in values, and a large array counts as several.
        self.bulk = sum(event.value.size for event in self.events) // 500
        centre, seen = recorder.record(evaluator.loss, {})
        # One function may go on from the loss to its gradient, which is no part of this pass.
        ends = (e.time for e in seen if centre and e.value.size == 1 and e.value.item() == centre)
        self.forward = seen[: next(ends, len(seen)) + 1]
        self.adjoints = Adjoints(recorder, evaluator.loss, self.forward, centre, evaluator.eps)

        # A line that the loss depends on is right by definition.
        live = [adjoint.event for adjoint in self.adjoints.measured] + self.adjoints.unmeasured
        self.live = lines = {event.site for event in live if event.site.role == "result"}
        self.in_loss = {event.site for event in self.forward}
        self.loss_lines = [
            *{
                event.site: None
                for before, event in itertools.pairwise(self.forward)
                # A line that only passes a value on is not its source.
                if event.site in lines
                and is_users(event.site.file)
                and before.content != event.content
            }
        ]
        self._forward = {
            _rounded(e.value) for e in self.forward if (e.site.result or e.site) in lines
        }
        self._forward |= {_rounded(array) for array in evaluator.problem.point.values()}

        self.results: dict[Site, list[Event]] = defaultdict(list)  # of the backward pass
        self.parts: dict[Event, list[Event]] = {}  # of each result
        self._added: dict[int, int] = {}  # when each value was last a term of a sum
        self._multiplied: dict[int, int] = {}  # and when it was last used otherwise
        waiting: dict[Site, list[Event]] = defaultdict(list)
        for event in self.events:
            site, line = event.site, event.site.result or event.site
            if site.result and site.role == "whole":
                if self.results.get(line):
                    self.parts[self.results[line][-1]].append(event)
                continue
            if site.result:
                (self._added if site.role == "term" else self._multiplied)[event.content] = (
                    event.time
                )
            if line not in lines and (site is line or self._is_computed_argument(event)):
                self.results[site].append(event)
                self.parts[event] = waiting.pop(line, [])
            elif site.result:
                waiting[line].append(event)
        self._slopes: dict[str, tuple[float, float]] = {}
        self.matches = {event: self._match(event) for event in self.parts}
        # This is the multiple of a true gradient with which the backward pass opens.
        self.opening = next((match.factor for match in self.matches.values() if match), 1.0)

    def _is_computed_argument(self, event: Event) -> bool:
        """In backward(dh + later, cache), the sum is a result, since another function gets it."""
        call = (event.site.result or event.site).node
        if not isinstance(call, ast.Call) or not isinstance(
            event.site.node, ast.BinOp | ast.UnaryOp
        ):
            return False
        is_argument = any(ast.compare(event.site.node, argument) for argument in call.args)
        later = (e.site for e in self.events[event.time + 1 : event.time + 1 + len(call.args) + 8])
        after = next((site for site in later if site.result is not event.site.result), event.site)
        return is_argument and after.scope is not event.site.scope

    def slope_of(self, name: str) -> tuple[Array, float, float]:
        """Return a random direction in an array, with the true slope along it and its error bar."""
        problem = self.evaluator.problem
        direction = random_signs(problem.point[name].size).reshape(problem.point[name].shape)
        if name not in self._slopes:
            slope = self.recorder.run(lambda: measure_along(problem, name, direction), {})
            self._slopes[name] = slope
        return direction, *self._slopes[name]

    def expression(self, line: Site) -> Site:
        """Return what a line computes: for x += y, that is y."""
        if not isinstance(line.statement, ast.AugAssign):
            return line
        parts = (site for site in self.recorder.sites if site.result is line)
        return next((s for s in parts if span(s.node) == span(line.statement.value)), line)

    def truth_after(self, replacements: Mapping[int, Replacement]) -> int:
        """Score an edit: 1 for each line that is then a multiple of a true gradient, and 2 if it
        is that gradient itself.
        """
        _, events = self.recorder.record(self.evaluator.claim, {}, replacements)
        last = {event.site: event.value for event in events if event.site in self.results}
        factors = [{match.factor for match in self.adjoints.matches(v)} for v in last.values()]
        return sum(2 if found & {1, self.opening} else 1 for found in factors if found)

    def terms(self, event: Event) -> list[Event]:
        return [part for part in self.parts[event] if part.site.role == "term"]

    def _match(self, event: Event) -> Match | None:
        """Return the true gradient that a result is, or that it rightly adds to its target."""
        values = [event, *(part for part in self.parts[event] if part.site.role == "whole")]
        if event.site.is_update and self._multiplied.get(event.content, -1) < event.time:
            # The sum is not finished yet, so the term that was just added is judged too.
            values += self.terms(event)[-1:]
        for value in values:
            # The gradient of one use is only a share of a value's, so it must go into a sum.
            is_added = self._added.get(value.content, -1) >= value.time
            found = [m for m in self.adjoints.matches(value.value) if is_added or not m.is_share]
            if found:
                return min(found, key=lambda m: (abs(np.log(abs(m.factor))), m.is_share, -m.factor))
        return None

    def is_slope(self, event: Event, gradients: Sequence[Event]) -> bool:
        """Is this a local derivative, which turns one of the true `gradients` into another?"""
        if _rounded(event.value) in self._forward or (
            event.value.size > 1 and not np.ptp(event.value)
        ):
            return False
        alike = [g for g in gradients if g.value.shape == event.value.shape]
        for gradient in sorted(alike, key=lambda g: abs(g.time - event.time))[:4]:
            own = self.matches[gradient]
            if own and any(
                m.factor == own.factor for m in self.adjoints.matches(gradient.value * event.value)
            ):
                return True
        return False

    def is_used_as_factor(self, event: Event) -> bool:
        """A named value may be a slope only if something is later multiplied by it."""
        return not event.site.name or self._multiplied.get(event.content, -1) >= event.time

    def changes_nothing(self, event: Event) -> bool:
        """Is a line's value just that of one of its factors, as in dz = dh?"""
        site = event.site
        if isinstance(site.node, ast.Name) and not site.is_update:
            return site.name.isidentifier()
        factors = (p for p in self.parts[event] if p.site.is_load and p.site.role == "part")
        return site.is_arithmetic and any(part.content == event.content for part in factors)

    def is_handed_on(self, event: Event) -> bool:
        """Does this line make no new numbers, so that it can hardly hold a wrong formula?

        It may store, cut, pad or reshape a value, or compute one of the forward pass again.
        """
        site = event.site
        erases = site.name.endswith("]") and isinstance(site.node, ast.Constant)  # dz[z < 0] = 0
        if site.is_update or erases:
            return False
        if event.value.any() and _rounded(event.value) in self._forward:
            return True
        if site.is_arithmetic or self.changes_nothing(event) or isinstance(site.node, ast.Compare):
            return False
        if site.is_load:
            return True
        # What a call returns was seen just before, if the function is the user's own.
        sources = [*self.parts[event], self.events[event.time - 1]]
        return _is_among(
            event.value, [e.value for e in sources if e.site.is_load or e.site.role == "result"]
        )

    def influence(
        self, events: Sequence[Event], watch: bool = False
    ) -> tuple[frozenset[str], set[Key]]:
        """Nudge these values. Return the arrays that change and, if asked, the results that do."""
        rng, run = np.random.default_rng(0), self.evaluator.claim
        nudges = {e.key: NUDGE * typical_size(e.value) * signed(rng, e.value.shape) for e in events}
        try:
            claimed, seen = (
                self.recorder.record(run, nudges) if watch else (self.recorder.run(run, nudges), [])
            )
        except Exception:
            return frozenset(), set()
        before = {event.key: event.content for event in self.parts} if watch else {}
        moved = {
            event.key for event in seen if before.get(event.key, event.content) != event.content
        }
        return changed(self.claimed, claimed), moved


def _rounded(value: Array) -> int:
    """The backward pass may compute a forward value again, in another order."""
    return hash(value.astype(np.float32).tobytes())


def _is_among(value: Array, sources: list[Array]) -> bool:
    """Is each of some entries 0, 1, or an entry of one of the sources?"""
    sample = value.flat[:: value.size // 16 + 1].astype(np.float32)
    known = np.concatenate([[0, 1], *sources], axis=None, dtype=np.float32, casting="unsafe")
    return all((known == entry).any() for entry in sample)


def changed(before: Arrays, after: Arrays) -> frozenset[str]:
    """Name the arrays that differ by more than rounding."""
    # A nudged value may be one of a great many, so a much smaller change than usual must count.
    return frozenset(
        name
        for name, old in before.items()
        if not np.isfinite(old.sum() + after[name].sum())
        or differ(old, after[name], eps_of(old) ** 0.75)
    )
