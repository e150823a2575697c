"""Take nested containers apart into their leaves, and build others like them."""

import copy
import dataclasses
import functools
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..errors import InputError, printable
from . import jax
from .parts import Parts, parts

type Path = tuple[Hashable, ...]  # the keys, places and attribute names that lead to a part
type Build = Callable[[Iterator[object]], Any]


def is_table(node: object) -> bool:
    """Is this a list of plain numbers, or of equal such lists? That is one array, not many."""
    if type(node) not in (list, tuple):
        return False
    first = node
    while type(first) in (list, tuple) and isinstance(first, (list, tuple)) and first:
        first = first[0]
    try:
        return isinstance(first, (float, int, np.number)) and np.asarray(node).dtype.kind in "fiu"
    except ValueError, TypeError, RuntimeError:  # It is ragged, or mixed with other things.
        return False


def is_sequence(node: object) -> bool:
    """Are this container's parts known only by their places?"""
    return isinstance(node, (list, tuple, deque)) and not hasattr(node, "_fields")


def contents(node: object) -> Parts | None:
    """Return the parts of a container of data, or None for anything else, which is a leaf."""
    if isinstance(node, (np.ndarray, float, int)) or is_table(node):
        return None
    if isinstance(node, Mapping):
        return dict(node)
    if isinstance(node, (list, tuple, deque)):
        return dict(zip(getattr(node, "_fields", range(len(node))), node, strict=True))
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        own = parts(node)
        return {f.name: own[f.name] for f in dataclasses.fields(node) if f.name in own}
    return parts(node) if type(node) is SimpleNamespace else jax.children(node)


def fields(node: object) -> Parts | None:
    """Return the contents of a container that names them."""
    return None if is_sequence(node) else contents(node)


def paired(first: Parts, second: Parts) -> Parts | None:
    """Give the parts of `second` the keys of `first`: by key if they share those, else by place."""
    if first.keys() == second.keys():
        return {key: second[key] for key in first}
    return dict(zip(first, second.values(), strict=True)) if len(first) == len(second) else None


def part_name(node: object, key: Hashable, name: str, root: str) -> str:
    """Name a part of `node`, which is itself called `name`, or nothing if it is the root."""
    if is_sequence(node):
        return f"{name or root}[{key}]"
    return f"{name}.{printable(key)}" if name else printable(key)


def located(tree: object, root: str) -> dict[str, tuple[Path, object]]:
    """Return each leaf with its path, under a name such as "w", "encoder.w" or "params[0].w"."""

    def below(node: object, path: Path, name: str) -> Iterator[tuple[str, tuple[Path, object]]]:
        if (children := contents(node)) is not None:
            for key, child in children.items():
                yield from below(child, (*path, key), part_name(node, key, name, root))
        elif node is not None:
            yield name or root, (path, node)

    found = list(below(tree, (), ""))
    if len(named := dict(found)) < len(found):
        [(name, _)] = Counter(name for name, _ in found).most_common(1)
        raise InputError(f"two arrays in {root} are both called {name}: rename one")
    return named


def leaves(tree: object, root: str) -> dict[str, object]:
    """Return each leaf under its name. None is no leaf."""
    return {name: leaf for name, (_, leaf) in located(tree, root).items()}


def builder(tree: object) -> Build:
    """Return a function that puts new leaves into fresh containers like those of `tree`."""
    if (children := contents(tree)) is None:
        return next if tree is not None else lambda _: None
    builds = [(key, builder(child)) for key, child in children.items()]
    return lambda new: with_parts(tree, {key: build(new) for key, build in builds})


def with_parts(node: Any, new: Parts) -> object:
    """Return a container of the same kind as `node`, with other parts."""
    if type(node) is dict:
        return new
    if isinstance(node, Mapping):
        try:
            return type(node)(new)  # type: ignore[call-arg]
        except TypeError:  # Its constructor takes something else.
            return new
    if isinstance(node, tuple):
        return getattr(node, "_make", tuple)(new.values())
    if isinstance(node, (list, deque)):
        return deque(new.values()) if isinstance(node, deque) else list(new.values())
    if not dataclasses.is_dataclass(type(node)) and jax.children(node) is not None:
        return jax.with_children(node, new.values())
    node = copy.copy(node)
    for name in parts(node):
        # A cached property was computed from the old parts, so it must be forgotten.
        if isinstance(getattr(type(node), str(name), None), functools.cached_property):
            object.__delattr__(node, str(name))
    for name, value in new.items():
        object.__setattr__(node, str(name), value)  # This works on a frozen dataclass too.
    return node
