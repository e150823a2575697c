"""The floats that a layer holds, and which of them are named as the gradients of which."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..checker.problem import Array
from . import conventions, state
from .arrays import as_array, as_floats, like

Path = tuple[Any, ...]


class Held(NamedTuple):
    """One array or float in a layer, with every place that holds it."""

    slots: list[state.Slot]  # their paths start with the number of the owner

    @property
    def path(self) -> Path:
        return self.slots[0].path

    @property
    def name(self) -> str:
        owner, *path = self.path
        if len(path) > 1 and path[0] in conventions.WEIGHT_HOLDERS and isinstance(path[1], str):
            path = path[1:]
        steps = (f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)
        return (f"layer{owner}" * bool(owner) + "".join(steps)).removeprefix(".")

    @property
    def original(self) -> Any:
        return self.slots[0].value

    def get(self) -> Array:
        """Return a copy of what its first place holds now."""
        return np.array(as_array(self.slots[0].holder[self.path[-1]]))

    def set(self, array: Array) -> None:
        if isinstance(self.original, np.ndarray) and self.original.flags.writeable:
            np.copyto(self.original, array)  # so that every view of it follows
            return
        for path, holder, value in self.slots:
            if not isinstance(holder, tuple):
                holder[path[-1]] = like(value)(array)


def held_by(owners: Sequence[Any]) -> list[Held]:
    found: dict[object, Held] = {}
    for slot in state.slots(list(owners)):
        if as_floats(slot.value) is not None:
            key = slot.path if isinstance(slot.value, float) else id(slot.value)
            found.setdefault(key, Held([])).slots.append(slot)
    for held in found.values():  # a weight may also be kept as the local gradient of the input
        held.slots.sort(key=lambda slot: not conventions.GRADIENT_HOLDERS.isdisjoint(slot.path))
    return list(found.values())


def at_path(node: Any, path: Path) -> Any:
    """Return what lies there now, though the containers on the way may have been replaced."""
    for key in path:
        node = (node if isinstance(node, dict | list | tuple) else vars(node))[key]
    return node


def gradient_path(weight: Held, held: Sequence[Held]) -> Path | None:
    """Return the place whose name says that it holds this weight's gradient."""

    def spells(theirs: str, ours: str) -> bool:
        return theirs in conventions.gradient_names(ours)

    def abbreviates(theirs: str, ours: str) -> bool:  # dW for weights, db for bias
        return any(spells(theirs, ours[:n]) for n in range(1, len(ours)))

    others = [other for other in held if other.path != weight.path]
    alike = [other for other in others if np.shape(other.original) == np.shape(weight.original)]
    for is_related, among in (spells, others), (abbreviates, alike):
        for path in (slot.path for other in among for slot in other.slots):
            if any(_names_gradient(path, ours.path, is_related) for ours in weight.slots):
                return path
    return None


def _names_gradient(theirs: Path, ours: Path, is_related: Callable[[str, str], bool]) -> bool:
    """Is one path the other, but for grads in place of params, or dW in place of W?"""
    words = [[conventions.plain(key) for key in path] for path in (theirs, ours)]
    if set(words[1]) & conventions.GRADIENT_HOLDERS:
        return False
    holders = conventions.WEIGHT_HOLDERS | conventions.GRADIENT_HOLDERS
    a, b = ([word for word in path if word not in holders] for path in words)
    is_marked = a != b or bool(set(words[0]) & conventions.GRADIENT_HOLDERS)
    pairs = zip(a, b, strict=False)
    return is_marked and len(a) == len(b) and all(x == y or is_related(x, y) for x, y in pairs)
