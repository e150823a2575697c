"""List what a pass might be descending, and measure how each candidate fits its update."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..lines.sites import Site
from ..numerics import Vector, norm
from ..thresholds import CLEAR, LOG_GUARD, NEEDED_TERM, PRECISION
from .values import Sum, Values, Watcher, are_equal, evaluated

LOSS_NAME = re.compile(r"loss|cost|objective|entropy|mse|nll|^(J|L|E)$", re.IGNORECASE)
SLOPE_NAME = re.compile(r"grad|deriv|prime|back", re.IGNORECASE)
ROUNDING = 1e-12  # A constant operand is found as result - other operand, which is not exact.
SQUARED_ERROR = "squared error"
USUAL: dict[str, Callable[[Vector, Vector], Vector]] = {
    SQUARED_ERROR: lambda y, t: (y - t) ** 2 / 2,
    "cross-entropy": lambda y, t: -t * np.log(y),
    "binary cross-entropy": lambda y, t: -t * np.log(y) - (1 - t) * np.log1p(-y),
}

type Slopes = Mapping[str, Vector]  # for each array, one slope at each of a few points


@dataclass(eq=False)
class Loss:
    """One of the program's own numbers, or a usual loss of two things that it subtracts."""

    words: str
    site: int  # the last that it needs
    sites: set[int]
    compute: Callable[[Values], float]
    outputs: Vector | None = None  # that a usual loss compares with their targets
    is_named: bool = False  # whether the program calls it a loss
    is_single: bool = False  # whether it does so in a line of its own, which runs once
    first: int = 0  # how many of the site's values come before those that count
    kind: str = ""  # of a usual loss
    value: float = 0.0
    slopes: dict[str, Vector] = field(default_factory=dict)

    def shares_outputs(self, other: Loss) -> bool:
        if self.outputs is None or other.outputs is None:
            return False
        return is_among(*sorted([self.outputs, other.outputs], key=len))


def is_among(fewer: Vector, more: Vector) -> bool:
    """Is each number one of the others, but for an epsilon such as guards a logarithm?"""
    ordered = np.sort(more)
    low, high = (np.searchsorted(ordered, fewer + sign * LOG_GUARD) for sign in (-1, 1))
    return bool((low < high).all())


def candidates(watcher: Watcher, here: Values, there: Values) -> list[Loss]:
    """List the losses in the order of their making, from the values at two points."""
    sums = [one for one in watcher.sums if one.sign < 0]
    first, second = evaluated(sums, here), evaluated(sums, there)
    found: list[Loss] = []
    for one in first:
        if one in second and first[one][0].shape == second[one][0].shape:
            found += _usual(watcher, one, first[one][:2], second[one][:2])
    moving = {n for n, values in here.items() if n in there and not are_equal(values, there[n])}
    # One term of several that move, such as the x**4 of x**4 - 3 * x**3, is no loss by itself.
    operands = ((one.left, one.right) for one in watcher.sums)
    terms = [
        watcher.sites[n]
        for pair in operands
        if moving.issuperset(pair)
        for n in pair
        if n is not None
    ]
    for number in (n for n in here if n in moving):
        site = watcher.sites[number]
        is_number = here[number][0].size == 1 and not any(map(site.lies_in, terms))
        if site.role == "result" or is_number:
            found += _own(watcher, number, len(here[number]))
    order = {site: n for n, site in enumerate(here)}
    kept = [loss for loss in found if not watcher.is_busy(loss.site)]
    return sorted(kept, key=lambda loss: order[loss.site])


def _usual(
    watcher: Watcher, one: Sum, here: tuple[Vector, ...], there: tuple[Vector, ...]
) -> Iterator[Loss]:
    """Outputs move with the parameters, and targets do not."""
    is_fixed = [np.abs(a - b).max() <= ROUNDING for a, b in zip(here, there, strict=True)]
    if sum(is_fixed) != 1:
        return
    side = is_fixed.index(False)
    outputs, targets = here[side], here[1 - side]
    labels = [
        watcher.sites[n].label if n is not None else "its target" for n in (one.left, one.right)
    ]
    are_chances = all(((a > -ROUNDING) & (a < 1 + ROUNDING)).all() for a in (outputs, targets))
    for kind, formula in USUAL.items():

        def compute(values: Values, formula: Callable[..., Vector] = formula) -> float:
            return float(formula(one.entries(values)[side], targets).sum())

        if are_chances or kind == SQUARED_ERROR:
            words = f"the {kind} of {labels[side]} and {labels[1 - side]}"
            yield Loss(words, one.result, one.sites, compute, outputs, kind=kind)


def _own(watcher: Watcher, number: int, count: int) -> Iterator[Loss]:
    """A line that runs many times may give the terms of a loss, or its running total."""
    site = watcher.sites[number]
    words = f"{site.label} of line {site.line}"
    is_single = bool(site.name) and count == 1
    for first in sorted({0, count - 1}):

        def compute(values: Values, is_last_only: bool = first > 0) -> float:
            made = values[number][-1:] if is_last_only else values[number]
            return float(sum(value.sum() for value in made))

        yield Loss(words, number, {number}, compute, None, is_named(site), is_single, first)


def is_named(site: Site) -> bool:
    name = site.name or (site.scope.name if site.scope else "")
    return bool(LOSS_NAME.search(name)) and not SLOPE_NAME.search(name)


def values_of(losses: list[Loss], values: Values) -> Vector:
    found = np.full(len(losses), np.nan)
    for n, loss in enumerate(losses):
        with suppress(LookupError, ValueError):
            found[n] = loss.compute(values)
    return found


class Fit(NamedTuple):
    """How some slopes are explained as `rate` times a loss's, plus each array's decay."""

    rate: float
    decays: dict[str, float]  # for each array that agrees at this rate
    rates: dict[str, float]  # for each array that agrees at any rate
    is_complete: bool
    leftover: float  # in the array that agrees best

    @property
    def score(self) -> tuple[int, int]:
        return len(self.decays), len(self.rates)

    @property
    def has_decay(self) -> bool:
        return any(self.decays.values())


def fit(wanted: Slopes, loss: Slopes, sizes: Slopes, tolerance: float, may_decay: bool) -> Fit:
    """Explain `wanted` by a loss's slopes, and by `sizes`, which are those of |w|^2 / 2."""
    active = [name for name in wanted if wanted[name].any() or loss[name].any()]
    solved = {name: _solve(wanted[name], loss[name], sizes[name], may_decay) for name in active}
    close = sorted((s.leftover, name) for name, s in solved.items() if s.leftover < tolerance)
    rates = {name: solved[name].rate for _, name in close}

    def agreeing(rate: float) -> list[str]:
        return [name for name in rates if abs(rates[name] - rate) < CLEAR * tolerance * abs(rate)]

    rate = max(rates.values(), key=lambda rate: (len(agreeing(rate)), rate > 0), default=0.0)
    decays = {name: solved[name].decay for name in agreeing(rate)}
    leftover = min((solved[name].leftover for name in decays), default=0.0)
    return Fit(rate, decays, rates, 0 < len(decays) == len(active), leftover)


class Solution(NamedTuple):
    rate: float
    decay: float
    leftover: float


def _solve(wanted: Vector, slopes: Vector, sizes: Vector, may_decay: bool) -> Solution:
    if not (norm(slopes) and norm(wanted)):
        return Solution(0.0, 0.0, np.inf)
    rate = float(wanted @ slopes / (slopes @ slopes))
    plain = Solution(rate, 0.0, norm(wanted - rate * slopes) / norm(wanted))
    if may_decay and plain.leftover > PRECISION:
        terms = np.array([slopes, sizes]).T
        rate, decay = np.linalg.lstsq(terms, wanted)[0]
        leftover = norm(wanted - terms @ [rate, decay]) / (norm(rate * slopes) or np.nan)
        if decay / rate > 0 and NEEDED_TERM * leftover < plain.leftover:
            return Solution(float(rate), float(decay), leftover)
    return plain


def likeness(wanted: Slopes, loss: Slopes) -> float:
    """Return the mean cosine between the slopes, for when no loss fits."""
    sizes = {name: norm(wanted[name]) * norm(loss[name]) for name in wanted}
    return float(np.sum([abs(wanted[n] @ loss[n]) / size for n, size in sizes.items() if size]))
