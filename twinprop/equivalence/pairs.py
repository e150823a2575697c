"""What goes into two twins, and what comes out of them, side by side."""

import copy
import functools
import operator
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..numerics import EPS32, Array, eps_of, fits_float32
from ..objects import pandas, tree
from ..objects.arrays import as_array, half_eps, like
from ..objects.signatures import Function, argument_names
from . import torch


@dataclass(frozen=True)
class Arguments:
    args: Sequence[object]
    kwargs: Mapping[str, object] = field(default_factory=dict)

    @functools.cached_property
    def leaves(self) -> dict[str, object]:
        return tree.leaves(self._tree(), "args")

    @functools.cached_property
    def numbers(self) -> dict[str, Array]:
        # A sparse matrix may be far too large to write out.
        dense = {name: leaf for name, leaf in self.leaves.items() if not hasattr(leaf, "toarray")}
        arrays = {name: as_array(leaf) for name, leaf in dense.items()}
        return {name: array for name, array in arrays.items() if array is not None}

    def eps(self, name: str) -> float:
        return _eps(self.leaves[name], self.numbers[name])

    def pass_to(self, function: Function) -> object:
        return function(*self.args, **self.kwargs)

    def copy(self) -> Arguments:
        memo = torch.copies(self.leaves.values())
        return Arguments(*copy.deepcopy((self.args, self.kwargs), memo))

    def with_numbers(self, new: Mapping[str, Array]) -> Arguments:
        """Return other arguments of the same kinds. An array given twice is still one array."""
        made = {id(self.leaves[n]): _like(self.leaves[n], a) for n, a in new.items()}
        built = tree.builder(self._tree())(made.get(id(v), v) for v in self.leaves.values())
        return Arguments(built["args"], built["kwargs"])

    def changed_in(self, used: Arguments) -> list[str]:
        """Name the numbers that a call has changed in its copy of these arguments."""
        now = Arguments(used.args, used.kwargs).numbers
        return [
            name
            for name, before in self.numbers.items()
            if name not in now or not np.array_equal(before, now[name], equal_nan=True)
        ]

    def as_result(self) -> object:
        """Return what stands for the result of a twin that works in place."""
        parts = (*self.args, *self.kwargs.values())
        return parts[0] if len(parts) == 1 else parts

    def label(self, name: str, function: Function) -> str:
        """Call a leaf what the function calls it: x, and not args[0]."""
        for n, own in enumerate(argument_names(function, len(self.args))):
            if name.startswith(f"args[{n}]"):
                return own + name.removeprefix(f"args[{n}]")
        return name.removeprefix("kwargs.")

    def _tree(self) -> object:
        # A tuple of plain numbers would be taken for one array.
        return {"args": deque(self.args), "kwargs": dict(self.kwargs)}


class Pair(NamedTuple):
    """One part of both results: two arrays, if both hold numbers."""

    first: object
    second: object
    eps: float = 0.0  # the size of one rounding in the coarser of them, or 0 for integers

    def are_alike(self) -> bool:
        a, b = self.first, self.second
        if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
            return False
        return a.shape == b.shape and a.size > 0

    def numbers(self) -> tuple[Array, Array]:
        a, b = np.asarray(self.first), np.asarray(self.second)
        dtype = np.result_type(a, b, float)
        return a.astype(dtype, copy=False), b.astype(dtype, copy=False)


def kept(result: object) -> object:
    """Copy a result's arrays, since a twin may write into the same buffer at its next call."""
    leaves = tree.leaves(result, "result").values()
    if any(isinstance(leaf, Iterator) for leaf in leaves):
        raise InputError("a twin returns an iterator, whose work is yet to be done: return a list")
    copies = (leaf.clone() if torch.owns(leaf) else copy.deepcopy(leaf) for leaf in leaves)
    return tree.builder(result)(copies)


def matched(first: object, second: object, name: str = "") -> Iterator[tuple[str, object, object]]:
    """Yield the parts of two results side by side. Lists of rows stand for their matrix."""
    ours, theirs = tree.contents(first), tree.contents(second)
    are_keyed = isinstance(first, dict) and isinstance(second, dict)
    if ours and theirs and (ours.keys() == theirs.keys() or not are_keyed):
        for key, other in (others := tree.paired(ours, theirs) or {}).items():
            yield from matched(ours[key], other, tree.part_name(first, key, name, "result"))
        if others:
            return
    name = name or "result"
    # An array may say more than its numbers do.
    if np.ma.isMaskedArray(first) or np.ma.isMaskedArray(second):
        masked = np.ma.asarray(first), np.ma.asarray(second)
        yield f"{name}.mask", np.ma.getmaskarray(masked[0]), np.ma.getmaskarray(masked[1])
        first, second = (array.filled(0) for array in masked)
    elif (columns := pandas.columns(first)) and (other_columns := pandas.columns(second)):
        yield f"{name}.columns", columns, other_columns
    yield name, first, second


def pair_of(first: object, second: object, arguments_eps: float) -> Pair:
    a, b = (np.empty(0) if _is_empty_list(part) else as_array(part) for part in (first, second))
    if a is None or b is None:
        return Pair(first, second)
    eps = max(_eps(first, a), _eps(second, b))
    # A float64 result may have passed through its arguments' float32.
    return Pair(a, b, eps and max(eps, min(arguments_eps, EPS32)))


def _is_empty_list(part: object) -> bool:
    return isinstance(part, list | tuple) and not part


def _like(old: object, array: Array) -> object:
    if pandas.owns(old):  # The sum keeps its labels.
        return operator.add(operator.mul(old, 0), array)
    return like(old, keep_half=True)(array)


def _eps(value: object, array: Array) -> float:
    """Return the size of one rounding. Digits that were added by widening float32 do not count."""
    if array.dtype.kind not in "fc":
        return 0.0
    if array.dtype == np.float64 and fits_float32(array):
        # Counts and simple fractions also fit float32, but they leave most of its digits unused.
        digits = np.frexp(array)[0] * 2**16
        if ((digits != digits.round()) & (array * 256 % 1 > 0)).any():
            return EPS32
    return max([eps_of(array), *map(half_eps, tree.leaves(value, "it").values())])
