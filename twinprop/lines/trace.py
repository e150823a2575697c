"""One watched run of the loss and one of the gradient, with what is known of each value."""

import ast
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..checker.check import measure_along
from ..checker.evaluator import Evaluator
from ..numerics import Array, Arrays, differ, eps_of, random_signs
from .adjoints import Adjoints, Match, draw_nudge
from .recorder import Event, Key, Recorder
from .sites import Site


class Trace:
    def __init__(self, evaluator: Evaluator, recorder: Recorder) -> None:
        self.evaluator, self.recorder = evaluator, recorder
        (_, self.claimed), self.events = recorder.record(evaluator.evaluate, {})
        centre, seen = recorder.record(evaluator.loss, {})
        # One function may go on from the loss to its gradient, which is no part of this pass.
        ends = (e.time for e in seen if centre and e.value.size == 1 and e.value.item() == centre)
        self.forward = seen[: next(ends, len(seen)) + 1]
        self.adjoints = Adjoints(recorder, evaluator.loss, self.forward, centre, evaluator.eps)

        # A line that the loss depends on is right by definition.
        live = [adjoint.event for adjoint in self.adjoints.measured] + self.adjoints.unmeasured
        lines = {event.site.result or event.site for event in live}
        self.in_loss = {event.site for event in self.forward}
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

    @property
    def is_opaque(self) -> bool:
        """Did the backward pass do all its arithmetic out of sight?"""
        sites = {part.site for event, parts in self.parts.items() for part in (event, *parts)}
        if any(site.is_arithmetic for site in sites):
            return False
        seen = {site.scope.name for site in self.recorder.sites if site.scope}
        return not sites or any(site.callees - seen for site in sites - self.in_loss)

    def slope_of(self, name: str) -> tuple[Array, float, float]:
        """Return a random direction in an array, with the true slope along it and its error bar."""
        problem = self.evaluator.problem
        direction = random_signs(problem.point[name].size).reshape(problem.point[name].shape)
        if name not in self._slopes:
            slope = self.recorder.run(lambda: measure_along(problem, name, direction), {})
            self._slopes[name] = slope
        return direction, *self._slopes[name]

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
        """Is this dz = dh, or a backward pass that returns what it was given?"""
        site = event.site
        if isinstance(site.node, ast.BinOp):
            factors = (p for p in self.parts[event] if p.site.is_load and p.site.role == "part")
            return any(part.content == event.content for part in factors)
        return site.renames

    def is_handed_on(self, event: Event) -> bool:
        """Does this line only move a value about, so that it can hardly hold a wrong formula?

        There are three kinds: a start from zero, a forward value that is fetched or computed
        again, and a backward value that is passed on as it came.
        """
        if event.site.is_update:
            return False
        if self._is_converted(event):
            return True
        if not event.value.any():
            return self._starts_a_sum(event)
        if _rounded(event.value) in self._forward:
            return not self._is_used_as_gradient(event)
        return self._is_passed_on(event)

    def _is_converted(self, event: Event) -> bool:
        """Does a call such as dx.astype(float) or np.array(dx) give its one operand back?"""
        operands = [part for part in self.parts[event] if part.site.is_load]
        if not isinstance(event.site.node, ast.Call) or len(operands) != 1:
            return False
        return _rounded(operands[0].value) == _rounded(event.value) and event.value.size > 1

    def _starts_a_sum(self, event: Event) -> bool:
        """Zeros are a start, unless they erase entries, as dW[0] = 0 does, or were computed."""
        site = event.site
        erases = site.name.endswith("]") and isinstance(site.node, ast.Constant)
        return not erases and not isinstance(site.node, ast.BinOp)

    def _is_used_as_gradient(self, event: Event) -> bool:
        """Does a forward value stand where a gradient belongs, as in dz = h or return h?"""
        site = event.site
        if site.is_named_as_gradient:
            # dz = p only prepares the dz -= y that follows it.
            later = self.events[event.time :]
            return not any(
                e.site.statement is not site.statement
                and e.site.is_update
                and e.site.name.partition("[")[0] == site.name
                for e in later
            )
        if site.name or site in self.in_loss:
            return False
        return site.is_load or self.changes_nothing(event)

    def _is_passed_on(self, event: Event) -> bool:
        """Is this a value that is returned or stored, or the result of a call that we also saw?"""
        site = event.site
        if site.renames:  # dz = dh may lack a factor.
            return False
        if site.stores_argument or (site.is_load and (site in self.in_loss or not site.name)):
            return True
        before = self.events[event.time - 1]
        was_returned = before.site.role == "result" and before.content == event.content
        return isinstance(site.node, ast.Call) and was_returned

    def influence(
        self, events: Sequence[Event], watch: bool = False
    ) -> tuple[frozenset[str], set[Key]]:
        """Nudge these values. Return the arrays that change and, if asked, the results that do."""
        rng, run = np.random.default_rng(0), self.evaluator.evaluate
        nudges = {event.key: draw_nudge(rng, event.value) for event in events}
        try:
            (_, claimed), seen = (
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


def changed(before: Arrays, after: Arrays) -> frozenset[str]:
    """Name the arrays that differ by more than rounding."""
    # A nudge is eps^(1/3) of one value, so a much smaller change than usual must count.
    return frozenset(
        name
        for name, old in before.items()
        if not np.isfinite(old + after[name].sum()).all()
        or differ(old, after[name], eps_of(old) ** 0.75)
    )
