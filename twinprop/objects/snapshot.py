"""Save everything that some objects can reach, and put back whatever has changed since."""

import array as stdlib_array
import functools
import math
import mmap
import operator
import random
from collections.abc import Callable, Container, MutableMapping, MutableSequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..numerics import Array
from . import pandas, torch
from .parts import Holder, Parts, copied
from .walk import walk

ROOM = 2**24  # A check begins by copying at most this many bytes of the user's arrays.
LONG = 10**5  # items of a list
SMALL = 2**17  # Up to this many bytes, a copy is the quickest way to compare.

type Undo = Callable[[], object]


class Snapshot:
    """The state of all that the `roots` reach, and of the global random generators.

    Arrays are copied, the nearest first, as long as they fit in `room` bytes. Those that do not
    are made read-only until `release`, so a large data set costs nothing and still cannot change.
    The objects whose ids are in `skip` are not looked into.
    """

    def __init__(self, *roots: object, room: float = math.inf, skip: Container[int] = ()) -> None:
        self.objects: list[object] = []
        self.locked: list[Array] = []
        self._undos: list[Undo] = []
        self._holders: list[tuple[Holder, Holder]] = []  # each with its copy
        roots = (*roots, *_global_generators())
        for _, node, holders, copies in walk(roots, lambda node: id(node) in skip):
            self.objects.append(node)
            for holder, before in zip(holders, copies, strict=True):
                if before is not holder:  # A tuple is its own copy, since it cannot change.
                    self._holders.append((holder, before))
            if not isinstance(node, np.ndarray):
                if undo := _saved_state(node):
                    self._undos.append(undo)
            elif (array := memory_of(node)).flags.writeable:
                if array.nbytes > room and array is node and _can_unlock(array):
                    self.locked.append(array)
                else:
                    room -= array.nbytes
                    self._undos.append(_saved_array(array))

    def lock(self) -> None:
        for array in self.locked:
            array.flags.writeable = False

    def release(self) -> None:
        # A view can become writable only after the array that it looks into.
        for array in sorted(self.locked, key=_depth):
            array.flags.writeable = True

    def restore(self) -> None:
        """Put back what has changed, and write to nothing else. This may be done many times."""
        for undo in self._undos:
            undo()
        # These come last, because a tensor takes back its gradient only if their types agree.
        for holder, before in self._holders:
            _refill(holder, before)


def memory_of(array: Array) -> Array:
    """Return the array itself, or the one behind it if it was made with as_strided.

    Such a view may overlap itself, or even reach past its memory, so it is never written to.
    """
    behind = getattr(_owner(array), "base", None)
    return memory_of(behind) if isinstance(behind, np.ndarray) else array


def is_plain_memory(array: Array) -> bool:
    """Is it neither such a view nor a mapped file, which a nudge would change on disk?"""
    return memory_of(array) is array and not isinstance(_owner(array), mmap.mmap)


def _owner(array: object) -> object:
    """Return whatever lends an array its memory, or None if NumPy does."""
    return _owner(array.base) if isinstance(array, np.ndarray) else array


def is_generator(value: object) -> bool:
    kinds = (np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random)
    return isinstance(value, kinds) or torch.is_generator(value)


def _global_generators() -> list[object]:
    # Each of these two functions is a method of its module's hidden generator.
    return [random.random, np.random.random, *torch.global_generators()]


def _refill(holder: Holder, before: Holder) -> None:
    if type(before) is list:
        if not (_is_same_text(holder, before) or _are_same(holder, before)):
            holder.clear()
            holder.extend(before)
        return
    now = copied(holder)
    is_same = _are_same(now.values(), before.values()) and _are_same(now, before)
    if not is_same and isinstance(holder, MutableMapping):  # A read-only view takes no writes.
        _refill_mapping(holder, now, before)


def _is_same_text(now: Holder, before: list[object]) -> bool:
    """A corpus is a long list of words or their numbers, and == compares it far faster."""
    if len(before) > LONG and type(before[0]) in (int, str):
        with suppress(ValueError, RuntimeError):  # An array among them has no truth value.
            return type(now) is list and now == before
    return False


def _are_same(now: Holder, before: Holder) -> bool:
    return len(now) == len(before) and all(map(operator.is_, now, before, strict=True))


def _refill_mapping(holder: Holder, now: Parts, before: Parts) -> None:
    for key in now.keys() - before.keys():
        del holder[key]
    for key, value in before.items():
        if key not in now or now[key] is not value:
            holder[key] = value
    if isinstance(holder, dict) and list(holder) != list(before):
        for key in before:  # Putting each key back at the end restores their order.
            holder[key] = holder.pop(key)


def _saved_array(array: Array) -> Undo:
    before = np.array(array)

    def restore() -> None:
        if array.shape != before.shape:
            array.resize(before.shape, refcheck=False)
        if not _have_same_bits(np.asarray(array), before):
            if not array.flags.writeable:
                array.flags.writeable = True
            np.copyto(np.asarray(array), before)

    return restore


def _have_same_bits(first: Array, second: Array) -> bool:
    """Bits are compared, because NaN is not equal to itself. A view as integers spares a copy."""
    if first.nbytes > SMALL and first.dtype.kind in "fiu" and first.itemsize <= 8:
        return not (first.view(f"u{first.itemsize}") != second.view(f"u{first.itemsize}")).any()
    return first.tobytes() == second.tobytes()


@functools.singledispatch
def _saved_state(node: object) -> Undo | None:
    """Save what an object keeps apart from its parts, such as a generator's position."""
    return pandas.saved(node) if pandas.owns(node) else torch.saved(node)


@_saved_state.register
def _saved_generator(node: np.random.Generator) -> Undo:
    return _saved_bits(node.bit_generator)


@_saved_state.register
def _saved_bits(node: np.random.BitGenerator) -> Undo:
    return functools.partial(setattr, node, "state", node.state)


@_saved_state.register
def _saved_legacy_generator(node: np.random.RandomState) -> Undo:
    state: Any = node.get_state(legacy=False)
    if "key" in state["state"]:  # NumPy reads the key number by number, which a list makes quick.
        state["state"]["key"] = state["state"]["key"].tolist()
    return functools.partial(node.set_state, state)


@_saved_state.register
def _saved_python_generator(node: random.Random) -> Undo | None:
    has_state = not isinstance(node, random.SystemRandom)
    return functools.partial(node.setstate, node.getstate()) if has_state else None


@_saved_state.register(set)
def _saved_set(node: set[object]) -> Undo:
    members = set(node)
    return lambda: node.symmetric_difference_update(node ^ members)


@_saved_state.register(bytearray)
@_saved_state.register(stdlib_array.array)
def _saved_buffer(node: MutableSequence[object]) -> Undo:
    return functools.partial(operator.setitem, node, slice(None), node[:])


def _can_unlock(array: Array) -> bool:
    """NumPy refuses to set the flag on some arrays, such as those that borrow a tensor's memory."""
    try:
        array.flags.writeable = True
    except ValueError:
        return False
    return True


def _depth(array: Array) -> int:
    return 1 + _depth(array.base) if isinstance(array.base, np.ndarray) else 0
