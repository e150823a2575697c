"""Central differences with Richardson extrapolation, and a test for kinks."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from ..thresholds import FLAW, KINK_BIAS, SIGMAS
from . import Line

RATIO = 3.0  # between neighbouring steps; not 2, which would beat against binary rounding
MOST_STEPS = 45
STALLED = 0.9  # A longer step that leaves this share of the noise is no better.

Flaw = Literal["kink", "jump", "edge"]


class Slope(NamedTuple):
    value: float
    error: float
    step: float  # the finest behind `value`
    curvature: float = 0.0  # how far the slope turns over that step
    flaw: Flaw | None = None  # why there is no derivative to measure


class Window(NamedTuple):
    """What the values at a few neighbouring steps show together."""

    step: float  # the finest
    value: float
    curvature: float
    roughness: float  # how far the values are from one smooth curve, as a slope
    noise: float  # how much of that rounding could explain

    @property
    def error(self) -> float:
        return KINK_BIAS * self.roughness + self.noise

    @property
    def is_rough(self) -> bool:
        return self.roughness > self.noise


def central(line: Line, h: float) -> float:
    """Return the plain central difference, whose error is of order h²."""
    return (line(h) - line(-h)) / (2 * h)


def richardson(fine: float, coarse: float, order: int) -> float:
    """Cancel the term in h^order between estimates at the steps h and RATIO h."""
    return fine + (fine - coarse) / (RATIO**order - 1)


class Stencil:
    """Differences at the steps RATIO^k, each made at most once."""

    def __init__(self, line: Line, centre: float, noise: float, eps: float) -> None:
        self._line, self._centre, self._noise, self._eps = line, centre, noise, eps
        self._differences: dict[int, tuple[float, float]] = {}

    def pair(self) -> Window:
        """Extrapolate from the steps 1 and 1/3. They show a kink, but not their own error."""
        (d0, s0), (d1, s1) = self._difference(0), self._difference(-1)
        return self._window(-1, richardson(d1, d0, 2), abs(richardson(s1, s0, 1)))

    def window(self, k: int) -> Window:
        """Extrapolate from the step RATIO^k and the two below it."""
        (d0, s0), (d1, s1), (d2, s2) = (
            self._difference(k),
            self._difference(k - 1),
            self._difference(k - 2),
        )
        # The central difference d is the slope + a h² + b h⁴ + ...
        coarse, fine = richardson(d1, d0, 2), richardson(d2, d1, 2)
        # Half the gap s between the one-sided differences is c h + e h³ + ..., except at a kink.
        kink = richardson(richardson(s2, s1, 1), richardson(s1, s0, 1), 3)
        roughness = max(abs(kink), abs(fine - coarse) / 2)
        return self._window(k - 2, richardson(fine, coarse, 4), roughness)

    def _window(self, finest: int, value: float, roughness: float) -> Window:
        h, (d, s) = RATIO**finest, self._difference(finest)
        if not math.isfinite(value + roughness):
            return Window(h, math.nan, 0.0, math.inf, 0.0)
        # The values are rounded in proportion to their own size too, which counts near a zero.
        noise = SIGMAS * (self._noise / h + self._eps * (abs(d) + abs(s)))
        return Window(h, value, abs(s), roughness, noise)

    def _difference(self, k: int) -> tuple[float, float]:
        """Return the central difference d, and half the gap s between the one-sided ones."""
        if k not in self._differences:
            h = RATIO**k
            up, down = self._line(h) - self._centre, self._line(-h) - self._centre
            self._differences[k] = (up - down) / (2 * h), (up + down) / (2 * h)
        return self._differences[k]


def measure_slope(
    stencil: Stencil, enough: Callable[[Window], bool], least: float, most: float
) -> Slope:
    """Walk down while curvature or a kink sets the error, or up while rounding does.

    The walk ends at a window that is good `enough`. Steps stay between `least` and `most`.
    """
    windows = [stencil.window(0)]
    down = windows[0].is_rough
    for k in range(1, MOST_STEPS):
        last = windows[-1]
        if enough(last) or last.is_rough != down:
            break
        if last.step < least if down else RATIO**k > most:
            break
        windows.append(stencil.window(-k if down else k))
        if not down and windows[-1].noise > STALLED * last.noise:
            break

    windows = sorted(window for window in windows if math.isfinite(window.error))
    if not windows:
        return Slope(math.nan, math.inf, 1.0, flaw="edge")
    windows = list(_consistent(windows))
    best = min(windows, key=lambda window: window.error)
    return Slope(best.value, best.error, best.step, best.curvature, _flaw(windows, best))


def _consistent(windows: list[Window]) -> Iterator[Window]:
    """A large step can stride over a feature, so it counts only if all smaller ones agree."""
    low, high = -math.inf, math.inf
    for window in windows:
        low, high = max(low, window.value - window.error), min(high, window.value + window.error)
        if low > high:
            return
        yield window


def _flaw(windows: list[Window], best: Window) -> Flaw | None:
    """Look for roughness far above rounding that stays as the steps shrink.

    That of a smooth function falls 81-fold a step, a kink's stays level, and a jump's grows.
    """
    for finer, window in pairwise(windows):
        stays = finer.roughness > window.roughness / 2 and best.error >= 2 * window.roughness
        if stays and window.roughness > FLAW * window.noise:
            return "jump" if finer.roughness > 2 * window.roughness else "kink"
    return None
