"""The slope of a function of one number at zero, with an error bar. Nothing here sees an array."""

from collections.abc import Callable

Line = Callable[[float], float]  # NaN outside its domain
