"""What was measured of one array, and what it adds up to. Nothing here calls the user's code."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..differences.slope import Slope
from ..numerics import Index, Vector, norm, rms
from ..thresholds import APPROXIMATE, DIFFUSE, MARGIN, MODEST, RESOLVED, SPREAD_OUT, STATIONARY


class Probe(NamedTuple):
    """The slope of the loss when the entries `at`, in rising order, move by `weights`."""

    at: Index
    weights: Vector
    claimed: float
    slope: Slope
    error_bar: float  # the gap that the measurement and the claim's rounding can explain

    @property
    def gap(self) -> float:
        return abs(self.claimed - self.slope.value)

    @property
    def is_entry(self) -> bool:
        return len(self.at) == 1

    @property
    def agrees(self) -> bool:
        return not self.slope.flaw and self.gap <= self.error_bar

    @property
    def disagrees(self) -> bool:
        return not self.slope.flaw and self.gap > self.error_bar


def take[T: np.generic](values: NDArray[T], at: Index) -> NDArray[T]:
    return values if len(at) == len(values) else values[at]


def resolution(probes: Iterable[Probe], size: int, with_gaps: bool = True) -> Vector:
    """Return for each entry the largest error that could lie hidden in it."""
    least = np.full(size, math.inf)
    for probe in probes:
        if not probe.slope.flaw:
            hidden = np.abs(probe.weights)
            np.divide(
                probe.error_bar + probe.gap if with_gaps else probe.error_bar, hidden, out=hidden
            )
            if len(hidden) == size:
                np.minimum(least, hidden, out=least)
            else:
                least[probe.at] = np.minimum(least[probe.at], hidden)
    return least


def are_most_seen(hidden: Vector, size: Vector) -> bool:
    """Would at least half of the nonzero entries have failed, had they been dropped?"""
    return bool(2 * np.count_nonzero(hidden < size) >= np.count_nonzero(size > 0))


@dataclass
class Evidence:
    name: str
    shape: tuple[int, ...]
    point: Vector
    scale: Vector
    claim: Vector  # zero where it is not finite
    nonfinite: dict[int, float]  # those claims, by their place
    tolerance: float
    is_float32: bool  # whether the arithmetic is
    sensitivity: (
        Vector  # how far each claimed entry would change if the point moved by its own size
    )
    uncertainty: Vector  # how far it changes within a few roundings of the point
    probes: list[Probe] = field(default_factory=list)
    confirmed: bool = False  # a failure was repeated, by other means
    stepped: bool = False  # the loss is flat between jumps that lie close together
    unused: bool = False  # the loss stays the same however far the array moves
    residue: float = 0.0  # the largest claim that then counts as zero
    tied: bool = False  # its kinks vanish when equal entries move together
    is_half: bool = False  # its noise is as coarse as that of half precision
    finished: bool = False

    @property
    def size(self) -> int:
        return len(self.claim)

    @property
    def sound(self) -> list[Probe]:
        return [probe for probe in self.probes if not probe.slope.flaw]

    @property
    def flawed(self) -> list[Probe]:
        return [probe for probe in self.probes if probe.slope.flaw]

    @property
    def entries(self) -> list[Probe]:
        return [probe for probe in self.probes if probe.is_entry]

    def measured(self) -> set[int]:
        return {int(probe.at[0]) for probe in self.entries}

    def sizes(self) -> Vector:
        """Each entry's size, or that of its terms if it is small only because they cancel."""
        terms = np.minimum(self.sensitivity, rms(self.claim))
        return np.maximum(terms, np.abs(self.claim), out=terms)

    def diffuse_gap(self) -> float:
        """The relative gap that most entries share, as an epsilon or a solver leaves."""
        sizes = self.sizes()
        shares = sorted(
            max(probe.gap - probe.error_bar, 0) / size
            for probe in self.entries
            if not probe.slope.flaw and (size := abs(sizes[probe.at[0]] * probe.weights[0]))
        )
        return shares[(len(shares) - 1) // 2] if shares else 0.0

    def slack(self, tolerance: float) -> Vector:
        """The gap in each entry that is too small to call a mistake."""
        shared = min(tolerance, DIFFUSE * self.diffuse_gap())
        slack = self.sizes()
        slack *= shared
        return np.maximum(slack, tolerance * np.abs(self.claim), out=slack)

    def failing(self, tolerance: float | None = None) -> list[Probe]:
        """The probes that contradict the claim: entries before directions, and the worst first."""
        if not (suspects := [probe for probe in self.probes if probe.disagrees]):
            return []
        slack = self.slack(self.tolerance if tolerance is None else tolerance)

        def excess(probe: Probe) -> float:
            allowed = probe.error_bar + take(slack, probe.at) @ np.abs(probe.weights)
            return probe.gap / max(float(allowed), math.ulp(0))

        ranked = sorted(suspects, key=lambda probe: (not probe.is_entry, -excess(probe)))
        return [probe for probe in ranked if excess(probe) > 1]

    def fails(self, probe: Probe) -> bool:
        return any(probe is other for other in self.failing())

    def grossly_failing(self) -> list[Probe]:
        return self.failing(max(self.tolerance, APPROXIMATE))

    def resolution(self) -> Vector:
        return resolution(self.probes, self.size, with_gaps=not self.confirmed)

    def is_resolved(self) -> bool:
        """Would the array have failed if 1% too large, or if a typical entry were dropped?"""
        size = np.abs(self.claim)
        if not any(MARGIN * p.error_bar < RESOLVED * abs(p.claimed) for p in self.sound):
            return False
        hidden = self.resolution()
        if self.size > MODEST:
            return bool(hidden.max() < max(size.max(), SPREAD_OUT * norm(size)))
        return bool(hidden.max() < size.max()) and are_most_seen(hidden, size)

    def is_stationary(self) -> bool:
        """Does the loss curve enough to put a slope of zero right beside the point?"""

        def distance(probe: Probe) -> float:
            reach = (np.abs(probe.weights) / take(self.scale, probe.at)).max() * probe.slope.step
            return float((probe.error_bar + abs(probe.claimed)) / probe.slope.curvature * reach)

        curved = [p for p in self.sound if p.slope.curvature > max(p.error_bar, abs(p.claimed))]
        return any(distance(p) < STATIONARY for p in curved if len(p.at) == self.size)


def detectable(hidden: float, largest: float, resolved: int, tolerance: float) -> float:
    """Return the error that a report promises to catch.

    A gap under APPROXIMATE is wrong only if it has a clear place, which takes two entries that
    are `resolved` to the tolerance.
    """
    return 2 * hidden + largest * (tolerance if resolved > 1 else max(tolerance, APPROXIMATE))
