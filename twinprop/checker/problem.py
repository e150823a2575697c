"""The one problem that every form of code is turned into."""

from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType

import numpy as np

from ..numerics import Arrays


@dataclass(frozen=True)
class Problem:
    """A loss, its claimed gradient and a point. Entries that are not finite are held constant."""

    point: Arrays  # of float32 or float64
    loss: Callable[[Arrays], float | np.floating]
    gradient: Callable[[Arrays], Arrays]
    rounding: Callable[[Arrays], Arrays] | None = None  # the claim's known uncertainty at a point
    is_float32: bool = False  # whether the arithmetic is, though the point may not be
    may_be_unread: bool = True  # whether `loss` could be reading other arrays than it is given
    needs_loss_first: bool = True  # whether `gradient` may read what `loss` has just left behind
    is_scale_known: bool = True  # or else the claim may be any positive multiple of the gradient
    watched: tuple[FunctionType, ...] = ()  # library functions whose values help to find a line
