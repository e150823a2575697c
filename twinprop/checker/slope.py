"""The slope of a function of one number at zero, with an error bar."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from .noise import Noise
from .problem import Line

RATIO = 3.0  # between neighbouring steps; not 2, which would beat against binary rounding
SIGMAS = 6.0
MOST_RUNGS = 45

Flaw = Literal["kink", "jump", "edge"]


class Slope(NamedTuple):
    value: float
    error: float
    step: float  # the largest of the three behind `value`
    bend: float  # how far the slope turns over the smallest of them
    flaw: Flaw | None = None  # why there is no derivative to measure

    @property
    def finest(self) -> float:
        """The smallest of the three steps."""
        return self.step / RATIO**2


class Window(NamedTuple):
    """What the three steps h, h/3 and h/9 show together."""

    step: float
    value: float
    bend: float
    rough: float  # how far the seven values are from one smooth curve, as a slope
    noise: float  # how much of that rounding could explain

    @property
    def error(self) -> float:
        return 3 * self.rough + self.noise


class Ladder:
    """Central differences at the steps start * 3^k, each made at most once."""

    def __init__(self, line: Line, noise: Noise, start: float) -> None:
        self._line, self._noise, self._start = line, noise, start
        self._rungs: dict[int, tuple[float, float]] = {}

    def window(self, k: int) -> Window:
        """Extrapolate rungs k to k + 2 to a step of zero."""
        (d2, s2), (d1, s1), (d0, s0) = self._rung(k), self._rung(k + 1), self._rung(k + 2)
        h = self._start * RATIO**k

        # The central difference is slope + a h² + b h⁴ + ...
        coarse, fine = d1 + (d1 - d0) / 8, d2 + (d2 - d1) / 8
        value = fine + (fine - coarse) / 80
        # Half the gap between the one-sided differences is c h + d h³ + ..., except at a kink.
        wide, narrow = s1 + (s1 - s0) / 2, s2 + (s2 - s1) / 2
        kink = narrow + (narrow - wide) / 26

        if not math.isfinite(value + kink):
            return Window(h * RATIO**2, math.nan, 0.0, math.inf, 0.0)
        noise = SIGMAS * (self._noise.deviation / h + self._noise.eps / 4 * (abs(d2) + abs(s2)))
        return Window(h * RATIO**2, value, abs(s2), max(abs(fine - coarse) / 2, abs(kink)), noise)

    def _rung(self, k: int) -> tuple[float, float]:
        if k not in self._rungs:
            h = self._start * RATIO**k
            up, down = self._line(h) - self._noise.centre, self._line(-h) - self._noise.centre
            self._rungs[k] = (up - down) / (2 * h), (up + down) / (2 * h)
        return self._rungs[k]


def measure_slope(ladder: Ladder, precision: float, least: float, most: float) -> Slope:
    """Walk down while curvature or a kink sets the error, or up while rounding does.

    Steps stay above `least`, and pass `most` only while there is a slope to sharpen.
    """
    windows = [ladder.window(0)]
    down = windows[0].rough > windows[0].noise
    for k in range(1, MOST_RUNGS):
        last = windows[-1]
        if last.error <= precision * max(last.bend, abs(last.value)):
            break
        if down != (last.rough > last.noise):
            break
        if last.step < least if down else last.step > most and abs(last.value) <= last.error:
            break
        windows.append(ladder.window(-k if down else k))
        if not down and windows[-1].noise > 0.9 * last.noise:
            break

    windows = sorted(window for window in windows if math.isfinite(window.error))
    if not windows:
        return Slope(math.nan, math.inf, ladder.window(0).step, 0.0, "edge")
    windows = list(_consistent(windows))
    best = min(windows, key=lambda window: window.error)
    return Slope(best.value, best.error, best.step, best.bend, _flaw(windows, best))


def _consistent(windows: list[Window]) -> Iterator[Window]:
    """A large step can stride over a feature, so it counts only if all smaller ones agree."""
    low, high = -math.inf, math.inf
    for window in windows:
        low, high = max(low, window.value - window.error), min(high, window.value + window.error)
        if low > high:
            return
        yield window


def _flaw(windows: list[Window], best: Window) -> Flaw | None:
    """Roughness far above rounding that no smaller step removed lies at the point itself."""
    for window in windows:
        plain = window.rough > max(100 * window.noise, 1e-3 * windows[-1].bend)
        if plain and best.error >= 2 * window.rough:
            return "jump" if windows[0].rough > 100 * window.rough else "kink"
    return None
