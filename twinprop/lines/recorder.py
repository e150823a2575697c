"""Watch the values that hooked code computes, and nudge chosen ones."""

import copy
import math
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ..numerics import Array
from ..objects.arrays import as_floats, like
from ..objects.origin import class_origin
from .sites import Site

type Key = tuple[int, int]  # a site's number, and how often it had run before
type Names = dict[str, object]  # the variables that a line can see
type Replacement = Callable[[Names, object], object]  # gives the value to use in a site's place
ENTRIES_A_VALUE = 500  # NumPy computes this many entries in the time that our hook takes.
MOST_VALUES, MOST_BYTES = 60_000, 2**29  # in one run


class TooLarge(BaseException):
    """Not an Exception, so that the user's code cannot swallow it."""


class Exhausted(BaseException):
    """Ends a search that has used up its work, or an edited loop that would never end."""


@dataclass(eq=False)
class Event:
    """One value, at one site."""

    key: Key
    site: Site
    value: Array
    time: int
    is_float: bool  # or else it was a mask or whole numbers, which have no gradient

    @cached_property
    def content(self) -> int:
        """Equal values have the same content, whatever their shape."""
        return hash(self.value.tobytes())


class Recorder:
    def __init__(self) -> None:
        self.sites: list[Site] = []
        self.counts: Counter[int] = Counter()  # how often each site ran in the last run
        self._thread = threading.get_ident()
        self._nudges: Mapping[Key, Array] = {}
        self._replacements: Mapping[int, Replacement] = {}
        self._events: list[Event] | None = None
        self._bytes = 0
        self._copies: WeakValueDictionary[object, Array] = WeakValueDictionary()
        self._work_left = math.inf

    @contextmanager
    def allowing(self, work: float) -> Iterator[None]:
        """Leave the block once this many values have been computed in it."""
        self._work_left = work
        try:
            with suppress(Exhausted):
                yield
        finally:
            self._work_left = math.inf

    def spend(self, work: int) -> None:
        self._work_left -= work
        if self._work_left < 0:
            raise Exhausted

    def run[T](
        self,
        call: Callable[[], T],
        nudges: Mapping[Key, Array],
        replacements: Mapping[int, Replacement] = frozendict(),
    ) -> T:
        """Make a call in which some values are nudged, and others replaced."""
        self.counts, self._nudges, self._replacements = Counter(), nudges, replacements
        return call()

    def record[T](
        self,
        call: Callable[[], T],
        nudges: Mapping[Key, Array],
        replacements: Mapping[int, Replacement] = frozendict(),
    ) -> tuple[T, list[Event]]:
        self._events, self._bytes = [], 0
        try:
            return self.run(call, nudges, replacements), self._events
        finally:
            self._events = None

    def see(self, number: int, value: object) -> object:
        """The hook. It returns the value that the user's code goes on with."""
        if threading.get_ident() != self._thread:  # Another thread may be using the same function.
            return value
        key = number, self.counts[number]
        self.counts[number] += 1
        self.spend(1)
        if number in self._replacements:
            frame = sys._getframe(1)
            if frame.f_back and frame.f_code.co_filename != self.sites[number].file:
                frame = frame.f_back  # A relay lies between the line and this hook.
            value = self._replacements[number]({**frame.f_globals, **frame.f_locals}, value)
        if key in self._nudges:
            value = self._nudged(self.sites[number], value, self._nudges[key])
        if self._events is not None:
            self._note(self._events, key, value)
        return value

    def packs(self, function: object) -> bool:
        """Is this a class that holds its arguments, such as dict or a dataclass?"""
        is_container = isinstance(function, type) and issubclass(
            function, dict | list | tuple | SimpleNamespace
        )
        return is_container or (isinstance(function, type) and class_origin(function) == "user")

    def kept(self, array: Array) -> Array:
        """Return a copy. A weight is read many times, and one copy serves for them all."""
        name = hash(array.tobytes()), array.shape
        if (kept := self._copies.get(name)) is None:
            kept = self._copies[name] = np.array(array)
            self._bytes += array.nbytes
        return kept

    def _note(self, events: list[Event], key: Key, value: object) -> None:
        site = self.sites[key[0]]
        if (array := _floats(site, value)) is not None and array.size:
            if len(events) > MOST_VALUES or self._bytes > MOST_BYTES:
                raise TooLarge
            is_float = as_floats(value) is not None
            events.append(Event(key, site, self.kept(array), len(events), is_float))

    def _nudged(self, site: Site, value: Any, nudge: Array) -> object:
        array = _floats(site, value)
        if array is None or array.shape != nudge.shape:
            return value
        if site.is_in_place and not isinstance(value, float | np.generic | list):
            # Other variables may hold this same array, and they must see the nudge too.
            value += like(value)(nudge.astype(array.dtype))
            return value
        return like(value)(np.asarray(array + nudge, array.dtype))


def work_of(events: Iterable[Event]) -> int:
    """Work is counted in values. Return what these count for beyond that, by their size."""
    return sum(event.value.size for event in events) // ENTRIES_A_VALUE


def copied(value: object) -> object:
    """Return the same numbers in memory of their own, which later lines may overwrite."""
    if (array := as_floats(value)) is None:
        return copy.deepcopy(value)
    return like(value)(np.array(array))


def _floats(site: Site, value: object) -> Array | None:
    """A gradient or a slope may come out as whole numbers or a mask, as in dz = z > 0."""
    is_whole = isinstance(value, np.ndarray) and value.dtype.kind in "biu"
    is_stored = isinstance(value, int) and site.name.endswith("]")
    if site.role == "result" and (is_whole or is_stored):
        return np.asarray(value, float)
    return as_floats(value)
