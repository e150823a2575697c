"""Say which of a backward pass's results is the gradient of which input or weight.

A wrong gradient agrees with nothing, and swapped ones agree with each other. So a clear name or
place binds first. Agreement with measured slopes fills in the rest, and elimination comes last.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..checker.check import measure_along
from ..forms import conventions
from ..forms.conventions import likeness_to_targets
from ..forms.parameters import by_name
from ..forms.pullback import SEED, Pullback
from ..numerics import Array, differ, norm, signed, typical_size
from ..objects.arrays import as_array
from ..objects.walk import get
from ..thresholds import APPROXIMATE
from .calls import RATE
from .candidates import Candidate, Place, Trial, start_of
from .held import Held, named_as_gradient
from .passes import Passes


class Binding(NamedTuple):
    candidate: Candidate
    is_guess: bool = False  # A gradient that was only guessed at is never called wrong.


class Matching:
    """Each method that starts with _by binds some more arrays, and the order is that of trust."""

    def __init__(self, passes: Passes, trial: Trial, constant: list[str]) -> None:
        self.passes, self.trial, self.constant = passes, trial, constant
        passes.start.restore()
        self.inputs = [name for name in passes.form.point if name not in constant]
        self.weights = [name for name in passes.weights if name not in constant]
        self.shapes = {n: a.shape for n, a in passes.form.point.items()} | {
            n: held.array.shape for n, held in (passes.idle | passes.weights).items()
        }
        self.bound: dict[str, Binding] = {}
        self.rate = self._known_rate()
        self._slopes: dict[str, tuple[Array, float, float]] = {}
        self._by_key()
        self._by_name_or_update()
        self._by_place()
        self._by_prediction()
        named = dict(self.bound)
        self._by_agreement()
        self._by_elimination()
        self._by_elimination_in_layer()
        self._by_outer_total()
        self.found_by_behaviour = [n for n in self.weights if self.bound.get(n) is not named.get(n)]

    def array(self, name: str) -> Array:
        """Return an input or weight at the point of the check."""
        if name in self.passes.form.point:
            return self.passes.form.point[name]
        self.passes.start.restore()
        return start_of(self.passes.weights.get(name) or self.passes.idle[name])

    def slope_along(self, name: str, direction: Array) -> tuple[float, float]:
        """Measure how the output moves with one array, under the trial's upstream gradient."""
        passes, call = self.passes, self.trial.call
        pullback = Pullback(
            {name: self.array(name)}, lambda at: passes.forward(call, at), lambda *_: {}
        )
        return measure_along(pullback.problem(self.trial.upstream), name, direction)

    def batch_sizes(self) -> list[int]:
        """A batch lies along the first or last axis of both the first input and the output."""
        first = as_array(next(iter(self.passes.form.leaves.values())))
        given, made = () if first is None else first.shape, self.passes.outputs[0].shape
        ends = (0, -1) if given and made else ()
        sizes = [given[end] for end in ends if given[end] == made[end] > 1]
        # An axis that a weight has too is more likely one of features.
        unshared = [n for n in sizes if not any(n in self.shapes[w] for w in self.weights)]
        return unshared or sizes

    def free(self, kind: str) -> list[Candidate]:
        """Return the candidates that are not yet taken, in whole or in part."""
        taken = [binding.candidate.place for binding in self.bound.values()]
        return [c for c in self.trial.of_kind(kind) if not any(map(c.place.overlaps, taken))]

    def _unbound(self) -> list[str]:
        return [name for name in (*self.inputs, *self.weights) if name not in self.bound]

    def fitting(self, name: str, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Axes of length one may differ here. The checker judges the exact shape later."""
        wanted = [n for n in self.shapes[name] if n != 1]
        return [c for c in candidates if [n for n in c.value.shape if n != 1] == wanted]

    def _known_rate(self) -> float | None:
        """Return the rate that backward is given, or that the layer holds under such a name."""
        roles = self.trial.call.roles
        if any(role == "rate" == conventions.role_of(name) for name, role in roles.items()):
            return RATE
        for held in self.passes.idle.values():
            is_rate = len(held.path) == 2 and conventions.role_of(held.path[1]) == "rate"
            if is_rate and held.is_own and not held.array.ndim and held.array > 0:
                return float(held.array)
        return None

    def _by_key(self) -> None:
        """A dict that backward returns or fills names its gradients."""
        keyed = {c.place.path[-1]: c for c in self.free("returned") if len(c.place.path) == 2}
        keyed = {key: c for key, c in keyed.items() if isinstance(key, str)}
        for name in self._unbound():
            alias = self.passes.alias(name) if name in self.inputs else name
            if key := by_name(name, keyed) or by_name(alias, keyed):
                self.bound[name] = Binding(keyed.pop(key))

    def _by_name_or_update(self) -> None:
        """A weight's gradient may be stored under its name, or show in the step that it takes."""
        stored = {c.held: c for c in self.free("stored") if c.held}
        updates = {c.place.path[1:]: c for c in self.free("update")}
        written = {path for held in stored for path in held.paths}
        weights = {n: self.passes.weights[n] for n in self._unbound() if n in self.weights}
        # An array that forward forgets to use is a weight too, if backward gives it a gradient.
        weights |= {
            n: h for n, h in self.passes.idle.items() if h.array.ndim and h.path not in written
        }
        for name, weight in weights.items():
            update = next((updates[path] for path in weight.paths if path in updates), None)
            held = named_as_gradient(weight, [held for held in stored if held.path != weight.path])
            if held and not (update and self._prefers_update(update, stored[held])):
                self.bound[name] = Binding(stored.pop(held))
            elif update:
                # Adam, clipping and weight decay make an update more than plain descent.
                self.bound[name] = Binding(update, is_guess=not update.is_linear)

    def _prefers_update(self, update: Candidate, stored: Candidate) -> bool:
        """A name such as delta_w may stand for the step itself, with the rate already in it."""
        is_the_step = not differ(np.abs(update.value), np.abs(stored.value))
        return update.is_linear and (self.rate is not None or is_the_step)

    def _by_place(self) -> None:
        """A result that is laid out like the inputs has their gradients in their order."""
        returned = self.free("returned")
        at = {candidate.place.within_result: candidate for candidate in returned}
        places = {n: self.passes.place_of(n) for n in self._unbound() if n in self.inputs}
        found = {name: at[place] for name, place in places.items() if place in at}
        weight_shapes = {self.shapes[name] for name in self._unbound() if name in self.weights}
        has_more = sum(c.is_whole for c in returned) > len(found)
        if has_more and any(c.value.shape in weight_shapes for c in found.values()):
            return  # A weight's gradient could be standing in an input's place.
        if all(self.fitting(name, [candidate]) for name, candidate in found.items()):
            self.bound |= {name: Binding(candidate) for name, candidate in found.items()}

    def _by_prediction(self) -> None:
        """A loss gives one gradient, for its predictions.

        That of the targets often differs from it only in sign, so agreement must not choose.
        """
        returned = self.free("returned")
        if not self.passes.offer.is_loss or self.bound or len(returned) != 1:
            return
        names = [name for name in self.inputs if self.fitting(name, returned)]
        ranks = {name: likeness_to_targets(self.passes.alias(name)) for name in names}
        likeliest = [name for name in names if ranks[name] == min(ranks.values())]
        if len(likeliest) == 1:
            self.bound[likeliest[0]] = Binding(returned[0])
        elif likeliest and self._agrees(names[0], replace(returned[0], value=-returned[0].value)):
            self.bound[names[0]] = Binding(returned[0], is_guess=True)

    def _by_agreement(self) -> None:
        for name in self._unbound():
            # What backward returns is its answer, even if a stored value is nearer the truth.
            candidates = self.fitting(name, self.free("returned"))
            if len(candidates) == 1 and self._is_only_claimant(name, candidates[0]):
                self.bound[name] = Binding(candidates[0])
                continue
            if not candidates and name in self.inputs and (named := self._stored_for_input(name)):
                self.bound[name] = Binding(named)
                continue
            candidates = candidates or self.fitting(name, self.free("stored"))
            if agreeing := [c for c in candidates if c.is_linear and self._agrees(name, c)]:
                self.bound[name] = Binding(min(agreeing, key=lambda c: self._gap(name, c)))

    def _is_only_claimant(self, name: str, candidate: Candidate) -> bool:
        return [other for other in self._unbound() if self.fitting(other, [candidate])] == [name]

    def _stored_for_input(self, name: str) -> Candidate | None:
        """Find an attribute of the layer itself, such as dinputs, that is named after an input."""
        words = [conventions.plain(self.passes.alias(name))]
        if name == self.inputs[0]:
            words += conventions.INPUT_NAMES
        names = {spelling for word in words for spelling in conventions.gradient_names(word)}
        own = (c for c in self.free("stored") if c.held and len(c.held.path) == 2)
        return next((c for c in own if conventions.plain(c.place.path[-1]) in names), None)

    def _gap(self, name: str, candidate: Candidate) -> float:
        """Return how far a candidate is from the slope along a random direction, in error bars."""
        if name not in self._slopes:
            array = self.array(name)
            direction = typical_size(array) * signed(np.random.default_rng(SEED), array.shape)
            self._slopes[name] = direction, *self.slope_along(name, direction)
        direction, slope, error_bar = self._slopes[name]
        terms = candidate.value.ravel() * direction.ravel()
        # Weights' gradients may all be divided by the batch size.
        factors = [1] if [name] == self.inputs[:1] else [1, *self.batch_sizes()]
        return min(
            abs(n * terms.sum() - slope) / (error_bar + APPROXIMATE * n * norm(terms))
            for n in factors
        )

    def _agrees(self, name: str, candidate: Candidate) -> bool:
        return self._gap(name, candidate) <= 1

    def _by_elimination(self) -> None:
        """What agrees with nothing may still be the only result that is left."""
        for name in sorted(self._unbound(), key=self.is_optional):
            if found := self.fitting(name, self.free("returned")):
                others = self._unbound() if self.is_optional(name) else self._lacking()
                has_rival = any(other != name and self.fitting(other, found) for other in others)
                self.bound[name] = Binding(found[0], is_guess=len(found) > 1 or has_rival)
        # A gradient of the wrong size can be placed only if nothing else is in doubt.
        spare = [c for c in self.free("returned") if c.is_whole]
        if len(self._lacking()) == len(spare) == 1:
            self.bound[self._lacking()[0]] = Binding(spare[0])

    def _by_elimination_in_layer(self) -> None:
        """The same for what backward stores, where temporary values lie beside the gradients."""
        learners = [self.bound[name].candidate.place for name in self.weights if name in self.bound]
        homes = {place.path[:-1] for place in learners if place.kind == "stored"}
        for name in self._lacking():
            found = [
                c for c in self.fitting(name, self.free("stored")) if self.could_be_gradient(c)
            ]
            if learners and (untouched := self._untouched_gradient(name)):
                self.bound[name] = Binding(untouched)
            elif found:
                # If the other weights' gradients are kept in the same place, so is this one.
                is_sure = (
                    name in self.weights and len(found) == 1 and found[0].place.path[:-1] in homes
                )
                self.bound[name] = Binding(found[0], is_guess=not is_sure)

    def could_be_gradient(self, candidate: Candidate) -> bool:
        """It must be linear in the upstream gradient, and more than a copy of that."""
        is_copy = any(np.array_equal(candidate.value, u) for u in self.trial.upstream)
        return candidate.is_linear and not is_copy

    def _lacking(self) -> list[str]:
        return [name for name in self._unbound() if not self.is_optional(name)]

    def _untouched_gradient(self, name: str) -> Candidate | None:
        """Find a dW that backward never writes, though it writes the other weights' gradients."""
        if name not in self.weights:
            return None
        written = {c.held for c in self.trial.candidates}
        others = [held for held in self.trial.held if held not in written]
        held = named_as_gradient(self.passes.weights[name], others)
        if held is None:
            return None
        return Candidate(Place(held.name, "stored", ("layer", *held.path)), held.array, False)

    def is_optional(self, name: str) -> bool:
        """Is this more likely a setting, a mask, a target or a state than something that learns?"""
        if name in self.inputs:
            is_target = (
                self.passes.offer.is_loss
                and likeness_to_targets(self.passes.alias(name)) > conventions.UNKNOWN
            )
            return is_target or not self.shapes[name] or _is_mask(self.array(name))
        held = self.passes.weights[name]
        if name in self.passes.overwritten:
            return True
        if conventions.is_called(conventions.WEIGHT, held.path[-1]) and self.shapes[name]:
            return False
        return (
            not self.shapes[name]
            or not held.is_own
            or held.array.dtype.kind == "i"
            or _is_mask(held.array)
        )

    def _by_outer_total(self) -> None:
        """A layer that is used at every step of an RNN keeps only the last step's gradient."""
        for name in [name for name in self.weights if name in self.bound]:
            inner = self.bound[name].candidate
            if inner.held is None or inner.place.kind != "stored":
                continue
            totals = [
                c
                for c in self.fitting(name, self.free("stored"))
                if c.held
                and c.is_linear
                and len(c.held.path) <= self._depth(inner.held)
                and any(conventions.role_of(key) == "upstream" for key in c.held.path[1:])
            ]
            if totals and not self._agrees(name, inner):
                self.bound[name] = Binding(
                    min(totals, key=lambda c: self._gap(name, c)), len(totals) > 1
                )

    def _depth(self, held: Held) -> int:
        """Return the length of the path to the innermost layer on the way to an array."""
        nodes = ((n, get(self.passes.owners, held.path[:n])) for n in range(1, len(held.path)))
        return max(
            (n for n, node in nodes if conventions.methods(node, conventions.BACKWARD_METHODS[:1])),
            default=0,
        )


def _is_mask(array: Array) -> bool:
    """A mask has just two values, of which one is 0."""
    values = np.unique(array.flat[:4096])
    return len(values) == 2 and 0 in values
