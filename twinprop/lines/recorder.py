"""Watch the values that hooked code computes, and nudge chosen ones."""

import copy
import sys
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from types import CodeType, SimpleNamespace
from typing import Any

import numpy as np

from ..numerics import Array
from ..objects.arrays import as_floats, like
from ..objects.origin import class_origin
from .sites import Site

Key = tuple[int, int]  # a site's number, and how often it had run before
COPY = "__twinprop_copy__"  # the name by which an edited expression calls Recorder.copied
MOST_VALUES, MOST_BYTES = 60_000, 2**29  # in one run


class TooLarge(BaseException):
    """Not an Exception, so that the user's code cannot swallow it."""


@dataclass(eq=False)
class Event:
    """One value, at one site."""

    key: Key
    site: Site
    value: Array
    time: int

    @cached_property
    def content(self) -> int:
        """Equal values have the same content."""
        return hash(self.value.tobytes())


class Recorder:
    def __init__(self) -> None:
        self.sites: list[Site] = []
        self.seen = 0  # values in the last run, which is a measure of its cost
        self._thread = threading.get_ident()
        self._counts: Counter[int] = Counter()
        self._nudges: Mapping[Key, Array] = {}
        self._edits: Mapping[int, CodeType] = {}
        self._events: list[Event] | None = None
        self._bytes = 0

    def run[T](
        self,
        call: Callable[[], T],
        nudges: Mapping[Key, Array],
        edits: Mapping[int, CodeType] | None = None,
    ) -> T:
        """Make a call in which some values are nudged, and some sites have other expressions."""
        self._counts, self._nudges, self._edits = Counter(), nudges, edits or {}
        result = call()
        self.seen = self._counts.total()
        return result

    def record[T](
        self, call: Callable[[], T], nudges: Mapping[Key, Array]
    ) -> tuple[T, list[Event]]:
        self._events, self._bytes = [], 0
        try:
            return self.run(call, nudges), self._events
        finally:
            self._events = None

    def see(self, number: int, value: object) -> object:
        """The hook. It returns the value that the user's code goes on with."""
        if threading.get_ident() != self._thread:  # Another thread may be using the same function.
            return value
        key = number, self._counts[number]
        self._counts[number] += 1
        if number in self._edits:
            frame = sys._getframe(1)
            with suppress(NameError):  # In `total = total + x`, total may not exist yet.
                names = {**frame.f_globals, **frame.f_locals, COPY: self.copied}
                value = eval(self._edits[number], names)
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

    def copied(self, value: object) -> object:
        """Return the same numbers in memory of their own, which later lines may overwrite."""
        if (array := as_floats(value)) is None:
            return copy.deepcopy(value)
        return like(value)(np.array(array))

    def _note(self, events: list[Event], key: Key, value: object) -> None:
        site = self.sites[key[0]]
        if site.role == "whole" and events and events[-1].value.size == 1:
            return  # A copy of the array for each of its entries would cost too much.
        if (array := self._floats(site, value)) is not None and array.size:
            self._bytes += array.nbytes
            if len(events) > MOST_VALUES or self._bytes > MOST_BYTES:
                raise TooLarge
            events.append(Event(key, site, np.array(array), len(events)))

    def _floats(self, site: Site, value: object) -> Array | None:
        """A gradient may come out as whole numbers or a mask, as in dz = z > 0."""
        if (
            isinstance(value, int | np.ndarray)
            and site.name
            and np.asarray(value).dtype.kind in "biu"
        ):
            return np.asarray(value, float) if site.is_named_as_gradient else None
        return as_floats(value)

    def _nudged(self, site: Site, value: Any, nudge: Array) -> object:
        array = self._floats(site, value)
        if array is None or array.shape != nudge.shape:
            return value
        if site.is_in_place and not isinstance(value, float | np.generic | list):
            # Other variables may hold this same array, and they must see the nudge too.
            value += like(value)(nudge.astype(array.dtype))
            return value
        return like(value)(np.asarray(array + nudge, array.dtype))
