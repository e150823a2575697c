"""Compare one array's claimed gradient with the loss, along entries and directions."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .claim import Claim, norm, rms
from .noise import EPS, Noise, measure_noise
from .problem import Array, Line, Problem
from .slope import SIGMAS, Ladder, Slope, measure_slope

PRECISION = math.sqrt(EPS) / 4  # an entry needs no more: see Claim.slack
BAND = 1e-5  # entries this much smaller than the largest get a direction of their own
WITHIN = np.array([0.3, 0.6, 1.0, 2.0])  # in units of the smallest step
ONE = np.ones(1)


class Probe(NamedTuple):
    """The slope of the loss when the entries `at` move by `weights`."""

    at: Array
    weights: Array
    claimed: float
    slope: Slope
    bar: float  # what the measurement and the claim's rounding can explain
    allowed: float  # that, and differences too small to call a mistake

    @property
    def gap(self) -> float:
        return math.nan if self.slope.flaw else abs(self.claimed - self.slope.value)

    @property
    def excess(self) -> float:
        """The gap in units of what is allowed. Above 1, the claim fails here."""
        return self.gap / max(self.allowed, 5e-324) if self.gap > 0 else 0.0

    @property
    def is_entry(self) -> bool:
        return len(self.at) == 1


def signed(rng: np.random.Generator, size: int | tuple[int, ...]) -> Array:
    """Draw weights of either sign: never near zero, and never equal, so errors cannot cancel."""
    u = rng.uniform(-0.5, 0.5, size)
    return np.asarray(u + np.copysign(0.5, u))


class Prober:
    """Makes the probes of one array."""

    def __init__(self, problem: Problem, name: str, claim: Claim, noise: Noise) -> None:
        self.problem, self.name, self.claim, self.noise = problem, name, claim, noise
        self.shape = problem.point[name].shape
        self.point = np.asarray(problem.point[name], float).ravel()
        self.scale = rms(self.point) or 1.0
        self.rng = np.random.default_rng(len(self.point))

    def entry(self, i: int) -> Probe:
        return self.probe(np.array([i]), ONE)

    def direction(self, index: Array) -> Probe:
        """Probe a random direction among the entries at `index`."""
        return self.probe(index, signed(self.rng, len(index)))

    def survey(self, index: Array) -> Iterator[Probe]:
        """Cover many entries with a few directions, each sharp where another is blunt."""
        g, size = self.claim.values[index], np.abs(self.point[index]) / self.scale
        yield self.direction(index)
        if size.any():  # for entries in different units, or close to the edge of their domain
            yield self.probe(index[size > 0], (size * signed(self.rng, len(index)))[size > 0])
        if g.any():  # every entry pulls the same way, which lifts a faint gradient out of noise
            yield self.probe(index[g != 0], np.sign(g[g != 0]))
        for _ in range(3):
            faint = np.abs(g) < BAND * np.abs(g).max()
            if not faint.any():
                break
            index, g = index[faint], g[faint]
            yield self.direction(index)

    def probe(self, index: Array, weights: Array, phase: float = 1.0) -> Probe:
        """Measure one slope. Another `phase` measures it again with other steps."""
        claim = self.claim
        if len(index) == 1:
            i, weights = int(index[0]), ONE
            claimed, blur, slack = (float(a[i]) for a in (claim.values, claim.blur, claim.slack))
            size, precision = abs(claimed), PRECISION
            own = abs(float(self.point[i]))
        else:
            terms = claim.values[index] * weights
            claimed, size = float(terms.sum()), norm(terms)
            blur = _total(claim.blur[index] * weights)
            slack = _total(claim.slack[index] * weights) + claim.tolerance * abs(claimed)
            precision, own = PRECISION / math.sqrt(len(index)), 0.0

        # Begin where rounding would just allow that precision. The claim only picks the start.
        start = SIGMAS * 2 * self.noise.deviation / precision / size if size > blur else math.inf
        start = min(max(start, 1e-7 * (own or self.scale)), 1e-3 * max(own, self.scale))
        ladder = Ladder(self.line(index, weights), self.noise, start * phase)
        least = 100 * own * float(np.finfo(self.problem.point[self.name].dtype).eps)
        most = math.inf if size > blur else max(own, self.scale, 1.0) / 3
        slope = measure_slope(ladder, precision, least, most)
        return Probe(index, weights, claimed, slope, slope.error + blur, slope.error + blur + slack)

    def line(self, index: Array, weights: Array) -> Line:
        if len(index) == 1:
            return self.problem.axis(self.name, int(index[0]))
        return self.problem.line(self._dense(index, weights))

    def noise_near(self, probe: Probe) -> float:
        """Measure the noise along this very line, far enough out to cross a coarse rounding."""
        line = self.line(probe.at, probe.weights)
        unit = max(self.scale, min(abs(self.noise.centre) / probe.gap, 1.0))
        return measure_noise(lambda t: line(t * unit), self.noise.centre).deviation

    def noise_far(self, probe: Probe) -> float:
        """Return the slope that noise could feign, if it has grown out at the steps used."""
        line, h = self.line(probe.at, probe.weights), probe.slope.finest
        return SIGMAS * measure_noise(lambda t: line(h * (1 + t)), self.noise.centre).deviation / h

    def wander(self, probe: Probe) -> float:
        """Return how far the claim itself strays from a smooth curve within the steps used.

        A difference measures the mean slope over its step. Many small kinks, or a feature lost
        in the noise, can make that mean look clean and still differ from a right claim.
        """
        along = self._dense(probe.at, probe.weights)

        def mean_claim(t: float) -> float:
            up, down = (self.problem.gradient_along(along, s)[self.name] for s in (t, -t))
            return float((up + down)[probe.at] @ probe.weights) / 2

        # A direction may lie on kinks that cancel. An entry that is wrong only here is wrong.
        here = mean_claim(4 * self.noise.eps * self.scale) if probe.is_entry else probe.claimed
        strays = np.array([mean_claim(t * probe.slope.finest) - here for t in WITHIN])
        strays -= WITHIN**2 * (strays @ WITHIN**2) / (WITHIN**4).sum()
        return 4 * float(np.fmax.reduce(np.abs(strays), initial=0))

    def touched(self, probe: Probe) -> Array:
        """Guess which entries a kink or edge on this line touches: their claim leaps there."""
        along = self._dense(probe.at, probe.weights)
        t = 100 * self.noise.eps * self.scale
        up, down = (self.problem.gradient_along(along, s)[self.name] for s in (t, -t))
        leaps = np.abs(up - down) > 200 * self.claim.blur + self.claim.slack
        return np.asarray(leaps | (self.point == 0))

    def _dense(self, index: Array, weights: Array) -> dict[str, Array]:
        flat, dense = np.zeros(len(self.point)), np.empty_like(self.problem.point[self.name])
        flat[index] = weights
        dense[...] = flat.reshape(self.shape)  # in the array's own layout, which is quick to add
        return {self.name: dense}


def _total(errors: Array) -> float:
    """Bound a sum of errors that have random signs."""
    return min(float(np.abs(errors).sum()), 4 * norm(errors))
