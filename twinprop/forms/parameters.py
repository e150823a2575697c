"""The form that a user's parameters have, and that their gradient comes back in."""

import copy
from collections.abc import Collection, Container, Hashable, Iterable, Iterator, Mapping
from typing import Self

import numpy as np

from ..errors import InputError, printable
from ..numerics import Array, Arrays, is_shaped_for
from ..objects import tree
from ..objects.arrays import as_array, like
from ..objects.parts import Parts
from ..objects.walk import can_put
from ..text import listed
from . import conventions
from .guard import Guard


class Form:
    """Named float arrays on one side, and the user's own containers on the other."""

    def __init__(
        self, params: object, root: str, guard: Guard, constants: Container[str] = ()
    ) -> None:
        self.params, self.root, self._guard = params, root, guard
        located = tree.located(params, root)
        self.paths = {name: path for name, (path, _) in located.items()}
        self.leaves = {name: leaf for name, (_, leaf) in located.items()}
        self.point: dict[str, Array] = {}
        for name, leaf in self.leaves.items():
            array = None if name in constants else as_array(leaf)
            if array is not None and array.dtype.kind != "b":
                self.point[name] = _checked(name, array)
                guard.precision.notice(leaf)
        self.in_place: frozenset[str] = frozenset()
        self._likes = {name: self.leaves[name] for name in self.point}
        self._build = tree.builder(params)
        # The user's code may add to its own containers, so their layout is kept apart.
        self._layout = self._build(iter(self.leaves.values()))

    def with_lists_as_arrays(self) -> Self:
        """SciPy turns a list of numbers into an array, so some code needs that."""
        other = copy.copy(self)
        other._likes = {n: self.point[n] if tree.is_table(v) else v for n, v in self._likes.items()}
        return other

    def without(self, names: Container[str]) -> Self:
        """Pass these on as they are."""
        other = copy.copy(self)
        other.point = {name: a for name, a in self.point.items() if name not in names}
        other._likes = {name: self._likes[name] for name in other.point}
        return other

    def moving(self, names: Iterable[str]) -> Self:
        """Move these in the caller's own containers, for code that reads them there."""
        other = copy.copy(self)
        other.in_place = frozenset(names)
        return other

    def movable(self) -> list[str]:
        return [
            name
            for name in self.point
            if self._guard.is_writable(self.leaves[name]) or can_put(self.params, self.paths[name])
        ]

    def build(self, arrays: Arrays) -> object:
        """Return containers like the user's, holding these arrays."""
        for name in self.in_place:
            paths = [self.paths[name]] if self.paths[name] else []
            self._guard.move(self.params, paths, self._likes[name], arrays[name])
        if self.in_place == self.point.keys():
            return self.params
        keep_half = self._guard.precision.keep_half
        new = {name: like(old, keep_half)(arrays[name]) for name, old in self._likes.items()}
        return self._build(iter((self.leaves | new).values()))

    def read(self, result: object, source: str, gradients: bool = True) -> dict[str, Array]:
        """Return the array that `result`, which `source` returned, holds for each parameter."""
        found = self.match(result, source, gradients)
        return {name: real_array(found.get(name), source, name) for name in self.point}

    def match(self, result: object, source: str, gradients: bool = True) -> dict[str, object]:
        """Return what `result` holds in the place of each leaf. `gradients` may be called dW."""

        def below(node: object, other: object, name: str) -> Iterator[tuple[str, object]]:
            if (children := tree.contents(node)) is None:
                yield name or self.root, other
            elif other is not None:
                if (theirs := _paired(children, other, gradients)) is None:
                    raise InputError(
                        f"{source} returned {_describe(other)} where {name or self.root} has "
                        f"{len(children)} parts: return the same form"
                    )
                for key, child in children.items():
                    part = tree.part_name(node, key, name, self.root)
                    if key in theirs:
                        yield from below(child, theirs[key], part)
                    elif part in self.point and self.point[part].ndim:
                        raise InputError(
                            f"{source} returned no {key!r} or 'd{key}', only "
                            f"{list(tree.contents(other) or ())}: name each after its array"
                        )

        return dict(below(self._layout, result, ""))

    def fits(self, arrays: Arrays) -> bool:
        return all(is_shaped_for(arrays[name], array) for name, array in self.point.items())


def known_names(given: Collection[str], names: Collection[str]) -> list[str]:
    """Check the names in `constant=`. One may be the last part of a longer name, or its first."""

    def covers(short: str, name: str) -> bool:
        return name.startswith((f"{short}.", f"{short}[")) or f".{name}".endswith(f".{short}")

    given = [given] if isinstance(given, str) else given
    for short in given:
        if not any(covers(short, name) for name in names):
            raise InputError(
                printable(f"constant names {short!r}, but there is only {listed([*names])}")
            )
    return [name for name in names if any(covers(short, name) for short in given)]


def real_array(value: object, source: str, name: str) -> Array:
    array = as_array(value)
    if array is None or array.dtype.kind == "c":
        raise InputError(
            f"{source} returned {_describe(value)} for {name}: return one array of real numbers"
        )
    return array if array.dtype in (np.float32, np.float64) else array.astype(float)


def by_name(key: object, theirs: Iterable[Hashable], taken: Container[object] = ()) -> Hashable:
    """Return the key under which `theirs` holds the gradient of `key`, or None."""
    keys = list(theirs)
    for spelling in (str, conventions.plain):  # Both W and w may be there.
        spelled = {spelling(other): other for other in keys if other not in taken}
        for name in conventions.gradient_names(spelling(key)):
            if name in spelled:
                return spelled[name]
    return next((other for other in keys if other == key), None)


def _paired(children: Parts, other: object, gradients: bool) -> Parts | None:
    """Give the parts of `other` the keys of `children`: by name if both have names, or by place."""
    named = tree.fields(other)
    if named is not None and (named.keys() == children.keys() or not gradients):
        return named
    if named is not None and not (isinstance(other, tuple) and 0 in children):
        keys = {key: by_name(key, named, children) for key in children}
        return {key: named[found] for key, found in keys.items() if found is not None}
    # One array serves for a list of arrays, a row each.
    has_places = bool(named) or tree.is_sequence(other) or getattr(other, "ndim", 0) > 0
    if isinstance(other, Iterable) and has_places:
        return tree.paired(children, dict(enumerate(other)))
    return None


def _checked(name: str, array: Array) -> Array:
    """Return a copy of a parameter that can be moved by small steps."""
    if array.dtype.kind in "iu" or array.dtype == np.float16:
        array = array.astype(float)
    if array.dtype not in (np.float32, np.float64):
        raise InputError(f"{name} has dtype {array.dtype}: check it in float32 or float64")
    if not (array < np.inf).all():
        raise InputError(
            f"{name} holds NaN or infinity: check at a finite point. Only -inf is a mask"
        )
    return np.array(array)


def _describe(value: object) -> str:
    if isinstance(value, Mapping | list | tuple):
        return f"a {type(value).__name__} of {len(value)}"
    return "None" if value is None else f"one {type(value).__name__}"
