"""The places where a program keeps numbers, under the program's own names."""

import dis
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ..errors import printable
from ..numerics import Array
from ..objects import torch
from ..objects.arrays import as_array, like
from ..objects.parts import Holder, Namespace, Parts, Variables, items, parts
from ..objects.tree import Path, is_table
from ..objects.walk import Visit, can_put, get, put, walk

LONGEST, LARGEST = 5000, 2 * 10**7  # A longer list or a larger array is a data set.
MOST_LAYERS = 8  # More vectors than this, alike in name and shape, belong to a layer's neurons.
LAST_INDEX = re.compile(r"\[\d+\](?!.*\[\d+\])")

type Route = tuple[object, Path]  # where to start, and the way from there


@dataclass(eq=False)
class Slot:
    """One array, list of numbers or number, with every route that leads to it."""

    name: str
    held: Any
    start: Array
    routes: list[Route] = field(default_factory=list)

    def read(self) -> Array:
        """A variable that is real in one branch may be a plain 0 in another."""
        return self._read(self.routes[0], kinds="fi")

    def has_changed(self) -> bool:
        """A pass may replace an array or its holder. Take the route to what succeeded it."""
        gaps, same = {}, object()
        for n, route in enumerate(self.routes):
            with suppress(LookupError, ValueError):
                # Most routes lead to one object, which may be a large data set.
                if (now := get(*route)) is same or _is_equal(now, self.start):
                    same = now
                elif (gap := np.nan_to_num(self._read(route, kinds="f") - self.start)).any():
                    gaps[n] = np.abs(gap).sum()
        if gaps:
            self.routes.insert(0, self.routes.pop(min(gaps, key=gaps.__getitem__)))
        return bool(gaps)

    def is_replaced(self) -> bool:
        """Has a pass put another object in its place, even one with the same numbers?"""
        with suppress(LookupError):
            return any(get(*route) is not self.held for route in self.routes)
        return False

    def write(self, values: Array) -> None:
        if isinstance(self.held, list):
            _fill(self.held, values.tolist())
        elif torch.owns(self.held):
            self.held.data.copy_(torch.from_numpy(values, self.held, as_half=False).detach())
        elif isinstance(self.held, np.ndarray) and self.held.dtype.kind == "f":
            np.copyto(self.held, values)
        else:
            self.replace(like(self.held)(np.array(values)))

    def replace(self, new: object) -> None:
        for root, path in self.routes:
            if can_put(root, path):
                put(root, path, new)

    def _read(self, route: Route, kinds: str) -> Array:
        array = as_array(get(*route))
        if array is None or array.dtype.kind not in kinds:
            raise ValueError(f"{self.name} holds no real numbers")
        return np.array(array, float).reshape(self.start.shape)


@dataclass(eq=False)
class Stack:
    """Slots that count as one array, such as the weights of all the neurons in a layer."""

    slots: list[Slot]

    def __post_init__(self) -> None:
        self.start = self._joined([slot.start for slot in self.slots])

    def read(self) -> Array:
        return self._joined([slot.read() for slot in self.slots])

    def write(self, values: Array) -> None:
        for slot, row in zip(self.slots, values if self.slots[1:] else [values], strict=True):
            slot.write(np.asarray(row))

    def _joined(self, rows: list[Array]) -> Array:
        return np.array(rows) if len(rows) > 1 else rows[0]


def find_slots(root: object) -> list[Slot]:
    slots: dict[Hashable, Slot] = {}
    names: dict[int, str] = {}
    for _ in _named(_lasting(root), names):  # These have the first choice of a name.
        pass
    for visit, holder, key, part, name in _named(root, names):
        if _is_numbers(part):
            is_number = isinstance(part, float | int | np.number)  # Equal ones may be one object.
            identity = _variable(visit, holder, key) if is_number else id(part)
            if identity not in slots:
                start = np.array(as_array(part), float)
                slots[identity] = Slot(name if is_number else names[id(part)], part, start)
            slots[identity].routes += [(visit.node, (key,)), (root, (*visit.path, key))]
    rows = {id(row) for slot in slots.values() for row in _rows(slot.held)}
    return [slot for slot in slots.values() if id(slot.held) not in rows]


def stacked(slots: list[Slot]) -> dict[str, Stack]:
    """Name the slots as arrays. A view of a larger one is left out, since it follows that."""
    families: dict[str, list[Slot]] = defaultdict(list)
    arrays = [slot for slot in slots if isinstance(slot.held, np.ndarray)]
    arrays.sort(key=lambda slot: (-slot.start.size, slot.held.base is not None))
    for slot in slots:
        is_view = slot in arrays and slot.held.base is not None
        larger = arrays[: arrays.index(slot)] if is_view else []
        if not any(np.shares_memory(slot.held, other.held) for other in larger):
            families[LAST_INDEX.sub("[:]", slot.name)].append(slot)
    stacks: dict[str, Stack] = {}
    for name, family in families.items():
        is_alike = len({slot.start.shape for slot in family}) == 1 and family[0].start.ndim < 2
        if is_alike and len(family) > (MOST_LAYERS if family[0] in arrays else 1):
            stacks[name] = Stack(family)
        else:
            for slot in family:  # Two files may each have a variable of one name.
                stacks[f"{slot.name}'" if slot.name in stacks else slot.name] = Stack([slot])
    return stacks


def _lasting(root: object) -> Parts:
    """Leave out what a loop assigns to: `layer` or `w` is only a passing name for something."""
    if not isinstance(root, FunctionType):
        return {}
    stores = [i for i in dis.get_instructions(root) if i.opname.startswith("STORE_")]
    passing = {store.argval for store in stores}
    return {name: part for name, part in parts(root).items() if name not in passing}


def _named(
    root: object, names: dict[int, str]
) -> Iterator[tuple[Visit, Holder, Hashable, object, str]]:
    """Yield every part of everything, with its name there. `names` keeps each one's first name."""
    for visit in walk(root, lambda node: _is_data(node) or _is_numbers(node)):
        parent = names[id(visit.node)] if visit.path else ""
        for holder in visit.holders:
            for key, part in items(holder):
                name = _name(parent, visit, holder, key)
                names.setdefault(id(part), name)
                yield visit, holder, key, part, name


def _is_equal(value: object, array: Array) -> bool:
    return (own := as_array(value)) is not None and np.array_equal(own, array)


def _is_data(node: object) -> bool:
    return isinstance(node, list | tuple | dict) and len(node) > LONGEST


def _is_numbers(node: object) -> bool:
    if isinstance(node, np.ndarray):
        return node.dtype.kind in "fi" and 0 < node.size < LARGEST
    if torch.owns(node):
        return node.is_floating_point() and torch.is_dense(node) and 0 < node.numel() < LARGEST
    is_number = isinstance(node, float | int | np.floating) and not isinstance(node, bool)
    return (is_number and abs(node) < 1e300) or (not _is_data(node) and is_table(node))  # type: ignore[arg-type]


def _name(parent: str, visit: Visit, holder: Holder, key: Hashable) -> str:
    if isinstance(holder, Variables) or not parent:
        return printable(key)
    is_item = holder is visit.node or not isinstance(key, str)
    return f"{parent}[{key!r}]" if is_item else f"{parent}.{printable(key)}"


def _variable(visit: Visit, holder: Holder, key: Hashable) -> Hashable:
    """Many functions may see one and the same variable."""
    if isinstance(holder, Variables):
        return id(holder.cells.get(str(key), holder.globals)), key
    if isinstance(holder, Namespace) and isinstance(visit.node, ModuleType):
        return id(vars(visit.node)), key
    return id(holder if isinstance(holder, dict) else visit.node), key


def _rows(table: object) -> Iterator[object]:
    if isinstance(table, list) and not isinstance(table[0], float | int | np.number):
        for row in table:
            yield from (row, *_rows(row))


def _fill(table: Any, values: list[Any]) -> None:
    """Write into the very rows that the program holds."""
    if isinstance(table[0], list | np.ndarray):
        for row, new in zip(table, values, strict=True):
            _fill(row, new)
    else:
        table[:] = values
