"""The few rows, columns or entries that could hold a set of faults."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..report.values import position
from ..text import listed

PLURALS = {"entry": "entries", "row": "rows", "column": "columns"}


class Place(NamedTuple):
    noun: str
    names: list[str]
    inside: NDArray[np.bool_]  # of the flattened array

    def relative_to(self, shape: tuple[int, ...]) -> str:
        """Say "the last row" where that holds, since it points at a loop's bounds."""
        length = {"row": shape[0], "column": shape[-1]}.get(self.noun, 0)
        ends = {"0": "first", str(length - 1): "last"} if length else {}
        return (
            f"the {ends[self.names[0]]} {self.noun}"
            if len(self.names) == 1 and self.names[0] in ends
            else str(self)
        )

    def __str__(self) -> str:
        noun = PLURALS.get(self.noun, self.noun) if len(self.names) > 1 else self.noun
        return f"{noun} {listed(self.names)}"


def places(faults: Sequence[int] | NDArray[np.intp], shape: tuple[int, ...]) -> list[Place]:
    """Return the places, short of the whole, that hold these flat indices: the smallest first."""
    found, options = np.unique(faults).astype(int), []
    for axis, indices in enumerate(np.unravel_index(found, shape) if len(shape) > 1 else ()):
        lines = np.unique(indices)
        if 0 < len(lines) <= min(3, len(found) / 2):
            noun = ("row", "column")[axis] if len(shape) == 2 else f"axis {axis} at"
            inside = np.zeros(shape, bool)
            inside[(slice(None),) * axis + (lines,)] = True
            options.append(Place(noun, [str(n) for n in lines], inside.ravel()))
    if 0 < len(found) <= 5:
        inside = np.zeros(shape, bool).ravel()
        inside[found] = True
        options.append(Place("entry", [str(list(position(i, shape))) for i in found], inside))
    return sorted((p for p in options if not p.inside.all()), key=lambda place: place.inside.sum())
