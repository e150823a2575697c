"""Try other gradients against an array's recorded probes."""

import math
from typing import NamedTuple

import numpy as np

from ..numerics import Array, Vector
from ..thresholds import CLEAR, COINCIDENCE, LEFTOVER, PINNED, PRECISION
from .evidence import Evidence, take


class Fit(NamedTuple):
    """The coefficients c for which base + c * term agrees with every probe."""

    low: float
    high: float
    witnesses: int  # entries that pin c down on their own

    @property
    def value(self) -> float:
        return (self.low + self.high) / 2

    @property
    def is_round(self) -> bool:
        return is_round(self.low, self.high) or is_round(1 / self.high, 1 / self.low)

    def meets(self, other: Fit) -> bool:
        return other.low <= self.high and self.low <= other.high


def is_round(low: float, high: float) -> bool:
    """Does the interval hold a number with so few digits that this is unlikely to be chance?"""
    width = max(high - low, PRECISION * abs(high))
    grid = 10.0 ** math.ceil(math.log10(width / COINCIDENCE))
    return math.ceil(low / grid) <= math.floor(high / grid)


class Table:
    """An array's sound probes as columns, each scaled to a move of unit length."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.probes = evidence, evidence.sound
        self.g, self.shape = evidence.claim, evidence.shape
        self._lengths = np.array([np.abs(probe.weights).max() for probe in self.probes])
        self.claimed = self.along(self.g)
        self.measured = np.array([probe.slope.value for probe in self.probes]) / self._lengths
        self.gaps = np.abs(self.claimed - self.measured)
        # A gross error may have a slight one beside it. A slight one must be explained exactly.
        slight = np.minimum(evidence.tolerance * np.abs(self.measured), LEFTOVER * self.gaps)
        self.allowed = 2 * (
            np.array([probe.error_bar for probe in self.probes]) / self._lengths + slight
        )
        self.entries = np.array([probe.is_entry for probe in self.probes])
        self.resolved = np.abs(self.measured) > CLEAR * self.allowed
        failing = {id(probe) for probe in evidence.failing()}
        self.fails = np.array([id(probe) in failing for probe in self.probes])

    def along(self, gradient: Array) -> Vector:
        flat = gradient.ravel()
        slopes = np.array([take(flat, p.at) @ p.weights for p in self.probes])
        return np.asarray(slopes / self._lengths)

    def accepts(self, gradient: Array) -> bool:
        """Does this gradient agree with every probe, and differ clearly from the claim?"""
        along = self.along(gradient)
        agrees = np.abs(along - self.measured) <= self.allowed
        differs = np.abs(along - self.claimed) > 2 * self.allowed
        return bool(agrees.all() and differs.any() and self.resolved.any())

    def fit(self, base: Array, term: Array) -> Fit | None:
        rest, t = self.measured - self.along(base), self.along(term)
        if not t.any() or (np.abs(rest) > self.allowed)[t == 0].any():
            return None
        centre, radius = (rest / t)[t != 0], (self.allowed / np.abs(t))[t != 0]
        low, high = float((centre - radius).max()), float((centre + radius).min())
        if not 0 <= high - low < 2 * PINNED * abs(low + high):
            return None
        pinned = (radius < PINNED * np.abs(centre)) & self.entries[t != 0]
        return Fit(low, high, int(pinned.sum()))

    def fit_two(self, first: Vector, second: Vector) -> tuple[float, float] | None:
        """Find a and b for which a first + b second agrees, given more than two witnesses."""
        columns = np.column_stack([self.along(first), self.along(second)]) / self.allowed[:, None]
        if (self.resolved & self.entries).sum() < 4 or not np.isfinite(columns).all():
            return None
        lengths = np.linalg.norm(columns, axis=0).clip(math.ulp(0))
        a, b = np.linalg.lstsq(columns / lengths, self.measured / self.allowed)[0] / lengths
        return (float(a), float(b)) if self.accepts(a * first + b * second) else None
