"""Read any kind of array as NumPy's, and hand one back in its own kind."""

from collections.abc import Callable

import numpy as np

from ..numerics import Array, eps_of
from . import jax, torch, tree


def as_array(value: object) -> Array | None:
    """Return the numbers in a value, or None if it is something else."""
    array: Array | None
    if isinstance(value, (np.ndarray, np.generic, float, int)) or tree.is_table(value):
        array = np.asarray(value)
    elif torch.owns(value):
        array = torch.to_numpy(value)
    elif jax.owns(value):
        array = jax.to_numpy(value)
    elif isinstance(value, (list, tuple)):
        array = _stacked([as_array(row) for row in value])
    elif to_dense := getattr(type(value), "toarray", None):  # SciPy's sparse matrices have this.
        array = to_dense(value)
    else:
        array = np.asarray(value) if hasattr(type(value), "__array__") else None
    return array if array is not None and array.dtype.kind in "fiubc" else None


def _stacked(rows: list[Array | None]) -> Array | None:
    shapes = {None if row is None else row.shape for row in rows}
    return np.array(rows) if len(shapes) == 1 and None not in shapes else None


def as_floats(value: object) -> Array | None:
    """Return a leaf's numbers only if they are real and not whole by type."""
    array = None if tree.contents(value) is not None else as_array(value)
    return array if array is not None and array.dtype.kind == "f" else None


def half_eps(value: object) -> float:
    """Return the size of one rounding if the value is in half precision, and otherwise 0."""
    if isinstance(value, (np.ndarray, np.generic)):
        return eps_of(np.asarray(value)) if value.dtype == np.float16 else 0.0
    if torch.owns(value):
        return torch.half_eps(value)
    return jax.half_eps(value) if jax.owns(value) else 0.0


def like(value: object, keep_half: bool = False) -> Callable[[Array], object]:
    """Return a function that turns an array into the same kind of thing as `value`.

    The array keeps its own precision, unless `keep_half` asks for the value's half precision.
    """
    as_half = keep_half and half_eps(value) > 0
    if type(value) is np.ndarray and not as_half:
        return np.asarray
    if torch.owns(value):
        return lambda array: torch.from_numpy(array, value, as_half)
    if jax.owns(value):
        return lambda array: jax.from_numpy(array, value, as_half)
    if as_half:
        return lambda array: like(value)(array.astype(np.float16))
    if isinstance(value, np.ndarray):
        return lambda array: array.view(type(value))
    if isinstance(value, np.generic):
        return lambda array: array[()]
    if isinstance(value, tuple):
        return lambda array: tuple(array.tolist())
    return lambda array: array.tolist() if isinstance(value, (list, float, int)) else array
