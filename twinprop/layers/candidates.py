"""Watch one backward pass, and list all that it returns or writes, since any may be a gradient."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..errors import InputError
from ..forms.parameters import real_array
from ..forms.pullback import Outputs, draw_upstream, is_linear, reversed_and_doubled
from ..forms.step import descent
from ..numerics import Array
from ..objects import tree
from ..objects.arrays import as_array
from ..objects.tree import Path
from ..objects.walk import get
from .calls import Call
from .held import Held
from .passes import Passes

type Places = dict[str, object]  # what Passes.backward returns


@dataclass(frozen=True)
class Place:
    """Where a gradient may be found after each backward pass."""

    name: str
    kind: Literal["returned", "stored", "update"]
    path: Path
    row: int | None = None  # One array may hold the gradients of a list of inputs.

    def read(self, places: Places, before: Array | None = None) -> Array:
        """`before` is the weight that an update started from."""
        array = real_array(get(places, self.path), "backward", self.name)
        if self.kind == "update" and before is not None:
            return descent(before, array, 1.0)
        return array if self.row is None else np.asarray(array[self.row])

    @property
    def within_result(self) -> Path:
        return self.path[1:] if self.row is None else (*self.path[1:], self.row)

    def overlaps(self, other: Place) -> bool:
        """Is one of these a part of the other?"""
        steps = zip(self.path, other.path, strict=False)
        are_rows = None not in (self.row, other.row)
        return all(a == b for a, b in steps) and (not are_rows or self.row == other.row)


@dataclass(frozen=True, eq=False)
class Candidate:
    place: Place
    value: Array  # under the trial's upstream gradient
    is_linear: bool  # in that upstream gradient, as every gradient is
    is_whole: bool = True  # It is neither a row of one array nor a stack of several.
    held: Held | None = None


@dataclass(frozen=True)
class Trial:
    """What one way of calling the backward pass gives."""

    call: Call
    upstream: Outputs
    candidates: list[Candidate]
    held: list[Held]  # all that the layer holds afterwards

    def of_kind(self, kind: str) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.place.kind == kind]


def start_of(held: Held) -> Array:
    """Return a copy of a weight, as floats that can be moved by small steps."""
    return np.array(held.array, held.array.dtype if held.array.dtype == np.float32 else float)


def watch(passes: Passes, call: Call) -> Trial:
    """Run both passes under two upstream gradients. The user's exceptions reach the caller."""
    passes.start.restore()
    # Weights that were typed as whole numbers could not take an update.
    floats = {n: start_of(h) for n, h in passes.weights.items() if h.array.dtype.kind == "i"}
    if not (outputs := passes.forward(call, floats)):
        raise InputError("forward must return arrays of floats, or (outputs, cache)")
    upstream = draw_upstream(outputs)
    # An array that cannot be written needs no copy.
    before = {
        path: np.array(held.array) if held.array.flags.writeable else held.array
        for held in passes.held()
        for path in held.paths
    }
    places = passes.backward(call, {}, [u.copy() for u in upstream])
    after = passes.held()
    found = [*_returned(places, passes), *_written(after, before, passes)]
    once = [np.array(place.read(places, before.get(place.path[1:]))) for place, *_ in found]

    passes.forward(call, floats)
    places = passes.backward(call, {}, reversed_and_doubled(upstream))
    candidates = []
    for (place, is_whole, held), value in zip(found, once, strict=True):
        old = before.get(place.path[1:]) if held else None
        if not call.count("upstream"):
            candidates.append(Candidate(place, chained(value, upstream), True, is_whole, held))
            continue
        again = place.read(places, old)
        could_be_total = place.kind == "stored" and old is not None and old.shape == value.shape
        if could_be_total and not is_linear(value, again) and is_linear(value - old, again - old):
            value, again = value - old, again - old
        candidates.append(Candidate(place, value, is_linear(value, again), is_whole, held))
    return Trial(call, upstream, candidates, after)


def _returned(places: Places, passes: Passes) -> Iterator[tuple[Place, bool, None]]:
    input_shapes = [array.shape for array in passes.form.point.values()]

    def below(node: object, path: Path, name: str) -> Iterator[tuple[Place, bool, None]]:
        array, children = as_array(node), tree.contents(node)
        # A list of arrays counts as one only if an input has that shape.
        if array is not None and (children is None or array.shape in input_shapes):
            yield Place(name, "returned", path), children is None, None
        if array is not None and children is None and array.ndim:
            is_stack = input_shapes.count(array.shape[1:]) >= len(array) > 1
            if is_stack or isinstance(node, tuple):
                for row in range(len(array)):
                    yield Place(f"{name}[{row}]", "returned", path, row), False, None
        for key, child in (children or {}).items():
            yield from below(child, (*path, key), tree.part_name(node, key, name, ""))

    for root in ("result", "gradients"):
        yield from below(places[root], (root,), root)


def _written(
    after: list[Held], before: dict[Path, Array], passes: Passes
) -> Iterator[tuple[Place, bool, Held]]:
    weights = {
        path
        for name, held in passes.weights.items()
        if name not in passes.overwritten
        for path in held.paths
    }
    for held in after:
        for path in held.paths:
            old = before.get(path)
            if old is None or (
                old is not held.value and not np.array_equal(old, held.array, equal_nan=True)
            ):
                kind: Literal["stored", "update"] = "update" if path in weights else "stored"
                yield Place(held.name, kind, ("layer", *path)), True, held
                break


def chained(slope: Array, upstream: Outputs) -> Array:
    """Apply an upstream gradient to a local slope: a scalar's, each row's or each entry's."""
    u = upstream[0]
    if u.size == 1:
        return np.asarray(slope * u.item())
    if u.shape == slope.shape[:1]:
        return np.asarray((slope.T * u).T)
    return np.asarray(slope * u) if slope.size in (1, u.size) else slope
