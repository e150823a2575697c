"""Hold the claim against the loss along entries and directions, within one span of the point."""

import functools
import math

import numpy as np

from ..differences import Line
from ..differences.noise import first_step, measure_noise
from ..differences.quadrature import mean_gap
from ..differences.slope import RATIO, Ladder, Slope, Window, measure_slope
from ..thresholds import FINE, PRECISION, ROUNDINGS, SHARP, SIGMAS
from .evaluator import Evaluator
from .evidence import Probe, resolution, take
from .problem import EPS, EPS32, Index, Vector, norm, signed

LONGEST = 1 / 3  # no step moves an entry by more than this share of its scale
POOL = 2**18


@functools.cache
def _pool() -> Vector:
    return signed(np.random.default_rng(POOL), POOL)


class Prober:
    def __init__(
        self, evaluator: Evaluator, span: slice, loss: float, claim: Vector, blur: Vector | None
    ) -> None:
        self.evaluator, self.span, self.loss, self.claim = evaluator, span, loss, claim
        self.blur = blur  # the uncertainty of each claimed entry
        self.point, self.scale = evaluator.x[span], evaluator.scale[span]
        self.size, self.all = np.abs(claim), np.arange(len(claim))
        self._drawn = 0
        # The loss is rounded in proportion to its terms, and the point to itself.
        self.terms = abs(loss) + norm(claim * self.point)
        self.noise = ROUNDINGS * evaluator.eps * self.terms
        self.is_noise_measured = False

    @functools.cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(len(self.claim))

    def signs(self, count: int) -> Vector:
        """Return fresh random weights. Drawing them would be a tenth of a small check's time."""
        start, self._drawn = self._drawn, self._drawn + count
        return _pool()[start : self._drawn] if self._drawn <= POOL else signed(self.rng, count)

    @property
    def bar(self) -> float:
        """The error bar that noise gives a first window."""
        return SIGMAS * self.noise * RATIO**2

    @property
    def step(self) -> float:
        """The share of an entry's scale at which fifth derivatives are as large as the noise."""
        relative = self.noise / self.terms if self.terms else 0.0
        return min(max(relative, self.evaluator.eps) ** (1 / 5), LONGEST / RATIO)

    @property
    def is_coarse(self) -> bool:
        """Is the noise nearer to float32's than to float64's?"""
        return self.noise > math.sqrt(EPS * EPS32) * self.terms

    def even(self, at: Index, precision: float = PRECISION) -> Vector:
        """Return steps that move the loss equally in each entry, as far as their scales allow."""
        longest = self.step * take(self.scale, at)
        return np.fmin((self.bar or math.nan) / precision / take(self.size, at), longest)

    def entry(self, i: int, climb: bool = True) -> Probe:
        at = np.array([i])
        return self.probe(at, self.even(at, PRECISION / 100), climb)

    def direction(self, at: Index, climb: bool = True) -> Probe:
        """Probe a random direction in which a faint entry weighs as much as a strong one."""
        return self.probe(at, self.even(at) * self.signs(len(at)), climb)

    def cover(self, at: Index, climb: bool) -> tuple[list[Probe], Vector | None]:
        """Resolve many entries with a few directions, each for those that the last left blunt.

        Return the probes, and every entry's resolution if they all agree with the claim.
        """
        probes = [self.direction(at, climb)]
        if climb or probes[0].agrees:
            # These steps are long enough for float32 inside a float64 loss. They follow the
            # claim's signs, so that a wrong factor cannot cancel.
            steps = take(self.scale, at) * self.signs(len(at))
            steps *= self.step if self.is_coarse else self.step / 30
            claim = take(self.claim, at)
            probes.append(
                self.probe(at, np.copysign(steps, claim, out=steps, where=claim != 0), climb)
            )
            # In coarse arithmetic a dropped entry may be faint. True zeros can bear long steps.
            if self.is_coarse and probes[1].agrees and 0 < len(zeros := at[claim == 0]) < len(at):
                probes.append(self.direction(zeros))
        while all(probe.agrees for probe in probes):
            hidden = resolution(probes, len(self.all))
            blunt = at[self.blunt(hidden)[at]]
            if not 0 < len(blunt) <= 0.9 * len(at):
                return probes, hidden
            probes.append(self.direction(at := blunt, climb))
        return probes, None

    def blunt(self, hidden: Vector) -> np.ndarray:
        """Mark the entries that curvature or kinks, and not rounding, have left poorly resolved."""
        by_rounding = 10 * self.bar / self.step
        return (hidden > FINE * self.size) & (hidden * self.scale > by_rounding)

    def aligned(self, at: Index) -> Vector:
        """Return weights with which every entry pulls the same way, out of the noise."""
        pull = take(self.claim * self.scale, at)
        spread = np.abs(self.signs(len(at)))  # so that tied entries do not stay tied
        return np.asarray(pull / np.abs(pull).max() * take(self.scale, at) * spread)

    def probe(self, at: Index, weights: Vector, climb: bool = True) -> Probe:
        """Measure one slope, starting with a step of `weights`."""
        claim = take(self.claim, at)
        claimed, blur = float(claim @ weights), self._blur(at, weights)
        ladder = Ladder(self.line(at, weights), self.loss, self.noise, self.evaluator.eps)

        # Noise cannot make a wrong claim agree to many digits, so agreement needs no third step.
        pair = ladder.pair()
        agrees = not pair.is_rough and abs(pair.value - claimed) <= pair.noise + blur
        goal = (
            math.inf if agrees and not climb else PRECISION * float(np.abs(claim * weights).min())
        )
        if agrees and pair.noise <= goal:
            slope = Slope(pair.value, pair.noise, pair.step, pair.bend)
        else:

            def enough(window: Window) -> bool:
                clear = 0 if len(at) == 1 else SHARP * FINE * abs(window.value - claimed)
                entry = PRECISION * max(abs(window.value), window.bend) * (len(at) == 1)
                return window.error <= max(goal, clear, entry)

            least = 10 * self.evaluator.eps * float(np.abs(take(self.point, at) / weights).min())
            slope = measure_slope(ladder, enough, least, self._longest(at, weights) if climb else 1)
            if slope.flaw == "edge":  # perhaps only for an entry that is tiny beside its array
                own = np.abs(take(self.point, at))
                shorter = np.where(
                    own > 0, np.clip(weights, -self.step * own, self.step * own), weights
                )
                if (shorter != weights).any():
                    return self.probe(at, shorter, climb)
        return Probe(at, weights, claimed, slope, slope.error + blur)

    def integral(
        self, at: Index, weights: Vector, around: Vector, reach: float, panels: int, pieces: int = 1
    ) -> Probe | None:
        """Measure a slope as the claim `around` the point, plus its mean gap along a segment."""
        move = self._move(at, weights)

        def claim(t: float) -> float:
            return float(take(self.evaluator.gradient_near(t * move)[self.span], at) @ weights)

        found = mean_gap(self.evaluator.line(move), claim, reach, self.noise, panels, pieces)
        if found is None or not math.isfinite(found[1]):
            return None
        slope = Slope(float(take(around, at) @ weights) + found[0], found[1], reach)
        claimed = float(take(self.claim, at) @ weights)
        return Probe(at, weights, claimed, slope, slope.error + self._blur(at, weights))

    def measure_noise(self) -> float:
        """Measure the noise as every entry moves in proportion to itself."""
        away = np.where(self.point == 0, self.scale, self.point)
        weights = away * self.signs(len(away))
        noise = measure_noise(self.line(self.all, weights), self.noise)
        return max(noise, self.evaluator.eps * abs(self.loss) / 4)

    def noise_along(self, probe: Probe) -> float:
        """Look on a failing probe's own line for noise that could explain its gap."""
        line, step = self.line(probe.at, probe.weights), probe.slope.step
        if line(step) == line(-step) == self.loss:
            far = 1e3 * self._longest(probe.at, probe.weights)
            steps = [first_step(line, self.loss, side * step, side * far) for side in (1, -1)]
            is_single = float(np.float32(self.loss)) == self.loss
            return max(*steps, is_single * EPS32 * abs(self.loss) / 4)
        # A rounded term may be flat over these steps. Then its jumps, further out, make up the gap.
        scale = float((take(self.scale, probe.at) / np.abs(probe.weights)).min())
        noise, width = measure_noise(line, self.noise, [step / 12]), 8 * step
        while width < self._longest(probe.at, probe.weights):
            mean = (line(width) - line(-width)) / (2 * width)
            # Far out a jump may be the function's own, unless the mean slope is just the claim.
            if abs(mean - probe.claimed) < probe.gap * (3 / 4 if width < SHARP * scale else SHARP):
                jump = measure_noise(line, self.noise, [width / 32])
                noise = float(np.fmax(noise, jump if jump < probe.gap * width else 0))
            width *= 8
        return noise

    def _longest(self, at: Index, weights: Vector) -> float:
        """The longest step along `weights`. Small entries may go as far as if they were 1."""
        return LONGEST * float((np.maximum(take(self.scale, at), 1) / np.abs(weights)).min())

    def line(self, at: Index, weights: Vector) -> Line:
        return self.evaluator.line(self._move(at, weights))

    def _move(self, at: Index, weights: Vector) -> Vector:
        whole = len(at) == len(self.all)
        return self.evaluator.spread(self.span if whole else self.span.start + at, weights)

    def _blur(self, at: Index, weights: Vector) -> float:
        """Bound a sum of errors that have random signs."""
        if self.blur is None:
            return 0.0
        errors = take(self.blur, at) * np.abs(weights)
        return min(float(errors.sum()), SIGMAS * norm(errors))
