"""Three ways to make the same pass of per-sample descent."""

from collections.abc import Callable, Sequence

import numpy as np

import vectorized
from vectorized.network import Array, Layer, copy_of

from ..choices import Engine, Rule
from .loops import loops_of
from .networks import Network

Layers = Sequence[Layer]


def _reference(
    kind: Network, layers: Layers, x: Array, y: Array, rate: float, rule: Rule
) -> Layers:
    loops = loops_of(kind)
    direction = loops.book_direction if rule == "book" else loops.gradient
    p = loops.Parameters(*(np.array(a, order="C") for a in kind.from_layers(layers)))
    for sample, target in zip(x, y, strict=True):
        loops.step(p, direction(p, sample, kind.loop_target(target)), rate)
    return kind.to_layers(p)


def _numpy(kind: Network, layers: Layers, x: Array, y: Array, rate: float, rule: Rule) -> Layers:
    direction = vectorized.book_direction if rule == "book" else vectorized.gradient
    layers = copy_of(layers)
    for t in range(len(x)):
        vectorized.step(layers, direction(layers, x[t : t + 1], y[t : t + 1]), rate)
    return layers


def _blocked(kind: Network, layers: Layers, x: Array, y: Array, rate: float, rule: Rule) -> Layers:
    return vectorized.sgd(layers, x, y, rate, rule=rule)


ENGINES: dict[Engine, Callable[[Network, Layers, Array, Array, float, Rule], Layers]] = {
    "reference": _reference,
    "numpy": _numpy,
    "blocked": _blocked,
}
