"""Small measures of arrays, and the random directions, that every part of the checker uses."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]
type Arrays = Mapping[str, Array]
type Vector = NDArray[np.float64]
type Index = NDArray[np.intp]

EPS = float(np.finfo(np.float64).eps)
EPS16 = float(np.finfo(np.float16).eps)
EPS32 = float(np.finfo(np.float32).eps)
POOL = 2**18  # This many random weights are drawn once, for all checks.


def eps_of(array: Array) -> float:
    """Return the relative size of one rounding in an array of floats."""
    return float(np.finfo(array.dtype).eps)


def fits_float32(values: ArrayLike) -> bool:
    """Could every one of these numbers have come out of float32 arithmetic?"""
    array = np.asarray(values, float)
    return bool((array.astype(np.float32) == array).all())


def norm(values: Array) -> float:
    """Return the Euclidean length, without overflow or underflow."""
    plain = math.sqrt(np.vdot(values, values))
    if 1e-15 < plain < 1e15:
        return plain
    top = float(np.abs(values).max(initial=0))
    return top * math.sqrt(np.square(values / top).sum()) if top else 0.0


def rms(values: Array) -> float:
    """Return the root mean square."""
    return norm(values) / math.sqrt(values.size or 1)


def typical_size(values: Array) -> float:
    """Return the size by which to nudge an array. Masks count as zero, and all zeros as 1."""
    if not math.isfinite(size := rms(values)):
        size = rms(np.nan_to_num(values, posinf=0, neginf=0))
    return size or 1.0


def differ(first: Array, second: Array, share: float | None = None) -> bool:
    """Do two arrays differ by more than this share of the first one's size?

    By default they must agree in half their digits, which rounding alone never spoils.
    """
    if first.shape != second.shape:
        return True
    if not (first != second).any():
        return False
    return rms(first - second) > (share or math.sqrt(eps_of(first))) * rms(first)


def signed(rng: np.random.Generator, size: int | tuple[int, ...]) -> Vector:
    """Draw weights of either sign: never near zero, and never equal, so errors cannot cancel."""
    u = np.asarray(rng.random(size) - 0.5)
    u += np.copysign(0.5, u)
    return u


def random_signs(count: int) -> Vector:
    """Return the same such weights each time. Drawing them would slow a small check."""
    return _pool()[:count] if count <= POOL else signed(np.random.default_rng(POOL), count)


@functools.cache
def _pool() -> Vector:
    return signed(np.random.default_rng(POOL), POOL)


def is_shaped_for(gradient: Array, array: Array) -> bool:
    """Has a gradient its array's shape? It may lack leading axes of one, which updates restore."""
    return (1,) * (array.ndim - gradient.ndim) + gradient.shape == array.shape
