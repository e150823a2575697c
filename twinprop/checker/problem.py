"""The one problem that every form of code is turned into."""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = Mapping[str, Array]
Vector = NDArray[np.float64]
Index = NDArray[np.intp]

EPS = float(np.finfo(np.float64).eps)
EPS32 = float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Problem:
    """A loss, its claimed gradient and a point. Entries that are not finite are held constant."""

    point: Arrays  # of float32 or float64
    loss: Callable[[Arrays], float | np.floating[Any]]
    gradient: Callable[[Arrays], Arrays]  # always called straight after `loss` at the same point
    gradient_calls: int = 1  # 0 where `loss` has already computed it
    keep_state: Callable[[], AbstractContextManager[object]] = nullcontext  # entered around calls
    rounding: Arrays | None = None  # a known uncertainty of the claimed entries
    single: bool = False  # whether the arithmetic is float32, though the point may not be
    may_be_unread: bool = True  # whether `loss` could be reading other arrays than it is given
    watched: tuple[Any, ...] = ()  # library functions whose values may help to find a line


def rms(values: Array) -> float:
    """The root mean square, without overflow or underflow."""
    return norm(values) / math.sqrt(values.size or 1)


def typical_size(values: Array) -> float:
    """The size by which to nudge an array: masks count as zero, and all zeros as 1."""
    return rms(np.nan_to_num(values, posinf=0, neginf=0)) or 1.0


def norm(values: Array) -> float:
    plain = math.sqrt(np.vdot(values, values))
    if 1e-15 < plain < 1e15:
        return plain
    top = float(np.abs(values).max(initial=0))
    return top and top * math.sqrt(np.square(values / top).sum())


def signed(rng: np.random.Generator, size: int | tuple[int, ...]) -> Vector:
    """Draw weights of either sign: never near zero, and never equal, so errors cannot cancel."""
    u = np.asarray(rng.random(size) - 0.5)
    u += np.copysign(0.5, u)
    return u


def is_shaped_for(gradient: Array, array: Array) -> bool:
    """Leading axes of one may be left out, as in db for a row b: any update puts them back."""
    return (1,) * (array.ndim - gradient.ndim) + gradient.shape == array.shape
