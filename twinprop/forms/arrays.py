"""Read any kind of array as NumPy's, and hand one back in its own kind."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from ..checker.problem import Array
from . import jax, torch, tree

FRAMEWORKS = (torch, jax)


def framework_of(value: object) -> ModuleType | None:
    return next((framework for framework in FRAMEWORKS if framework.owns(value)), None)


def as_array(value: Any) -> Array | None:
    """Return the numbers in a value, or None if it is something else."""
    if isinstance(value, (np.ndarray, np.generic, float, int)) or tree.is_table(value):
        array = np.asarray(value)
    elif framework := framework_of(value):
        array = framework.to_numpy(value)
    elif hasattr(value, "toarray"):  # a sparse matrix
        array = value.toarray()
    elif isinstance(value, list | tuple):  # rows that are arrays
        rows = [as_array(row) for row in value]
        if not rows or any(row is None or row.shape != np.shape(rows[0]) for row in rows):  # type: ignore[arg-type]
            return None
        array = np.array(rows)
    elif hasattr(value, "__array__"):
        array = np.asarray(value)
    else:
        return None
    return array if array.dtype.kind in "fiubc" else None


def as_floats(value: Any) -> Array | None:
    """Return a value's numbers only if they are real and not whole by type."""
    array = None if tree.parts(value) is not None else as_array(value)
    return array if array is not None and array.dtype.kind == "f" else None


def like(value: Any) -> Callable[[Array], Any]:
    """Return a function that turns an array into the same kind of thing as `value`."""
    if type(value) is np.ndarray:
        return np.asarray
    if isinstance(value, np.ndarray):
        return lambda array: array.view(type(value))
    if isinstance(value, np.generic):
        return lambda array: array[()]
    if framework := framework_of(value):
        return lambda array: framework.from_numpy(array, value)
    if isinstance(value, tuple):
        return lambda array: tuple(array.tolist())
    return lambda array: array.tolist() if isinstance(value, list | float | int) else array
