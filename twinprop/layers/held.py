"""The numbers that a layer holds or refers to, and which are named as the gradients of which."""

from collections.abc import Container, Hashable, Sequence
from dataclasses import dataclass
from types import FunctionType, ModuleType

import numpy as np

from ..errors import printable
from ..forms import conventions
from ..numerics import Array
from ..objects import jax, torch, tree
from ..objects.arrays import as_array
from ..objects.parts import Variables, items, parts
from ..objects.signatures import Function
from ..objects.tree import Path
from ..objects.walk import walk


@dataclass(frozen=True, eq=False)
class Held:
    """One array or number, with every place that holds it."""

    name: str
    value: object
    array: Array  # This shares the value's memory if it can.
    paths: list[Path]  # Each starts with the number of an owner.
    is_own: bool  # whether the layer holds it, and does not find it in a class, closure or module

    @property
    def path(self) -> Path:
        return self.paths[0]


def owners_of(*functions: Function) -> list[object]:
    """Return the objects whose methods these are, or that they refer to, and then themselves."""
    layers: list[object] = []
    for function in functions:
        if type(function) is FunctionType:
            layers += filter(_is_instance, Variables(function).copy().values())
        else:
            layers.append(getattr(function, "__self__", function))
    return list({id(owner): owner for owner in (*layers, *functions)}.values())


def _is_instance(value: object) -> bool:
    is_code = isinstance(value, FunctionType | ModuleType | type)
    return not is_code and not isinstance(value, dict | list | tuple) and bool(parts(value))


def held_by(owners: list[object], skip: Container[int]) -> list[Held]:
    """Return all the arrays and numbers that the owners lead to, the nearest first."""
    found: dict[object, Held] = {}
    labels: dict[Path, tuple[str, bool]] = {}  # each object's name, and whether it is the layer's
    for path, node, _, copies in walk(owners, lambda n: id(n) in skip or tree.is_table(n)):
        if not path:
            continue
        name, is_own = labels.get(path, (f"layer{path[0]}" if path[0] else "", True))
        if isinstance(node, FunctionType | ModuleType | type):
            name, is_own = "", False
        for key, part in (pair for plain in copies for pair in items(plain)):
            label = _part_name(name, key, part)
            labels[*path, key] = label, is_own
            if id(part) not in skip and (array := _numbers(key, part)) is not None:
                # Equal numbers may be one object in Python, but they are separate weights.
                identity = (*path, key) if np.isscalar(part) else id(part)
                found.setdefault(identity, Held(label, part, array, [], is_own))
                found[identity].paths.append((*path, key))
    return list(found.values())


def _part_name(name: str, key: Hashable, part: object) -> str:
    if isinstance(key, int):
        return f"{name}[{key}]"
    if not name and key in conventions.WEIGHT_HOLDERS and isinstance(part, dict):
        return ""  # params["W"] is just W.
    return f"{name}.{printable(key)}" if name else printable(key)


def _numbers(key: Hashable, value: object) -> Array | None:
    """Whole numbers count if they could be weights, as in b = 0. A shape or a size does not."""
    if type(value) is int:
        return np.array(value) if conventions.is_called(conventions.WEIGHT, key) else None
    is_array = isinstance(value, np.ndarray | np.floating | float) or tree.is_table(value)
    if not (is_array or jax.owns(value) or (torch.owns(value) and torch.is_dense(value))):
        return None
    array = as_array(value)
    kinds = "f" if isinstance(value, tuple) else "fi"
    return array if array is not None and array.size and array.dtype.kind in kinds else None


def named_as_gradient(weight: Held, others: Sequence[Held]) -> Held | None:
    """Return the array whose name says that it holds this weight's gradient."""
    for other in others:
        if any(_spells(theirs, ours, False) for theirs in other.paths for ours in weight.paths):
            return other
    for other in (other for other in others if other.array.size == weight.array.size):
        if any(_spells(theirs, ours, True) for theirs in other.paths for ours in weight.paths):
            return other
    return None


def _spells(theirs: Path, ours: Path, may_abbreviate: bool) -> bool:
    """Is one path the other, but for grads in place of params, or dW in place of W or weights?"""
    gradient, weight = ([conventions.plain(key) for key in path] for path in (theirs, ours))
    if conventions.GRADIENT_HOLDERS.intersection(weight):
        return False
    is_marked = bool(conventions.GRADIENT_HOLDERS.intersection(gradient))
    holders = conventions.WEIGHT_HOLDERS | conventions.GRADIENT_HOLDERS
    gradient, weight = (
        [word for word in path if word not in holders] for path in (gradient, weight)
    )
    if len(gradient) != len(weight):
        return False
    for their_word, word in zip(gradient, weight, strict=True):
        if their_word != word:
            starts = [word[:n] for n in range(1, len(word))] if may_abbreviate else [word]
            if not any(their_word in conventions.gradient_names(start) for start in starts):
                return False
            is_marked = True
    return is_marked
