"""How far can rounding alone set two twins apart?

A slip makes their gap a smooth function of the arguments, and rounding makes it noise. So we move
the arguments a little, twice along one line, and predict the gap at the point from those two. For
a slip every line predicts the same. The range of the predictions is rounding.

What no move rounds afresh, such as a constant, may cost each entry the last fifth of its digits.
"""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from ..numerics import EPS32, Array
from ..thresholds import (
    CALM,
    CLEAR,
    LONGEST_MOVE,
    RESOLVED,
    ROUGH_CONSTANTS,
    TRIES,
    TRUSTED_DIGITS,
    TWIN_ROUNDINGS,
)
from .pairs import Arguments, Pair

SHORTEST_MOVE = 3e-11  # This rounds float64 afresh, even in a long sum.
STRETCH = 2.618  # The far point is this many times as far. A whole number would round alike.
GROSS_TRIES = 3  # More tries could only turn a gross gap from wrong to inconclusive.


class Allowance:
    """The gap that rounding explains in each entry of one result. It grows as we measure."""

    def __init__(self, pair: Pair, unit: float) -> None:
        self.first, self.second = pair.numbers()
        self.gap = np.nan_to_num(np.abs(self.first - self.second), posinf=0)
        self.size = np.nan_to_num(np.maximum(abs(self.first), abs(self.second)), posinf=0)
        self.largest = max(float(self.size.max()), unit)
        # One far peak must not set the scale for the other entries.
        self._usual = min(self.largest, max(float(np.median(self.size)), 1.0))
        self.eps = pair.eps
        self.accepted: Array | float = 0.0  # what the user's tolerance adds
        self.noise = np.zeros(self.gap.shape)
        self._origin: Array | None = None  # the first prediction, which the others are held against
        self._drift = np.zeros(self.gap.shape)  # how fast the gap changes with the arguments
        self._slopes = np.zeros((2, *self.gap.shape))  # how fast each twin's result does
        self._is_tried = False

    def add(self, near: Pair, far: Pair, move: float) -> None:
        """Learn from the results at two points of one line."""
        (a, b), (far_a, far_b) = near.numbers(), far.numbers()
        distance, change = move * (STRETCH - 1), (far_a - far_b) - (a - b)
        predicted = (a - b) - change / (STRETCH - 1)
        self._origin = predicted if self._origin is None else self._origin
        self.noise = np.maximum(self.noise, _sizes(predicted - self._origin))
        self._drift = _sizes(change) / distance
        self._slopes = np.maximum(self._slopes, _sizes(np.array([far_a - a, far_b - b])) / distance)

    def start_over(self) -> None:
        """Other arguments will move now, so their predictions are compared among themselves."""
        self._origin, self._is_tried = None, True

    def bounds(self) -> tuple[Array, Array]:
        """Return what unseen rounding explains in each entry, and what all rounding does."""
        share = self.eps**TRUSTED_DIGITS
        # An entry that is small because large terms cancel has a large slope.
        unseen = share * np.maximum(self.size, self._slopes.max(axis=0))
        seen = TWIN_ROUNDINGS * self.noise
        if self.eps:
            # A tail may have been lost beside a 1, as in 1 + erf(x). A whole number is exact.
            is_inexact = (self.first != self.first.round()) | (self.second != self.second.round())
            tail = min(share, CLEAR * self.eps) * min(self.largest, 1.0)
            unseen = np.where(is_inexact, np.maximum(unseen, tail), unseen)
            # An entry that never moves has no scale of its own, so it borrows from the others.
            borrows = self._is_tried & is_inexact & (self._slopes.min(axis=0) == 0)
            unseen = np.where(borrows, np.maximum(unseen, share * self._usual), unseen)
            seen = np.where(borrows, seen.max(where=borrows, initial=0), seen)
        return unseen + self.accepted, unseen + self.accepted + seen

    def unexplained(self) -> Array:
        return np.asarray(self.gap > self.bounds()[1])

    def is_gross(self) -> bool:
        sizes = [float(_sizes(result).max()) for result in (self.first, self.second)]
        return min(sizes) > 0 and bool((self.gap[self.unexplained()] > RESOLVED * max(sizes)).any())

    def may_be_constants(self) -> bool:
        """Constants such as large angles may be rounded far worse. Their errors go both ways."""
        left, gaps = self.unexplained(), self.second - self.first
        is_larger = (gaps[left] * self.first[left].conj()).real > 0
        is_mixed = min(is_larger.sum(), (~is_larger).sum()) > max(2, left.sum() / 5)
        slight = ROUGH_CONSTANTS * min(self.eps, EPS32) ** TRUSTED_DIGITS * self.largest
        return bool(is_mixed and np.abs(gaps).max() <= slight)

    def move_needed(self) -> float:
        """Return the move that would change the gap by its own size. For a slip it is about 1."""
        left = self.unexplained()
        return float(np.median(self.gap[left] / self._drift[left]))

    def is_calm(self, far: Pair) -> bool:
        return bool(_sizes(far.numbers()[0] - self.first).max() <= CALM * self.largest)


def measure(
    allowances: Mapping[str, Allowance],
    arguments: Arguments,
    results_at: Callable[[Arguments], Mapping[str, Pair]],
) -> None:
    """Try nearby points until every gap is explained, or until we run out of tries."""
    rng = np.random.default_rng(0)
    left = {name: a for name, a in allowances.items() if a.unexplained().any()}
    for names in _movable(arguments):
        eps = max(arguments.eps(name) for name in names)
        shortest = move = max(SHORTEST_MOVE, 4 * eps)  # Even its least share changes a number.
        # Rounding that costs more than two thirds of the digits, as a cast to int may, is a slip.
        longest = min(max((a.eps for a in left.values()), default=0) ** (1 / 3), LONGEST_MOVE)
        for allowance in left.values():
            allowance.start_over()
        for tries in range(1, TRIES + 1):
            if not left:
                return
            salt = rng.integers(2**63, dtype=np.uint64) * 2 + 1
            try:
                near, far = (
                    results_at(_moved(arguments, names, step, salt))
                    for step in (move, STRETCH * move)
                )
                if move > shortest and not all(a.is_calm(far[n]) for n, a in left.items()):
                    longest = move = shortest  # So far away, even a slip would look like noise.
                    continue
                for name, allowance in left.items():
                    allowance.add(near[name], far[name], move)
            except Exception:  # The move has left the domain, or changed the result's form.
                break
            left = {name: a for name, a in left.items() if a.unexplained().any()}
            if tries >= GROSS_TRIES and all(a.is_gross() for a in left.values()):
                break
            # Coarse rounding inside a twin stands still under a short move, while the gap drifts.
            needed = min((a.move_needed() for a in left.values()), default=0.0)
            wider = min(CLEAR * needed, CLEAR * max(move, EPS32), LONGEST_MOVE)
            move = max(shortest, wider) if needed < longest else shortest
    for allowance in left.values():
        allowance.start_over()


def _movable(arguments: Arguments) -> Iterator[list[str]]:
    """Yield ever more arguments. Whole numbers may be labels or counts, so they come last."""
    numbers = arguments.numbers
    floats = [name for name, a in numbers.items() if a.dtype.kind in "fc"]
    fractions = [name for name in floats if (numbers[name] != numbers[name].round()).any()]
    integers = [name for name, a in numbers.items() if a.dtype.kind in "iu" and a.ndim]
    count = 0
    for names in fractions, floats, floats + integers:
        if len(names) > count:
            count = len(names)
            yield names
    # One whole number may be the end of an interval, and the next a count that cannot move.
    yield from ([name] for name, a in numbers.items() if a.dtype.kind in "iu" and not a.ndim)


def _moved(arguments: Arguments, names: list[str], move: float, salt: np.uint64) -> Arguments:
    """Move each number toward zero, by a random share that is a hash of its size.

    Equal numbers then stay equal, so ties and symmetries survive, and so do signs and zeros.
    """
    moved = {}
    for name in names:
        array = arguments.numbers[name]
        hashed = np.abs(array).astype(float).view(np.uint64) * salt / 2.0**64
        dtype = array.dtype if array.dtype.kind in "fc" else float
        moved[name] = np.asarray(array * (1 - move * (0.25 + 0.75 * hashed)), dtype)
    return arguments.with_numbers(moved)


def _sizes(values: Array) -> Array:
    """What is not finite tells us nothing, so it counts as zero."""
    return np.asarray(np.nan_to_num(np.abs(values), posinf=0))
