"""Gather probes of one array until they support a verdict."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from .probes import Probe, Prober

# Every entry is measured in an array of up to this size:
FEW = 4  # always
SMALL = 32  # if directions cannot see an error of a millionth
MODEST = 512  # if there is doubt
TILES = 64
SHARP = 0.01  # "right" promises that an error of this fraction would have shown

Track = Callable[[range, str], Iterable[int]]


def as_matrix(shape: tuple[int, ...]) -> tuple[int, int]:
    """The rows and columns in which an array of any rank is tiled and drawn."""
    return (shape[0], math.prod(shape[1:])) if len(shape) > 1 else (1, math.prod(shape))


class Evidence:
    """The probes of one array, and what they add up to."""

    def __init__(self, prober: Prober, track: Track | None = None) -> None:
        """Probe the array: entry by entry if it is small, or if given a `track` for progress."""
        self.prober, self.claim = prober, prober.claim
        self.size = len(prober.point)
        self.probes: list[Probe] = []
        self.tiles: list[Probe] = []
        self.unsettled = False  # a large discrepancy repeated, yet could not be pinned on the claim
        self._measured: set[int] = set()

        if track or self.size <= FEW:
            self._add(track(range(self.size), prober.name) if track else range(self.size))
        else:
            self.probes += prober.survey(np.arange(self.size))
            self._add([np.abs(self.claim.values).argmax()])
        if not self.complete and self._in_doubt():
            self._look_closer()
        if 1 < self.size <= FEW and not self.is_sharp():  # together they may rise above the noise
            self.probes += prober.survey(np.arange(self.size))
        self.wrong = self._confirm()

    @property
    def complete(self) -> bool:
        return len(self._measured) == self.size

    @property
    def entries(self) -> list[Probe]:
        return [probe for probe in self.probes if probe.is_entry]

    @property
    def sound(self) -> list[Probe]:
        return [probe for probe in self.probes if not probe.slope.flaw]

    @property
    def flawed(self) -> list[Probe]:
        return [probe for probe in self.probes if probe.slope.flaw]

    @property
    def failing(self) -> list[Probe]:
        """The probes that contradict the claim, worst first."""
        return sorted((p for p in self.probes if p.excess > 1), key=lambda p: -p.excess)

    def detectable(self) -> float:
        """Return the error that would have been caught in whichever entry it lay."""
        least = np.full(self.size, math.inf)
        for probe in self.sound:
            # A direction that strays past its bar is chased down to an entry, so the bar counts.
            reach = probe.bar if probe.gap <= probe.bar else probe.allowed
            least[probe.at] = np.minimum(least[probe.at], reach / np.abs(probe.weights))
        return float(2 * (least + self.claim.slack).max())

    def is_sharp(self) -> bool:
        """Would the gradient have failed if 1% too large, or if its largest entry were dropped?"""
        scaled = any(1.5 * p.allowed < SHARP * abs(p.claimed) for p in self.sound)
        return scaled and self.detectable() < np.abs(self.claim.values).max()

    def is_stationary(self) -> bool:
        """Does the loss visibly curve around the point, with no slope to speak of?"""
        curved = [p for p in self.sound if max(10 * p.allowed, abs(p.claimed)) < p.slope.bend]
        return bool(curved) and all(abs(p.claimed) * SHARP < 2 * p.allowed for p in self.sound)

    def _add(self, indices: Iterable[int | np.integer]) -> None:
        for i in map(int, indices):
            if i not in self._measured:
                self._measured.add(i)
                self.probes.append(self.prober.entry(i))

    def _in_doubt(self) -> bool:
        if self.flawed or any(p.gap > p.bar for p in self.probes):
            return True
        if self.size <= SMALL:
            return bool(self.detectable() > 1e-6 * np.abs(self.claim.values).max())
        blunt = self.detectable() > SHARP * np.abs(self.claim.values).max()
        return bool(blunt and self.claim.values.any() and not self.is_stationary())

    def _look_closer(self) -> None:
        if self.size <= MODEST:
            self._add(range(self.size))
            return
        prober, flawed = self.prober, self.flawed
        clear = ~prober.touched(flawed[0]) if flawed else np.ones(self.size, bool)
        rows, columns = as_matrix(prober.shape)
        down = min(rows, max(math.isqrt(TILES), TILES // columns))
        for band in np.array_split(np.arange(self.size).reshape(rows, columns), down):
            for tile in np.array_split(band, min(columns, TILES // down), axis=1):
                if (index := tile[clear[tile]]).size:
                    self.tiles.append(prober.direction(index))
        self.probes += self.tiles

        for pool in (self.claim.values != 0, clear, ~clear):
            self._add(prober.rng.permutation(np.flatnonzero(pool))[:8])
        suspects = [p for p in self.probes if p.gap > p.bar and not p.is_entry]
        for suspect in sorted(suspects, key=lambda p: (len(p.at) > self.size / 8, -p.gap))[:5]:
            self._add(self._bisect(suspect))

    def _bisect(self, probe: Probe) -> list[int]:
        """Follow the larger discrepancy down to one entry, unless it fades into the noise."""
        while not probe.is_entry:
            parts = np.array_split(probe.at, 2), np.array_split(probe.weights, 2)
            halves = [self.prober.probe(*half) for half in zip(*parts, strict=True)]
            if not (suspects := [half for half in halves if half.gap > half.bar]):
                return []
            probe = max(suspects, key=lambda half: half.gap)
        return [int(probe.at[0])]

    def _confirm(self) -> bool:
        """Accuse only if a failure repeats with other steps, under its own line's noise."""
        prober = self.prober
        for _ in range(8):
            if not (failing := self.failing):
                return False
            first = next((p for p in failing if p.is_entry), failing[0])
            deviation = prober.noise_near(first)
            if deviation > 3 * prober.noise.deviation:
                prober.noise = prober.noise._replace(deviation=deviation)
                self.probes = [prober.probe(p.at, p.weights) for p in self.probes]
                self.tiles = []
                continue
            again = prober.probe(first.at, first.weights, phase=1.7)
            doubt = 3 * abs(again.slope.value - first.slope.value)
            if again.excess > 1:
                doubt = max(doubt, prober.noise_far(again), prober.wander(again))
                if again.gap > doubt:
                    return True
                largest = np.abs(self.claim.values).max() * np.linalg.norm(again.weights)
                self.unsettled |= bool(again.gap > SHARP * largest)
            again = again._replace(bar=again.bar + doubt, allowed=again.allowed + doubt)
            self.probes = [again if p is first else p for p in self.probes]
        self.unsettled |= bool(self.failing)
        return False
