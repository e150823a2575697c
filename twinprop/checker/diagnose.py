"""Say why a wrong array is wrong. A cause is named only if undoing it satisfies every probe."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from .claim import rms
from .evidence import SMALL, Evidence
from .place import describe_place
from .problem import Array
from .report import Finding


class Fit(NamedTuple):
    """The coefficients c for which base + c * term agrees with every probe."""

    low: float
    high: float
    witnesses: int  # entries that pin c down on their own

    @property
    def value(self) -> float:
        return (self.low + self.high) / 2


class Table:
    """An array's probes as columns, to try other gradients against."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.probes = evidence, evidence.sound
        self.g, self.shape = evidence.claim.values, evidence.prober.shape
        self._index = np.concatenate([p.at for p in self.probes])
        self._weights = np.concatenate([p.weights for p in self.probes])
        self._starts = np.cumsum([0] + [len(p.at) for p in self.probes[:-1]])
        self.claimed = self.along(self.g)
        self.measured = np.array([p.slope.value for p in self.probes])
        self.allowed = np.array([p.allowed for p in self.probes])
        self.allowed = 2 * (self.allowed + evidence.claim.tolerance * np.abs(self.measured))
        self.entries = np.array([p.is_entry for p in self.probes])
        self.resolved = np.abs(self.measured) > 10 * self.allowed

    def along(self, gradient: Array) -> Array:
        return np.add.reduceat(gradient.ravel()[self._index] * self._weights, self._starts)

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
        if not 0 <= high - low < 0.5 * abs(low + high):
            return None
        pinned = (radius < 0.25 * np.abs(centre)) & self.entries[t != 0]
        return Fit(low, high, int(pinned.sum()))


def diagnose(wrong: Mapping[str, Evidence], claimed: Mapping[str, Array]) -> dict[str, Finding]:
    """Return a finding for each wrong array. `claimed` holds every array's gradient."""
    tables = {name: Table(evidence) for name, evidence in wrong.items()}
    fits = {name: _fits(table) for name, table in tables.items()}
    findings = {}
    for name, table in tables.items():
        others = {other: g for other, g in claimed.items() if other != name}
        elsewhere = [found for other, found in fits.items() if other != name]
        candidates = itertools.chain(
            _misplaced(table, others, set(wrong)),
            _fitted(table, fits[name], elsewhere),
            _partial(table),
        )
        findings[name] = next(candidates, None) or Finding(None, _describe(table))
    return findings


def _misplaced(table: Table, others: Mapping[str, Array], wrong: set[str]) -> Iterator[Finding]:
    """The right numbers with the wrong sign or in the wrong place, or no numbers at all."""
    shape = table.shape
    g = table.g.reshape(shape)
    if not g.any():
        yield Finding("zero", "is all zeros: never written, or written to a copy?")
    if table.accepts(-g):
        yield Finding("sign", "has the wrong sign: a subtraction reversed, or a minus dropped?")
    for other, theirs in others.items():
        if other in wrong and theirs.shape == shape and table.accepts(theirs):
            yield Finding("swapped", f"is swapped: its gradient was returned as {other}")
    if 1 < g.ndim <= 5:
        for axes in itertools.permutations(range(g.ndim)):
            moved = g.transpose(axes)
            if moved.shape == shape and table.accepts(moved):
                yield Finding("transposed", "is transposed: are a product's factors in order?")
            unfolded = g.reshape(moved.shape).transpose(np.argsort(axes))
            if table.accepts(moved) or table.accepts(unfolded):
                yield Finding("transposed", "is laid out wrongly: a reshape for a transpose?")
    for axes in {tuple(range(k, m)) for k in range(g.ndim) for m in range(k + 1, g.ndim + 1)}:
        if table.accepts(np.flip(g, axes)):
            yield Finding("reversed", "is in reverse order: a flipped kernel, or time backwards?")
    for other, theirs in others.items():
        if np.array_equal(theirs, g):
            yield Finding(None, f"is a copy of {other}: the wrong variable, or a shared buffer?")


def _fits(table: Table) -> dict[str, Fit]:
    g, p = table.g, table.evidence.prober.point
    fits = {
        "scale": table.fit(0 * g, g),
        "decay": table.fit(g, p),
        "offset": table.fit(g, np.ones_like(p)) if len(p) > 1 else None,
        "l1": table.fit(g, np.sign(p)) if len(p) > 1 else None,
    }
    return {cause: fit for cause, fit in fits.items() if fit}


def _fitted(
    table: Table, fits: dict[str, Fit], elsewhere: list[dict[str, Fit]]
) -> Iterator[Finding]:
    """A factor or a term. One number fits anything, so it needs support from somewhere."""
    for cause, fit in fits.items():
        peers = [found[cause] for found in elsewhere if cause in found]
        shared = any(peer.low <= fit.high and fit.low <= peer.high for peer in peers)
        repeated = fit.witnesses > 1 or table.evidence.size > SMALL
        plain = _is_round(fit.low, fit.high) or _is_round(1 / fit.high, 1 / fit.low)
        if not (shared or repeated or plain):
            continue
        c = fit.value
        lacks = f"{'lacks' if c > 0 else 'has an extra'} {abs(c):.3g}"
        yield Finding(
            cause,
            {
                "scale": _factor(1 / c),
                "decay": f"{lacks} times the parameter: weight decay that differs from the loss's?",
                "offset": f"{lacks} in every entry: a term that differs from the loss's?",
                "l1": f"{lacks} times the parameter's sign: an L1 term unlike the loss's?",
            }[cause],
        )


def _is_round(low: float, high: float) -> bool:
    """Does the interval hold a number with so few digits that this is unlikely to be chance?"""
    grid = 10.0 ** math.ceil(math.log10(max(high - low, 1e-7 * abs(high)) * 100))
    return math.ceil(low / grid) <= math.floor(high / grid)


def _factor(claimed_over_true: float) -> str:
    size = abs(claimed_over_true)
    factor = max(size, 1 / size)
    digits = 2 if factor > 1.1 else -math.floor(math.log10(max(factor - 1, 1e-9)) + 0.01)
    shown = f"{factor:.{digits}f}" if factor < 1e6 else f"{factor:.3g}"
    if abs(factor - 2) < 0.01:
        guess = "the 2 from a square, or the loss's 1/2?"
    elif factor > 2 and abs(factor - round(factor)) < 0.01:
        guess = "a sum where the loss takes a mean?" if size > 1 else "a mean where it needs a sum?"
    else:
        guess = "a factor left out, or applied twice?"
    sign = ", with the wrong sign" if claimed_over_true < 0 else ""
    return f"is {shown} times too {'large' if size > 1 else 'small'}{sign}: {guess}"


def _partial(table: Table) -> Iterator[Finding]:
    """Some entries agree far more closely than the failures would allow by chance."""
    size = np.maximum(np.abs(table.claimed), np.abs(table.measured))
    gap = np.abs(table.claimed - table.measured)
    fails = np.array([p.excess > 1 for p in table.probes])
    sharpness = table.allowed / size / np.median((gap / size)[fails])
    telling = table.resolved & (sharpness < 0.1)
    if (telling & ~fails).sum() > 5 * sharpness[telling].sum():
        yield Finding("partial", describe_place(table.evidence))


def _describe(table: Table) -> str:
    """With no cause to name, say what the error looks like."""
    if not table.resolved.any():
        return "is not zero, but the loss has no slope there: does the loss use this array?"
    chosen = table.entries | (not table.resolved[table.entries].any())
    share = rms((table.claimed - table.measured)[chosen]) / rms(table.measured[chosen])
    ratios = (table.claimed / table.measured)[chosen & table.resolved]
    if share < 0.05:
        shown = f"{share:.1%}" if share > 0.001 else f"{share:.0e}"
        return f"is off by only {shown} of its size: a small term, or a slightly stale value?"
    if len(ratios) > 2 or len(table.g) == 1:
        for factors, size, guess in (
            (ratios, "large", "a factor left out, such as an activation's derivative?"),
            (1 / ratios, "small", "a factor too many, or one taken of the wrong variable?"),
        ):
            if 1 < factors.min() <= factors.max() < math.inf:
                span = " to ".join(
                    dict.fromkeys(f"{f:.3g}" for f in (factors.min(), factors.max()))
                )
                return f"is {span} times too {size}, with the right sign: {guess}"
    return f"is off by {share:.0%} of its size" if share < 10 else f"is {share:.2g} times too large"
