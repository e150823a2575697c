"""Hold the claim against the loss along entries and directions, within one span of the point."""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from ..differences import Line
from ..differences.noise import measure_noise
from ..differences.quadrature import mean_gap
from ..differences.slope import RATIO, Slope, Stencil, Window, measure_slope
from ..numerics import EPS, EPS16, EPS32, POOL, Index, Vector, norm, random_signs, signed
from ..thresholds import CLEAR, FINE, NOISE_RISE, PRECISION, ROUNDINGS, SIGMAS, TOLERANCE
from .evaluator import Evaluator
from .evidence import Probe, resolution, take

# These choose the steps. A poor choice costs calls, and the error bars stay true.
LONGEST = 1 / 3  # No step moves an entry by more than this share of its scale.
ENTRY_PRECISION = PRECISION / 100  # A lone entry can bear a longer first step than a direction.
SHORTER = 30  # In float64, the direction that follows the signs is this many times shorter.
SHORTEST = 10  # No step is shorter than this many roundings of the point.
PROGRESS = 0.9  # Another direction is tried only if the last left at most this share unresolved.


class Prober:
    """Measures slopes with error bars. It alone sets the noise that those error bars rest on."""

    def __init__(
        self,
        evaluator: Evaluator,
        span: slice,
        loss: float,
        claim: Vector,
        uncertainty: Vector | None = None,
        noise: float | None = None,
    ) -> None:
        self.evaluator, self.span, self.loss, self.claim = evaluator, span, loss, claim
        self.uncertainty = uncertainty  # of each claimed entry
        self.point, self.scale = evaluator.x[span], evaluator.scale[span]
        self.size, self.all = np.abs(claim), np.arange(len(claim))
        self._drawn = 0
        # The loss is rounded in proportion to its terms, and the point in proportion to itself.
        self._terms = abs(loss) + norm(claim * self.point)
        self._expected_noise = ROUNDINGS * evaluator.eps * self._terms
        self._noise = noise or self._expected_noise

    @property
    def noise(self) -> float:
        """The deviation of one value of the loss: as expected at first, and later as measured."""
        return self._noise

    def measure_noise(self) -> float:
        """Measure the noise as every entry moves in proportion to itself. It is NaN at an edge."""
        away = np.where(self.point == 0, self.scale, self.point)
        noise = measure_noise(self.line(self.all, away * self.signs(len(away))), self._noise)
        return max(noise, self.evaluator.eps * abs(self.loss) / 4)

    def raise_noise(self, noise: float) -> None:
        self._noise = float(np.fmax(self._noise, noise))

    def remeasure_noise(self) -> None:
        self.raise_noise(self.measure_noise())

    def isolate_noise(self, shared: float | None) -> None:
        """Measure this span's own noise, if that of all arrays together is missing or too high.

        One array can spoil that figure for the others, by its size or by lying at a domain's edge.
        """
        if shared is None or shared > NOISE_RISE * self._expected_noise:
            self._noise = self._expected_noise
            self._noise = float(np.fmax(self.measure_noise(), self._expected_noise / NOISE_RISE))

    @functools.cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(len(self.claim))

    def signs(self, count: int) -> Vector:
        """Return fresh random weights."""
        start, self._drawn = self._drawn, self._drawn + count
        return random_signs(self._drawn)[start:] if self._drawn <= POOL else signed(self.rng, count)

    @property
    def error_bar(self) -> float:
        """The error bar that noise gives a first window."""
        return SIGMAS * self._noise * RATIO**2

    @property
    def step(self) -> float:
        """The share of an entry's scale at which fifth derivatives are as large as the noise."""
        relative = self._noise / self._terms if self._terms else 0.0
        return min(max(relative, self.evaluator.eps) ** (1 / 5), LONGEST / RATIO)

    @property
    def is_coarse(self) -> bool:
        """Is the noise nearer to float32's than to float64's?"""
        return self._noise > math.sqrt(EPS * EPS32) * self._terms

    @property
    def is_half(self) -> bool:
        """Is the noise nearer to float16's than to float32's, and yet less than the loss itself?"""
        return math.sqrt(EPS32 * EPS16) * self._terms < self._noise < math.sqrt(EPS16) * self._terms

    def entry(self, i: int) -> Probe:
        at = np.array([i])
        return self.probe(at, self._balanced(at, ENTRY_PRECISION))

    def direction(self, at: Index, may_grow_step: bool = True) -> Probe:
        """Probe a random direction in which a faint entry weighs as much as a strong one."""
        return self.probe(at, self._balanced(at, PRECISION) * self.signs(len(at)), may_grow_step)

    def cover(self, at: Index, may_grow_step: bool) -> tuple[list[Probe], Vector | None]:
        """Test entries along random directions, and again those whose error bar is still too wide.

        Return the probes, and if they all agree, the largest error that each entry could hide.
        """
        probes = [self.direction(at, may_grow_step)]
        if may_grow_step or probes[0].agrees:
            # These steps are long enough for float32 inside a float64 loss. They follow the
            # claim's signs, so that a wrong factor cannot cancel.
            steps = take(self.scale, at) * self.signs(len(at))
            steps *= self.step if self.is_coarse else self.step / SHORTER
            claim = take(self.claim, at)
            np.copysign(steps, claim, out=steps, where=claim != 0)
            probes.append(self.probe(at, steps, may_grow_step))
            # In coarse arithmetic a dropped entry may be faint. True zeros can bear long steps.
            if self.is_coarse and probes[1].agrees and 0 < len(zeros := at[claim == 0]) < len(at):
                probes.append(self.direction(zeros))
        while all(probe.agrees for probe in probes):
            hidden = resolution(probes, len(self.all))
            left = at[take(self.unresolved(hidden), at)]
            if not 0 < len(left) <= PROGRESS * len(at):
                return probes, hidden
            at = left
            probes.append(self.direction(at, may_grow_step))
        return probes, None

    def unresolved(self, hidden: Vector) -> NDArray[np.bool_]:
        """Mark the entries that curvature or kinks, and not rounding, have left poorly resolved."""
        by_rounding = CLEAR * self.error_bar / self.step
        return (hidden > FINE * self.size) & (hidden * self.scale > by_rounding)

    def aligned(self, at: Index) -> Vector:
        """Return weights with which every entry pulls the same way, out of the noise."""
        pull = take(self.claim * self.scale, at)
        uneven = np.abs(self.signs(len(at)))  # Tied entries must not stay tied.
        return np.asarray(pull / np.abs(pull).max() * take(self.scale, at) * uneven)

    def probe(self, at: Index, weights: Vector, may_grow_step: bool = True) -> Probe:
        """Measure one slope, starting with a step of `weights`."""
        claim = take(self.claim, at)
        claimed, uncertainty = float(claim @ weights), self._uncertainty_along(at, weights)
        stencil = Stencil(self.line(at, weights), self.loss, self._noise, self.evaluator.eps)

        # Noise cannot make a wrong claim agree to many digits, so agreement needs no third step.
        pair = stencil.pair()
        agrees = not pair.is_rough and abs(pair.value - claimed) <= pair.noise + uncertainty
        goal = math.inf
        if may_grow_step or not agrees:
            goal = PRECISION * float(np.abs(claim * weights).min())
        if agrees and pair.noise <= goal:
            slope = Slope(pair.value, pair.noise, pair.step, pair.curvature)
            return Probe(at, weights, claimed, slope, slope.error + uncertainty)

        def is_enough(window: Window) -> bool:
            if len(at) == 1:
                return window.error <= max(
                    goal, PRECISION * max(abs(window.value), window.curvature)
                )
            # A direction only has to show clearly that there is a gap.
            return window.error <= max(goal, TOLERANCE * abs(window.value - claimed))

        own = np.abs(take(self.point, at))
        least = SHORTEST * self.evaluator.eps * float((own / np.abs(weights)).min())
        most = self.longest(at, weights) if may_grow_step else 1
        slope = measure_slope(stencil, is_enough, least, most)
        if slope.flaw == "edge":
            # Perhaps only an entry that is tiny beside its array stepped out of the domain.
            shorter = np.where(
                own > 0, np.clip(weights, -self.step * own, self.step * own), weights
            )
            if (shorter != weights).any():
                return self.probe(at, shorter, may_grow_step)
        return Probe(at, weights, claimed, slope, slope.error + uncertainty)

    def integral(
        self, at: Index, weights: Vector, around: Vector, reach: float, panels: int, pieces: int = 1
    ) -> Probe | None:
        """Measure a slope as the claim `around` the point, plus its mean gap along a segment."""
        move = self._move(at, weights)

        def claim(t: float) -> float:
            return float(take(self.evaluator.gradient_near(t * move)[self.span], at) @ weights)

        found = mean_gap(self.evaluator.line(move), claim, reach, self._noise, panels, pieces)
        if found is None or not math.isfinite(found[1]):
            return None
        slope = Slope(float(take(around, at) @ weights) + found[0], found[1], reach)
        claimed = float(take(self.claim, at) @ weights)
        return Probe(
            at, weights, claimed, slope, slope.error + self._uncertainty_along(at, weights)
        )

    def longest(self, at: Index, weights: Vector) -> float:
        """Return the longest step along `weights`. A small entry may go as far as one of 1."""
        return LONGEST * float((np.maximum(take(self.scale, at), 1) / np.abs(weights)).min())

    def line(self, at: Index, weights: Vector) -> Line:
        return self.evaluator.line(self._move(at, weights))

    def _move(self, at: Index, weights: Vector) -> Vector:
        whole = len(at) == len(self.all)
        return self.evaluator.move(self.span if whole else self.span.start + at, weights)

    def _balanced(self, at: Index, precision: float) -> Vector:
        """Return steps that move the loss equally in each entry, as far as their scales allow."""
        longest = self.step * take(self.scale, at)
        equal: Vector = (self.error_bar or math.nan) / precision / take(self.size, at)
        return np.fmin(equal, longest)

    def _uncertainty_along(self, at: Index, weights: Vector) -> float:
        """Bound a sum of errors that have random signs."""
        if self.uncertainty is None:
            return 0.0
        errors = take(self.uncertainty, at) * np.abs(weights)
        return min(float(errors.sum()), SIGMAS * norm(errors))
