"""Do two functions give the same results, as far as their own rounding can tell?

A slip makes the twins' difference a smooth function of their arguments. Rounding makes it noise.
So the arguments are moved a little, and what is left of the difference's fourth differences is
how far rounding alone can set the twins apart.
"""

import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..differences.noise import FOURTH, POINTS
from ..numerics import EPS, Array, signed
from ..objects import tree
from ..objects.arrays import as_array, as_floats, like
from ..objects.signatures import Function
from ..report.values import ArrayReport, Cause, Finding
from ..thresholds import APPROXIMATE, CLEAR, LONG_SUM, RESOLVED, TWIN_LEAST, TWIN_ROUNDINGS
from .patterns import Labels, judge_pair

# Shares by which the arguments move, so that each of these is rounded afresh: float64, float32,
# and a long running sum in float32.
FLOAT64_MOVE, FLOAT32_MOVE, LONG_MOVE = 2.0**-32, 2.0**-15, 2.0**-8
RANDOM = Finding(
    Cause.RANDOM, "changes from call to call: is it random, or is something not reset?"
)

Pairs = dict[str, tuple[Any, Any]]


class Twins(NamedTuple):
    first: Function
    second: Function
    tolerance: float = 0.0  # a gap to accept, as a share of each array's largest entry
    labels: Labels = ("the first", "the second")

    def call(self, function: Function, args: Sequence[object]) -> object:
        """Each call gets its own arguments. One that returns nothing is judged by them."""
        given = copy.deepcopy(args)
        result = function(*given)
        return copy.deepcopy(given if result is None else result)

    def pairs(self, args: Sequence[object]) -> Pairs:
        return dict(_paired(self.call(self.first, args), self.call(self.second, args), ""))

    def compare(self, args: Sequence[object]) -> dict[str, ArrayReport]:
        """Report on each array of the results. Exceptions at `args` themselves reach the caller."""
        with np.errstate(all="ignore"):
            pairs, again = self.pairs(args), self.pairs(args)
            floats = {name: pair for name, pair in pairs.items() if _are_floats(*pair)}
            allowed = {name: self._least(*pair) for name, pair in floats.items()}

            def within(name: str, pair: tuple[Array, Array]) -> bool:
                a, b = pair
                return bool(((np.abs(a - b) <= allowed[name]) | (a == b) | np.isnan(a - b)).all())

            noisy = {name for name, pair in floats.items() if not within(name, pair)}
            for move in (FLOAT64_MOVE, FLOAT32_MOVE, LONG_MOVE):
                left = {
                    n: floats[n]
                    for n in noisy
                    if not within(n, floats[n]) and _may_round(*floats[n], move)
                }
                for name, rounding in self._rounding(args, move, left).items():
                    allowed[name] = np.fmax(allowed[name], rounding)

            reports = {}
            for name, (a, b) in pairs.items():
                reports[name] = judge_pair(name, a, b, allowed.get(name), self.labels)
                # Threads that add in another order are only more rounding.
                for old, new in zip((a, b), again.get(name, (None, None)), strict=True):
                    if not _is_repeated(old, new, allowed.get(name, 0.0)):
                        reports[name] = ArrayReport(
                            name, reports[name].shape, "inconclusive", *RANDOM
                        )
        return reports

    def _least(self, a: Array, b: Array) -> Array:
        size = np.nan_to_num(np.maximum(np.abs(a), np.abs(b)), posinf=0).astype(float)
        return np.asarray(TWIN_LEAST * _eps(a, b) * size + self.tolerance * size.max(initial=0))

    def _rounding(self, args: Sequence[object], move: float, pairs: Pairs) -> dict[str, Array]:
        """Return the gap that rounding explains in each entry, from moves of this size."""
        if not pairs:
            return {}
        leaves, build, rng = tree.leaves(args, "args"), tree.builder(args), np.random.default_rng(0)
        arrays = {
            name: a
            for name, leaf in leaves.items()
            if (a := as_floats(leaf)) is not None or (a := _complex(leaf)) is not None
        }
        # Whole numbers may be labels or counts, so they move only if nothing else can.
        arrays = {n: a for n, a in arrays.items() if (a != np.round(a)).any()} or arrays
        shares = {name: move * signed(rng, a.shape) for name, a in arrays.items()}
        gaps: dict[str, list[Array]] = {name: [] for name in pairs}
        try:
            for t in POINTS if arrays else ():
                moved = {
                    n: like(leaves[n])(np.asarray(a * (1 + t * shares[n]), a.dtype))
                    for n, a in arrays.items()
                }
                found = self.pairs(build(iter((leaves | moved).values())))
                for name, (a, _) in pairs.items():
                    gaps[name].append(np.subtract(*found[name]).reshape(a.shape))
        except Exception:  # The moves have left the domain.
            arrays = {}
        if not arrays:  # Nothing can be measured, so allow what a long sum may lose.
            return {
                n: np.full(a.shape, LONG_SUM * _eps(a, b) * np.abs(a).max())
                for n, (a, b) in pairs.items()
            }
        return {name: _explained(gaps[name], *pair, move) for name, pair in pairs.items()}


def _explained(gaps: list[Array], a: Array, b: Array, move: float) -> Array:
    # One residual at a time, since each is as large as the result.
    residuals = (sum(c * gap for c, gap in zip(row, gaps, strict=True) if c) for row in FOURTH)
    noise = np.nan_to_num(np.sqrt(sum(np.abs(r) ** 2 for r in residuals) / len(FOURTH)), posinf=0)
    # Twelve values may by luck put one entry's noise far too low, but not most entries'.
    allowed = TWIN_ROUNDINGS * np.maximum(noise, np.minimum(np.median(noise), CLEAR * noise))
    size = np.nan_to_num(np.abs(a), posinf=0).max()
    if move == LONG_MOVE:  # Such long moves may cross jumps, which are no rounding.
        return np.asarray(np.minimum(allowed, APPROXIMATE * size))
    # Equal terms round the same way every time, and that adds up only at the point itself.
    biased = (
        functools.reduce(np.maximum, map(np.abs, gaps)) <= allowed + TWIN_LEAST * _eps(a, b) * size
    )
    biased &= np.abs(a - b) <= min(LONG_SUM**2 * _eps(a, b), APPROXIMATE) * np.abs(a)
    return np.asarray(np.where(biased, np.maximum(allowed, 2 * np.abs(a - b)), allowed))


def _may_round(a: Array, b: Array, move: float) -> bool:
    """Is it worth looking for rounding with moves of this size?"""
    is_float32 = _eps(a, b) > EPS
    is_slight = np.nanmax(np.abs(a - b)) < RESOLVED * np.nanmax(np.abs(a))
    if move == FLOAT64_MOVE:
        return not is_float32
    if move == FLOAT32_MOVE:  # A slight gap in float64 may come from float32 inside.
        return is_float32 or bool(is_slight)
    return is_float32 and bool(is_slight)


def _eps(a: Array, b: Array) -> float:
    return max(float(np.finfo(x.dtype).eps) for x in (a, b) if x.dtype.kind in "fc")


def _complex(value: object) -> Array | None:
    return value if isinstance(value, np.ndarray) and value.dtype.kind == "c" else None


def _are_floats(a: object, b: object) -> bool:
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return False
    return a.shape == b.shape and a.size > 0 and bool({a.dtype.kind, b.dtype.kind} & {"f", "c"})


def _is_repeated(old: object, new: object, allowed: Array | float) -> bool:
    if not isinstance(old, np.ndarray):
        return True
    if not isinstance(new, np.ndarray) or old.shape != new.shape:
        return False
    if old.dtype.kind not in "fc":
        return np.array_equal(old, new)
    reordered = LONG_SUM * _eps(old, old) * np.nan_to_num(np.abs(old), posinf=0).max(initial=0)
    return not (np.abs(old - new) > np.maximum(allowed, reordered)).any()


def _paired(
    first: object, second: object, name: str
) -> Iterator[tuple[str, tuple[object, object]]]:
    """Yield the leaves of two results side by side. Lists of rows stand for their matrix."""
    ours, theirs = tree.contents(first), tree.contents(second)
    are_keyed = isinstance(first, dict) and isinstance(second, dict)
    if ours and theirs and (ours.keys() == theirs.keys() or not are_keyed):
        for key, other in (others := tree.paired(ours, theirs) or {}).items():
            yield from _paired(ours[key], other, tree.part_name(first, key, name, "result"))
        if others:
            return
    a, b = as_array(first), as_array(second)
    yield name or "result", (first, second) if a is None or b is None else (a, b)
