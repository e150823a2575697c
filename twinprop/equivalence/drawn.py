"""Draw arrays from a description of their shapes, at the sizes and values where slips hide."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from ..errors import InputError, printable
from ..numerics import Array
from .shrink import smaller_sizes

type Values = Literal["usual", "ties", "large", "huge"]

AXIS = re.compile(r"(\d+)|([^\W\d]\w*)(?:=(\d+)\.\.(\d+))?")
KIND = re.compile(r"(float(?:16|32|64)?|complex(?:64|128)?|bool)|(u?int(?:8|16|32|64)?)(?:<(\w+))?")
SMALL = 7  # Most cases have no axis longer than this.
TILES = (8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128)
USUAL_CASES, UNUSUAL_CASES = 32, 10  # The second is for each other kind of values.
SCALES = frozendict(usual=1, ties=1, large=20, huge=1000)


class Shape(NamedTuple):
    """One array, as in "n k=2..10", "n d: float32" or "n: int<k"."""

    axes: list[str]
    ranges: dict[str, range]
    dtype: np.dtype
    below: str  # Integers are drawn from 0 up to this number, or to the length of this axis.


def parse(text: str) -> Shape:
    words, _, kind = str(text).partition(":")
    axes, ranges = [], {}
    for word in words.split():
        if not (axis := AXIS.fullmatch(word)) or int(axis[3] or 0) > int(axis[4] or 0):
            raise InputError(
                "shapes are names, numbers or ranges between spaces, as in 'n 3 k=2..9', "
                f"not {word!r}"
            )
        axes.append(axis[1] or axis[2])
        if axis[3]:
            ranges[axis[2]] = range(int(axis[3]), int(axis[4]) + 1)
    if not (found := KIND.fullmatch(kind.replace(" ", "") or "float")):
        raise InputError(f"a shape may end as in 'n: float32' or 'n: int<k', not {text!r}")
    return Shape(axes, ranges, np.dtype(found[1] or found[2]), found[3] or "10")


@dataclass(frozen=True)
class Drawn:
    """Random arrays of given shapes. Its repr is enough to make them again."""

    shapes: tuple[str, ...]
    sizes: dict[str, int]
    seed: int = 0
    positive: bool = False
    values: Values = "usual"

    def arguments(self, factor: float = 1) -> tuple[object, ...]:
        rng = np.random.default_rng(self.seed)
        draws = (self._draw(rng, parse(text), factor) for text in self.shapes)
        return tuple(draw if draw.ndim else draw.item() for draw in draws)

    def _draw(self, rng: np.random.Generator, shape: Shape, factor: float) -> Array:
        def length(axis: str) -> int:
            return self.sizes[axis] if axis in self.sizes else int(axis)

        def floats() -> Array:
            draw = rng.uniform(0.05, 0.95, size) if self.positive else rng.normal(size=size)
            # Halves from about -2 to 2 give ties and zeros, and add up exactly.
            draw = np.round(2 * draw) / 2 + 0.0 if self.values == "ties" else draw
            return draw * SCALES[self.values] * factor

        size = [length(axis) for axis in shape.axes]
        if shape.dtype.kind in "fc":
            draw = floats() + 1j * floats() if shape.dtype.kind == "c" else floats()
        else:
            draw = rng.integers(2 if shape.dtype.kind == "b" else length(shape.below), size=size)
        return np.asarray(draw).astype(shape.dtype)


class Space:
    """All the cases that some shapes describe."""

    def __init__(self, shapes: tuple[str, ...]) -> None:
        self.shapes, parsed = shapes, [parse(text) for text in shapes]
        names = [axis for shape in parsed for axis in shape.axes if not axis.isdigit()]
        self.ranges = dict.fromkeys(names, range(1, TILES[-1] + 1))
        for shape in parsed:
            self.ranges |= shape.ranges
            if not (shape.below in names or (shape.below.isdigit() and int(shape.below))):
                raise InputError(
                    printable(f"int<{shape.below} must name an axis, or a number above 0")
                )

    def cases(self) -> Iterator[Drawn]:
        rng = np.random.default_rng(0)

        def sizes(skipped: int, count: int) -> dict[str, int]:
            return {
                axis: int(rng.choice(lengths[skipped : skipped + count] or lengths))
                for axis, lengths in self.ranges.items()
            }

        medium = round(400 ** (1 / max(len(self.ranges), 2)))
        for n in range(USUAL_CASES):  # In every fourth case, all axes are longer.
            drawn = sizes(0, SMALL) if n % 4 else sizes(SMALL, medium)
            yield Drawn(self.shapes, drawn, n, positive=n % 3 == 2)
        for values in "ties", "large", "huge":
            for n in range(UNUSUAL_CASES):
                yield Drawn(self.shapes, sizes(0, SMALL), n, n % 3 == 2, values)
        for axis, lengths in self.ranges.items():
            for n, length in enumerate(sorted({*TILES, lengths[0], lengths[-1]})):
                if length in lengths:
                    yield Drawn(self.shapes, sizes(1, 3) | {axis: length}, n, n % 3 == 2)

    def simpler(self, case: Drawn) -> Iterator[Drawn]:
        for lengths in smaller_sizes(tuple(case.sizes.values())):
            sizes = dict(zip(case.sizes, lengths, strict=True))
            if all(size in self.ranges[axis] for axis, size in sizes.items()):
                yield replace(case, sizes=sizes)
