"""Measure one pass at a few points: its update, and the slopes of all that could be its loss."""

import ast
import copy
import itertools
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from unittest import mock

import numpy as np

from ..numerics import EPS, Array, Arrays, Vector, norm, rms, signed, typical_size
from ..thresholds import APPROXIMATE, ASYMMETRY, CLEAR, DULL
from .losses import Loss, candidates, is_among, values_of
from .rules import Update
from .slots import Stack
from .values import Edits, Sum, Values, Watcher, are_equal, called, evaluated

POINTS = 4  # At a single point, any function of a lone output would fit at some rate.
LIVELINESS = (1, 0.2, 0.04, 0.008, 0.0016, 0)  # shares of a usual weight to add, in the order tried
SPREAD = 0.3  # Weights of a usual size are moved by up to this share of it.
MOST_UNITS = 0.9  # Saturation is measured at this quantile, so that a few units do not count.
UNSATURATED = 4  # Up to this argument, a sigmoid still has a slope worth checking.
STEP_POWER = 0.38  # The step is the rounding to this power: rather short, to cross few kinks.
LARGEST_RATE = 100
INEXACT = 0.3  # With weight decay or a guard, twice the rate may give this much more than 2 steps.
SMALL = 1e-3  # This is added to a value to see what it feeds.
SHORT = 1e-3  # No program clips a gradient of this length.
INVERSES: dict[str, Callable[[Array], Array]] = {
    "exp": np.log,
    "expit": np.log,
    "tanh": lambda h: 2 * np.arctanh(h),
}
RATE_NAME = re.compile(r"(?<![a-z])(lr|eta|mu)|rate|alpha|step|learn|epsilon", re.IGNORECASE)


class Writes:
    """The sums that write the new parameters, such as w -= rate * dw."""

    def __init__(self, update: Update, watcher: Watcher, point: Arrays) -> None:
        values = watcher.survey(update.step, {**update.wiped, **point})
        after = {name: update.step.arrays[name].read() for name in point}
        written = {name: array[array != point[name]] for name, array in after.items()}
        new = np.concatenate(list(written.values()))
        start = np.concatenate(list(point.values()), axis=None)
        self.sums: list[Sum] = []
        self.muted: dict[int, Any] = {}  # These edits leave the parameters as they are.
        self.repeated: set[str] = set()  # the arrays that take several steps in one pass
        for one, (left, right, result) in evaluated(watcher.sums, values).items():
            is_moved = (result != left) & (result != right)
            is_new = np.isin(result, new) & is_moved
            if is_new.any():
                self.sums.append(one)
                # The old side is the weight itself, or failing that, the nearer to the result.
                from_left, from_right = (
                    0.0 if side[is_new][0] in start else norm((result - side)[is_new])
                    for side in (left, right)
                )
                is_right_old = from_right < from_left
                old, change = (right, one.left) if is_right_old else (left, one.right)
                # `w += change` is always so, however large the change.
                if watcher.sites[one.result].is_update:
                    old, change = left, one.right
                if change is not None:
                    self.muted[change] = lambda value: 0 * value
                if np.isin(result[is_moved & ~is_new], old).any():
                    self.repeated |= {n for n, a in written.items() if np.isin(a, result).any()}


class Study:
    def __init__(self, update: Update, watcher: Watcher) -> None:
        self.update, self.watcher, self.step = update, watcher, update.step
        self.rng = np.random.default_rng(0)
        self.unclipped: Edits | None = None
        self.points = self._lively_points()
        self.point = self.points[0]
        self.writes = Writes(update, watcher, self.point)
        self.losses: list[Loss] = []

    def _lively_points(self) -> list[Arrays]:
        """Tiny weights hide faults, and zeros sit on kinks. Move off, but saturate nothing."""
        start = self.update.start
        limit = 2 * self._saturation(start)
        points: list[Arrays] = []
        for share in LIVELINESS:
            points = [{n: self._moved(a, share) for n, a in start.items()} for _ in range(POINTS)]
            with suppress(Exception):
                if all(self._saturation(point) <= limit for point in points):
                    break
        return points

    def _moved(self, array: Array, share: float) -> Array:
        usual = 1 / math.sqrt(max(4, *array.shape, 1))
        size = usual if rms(array) < 3 * DULL * usual else SPREAD * rms(array)
        moved = array + share * size * signed(self.rng, array.shape)
        return np.asarray(moved.astype(np.float32) if self.step.is_float32 else moved, float)

    def _saturation(self, point: Arrays) -> float:
        """Return how far out the furthest exp or tanh is, if that is beyond the usual."""
        values = self.watcher.survey(self.step, {**self.update.wiped, **point})
        if not all(np.isfinite(self.step.arrays[name].read()).all() for name in point):
            return math.inf
        found = [
            np.quantile(
                np.abs(inverse(np.concatenate(made, axis=None))), MOST_UNITS, method="lower"
            )
            for site, made in values.items()
            if (inverse := INVERSES.get(called(self.watcher.sites[site])))
        ]
        return float(np.nanmax([UNSATURATED, *found]))

    def measure(self) -> None:
        """Find the candidate losses, and their slopes along one direction an array a point."""
        here, there = (self._frozen(point) for point in self.points[:2])
        updates = {one.result for one in self.writes.sums}  # w - rate * dw is no error.
        losses = [c for c in candidates(self.watcher, here, there) if c.site not in updates]
        self.seen = here
        self.norms = self._norms(here, there)
        self.watcher.unhook_busy(but=self.writes.muted)
        wanted = set().union(*(loss.sites for loss in losses))
        step = self.step.eps**STEP_POWER
        self.directions = [
            {name: typical_size(a) * signed(self.rng, a.shape) for name, a in point.items()}
            for point in self.points
        ]
        self.counts: list[dict[int, int]] = []

        def at(point: Arrays, name: str, move: Array) -> Vector:
            values = self.values({**point, name: point[name] + move}, wanted)
            self.counts.append(self.watcher.counts)
            return values_of(losses, values)

        for name in self.point if losses else ():
            slopes = []
            for point, direction in zip(self.points, self.directions, strict=True):
                up, down = (at(point, name, sign * step * direction[name]) for sign in (1, -1))
                is_rounding = np.abs(up - down) < 4 * self.step.eps * np.abs(up)
                slopes.append(np.where(is_rounding, 0, up - down) / (2 * step))
            for loss, own in zip(losses, np.transpose(slopes), strict=True):
                loss.slopes[name] = own
        for loss, value in zip(losses, values_of(losses, here), strict=True):
            loss.value, slopes = value, list(loss.slopes.values())
            if np.isfinite(slopes).all() and np.any(slopes):
                self.losses.append(loss)
        self.sizes = self.along(self.points)

    def _frozen(self, point: Arrays) -> Values:
        return self.watcher.survey(self.step, {**self.update.wiped, **point}, self.writes.muted)

    def values(
        self,
        point: Arrays,
        wanted: set[int],
        last: tuple[int, int] | None = None,
        edits: Edits = frozendict(),
    ) -> Values:
        """Run the pass without its update, so that even a loss that comes later is at the point."""
        values = {**self.update.wiped, **point}
        return self.watcher.record(self.step, values, wanted, {**self.writes.muted, **edits}, last)

    def along(self, arrays: list[Arrays]) -> dict[str, Vector]:
        pairs = list(zip(arrays, self.directions, strict=True))
        return {
            name: np.array([np.vdot(a[name], d[name]) for a, d in pairs]) for name in self.point
        }

    def loss(self, loss: Loss, point: Arrays) -> float:
        counts = {counts[loss.site] for counts in self.counts}
        last = (loss.site, counts.pop()) if len(counts) == 1 else None
        return loss.compute(self.values(point, loss.sites, last))

    def claim(self, point: Arrays, edits: Edits = frozendict()) -> Arrays:
        with self._clipping():
            edits = {**(self.unclipped or {}), **edits}
            self.watcher.record(self.step, {**self.update.wiped, **point}, (), edits)
        return self.update.read_claim(point)

    def feeds_update(self, site: int, first: int = 0) -> bool:
        """A loss is a dead end. The outputs and the errors are not, whatever they fit."""
        count = itertools.count()
        try:
            edits = {site: lambda value: value + SMALL if next(count) >= first else value}
            nudged = self.claim(self.point, edits)
        except Exception:
            return True
        return not self._is_claim(nudged, self.point)

    def outgrows(self, loss: Loss, errors: list[Loss]) -> bool:
        """Does a number more than double when these errors do?

        A loss does, since it must flatten out at zero. An absolute error or a norm only doubles.
        """
        return self._growth(loss, [error.site for error in errors]) > 2 * (1 + APPROXIMATE)

    def _growth(self, loss: Loss, sites: list[int]) -> float:
        """Return by what a loss is multiplied when these values are doubled."""
        edits = dict.fromkeys(sites, lambda value: 2 * value)
        with suppress(Exception):
            scaled = loss.compute(self.values(self.point, loss.sites, edits=edits))
            return scaled / self.loss(loss, self.point)
        return 1.0

    def parts_among(self, losses: list[Loss]) -> set[Loss]:
        """Return the losses that are added up to make another."""
        wanted = set().union(*(loss.sites for loss in losses))

        def values(edits: Edits) -> Vector:
            return values_of(losses, self.values(self.point, wanted, edits=edits))

        plain, moved = values({}), np.zeros((len(losses), len(losses)), bool)
        for n, loss in enumerate(losses):
            with suppress(TypeError):  # A list of losses takes no such nudge.
                moved[n] = values({loss.site: lambda value: value + SMALL}) != plain
        # Two losses that feed one total, and do not feed each other, are parts of it.
        return {
            losses[m]
            for m, n in itertools.permutations(range(len(losses)), 2)
            if (moved[m] & moved[n]).any() and not (moved[m, n] or moved[n, m])
        }

    def _is_claim(self, claim: Arrays, point: Arrays) -> bool:
        """A claim is a small difference of parameters, so it has far fewer sound digits."""
        return are_equal(claim.values(), self.claim(point).values(), EPS**0.6)

    def is_cross_entropy(self, loss: Loss, implied: Loss | None) -> bool:
        """Is this number made from logarithms, and from the very outputs that the update uses?"""
        sites, scope = self.watcher.sites, self.watcher.sites[loss.site].scope
        flat = {site: np.concatenate(values, axis=None) for site, values in self.seen.items()}
        logs = [n for n in flat if called(sites[n]) == "log" and sites[n].scope is scope]
        results = {site: made for site, made in flat.items() if sites[site].role == "result"}
        chances = [np.exp(flat[log]) for log in logs]
        for site, made in results.items() if chances else ():
            if any(is_among(p, made) for p in chances) and self.feeds_update(site):
                return True
            # The update may start from the scores, where it should from their softmax.
            is_output = implied and implied.outputs is not None and is_among(implied.outputs, made)
            if is_output and abs(self._growth(loss, [site]) - 1) > APPROXIMATE:
                return True
        return False

    def without_clipping(self) -> Study:
        """Return a study of the same pass, in which no clipping acts on the claim."""
        other = copy.copy(self)
        # A gradient that is clipped to a length is compared with its norm, which now seems tiny.
        other.unclipped = dict.fromkeys(self.norms, lambda value: 0 * value + SHORT)
        return other

    def claims_otherwise(self, other: Study) -> bool:
        with suppress(Exception):
            return not all(self._is_claim(other.claim(point), point) for point in self.points)
        return False

    def _norms(self, here: Values, there: Values) -> list[int]:
        roots = [n for n in here if called(self.watcher.sites[n]) in ("norm", "sqrt")]
        moving = [n for n in roots if n in there and not np.array_equal(here[n][0], there[n][0])]
        return [n for n in moving if all(value.ndim == 0 for value in here[n])]

    @contextmanager
    def _clipping(self) -> Iterator[None]:
        clip = np.clip

        def lifted(array: Any, *bounds: Any, **more: Any) -> Any:
            low, high = [*bounds, more.get("a_min"), more.get("a_max")][:2]
            if isinstance(low, float | int) and isinstance(high, float | int) and low == -high:
                return np.positive(array, out=more.get("out", [*bounds, None, None, None][2]))
            return clip(array, *bounds, **more)

        with mock.patch.object(np, "clip", clip if self.unclipped is None else lifted):
            yield

    def asymmetry(self, rates: dict[str, float]) -> float:
        """Return how far u.Jv is from v.Ju, if it clearly is. J is the update's Jacobian.

        The Jacobian of a gradient is a Hessian, which is symmetric. So this needs no loss.
        """

        def turn(u: Arrays, v: Arrays, step: float) -> float:
            up, down = (
                self.claim({name: a + sign * step * v[name] for name, a in self.point.items()})
                for sign in (1, -1)
            )
            return sum(float(np.vdot(u[n], up[n] - down[n])) / rates[n] for n in u) / (2 * step)

        step = self.step.eps ** (1 / 3)
        for u, v in zip(self.directions, self.directions[1:], strict=False):
            # A step across a kink spoils one estimate, and then the others disagree with it.
            turns = np.array([(turn(u, v, h), turn(v, u, h)) for h in (step, step / 3, step / 10)])
            gap, size = abs(turns[0, 0] - turns[0, 1]), np.abs(turns[0]).max()
            if gap > max(CLEAR * np.ptp(turns, axis=0).sum(), ASYMMETRY * size):
                return float(gap / size)
        return 0.0

    def settings(self) -> dict[str, float]:
        """Find each array's rate: a number of the program's that doubles the array's step."""
        step, found = self.step, dict[str, float]()
        numbers = [s for s in step.slots if s.start.ndim == 0 and 0 < s.start < LARGEST_RATE]
        numbers = [s for s in numbers if not isinstance(s.held, int) and RATE_NAME.search(s.name)]
        plain = step.after({**self.update.wiped, **self.point}, self.point)
        for slot in numbers[: 2 * len(self.point) + 4]:
            with suppress(Exception), step.also(Stack([slot])) as setting:
                values = {**self.update.wiped, **self.point, setting: 2 * slot.start}
                doubled = step.after(values, self.point)
                for name, start in self.point.items():
                    ratio = norm(doubled[name] - start) / (norm(plain[name] - start) or math.nan)
                    if abs(ratio - 2) < INEXACT:
                        found.setdefault(name, float(slot.start))
        return found

    def literals(self) -> set[frozenset[float]]:
        """Return the constants in each update, such as the 0.1 of w -= 0.1 * dw."""
        statements = (self.watcher.sites[one.result].statement for one in self.writes.sums)
        return {
            frozenset(
                node.value
                for node in ast.walk(statement)
                if isinstance(node, ast.Constant) and isinstance(node.value, float)
            )
            for statement in statements
        }
