"""Hold the twins against each other and against finite differences, on real digits."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import vectorized
from vectorized.network import Array

from ..data.sources import read_data
from ..equivalence.comparator import Twins
from ..equivalence.pairs import Arguments
from ..equivalence.stopwatch import time_of
from ..forms.gradient import check_gradient
from ..report.values import ArrayReport, Verdict, overall
from .loops import loops_of, over_batch
from .model import Model
from .recipe import Recipe, make_recipe

SAMPLES = 2  # Of MNIST's first two digits, one is odd and one is even.


class Row(NamedTuple):
    difference: float  # This is the gap between the twins, relative to the largest entry.
    twins: ArrayReport
    loops: ArrayReport
    matrices: ArrayReport


@dataclass(frozen=True)
class Comparison:
    recipe: Recipe
    rows: dict[str, Row]
    seconds: dict[str, float]  # These time one gradient in each twin, and compiling the loops.
    book_ratios: dict[str, float]  # Each is the size of the book's step over the gradient's.

    @property
    def verdict(self) -> Verdict:
        rows = self.rows.values()
        return overall([a.verdict for row in rows for a in (row.twins, row.loops, row.matrices)])


def compare(network: str, **settings: object) -> Comparison:
    """Compare the twins of one network at its untrained start."""
    digits = read_data().train.rows(slice(SAMPLES))
    model = Model.start(make_recipe(network, digits.pixels.shape[1], **settings))
    kind, loops = model.kind, loops_of(model.kind)
    x, y = model.inputs(digits.pixels), kind.targets(model.classes(digits.required_labels()))
    targets = [kind.loop_target(row) for row in y]
    p = loops.Parameters(**model.arrays)

    def loop_loss(p: Sequence[Array]) -> float:
        return float(over_batch(loops, "loss", p, x, targets))

    def loop_gradient(p: Sequence[Array]) -> Sequence[Array]:
        d: Sequence[Array] = over_batch(loops, "gradient", p, x, targets)
        return d

    def matrix_gradient(p: Sequence[Array]) -> list[Array]:
        return kind.from_layers(vectorized.gradient(kind.to_layers(p), x, y))

    begun = time.perf_counter()
    loops.gradient(p, x[0], targets[0])
    first_call = time.perf_counter() - begun
    seconds = {
        "loops": time_of(loops.gradient, Arguments((p, x[0], targets[0]))),
        "matrices": time_of(vectorized.gradient, Arguments((model.layers, x[:1], y[:1]))),
    }
    seconds["compile"] = max(first_call - seconds["loops"], 0.0)

    by_loops = check_gradient(loop_loss, loop_gradient, p)
    by_matrices = check_gradient(
        lambda p: vectorized.loss(kind.to_layers(p), x, y), matrix_gradient, p
    )
    agreement = Twins(loop_gradient, matrix_gradient).compare(Arguments([p])).arrays
    rows, gradient = {}, matrix_gradient(p)
    for name, a, b in zip(kind.arrays, loop_gradient(p), gradient, strict=True):
        gap, size = np.abs(a - b).max(), max(np.abs(a).max(), np.abs(b).max())
        rows[name] = Row(
            float(gap / size) if gap else 0.0,
            agreement[name],
            by_loops.arrays[name],
            by_matrices.arrays[name],
        )

    ratios = {}
    if "book" in kind.rules:
        book = kind.from_layers(vectorized.book_direction(model.layers, x, y))
        for name, a, b in zip(kind.arrays, book, gradient, strict=True):
            ratios[name] = float(np.linalg.norm(a) / np.linalg.norm(b))
    return Comparison(model.recipe, rows, seconds, ratios)
