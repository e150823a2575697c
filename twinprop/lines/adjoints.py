"""The true gradient of each forward value, along one random direction.

Nudge a value where it is made and let the code run on: the loss's response is that gradient.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..numerics import Array, eps_of, norm, random_signs, typical_size
from .recorder import Event, Recorder, work_of

MOST_WORK = 1_500_000  # values computed over all the nudged runs: about a second
LARGEST_COUNT = 4096  # of a batch or sequence, by which a gradient may yet be divided


class Adjoint(NamedTuple):
    event: Event
    length: float  # of the nudge. All values of one size are nudged along the same direction.
    slope: float
    error: float


class Match(NamedTuple):
    """A backward value is `factor` times the true gradient of a forward one."""

    adjoint: Adjoint
    factor: float


def _nudge_length(value: Array) -> float:
    return float(typical_size(value) * eps_of(value) ** (1 / 3))


def _nudge(event: Event) -> Array:
    signs = random_signs(event.value.size).reshape(event.value.shape)
    return np.asarray(_nudge_length(event.value) * signs)


class Adjoints:
    def __init__(
        self,
        recorder: Recorder,
        loss: Callable[[], float],
        events: Sequence[Event],
        centre: float,
        eps: float,
    ) -> None:
        """Measure the events of a run of the loss, results first if there is not time for all."""
        self.precision = 30 * eps**0.5  # of a slope, beside its terms
        self.measured: list[Adjoint] = []
        runs = MOST_WORK // (recorder.counts.total() + work_of(events) + 1)

        def respond(nudged: Iterable[Event], sign: int) -> float:
            try:
                return recorder.run(loss, {event.key: sign * _nudge(event) for event in nudged})
            except Exception:
                return math.nan

        lines = defaultdict(list)
        for event in events:
            if event.site.role == "result":
                lines[event.site].append(event)
        # These are the lines that the loss depends on, which are right by definition.
        self.live = {line for line, made in lines.items() if respond(made, 1) != centre}

        # A program's loss may be taken from inside its last line, as from error = x @ w - y.
        measurable = self.live | {event.site.line_site for event in events[-1:]}
        wanted = [event for event in events if event.site.line_site in measurable]
        wanted.sort(key=lambda e: (e.site.role != "result", e.site.is_load, -e.time))
        for event in (event for event in wanted[: runs // 2] if event.is_float):
            slope = (respond([event], 1) - respond([event], -1)) / 2
            if abs(slope) > (error := 10 * eps * abs(centre)):
                self.measured.append(Adjoint(event, _nudge_length(event.value), slope, error))

        self._by_size: dict[int, list[Adjoint]] = defaultdict(list)
        for adjoint in self.measured:
            self._by_size[adjoint.event.value.size].append(adjoint)
        self._tables = {
            size: np.array([(a.length, a.slope, a.error) for a in same]).T
            for size, same in self._by_size.items()
        }

    def matches(self, value: Array) -> Iterator[Match]:
        """Yield the forward values of which this is the gradient, up to a sign, a 2 and a count."""
        if value.size not in self._tables or not value.any():
            return
        lengths, slopes, errors = self._tables[value.size]
        # A matrix may be kept the other way round, unless that could be the fault itself.
        is_oblong = value.ndim == 2 and 1 < min(value.shape) < max(value.shape)
        for flat in [value.ravel(), value.T.ravel()] if is_oblong else [value.ravel()]:
            along = lengths * (random_signs(value.size) @ flat)
            ratios = np.abs(along / slopes)
            doubts = self.precision * norm(flat) * lengths / np.abs(along) + errors / np.abs(slopes)
            factors = np.ones(len(ratios))
            for unit in (2, 1):
                counts = np.rint(np.maximum(ratios / unit, unit / ratios))
                tried = unit * np.where(ratios > unit, counts, 1 / counts)
                # A loose slope would fit some count by chance.
                fits = (
                    (np.abs(tried / ratios - 1) < doubts)
                    & (counts * doubts < 1e-3)
                    & (counts <= LARGEST_COUNT)
                )
                factors = np.where(fits, tried, factors)
            for n in np.flatnonzero((np.abs(factors / ratios - 1) < doubts) & (doubts < 0.05)):
                adjoint = self._by_size[value.size][n]
                yield Match(adjoint, math.copysign(factors[n], along[n] / slopes[n]))
