"""Where blocked descent keeps its numbers: all in one array, so that one kernel serves every depth.

Each matrix is padded with zeros to whole pieces, so that no loop has a remainder.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .lowering import inlined
from .network import Array, Layer
from .pieces import LANES, LINE, matrix

Counts = NDArray[np.intp]
# The rows of `Held.own`, and their count. IS_UNIT is 0 in the padding. (31) has u, S and ink.
THETA, IS_UNIT, ERROR, U, S, INK, OWN = range(7)
STRIP = 40  # columns of a turned layer that are summed at once: ten registers of four


class Held(NamedTuple):
    """A layer, with the block of samples whose steps its weights have yet to take."""

    inputs: int
    units: int
    has_theta: int
    wa: Array  # a row of weights for each unit, and below them a row of inputs for each sample
    z: Array  # row t is `wa` times sample t's inputs: its (A W)_t, and then its (A Aᵀ)_t
    change: Array  # row t is -rate δ_t, or zero until sample t has had its turn
    own: Array


@inlined
def held(memory: Array, places: Counts, n: int) -> Held:
    at, rows, row = places[n, 3], places[n, 4], places[n, 5]
    block, size = places[n, 6], places[n, 7]
    end = at + rows * row
    return Held(
        places[n, 0],
        places[n, 1],
        places[n, 2],
        matrix(memory, at, rows, row),
        matrix(memory, end, block, size),
        matrix(memory, end + block * size, block, size),
        matrix(memory, end + 2 * block * size, OWN, size),
    )


def lay_out(
    layers: Sequence[Layer], first_block: int, turned: bool
) -> tuple[Array, Counts, list[Held]]:
    """Copy the layers in. Return the memory and the table that `held` reads, and what it finds.

    One more layer, of no units, follows them. Its inputs are the network's outputs. A turned
    first layer holds the transpose of its `wa`.
    """
    outputs = Layer(np.empty((layers[-1].weights.shape[1], 0)))
    table, at = [], 0
    for n, (weights, thresholds) in enumerate([*layers, outputs]):
        block = LANES if n else first_block
        inputs, units = weights.shape
        rows, size = padded(units + block, LANES), padded(units + block, LINE)
        row = padded(inputs, LINE)
        if turned and n == 0:
            rows = inputs
            row = size = padded(units + block, STRIP)
        if block > LANES:  # an odd number of lines keeps a long block's rows apart in the cache
            row, size = row | LINE, size | LINE
        table.append((inputs, units, thresholds is not None, at, rows, row, block, size))
        at += rows * row + (2 * block + OWN) * size

    room = np.zeros(at + LINE)
    memory, places = room[-room.ctypes.data // room.itemsize % LINE :], np.array(table, np.intp)
    views = [held(memory, places, n) for n in range(len(layers))]
    if turned:
        views[0] = views[0]._replace(wa=views[0].wa.T)
    for h, layer in zip(views, layers, strict=True):
        h.own[IS_UNIT, : h.units] = 1
        for view, given in zip(parameters(h), layer, strict=True):
            if view is not None:
                view[:] = given
    return memory, places, views


def parameters(h: Held) -> Layer:
    """Return views of the weights and thresholds."""
    return Layer(h.wa[: h.units, : h.inputs].T, h.own[THETA, : h.units] if h.has_theta else None)


def padded(count: int, unit: int) -> int:
    return -(-count // unit) * unit
