"""What each framework's file hands to check_autodiff, in NumPy's terms."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..errors import InputError
from ..numerics import Array, Arrays, signed
from ..report.values import ArrayReport


@dataclass
class Derivatives:
    """Complex numbers are pairs of real ones here, along a last axis."""

    point: Arrays
    forward: Callable[[Arrays], Sequence[Array]]
    backward: Callable[[Arrays, Sequence[Array]], Arrays]
    second: Callable[[], Derivatives]  # the same for the backward pass itself
    tangent: Callable[[Arrays, Arrays], Sequence[Array]] | None = None  # a forward-mode rule
    without_tangent: Collection[str] = ()  # the arrays that such a rule cannot be given
    notes: list[str] = field(default_factory=list)
    faults: list[ArrayReport] = field(default_factory=list)  # found without differences


def as_pairs(array: Array) -> Array:
    return np.stack([array.real, array.imag], axis=-1) if array.dtype.kind == "c" else array


def named_upstream(outputs: Sequence[Array]) -> Arrays:
    """Draw the upstream gradient, which is one more input of the backward pass at order 2."""
    rng = np.random.default_rng(1)
    return {f"upstream[{n}]": signed(rng, o.shape).astype(o.dtype) for n, o in enumerate(outputs)}


def require_precision(name: str, dtype: object) -> None:
    kind = str(dtype).rpartition(".")[2]
    if kind not in ("float16", "bfloat16", "float32", "float64", "complex64", "complex128"):
        raise InputError(f"{name} has dtype {kind}: check it in float32 or float64")


def require_some(names: Sequence[str]) -> None:
    if not names:
        raise InputError("no argument is a floating-point tensor with a gradient")
