"""Turn matched results into gradients. A rate, or a mean over the batch, is no fault."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from ..forms.pullback import Outputs, Pullback
from ..forms.step import step_rounding
from ..numerics import Array, Arrays
from ..objects.tree import Path
from ..text import listed
from ..thresholds import APPROXIMATE
from .candidates import chained
from .matching import Matching


class Claims:
    """The gradient that a layer claims for each array that was matched."""

    def __init__(self, matching: Matching) -> None:
        self.matching, self.notes = matching, list[str]()
        bound = _without_larger_views(matching)
        self.point = {name: matching.array(name) for name in matching.shapes if name in bound}
        self.point = dict(
            sorted(self.point.items(), key=lambda pair: pair[0] not in matching.inputs)
        )
        self.places = {name: matching.bound[name].candidate.place for name in self.point}
        self.updated = [name for name, place in self.places.items() if place.kind == "update"]
        self.fitted = self.updated if matching.rate is None else []
        # Each result is its gradient times this.
        self.factors = dict.fromkeys(self.point, 1.0) | dict.fromkeys(
            self.updated, matching.rate or 1.0
        )
        self._factor_of = functools.cache(self._measure_factor)
        if self.fitted:
            self._fit_rate()
        self._find_batch_mean()

    def pullback(self, cleared: Sequence[Path]) -> Pullback:
        """A layer may add to its gradients, and leave it to its caller to clear them."""
        passes, call = self.matching.passes, self.matching.trial.call

        def backward(arrays: Arrays, upstream: Outputs) -> Arrays:
            before = {name: np.array(arrays[name]) for name in self.updated}
            places = passes.backward(call, arrays, upstream)
            found = {}
            for name, place in self.places.items():
                value = place.read(places, before.get(name)) / self.factors[name]
                value = value if call.count("upstream") else chained(value, upstream)
                found[name] = _without_leading_ones(np.asarray(value), arrays[name])
            return found

        def rounding(point: Arrays) -> Arrays:
            rates = {name: self.factors[name] for name in self.updated}
            return {name: step_rounding(a, rates.get(name, math.inf)) for name, a in point.items()}

        return Pullback(
            self.point,
            lambda arrays: passes.forward(call, arrays, cleared),
            backward,
            rounding if self.updated else None,
        )

    def totals(self, names: Sequence[str]) -> list[Path]:
        """Return the places in the layer that hold these arrays' gradients."""
        values = [self.matching.bound[name].candidate.value for name in names]
        stored = [c for c in self.matching.trial.of_kind("stored") if c.value.any()]
        copies = [c.place for c in stored if any(np.array_equal(c.value, v) for v in values)]
        places = [*(self.places[name] for name in names), *copies]
        return list(dict.fromkeys(place.path[1:] for place in places if place.kind == "stored"))

    @property
    def learners(self) -> list[str]:
        """The weights, which a function may also take as inputs that have no batch axis."""
        matching, sizes = self.matching, self.matching.batch_sizes()
        later = matching.inputs[1:] if not matching.passes.offer.is_loss else []
        shared = [
            n
            for n in later
            if not set(sizes) & set(matching.shapes[n][:1] + matching.shapes[n][-1:])
        ]
        return [name for name in self.point if name not in matching.inputs or name in shared]

    def _measure_factor(self, name: str) -> tuple[float, float]:
        """Return a result over its true gradient, and the relative error bar of that."""
        value = self.matching.bound[name].candidate.value / self.factors[name]
        if value.size == self.point[name].size and value.any() and np.isfinite(value).all():
            slope, error_bar = self.matching.slope_along(name, value)
            if abs(slope) > error_bar:
                return float(np.vdot(value, value)) / slope, error_bar / abs(slope)
        return math.nan, math.inf

    def _fit_rate(self) -> None:
        """One positive rate must explain every update. The checker then holds each against it."""
        factor, error = self._factor_of(max(self.fitted, key=lambda name: self.point[name].size))
        if math.isfinite(factor):
            rounded = (float(f"{abs(factor):.{digits}g}") for digits in range(1, 18))
            rate = next(r for r in rounded if abs(r / abs(factor) - 1) <= error)
            self.factors |= dict.fromkeys(self.fitted, rate)
            self.notes.append(
                f"The update of {listed(self.fitted)} was read as descent at the rate {rate:.4g}."
            )

    def _find_batch_mean(self) -> None:
        """Some courses divide each layer's weight gradients by the batch size, and not the loss."""
        names = [name for name in self.learners if name not in self.fitted]
        if not names or not (sizes := self.matching.batch_sizes()):
            return
        for size in sizes:
            # Most layers take no mean, and the first and last array show that.
            if not any(self._is_multiple(name, 1 / size) for name in (names[0], names[-1])):
                continue
            means = [name for name in names if self._is_multiple(name, 1 / size)]
            sums = [name for name in names if self._is_multiple(name, 1)]
            if len(means) > len(sums):
                self.factors |= {name: self.factors[name] / size for name in names}
                note = f"The gradient of {listed(means)} is divided by the batch size, {size}."
            else:
                note = (
                    f"If means over the batch are meant, {listed(sums)} needs dividing by {size}."
                )
            self.notes.append(note)
            return

    def _is_multiple(self, name: str, expected: float) -> bool:
        factor, error = self._factor_of(name)
        return abs(factor / expected - 1) <= error + APPROXIMATE


def _without_larger_views(matching: Matching) -> list[str]:
    """A flat vector of all the weights would overwrite each of them, so its parts stand for it."""
    held = {n: h.array for n, h in matching.passes.weights.items() if n in matching.bound}
    wholes = [
        n
        for n, a in held.items()
        if any(b.size < a.size and np.may_share_memory(a, b) for b in held.values())
    ]
    return [name for name in matching.bound if name not in wholes]


def _without_leading_ones(gradient: Array, array: Array) -> Array:
    """A bias's gradient may keep the batch axis with length one, which an update tolerates."""
    extra = gradient.ndim - array.ndim
    return (
        gradient.reshape(array.shape) if gradient.shape == (1,) * extra + array.shape else gradient
    )
