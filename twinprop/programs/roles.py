"""Tell what each array is from what happens when it is nudged.

A cache is overwritten, so the nudge is lost. A total or a velocity comes through times a constant,
and touches one parameter at most. A parameter comes through, and steers every update.
"""

import functools
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..numerics import Array, Arrays, norm, signed
from ..thresholds import APPROXIMATE, ROUNDINGS_OF_A_PASS, SURVIVES
from .replay import Pass
from .values import Sum, Values, Watcher, are_equal, evaluated

# These choose the trials. They tell arrays apart, and the checker alone judges a gradient.
OFF_ZERO = 0.01  # A zero is moved by up to this much, so that it hides no product.
JOG = 0.2  # Any other number is moved within a range of this share.
LARGE = 3  # A large nudge is this many times the number itself.
FEW_ARRAYS = 3  # Up to this many are nudged one by one from the start.
STEP_DIGITS = 0.4  # A step is a difference, and keeps at least this share of its digits.
SAMPLED = 4
FAINT = 1e-9  # No rate is so small that a step changes a nudge by less than this share.


class Response(NamedTuple):
    """What a pass does with a nudge to one array."""

    kept: float  # the share of it that is still in the array afterwards
    is_plain: bool  # whether that is all that is left of it there
    moved: Collection[str]  # the other arrays that it reached

    @property
    def is_scaled(self) -> bool:
        """A total keeps all of a nudge. A lone number that is trained keeps more or less."""
        return abs(self.kept - 1) > FAINT


LOST = Response(0.0, True, ())


class State(NamedTuple):
    """An array in which the update rule remembers earlier gradients."""

    parameter: str
    kept: float


class Roles(NamedTuple):
    parameters: list[str]
    states: dict[str, State]
    steers: bool  # false of a lone number, whose training looks like any running average
    others: list[str]  # These survive too. They may be totals, or parameters that steer nothing.

    @property
    def sure(self) -> list[str]:
        """The parameters that are known as such without asking the loss."""
        return self.parameters if self.steers else []

    def training(self, parameters: Collection[str]) -> Roles:
        """Return the roles in which just these survivors are the parameters."""
        survivors = [*self.parameters, *self.others]
        return self._replace(
            parameters=[name for name in survivors if name in parameters],
            others=[name for name in survivors if name not in parameters],
        )


def reconciled(trials: list[Trial], passes: list[Roles]) -> list[Roles]:
    """Give each array one role, where the passes disagree.

    The rule's memory keeps the same share of a nudge in every pass. A weight can look like memory
    in a pass that saturates the units around it, but what it keeps varies with the data.
    """
    states = {name: state for roles in passes for name, state in roles.states.items()}
    weights = {
        name
        for trial, roles in zip(trials, passes, strict=True)
        for name in states.keys() & roles.parameters
        if roles.steers and abs(trial.responses[name].kept - states[name].kept) > APPROXIMATE
    }
    found = []
    for trial, roles in zip(trials, passes, strict=True):
        names = [*roles.parameters, *roles.states]
        memory = {n: roles.states.get(n, states[n]) for n in names if n in states.keys() - weights}
        parameters = [name for name in trial.point if name in names and name not in memory]
        others = [name for name in roles.others if name not in states]
        found.append(Roles(parameters, memory, roles.steers, others))
    return found


class Trial:
    """Nudges each array that a pass changes, at a point where none of them is zero."""

    def __init__(self, step: Pass) -> None:
        self.step, self.rng = step, np.random.default_rng(0)
        step.choose([])  # An earlier trial of this pass may have chosen some arrays.
        step.widen()
        self.changed = step.changed()
        self._respond(self.changed)

    def _respond(self, slots: Collection[object]) -> None:
        self.step.choose(slot for slot in self.step.slots if slot in slots)
        self.point = {name: self._jogged(a.start) for name, a in self.step.arrays.items()}
        self.after = self.step.after(self.point, self.point) if self.point else {}
        caches = self._caches() if len(self.point) > FEW_ARRAYS else []
        self.responses = {n: LOST if n in caches else self._response(n) for n in self.point}

    def _caches(self) -> list[str]:
        """Most arrays are caches, and two runs can often show that of them all."""
        nudged = {name: array + self._nudge(name) for name, array in self.point.items()}
        with suppress(Exception):
            after = self.step.after(nudged, self.point)
            left = {name: after[name] - self.after[name] for name in after}
            nudges = {name: nudged[name] - self.point[name] for name in after}
            lost = [n for n, d in nudges.items() if np.vdot(left[n], d) < np.vdot(d, d) / 2]
            after = self.step.after({**self.point, **{n: nudged[n] for n in lost}}, self.point)
            if are_equal(after.values(), self.after.values()):
                return lost
        return []

    @property
    def _short(self) -> float:
        """The cube root of the rounding balances it against curvature."""
        return float(self.step.eps ** (1 / 3))

    def _nudge(self, name: str) -> Array:
        start = self.point[name]
        return np.asarray(self._short * start * signed(self.rng, start.shape))

    def _jogged(self, array: Array) -> Array:
        share = self.rng.uniform(0.5, 1, array.shape)
        return np.where(array == 0, OFF_ZERO * share, array * (1 + JOG * (share - 0.5)))

    def _far(self, array: Array) -> Array:
        return np.asarray(array + signed(np.random.default_rng(0), array.shape))

    def _response(self, name: str) -> Response:
        """A clipped gradient, or that of a hinge, answers only to a large nudge."""
        small = self._response_to(name, self._nudge(name))
        if not small.is_plain or abs(small.kept - 1) > 1 - SURVIVES:
            return small
        large = self._response_to(name, LARGE * self._nudge(name) / self._short)
        return small._replace(is_plain=large.is_plain, moved={*small.moved, *large.moved})

    def _response_to(self, name: str, nudge: Array) -> Response:
        start, after, eps = self.point[name], self.after[name], self.step.eps
        try:
            nudged = self.step.after({**self.point, name: start + nudge}, self.point)
        except Exception:  # No parameter is so delicate.
            return LOST
        # A pass may write one row only, and the other rows would always seem to survive.
        where = after != start if (after != start).any() else np.ones(start.shape, bool)
        left, nudge = (nudged[name] - after)[where], nudge[where]
        kept = float(left @ nudge / (nudge @ nudge))
        rounding = ROUNDINGS_OF_A_PASS * eps * (norm(after[where]) + norm(start[where]))
        moved = {n for n, a in nudged.items() if n != name and not are_equal([a], [self.after[n]])}
        return Response(np.nan_to_num(kept), not norm(left - kept * nudge) > rounding, moved)

    @property
    def may_train(self) -> bool:
        """Is there any feedback? Most loops have none, and need no closer look."""
        alive = {name for name, response in self.responses.items() if response.kept}
        return any(
            not response.is_plain or any(name in self.responses[n].moved for n in response.moved)
            for name, response in self.responses.items()
            if name in alive
        )

    @property
    def keeps_anything(self) -> bool:
        return any(response.kept for response in self.responses.values())

    def roles(self, watcher: Watcher) -> Roles:
        # A gradient may be zero at the start, or be zero by mistake.
        point = {name: a for name, a in self.point.items() if self.responses[name].kept}
        slots = {*self.changed, *self.step.changed(point)}
        for sign in 1, -1:  # A hinge's may be zero on one whole side of its margin.
            with suppress(Exception):
                slots.update(self.step.changed({n: sign * self._far(a) for n, a in point.items()}))
        sums = evaluated(watcher.sums, watcher.survey(self.step, point))
        for slot in self.step.slots:
            is_array = slot.start.ndim > 0 and (id(slot.held) in watcher.held or slot.is_replaced())
            if is_array and any(_adds_nothing(slot.start, *entries) for entries in sums.values()):
                slots.add(slot)
        if len(slots) > len(self.changed):
            self._respond(slots)

        values = watcher.survey(self.step, self.point)
        sums = evaluated(watcher.sums, values)
        alive = [n for n in self.point if self._survives(n, sums.values())]
        reach = {n: set(r.moved).intersection(alive) for n, r in self.responses.items()}
        states: dict[str, State] = {}
        for name, reached in reach.items():
            owners = [other for other in reached if self._serves(name, other, reach)]
            if owners:
                owner = max(sorted(owners), key=lambda other: len(reach[other]))
                states[name] = State(owner, self.responses[name].kept)
        rest = [name for name in alive if name not in states]
        steered = set().union(*(reach[name] for name in rest))
        parameters = [
            name
            for name in rest
            if not self.responses[name].is_plain
            or (reach[name] and (name in steered or self.point[name].size > 1))
        ]
        steers = bool(parameters)
        parameters = parameters or [n for n in rest if self.responses[n].is_scaled] or rest
        others = [name for name in rest if name not in parameters]
        carried = [n for n in reach if reach[n] & set(parameters) and n not in (*alive, *states)]
        # A rate that a schedule sets anew is carried too, but it owes nothing to the parameters.
        carried = [n for n in carried if any(n in self.responses[p].moved for p in parameters)]
        parameters += self._written_late(carried, parameters, values, sums)
        states = {name: state for name, state in states.items() if state.parameter in parameters}
        return Roles(parameters, states, steers, others)

    def _written_late(
        self, carried: list[str], parameters: list[str], values: Values, sums: Collection[Sum]
    ) -> list[str]:
        """A recurrent state is made before the error is. What comes after is a spoiled update."""

        def time_of(name: str) -> int:
            new = self.after[name][self.after[name] != self.point[name]][-1:]
            is_there = (any(np.isin(new, v).any() for v in made) for made in values.values())
            return next((time for time, found in enumerate(is_there) if found), -1)

        if not carried:
            return []
        update = min((time for time in map(time_of, parameters) if time >= 0), default=0)
        order = list(values)[:update]
        errors = [order.index(one.result) for one in sums if one.sign < 0 and one.result in order]
        return [name for name in carried if errors and time_of(name) >= max(errors)]

    def _survives(self, name: str, sums: Collection[tuple[Array, Array, Array]]) -> bool:
        """A large rate leaves as little of a nudge as a recurrent state does, but by adding."""
        kept = self.responses[name].kept
        if kept == 0 or SURVIVES < kept < 2 - SURVIVES:
            return kept != 0
        old, new = self.point[name].ravel(), self.after[name].ravel()
        moved = np.flatnonzero(old != new)
        # The sums may have millions of entries, so only a few of the array's are looked for.
        for i in moved[:: len(moved) // SAMPLED + 1]:
            for left, right, result in sums:
                at = np.flatnonzero(result == new[i])
                if old[i] in left[at] or old[i] in right[at]:
                    return True
        return False

    def _serves(self, name: str, other: str, reach: dict[str, set[str]]) -> bool:
        """Is `name` what the rule remembers about the parameter `other`?"""
        size, mine, theirs = self.point[name].size, self.responses[name], self.responses[other]
        if self.point[other].size != size:
            return False
        # A velocity is the update itself, even if the gradient is taken where it leads.
        ratios = np.concatenate(
            [
                (after[other] - point[other]).ravel() / after[name].ravel()
                for point, after in [(self.point, self.after), self._elsewhere]
            ]
        )
        if ratios[0] and np.allclose(ratios, ratios[0], self.step.eps**STEP_DIGITS, 0):
            return True
        if any(self.point[n].size != size for n in reach[name]):
            return False
        # A memory acts on its own entry alone. A saturated weight reaches few others, but some.
        if not (self._acts_entrywise(name, other) if size > 1 else reach[name] == {other}):
            return False
        if reach[name] < (reach[other] | {other}) - {name}:
            return True
        return size > 1 and mine.is_plain and not theirs.is_plain

    @functools.cached_property
    def _elsewhere(self) -> tuple[Arrays, Arrays]:
        point = {name: self._jogged(array) for name, array in self.point.items()}
        return point, self.step.after(point, point)

    def _acts_entrywise(self, name: str, other: str) -> bool:
        start = self.point[name]
        is_nudged = np.arange(start.size) % 2 == 0
        nudged = np.where(is_nudged.reshape(start.shape), 2 * start, start)
        after = self.step.after({**self.point, name: nudged}, [other])
        is_moved = (after[other] != self.after[other]).ravel()
        return bool(is_moved[is_nudged].any() and not is_moved[~is_nudged].any())


def _adds_nothing(array: Array, left: Array, right: Array, result: Array) -> bool:
    """Did a sum add zero to every entry of this array? Its first entry rules out most sums."""
    if array.flat[0] not in left:
        return False
    kept = left[right == 0]
    return kept.size >= array.size and bool(np.isin(array, kept).all())
