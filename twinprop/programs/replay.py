"""One pass of a training loop, which can be run again and again from where it began."""

import functools
import io
import itertools
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from contextlib import contextmanager, redirect_stderr, suppress
from types import GeneratorType

import numpy as np

from ..forms.guard import READ_ONLY
from ..numerics import EPS, EPS32, Arrays
from ..objects import torch
from ..objects.parts import Holder, items
from ..objects.snapshot import ROOM, Snapshot
from ..objects.walk import walk
from .slots import Slot, Stack, find_slots, stacked

_numbers = itertools.count()


class Tape:
    """Stands in for an iterator of batches, and remembers them so that it can be rewound."""

    KINDS: tuple[type, ...] = (GeneratorType, itertools.cycle, type(iter([])), zip)

    def __init__(self, source: Iterator[object]) -> None:
        # A snapshot rewinds the position, and cannot see into the cache.
        self.position = 0
        self.item = functools.cache(lambda position: next(source))

    def __iter__(self) -> Tape:
        return self

    def __next__(self) -> object:
        self.position += 1
        return self.item(self.position)

    @classmethod
    def insert_into(cls, holder: Holder, keys: Iterable[object]) -> None:
        for key in keys:
            if key in holder and isinstance(holder[key], cls.KINDS):
                holder[key] = cls(holder[key])


class Moment:
    """The state of all that some objects reach, with their places in the files that they read."""

    def __init__(self, *roots: object, room: float = ROOM) -> None:
        self.snapshot = Snapshot(*roots, room=room)
        self.places: list[tuple[io.IOBase, int]] = []
        for file in self.snapshot.objects:
            with suppress(OSError, ValueError):
                if isinstance(file, io.IOBase) and file.readable():
                    self.places.append((file, file.tell()))

    def restore(self) -> None:
        self.snapshot.restore()
        for file, place in self.places:
            if not file.closed:
                file.seek(place)


class Pass:
    """A function of no arguments that trains for one step, and the state that `root` reaches."""

    def __init__(self, function: Callable[[], object], root: object) -> None:
        self.function, self.root = function, root
        self.number = next(_numbers)
        self.spend: Callable[[], object] = lambda: None  # announces each run
        self.arrays: dict[str, Stack] = {}  # those that `run` can set
        self._capture()
        if any(isinstance(node, Tape.KINDS) for node in self.moment.snapshot.objects):
            for holder in (holder for visit in walk(root) for holder in visit.holders):
                if isinstance(holder, MutableMapping):
                    Tape.insert_into(holder, [key for key, _ in items(holder)])
            self._capture()

    def _capture(self, room: float = ROOM) -> None:
        self.moment, self.slots = Moment(self.root, room=room), find_slots(self.root)

    def run(self, values: Arrays = frozendict()) -> None:
        """Go back to the start, put other values in some arrays, and run the pass."""
        self.spend()
        self.moment.restore()
        try:
            self.moment.snapshot.lock()
            for name, array in values.items():
                self.arrays[name].write(array)
            with redirect_stderr(io.StringIO()):
                self.function()
        except ValueError as error:
            if not (self.moment.snapshot.locked and READ_ONLY.search(str(error))):
                raise
            self.moment.snapshot.release()
            self.moment.restore()
            self.moment = Moment(self.root, room=np.inf)
            self.run(values)
        finally:
            self.moment.snapshot.release()

    def after(self, values: Arrays, names: Iterable[str]) -> Arrays:
        self.run(values)
        return {name: self.arrays[name].read() for name in names}

    def changed(self, values: Arrays = frozendict()) -> list[Slot]:
        """Return the slots that a run changes, apart from the arrays that were chosen."""
        self.run(values)
        chosen = {slot for stack in self.arrays.values() for slot in stack.slots}
        return [slot for slot in self.slots if slot not in chosen and slot.has_changed()]

    def choose(self, slots: Iterable[Slot]) -> None:
        chosen = set(slots)
        self.arrays = stacked([slot for slot in self.slots if slot in chosen])

    @contextmanager
    def also(self, stack: Stack) -> Iterator[str]:
        """Let `run` set one more array for a while, under the name that is given back."""
        self.arrays[""] = stack
        try:
            yield ""
        finally:
            del self.arrays[""]

    @property
    def is_float32(self) -> bool:
        return any(_is_float32(slot) for stack in self.arrays.values() for slot in stack.slots)

    @property
    def eps(self) -> float:
        return EPS32 if self.is_float32 else EPS

    def widen(self) -> None:
        """Go over to float64, if the program works just the same in it."""
        if not any(map(_is_float32, self.slots)):
            return
        moment, slots = self.moment, self.slots
        narrow = {slot.name: slot.read() for slot in self.changed() if _is_float32(slot)}
        with suppress(Exception):
            moment.restore()
            for slot in filter(_is_float32, slots):
                if torch.owns(slot.held):
                    torch.widen(slot.held)
                else:
                    slot.replace(slot.held.astype(float))
            self._capture()
            wide = {slot.name: slot.read() for slot in self.changed()}
            if all(np.allclose(wide[n], narrow[n], rtol=1e-2, atol=1e-4) for n in narrow):
                return
        self.moment, self.slots = moment, slots


def _is_float32(slot: Slot) -> bool:
    return str(getattr(slot.held, "dtype", "")).endswith("float32")
