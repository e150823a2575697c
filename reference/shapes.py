"""The check at the entrance of every loop nest, because numba checks no bounds."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def shapes[**P, R](**axes: str | dict[str, str]) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Hold each argument to its axes, given as one letter an axis.

    A letter stands for the same length wherever it appears, "1" is a length of one, "" is a
    plain number, and a dict gives the axes of each field of a NamedTuple.
    """

    def decorate(loops: Callable[..., R]) -> Callable[..., R]:
        signature = inspect.signature(loops)

        @functools.wraps(loops)
        def checked(*args: Any, **kwargs: Any) -> R:
            if kwargs or len(args) != len(axes):
                args = signature.bind(*args, **kwargs).args
            lengths = {"1": 1}
            pairs = zip(axes.items(), args, strict=True)
            return loops(*[_check(name, letters, arg, lengths) for (name, letters), arg in pairs])

        return checked

    return decorate


def _check(name: str, axes: str | dict[str, str], value: Any, lengths: dict[str, int]) -> Any:
    if isinstance(axes, dict):
        if getattr(value, "_fields", None) != tuple(axes):
            raise TypeError(f"{name} must be Parameters({', '.join(axes)})")
        for (field, letters), array in zip(axes.items(), value, strict=True):
            _check(f"{name}.{field}", letters, array, lengths)
        return value
    if not axes:
        if getattr(value, "ndim", 0):
            raise ValueError(f"{name} must be one number, not an array of shape {value.shape}")
        return float(value)
    if not isinstance(value, np.ndarray) or value.dtype != np.float64:
        found = getattr(value, "dtype", type(value).__name__)
        raise TypeError(f"{name} must be a float64 array, not {found}")
    if value.ndim != len(axes) or value.shape != tuple(
        map(lengths.setdefault, axes, value.shape, strict=False)
    ):
        wanted = ", ".join(str(lengths.get(letter, letter)) for letter in axes)
        raise ValueError(f"{name} has shape {value.shape}, but needs shape ({wanted})")
    return value
