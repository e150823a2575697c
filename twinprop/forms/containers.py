"""The form that a user's parameters have, and that their gradient comes back in."""

from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..checker.problem import Array, Arrays, is_shaped_for
from ..errors import InputError
from . import conventions, tree
from .arrays import as_array, like


class Form:
    """Named float arrays on one side, and the user's own containers on the other."""

    def __init__(self, params: Any, root: str, constants: Container[str] = ()) -> None:
        self.params, self.root = params, root
        self.leaves = tree.leaves(params, root)
        self.point: dict[str, Array] = {}
        for name, leaf in self.leaves.items():
            array = None if name in constants else as_array(leaf)
            if array is not None and array.dtype.kind != "b":
                self.point[name] = _parameter(name, array)
        self.kinds: dict[str, Callable[[Array], Any]] = {
            n: like(self.leaves[n]) for n in self.point
        }
        self.in_place: set[str] = set()  # the caller's own arrays, moved for code that reads those
        self.is_order_guessed = False  # whether a dict of arrays got its gradients in a sequence
        self.is_reversed = False  # whether a list of gradients came last to first
        self._build = tree.builder(params)

    def build(self, arrays: Arrays) -> Any:
        """Return the user's containers, holding these arrays."""
        given = self.leaves | {name: kind(arrays[name]) for name, kind in self.kinds.items()}
        for name in self.in_place:
            np.copyto(self.leaves[name], arrays[name])
            given[name] = self.leaves[name]
        return self._build(iter(given.values()))

    def movable(self) -> set[str]:
        """The names of the caller's arrays that can be moved in place."""
        own = ((name, self.leaves[name]) for name in self.point)
        return {
            n
            for n, a in own
            if isinstance(a, np.ndarray) and a.flags.writeable and a.dtype.kind == "f"
        }

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Put the caller's arrays back as they are now."""
        before = [(self.leaves[name], self.leaves[name].copy()) for name in self.movable()]
        try:
            yield
        finally:
            for array, copy in before:
                np.copyto(array, copy)

    def read(self, result: Any, source: str, gradients: bool = True) -> dict[str, Array]:
        """Return the array that `result`, which `source` returned, holds for each parameter."""
        found = self.match(result, source, gradients)
        return {name: real_array(found.get(name), source, name) for name in self.point}

    def match(self, result: Any, source: str, gradients: bool = True) -> dict[str, Any]:
        """Return what `result` holds in the place of each leaf. `gradients` may be called dW."""

        def walk(node: Any, other: Any, name: str) -> Iterator[tuple[str, Any]]:
            if (children := tree.parts(node)) is None:
                yield name or self.root, other
            elif other is not None:
                self.is_order_guessed |= isinstance(node, Mapping) and tree.fields(other) is None
                theirs = _paired(children, other, source, name or self.root, gradients)
                for key, child in children.items():
                    path = tree.part_name(node, key, name, self.root)
                    if key in theirs:
                        yield from walk(child, theirs[key], path)
                    elif path in self.point and np.ndim(self.point[path]):
                        raise InputError(
                            f"{source} returned no {key!r} or 'd{key}', only "
                            f"{list(tree.parts(other) or ())}: name each gradient after its array"
                        )

        return dict(walk(self.params, result, ""))

    def fits(self, arrays: Arrays) -> bool:
        return all(is_shaped_for(arrays[name], array) for name, array in self.point.items())


def real_array(value: Any, source: str, name: str) -> Array:
    array = as_array(value)
    if array is None or array.dtype.kind == "c":
        raise InputError(
            f"{source} returned {_describe(value)} for {name}: return one array of real numbers"
        )
    return array if array.dtype.kind == "f" else array.astype(float)


def by_name(key: object, theirs: Mapping[Any, Any], taken: Container[Any] = ()) -> Any:
    """Return the key under which `theirs` holds the gradient of `key`, or None."""
    for spelling in (str, conventions.plain):  # W and w may both be there
        spelled = {spelling(k): k for k in theirs if k not in taken}
        names = (pattern.format(spelling(key)) for pattern in conventions.GRADIENT_NAMES)
        if (found := next((spelled[n] for n in names if n in spelled), None)) is not None:
            return found
    return key if key in theirs else None


def _paired(
    children: dict[Any, Any], other: Any, source: str, label: str, gradients: bool
) -> dict[Any, Any]:
    """Give the parts of `other` the keys of `children`: by name if both have them, or by place."""
    named = tree.fields(other)
    if named is not None and (named.keys() == children.keys() or not gradients):
        return named
    if named is not None and not (isinstance(other, tuple) and 0 in children):
        keys = {key: by_name(key, named, children) for key in children}
        return {key: named[found] for key, found in keys.items() if found is not None}
    if (isinstance(other, list | tuple) or getattr(other, "ndim", None)) and len(other) == len(
        children
    ):
        theirs = list(other)
        shapes = [
            [getattr(part, "shape", None) for part in ps] for ps in (children.values(), theirs)
        ]
        if (
            0 not in children
            and len(set(shapes[0])) == len(children)
            and {*shapes[0]} == {*shapes[1]}
        ):
            theirs = [theirs[shapes[1].index(shape)] for shape in shapes[0]]  # names have no order
        return dict(zip(children, theirs, strict=True))
    raise InputError(
        f"{source} returned {_describe(other)} where {label} has {len(children)} parts: "
        "return the same form"
    )


def _parameter(name: str, array: Array) -> Array:
    if array.dtype.kind in "iu":
        return array.astype(float)
    if array.dtype not in (np.float32, np.float64):
        raise InputError(f"{name} has dtype {array.dtype}: check it in float32 or float64")
    if not (array < np.inf).all():
        raise InputError(
            f"{name} holds NaN or infinity: check at a finite point. Only -inf is a mask"
        )
    return np.array(array)


def _describe(value: Any) -> str:
    if isinstance(value, Mapping | list | tuple):
        return f"a {type(value).__name__} of {len(value)}"
    return "None" if value is None else f"one {type(value).__name__}"
