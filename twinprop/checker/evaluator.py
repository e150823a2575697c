"""Evaluate a problem near its point. All the arrays are seen as one flat vector."""

import functools
import math

import numpy as np

from ..differences import Line
from ..numerics import EPS, EPS32, Array, Arrays, Index, Vector, rms
from .problem import Problem


class Evaluator:
    """Gives each call fresh arrays, and takes a failure away from the point as NaN."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.spans: dict[str, slice] = {}
        stop = 0
        for name, array in problem.point.items():
            self.spans[name] = slice(stop, stop := stop + array.size)
        arrays = problem.point.items()
        self._cuts = [(name, self.spans[name], array.shape) for name, array in arrays]
        self._converted = [n for n, a in arrays if a.itemsize < 8 or not a.flags.c_contiguous]
        self._point = self.flatten(problem.point)
        # An entry of -inf is a mask, which no finite step moves.
        self.held = np.flatnonzero(~np.isfinite(self._point))
        self.x = np.nan_to_num(self._point, posinf=0, neginf=0) if self.held.size else self._point
        self.is_float32 = problem.is_float32 or any(a.dtype == np.float32 for _, a in arrays)

    @functools.cached_property
    def scale(self) -> Vector:
        """An entry's scale is its own size, unless that is small beside its array's."""
        scale = np.abs(self.x)
        for span in self.spans.values():
            np.maximum(scale[span], rms(self.x[span]) or 1.0, out=scale[span])
        return scale

    @property
    def eps(self) -> float:
        return EPS32 if self.is_float32 else EPS

    def flatten(self, arrays: Arrays) -> Vector:
        """Join one array for each of the point's. One of another size becomes NaN."""
        flat = np.empty(sum(array.size for array in self.problem.point.values()))
        for name, span in self.spans.items():
            fits = arrays[name].size == span.stop - span.start
            flat[span] = np.asarray(arrays[name]).ravel() if fits else np.nan
        return flat

    def loss(self, move: Vector | float = 0.0) -> float:
        """Return the loss at the point plus `move`. Exceptions reach the caller."""
        return self._loss(self._point + move)

    def evaluate(self, move: Vector | float = 0.0) -> tuple[float, dict[str, Array]]:
        """Return the loss and a copy of the claimed gradient. Exceptions reach the caller."""
        return self.loss(move), self._gradient(move)

    def claim(self) -> dict[str, Array]:
        """Return the same gradient at the point, without the loss if that can be spared."""
        return self.evaluate()[1] if self.problem.needs_loss_first else self._gradient(0.0)

    def loss_near(self, move: Vector) -> float:
        return self._loss_or_nan(self._point + move)

    def loss_at(self, x: Vector) -> float:
        """Return the loss at another point, which a move from a huge one would miss by rounding."""
        flat = x.copy()
        flat[self.held] = self._point[self.held]
        return self._loss_or_nan(flat)

    def gradient_near(self, move: Vector) -> Vector:
        try:
            return self.flatten(self.evaluate(move)[1])
        except Exception:
            return np.full(len(move), np.nan)

    def move(self, at: Index | slice, weights: Vector) -> Vector:
        """Return the move in which the entries `at` change by `weights`."""
        if len(weights) == len(self.x):
            return weights
        move = np.zeros(len(self.x))
        move[at] = weights
        return move

    def line(self, direction: Vector) -> Line:
        """Return the loss as a function of the distance along a direction."""

        def loss(t: float) -> float:
            moved = direction * t
            moved += self._point
            return self._loss_or_nan(moved)

        return loss

    def _gradient(self, move: Vector | float) -> dict[str, Array]:
        claimed = self.problem.gradient(self._arrays(self._point + move))
        return {name: np.array(claimed[name]) for name in self.spans}

    def _loss_or_nan(self, flat: Vector) -> float:
        try:
            return self._loss(flat)
        except Exception:  # However the loss fails, this is outside its domain.
            return math.nan

    def _loss(self, flat: Vector) -> float:
        value = self.problem.loss(self._arrays(flat))
        self.is_float32 = self.is_float32 or isinstance(value, np.float32)
        return float(value)

    def _arrays(self, flat: Vector) -> dict[str, Array]:
        """Cut a fresh vector into arrays with the point's shapes, dtypes and layouts."""
        arrays = {name: flat[span].reshape(shape) for name, span, shape in self._cuts}
        for name in self._converted:
            view, arrays[name] = arrays[name], np.empty_like(self.problem.point[name])
            arrays[name][...] = view
        return arrays
