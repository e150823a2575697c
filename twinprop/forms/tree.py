"""Take nested containers apart, and put them together again."""

import copy
import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..errors import InputError, printable

Build = Callable[[Iterator[Any]], Any]


def is_table(node: object) -> bool:
    """Is this a list of plain numbers, or of equal such lists? That is one array, not many."""
    if type(node) not in (list, tuple):
        return False
    first: Any = node
    while type(first) in (list, tuple) and first:
        first = first[0]
    try:
        return isinstance(first, float | int | np.number) and np.asarray(node).dtype.kind in "fiu"
    except ValueError, TypeError, RuntimeError:  # ragged, or mixed with other things
        return False


def fields(node: Any) -> dict[Any, Any] | None:
    """Return the parts of a container that names them."""
    if isinstance(node, Mapping):
        return dict(node)
    if isinstance(node, tuple) and hasattr(node, "_fields"):
        return dict(zip(node._fields, node, strict=True))
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        return {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    return dict(vars(node)) if isinstance(node, SimpleNamespace) else None


def parts(node: Any) -> dict[Any, Any] | None:
    """Return the parts of any container by name or place, or None for a leaf."""
    if isinstance(node, np.ndarray):
        return None
    if (named := fields(node)) is not None:
        return named
    return dict(enumerate(node)) if isinstance(node, list | tuple) and not is_table(node) else None


def part_name(node: Any, key: Any, name: str, root: str) -> str:
    if isinstance(node, list | tuple) and not hasattr(node, "_fields"):
        return f"{name or root}[{key}]"
    return f"{name and name + '.'}{printable(key)}"


def leaves(tree: Any, root: str) -> dict[str, Any]:
    """Name every leaf, as in "w", "encoder.w" or "params[0].weights". None is no leaf."""

    def walk(node: Any, name: str) -> Iterator[tuple[str, Any]]:
        if (children := parts(node)) is not None:
            for key, child in children.items():
                yield from walk(child, part_name(node, key, name, root))
        elif node is not None:
            yield name or root, node

    found = list(walk(tree, ""))
    if len(named := dict(found)) < len(found):
        [(name, _)] = Counter(name for name, _ in found).most_common(1)
        raise InputError(f"two arrays in {root} are both called {name}: rename one")
    return named


def builder(tree: Any) -> Build:
    """Return a function that puts new leaves into fresh containers like those of `tree`."""
    if (children := parts(tree)) is None:
        return next if tree is not None else lambda _: None
    builds = [builder(child) for child in children.values()]
    if isinstance(tree, list | tuple):
        make = getattr(tree, "_make", tuple if isinstance(tree, tuple) else list)
        return lambda new: make([build(new) for build in builds])
    pairs = list(zip(children, builds, strict=True))
    return lambda new: _like(tree, {key: build(new) for key, build in pairs})


def _like(node: Any, named: dict[Any, Any]) -> Any:
    if isinstance(node, Mapping):
        try:
            return named if type(node) is dict else type(node)(named)  # type: ignore[call-arg]
        except TypeError:  # its constructor takes something else
            return named
    node = copy.copy(node)
    for name, value in named.items():
        object.__setattr__(node, name, value)  # also if it is frozen
    return node
