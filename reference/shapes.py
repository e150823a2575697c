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
            passed = []
            for (name, letters), value in zip(axes.items(), args, strict=True):
                if isinstance(letters, dict):
                    _check_fields(name, letters, value, lengths)
                elif letters:
                    _check_array(name, letters, value, lengths)
                else:
                    value = _number(name, value)
                passed.append(value)
            return loops(*passed)

        return checked

    return decorate


def require_float64(name: str, value: object) -> None:
    if not isinstance(value, np.ndarray) or value.dtype != np.float64:
        found = getattr(value, "dtype", type(value).__name__)
        raise TypeError(f"{name} must be a float64 array, not {found}")


def _check_fields(name: str, axes: dict[str, str], value: Any, lengths: dict[str, int]) -> None:
    if getattr(value, "_fields", None) != tuple(axes):
        raise TypeError(f"{name} must be Parameters({', '.join(axes)})")
    for (field, letters), array in zip(axes.items(), value, strict=True):
        _check_array(f"{name}.{field}", letters, array, lengths)


def _check_array(name: str, letters: str, array: Array, lengths: dict[str, int]) -> None:
    """The first array with a letter records its length in `lengths`, and later ones must match."""
    require_float64(name, array)
    fits = array.ndim == len(letters)
    if fits:
        for letter, length in zip(letters, array.shape, strict=True):
            if letter not in lengths:
                lengths[letter] = length
            elif lengths[letter] != length:
                fits = False
    if not fits:
        wanted = ", ".join(str(lengths.get(letter, letter)) for letter in letters)
        raise ValueError(f"{name} has shape {array.shape}, but needs shape ({wanted})")


def _number(name: str, value: Any) -> float:
    """Return a float, so that numba does not compile the loops again for an int."""
    if getattr(value, "ndim", 0):
        raise ValueError(f"{name} must be one number, not an array of shape {value.shape}")
    return float(value)
