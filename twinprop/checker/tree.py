"""Take nested containers of arrays apart, and put them together again."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..errors import InputError, printable


def leaves(tree: Any, root: str) -> list[tuple[str, Any]]:
    """Name every leaf, as in "w", "encoder.w" or "params[0].weights". None is no leaf."""
    return list(matching(tree, tree, root, ""))


def matching(
    tree: Any, other: Any, root: str, source: str, name: str = ""
) -> Iterator[tuple[str, Any]]:
    """Yield what `other`, which `source` returned, holds for each leaf of `tree`."""
    if tree is None:
        return
    label = name or root
    if not isinstance(tree, Mapping | list | tuple):
        if other is None or isinstance(other, Mapping):
            raise InputError(f"{source} returned {_describe(other)} for {label}: return an array")
        yield label, other
        return

    keys = list(tree) if isinstance(tree, Mapping) else getattr(tree, "_fields", None)
    if keys is not None and isinstance(other, Mapping):
        if missing := [key for key in keys if key not in other]:
            raise InputError(
                f"{source} returned no {missing[0]!r}, only {list(other)}: "
                f"use the same keys as {label}"
            )
        parts = [other[key] for key in keys]
    elif not isinstance(tree, Mapping) and _length(other) == len(tree):
        parts = list(other)
    else:
        raise InputError(
            f"{source} returned {_describe(other)} where {label} is {_describe(tree)}: "
            "return the same form"
        )
    children = tree.values() if isinstance(tree, Mapping) else tree
    for n, (child, part) in enumerate(zip(children, parts, strict=True)):
        path = f"{label}[{n}]" if keys is None else f"{name and name + '.'}{printable(keys[n])}"
        yield from matching(child, part, root, source, path)


def builder(tree: Any) -> Callable[[Iterator[Any]], Any]:
    """Return a function that puts new leaves into fresh containers like those of `tree`."""
    if tree is None:
        return lambda _: None
    if isinstance(tree, Mapping):
        named = [(key, builder(child)) for key, child in tree.items()]
        return lambda new: {key: build(new) for key, build in named}
    if isinstance(tree, list | tuple):
        builds = [builder(child) for child in tree]
        make = getattr(tree, "_make", type(tree))
        return lambda new: make([build(new) for build in builds])
    return next


def _length(value: Any) -> int | None:
    is_sequence = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
    return len(value) if is_sequence else None


def _describe(value: Any) -> str:
    if isinstance(value, Mapping | list | tuple):
        return f"a {type(value).__name__} of {len(value)}"
    return "None" if value is None else f"one {type(value).__name__}"
