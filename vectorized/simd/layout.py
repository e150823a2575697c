"""Where the kernel keeps its numbers: all in one array, so that one kernel serves every depth.

Each matrix is padded with zeros to whole tiles, so that no loop has a remainder.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..network import Array, Layer
from .internals import inlined
from .tiles import CACHE_LINE, LANES, Integers, matrix

# The table `places` has a row for each layer, with these columns. START is where the layer begins
# in the memory, and BLOCK is the number of samples in its block.
INPUTS, UNITS, HAS_THETA, START, WA_ROWS, WA_COLUMNS, BLOCK, Z_COLUMNS = range(8)

# These are the rows of `Workspace.vectors`. IS_UNIT is 1 for a unit and 0 for padding. U, S and
# PIXEL_SUM are the u, S and q of formula (31).
VECTORS = 6
THETA, IS_UNIT, ERROR, U, S, PIXEL_SUM = range(VECTORS)

WIDE_BLOCK, NARROW_BLOCK = 32, 4
NARROW_COLUMNS = 2 * LANES  # A narrow block's sums for this many units fill eight registers.


class Workspace(NamedTuple):
    """A layer, with the block of samples whose steps its weights have yet to take."""

    inputs: int
    units: int
    has_theta: int
    wa: Array  # It has a row of weights for each unit, and below them a row for each sample.
    z: Array  # Row t is `wa` times sample t's inputs: first (A W)_t, and then (A Aᵀ)_t.
    change: Array  # Row t is -rate δ_t, or zero until sample t has had its turn.
    vectors: Array


@inlined
def workspace(memory: Array, places: Integers, n: int) -> Workspace:
    """Return views of layer n's four matrices, which lie one after another."""
    wa_rows, wa_columns = places[n, WA_ROWS], places[n, WA_COLUMNS]
    block, z_columns = places[n, BLOCK], places[n, Z_COLUMNS]
    z_start = places[n, START] + wa_rows * wa_columns
    return Workspace(
        places[n, INPUTS],
        places[n, UNITS],
        places[n, HAS_THETA],
        matrix(memory, places[n, START], wa_rows, wa_columns),
        matrix(memory, z_start, block, z_columns),
        matrix(memory, z_start + block * z_columns, block, z_columns),
        matrix(memory, z_start + 2 * block * z_columns, VECTORS, z_columns),
    )


def lay_out(layers: Sequence[Layer], is_wide: bool) -> tuple[Array, Integers, list[Workspace]]:
    """Copy the layers in. Return the memory, the table `places`, and each layer's workspace.

    One more layer, of no units, follows them. Its inputs are the network's outputs. The first
    layer's `wa` is held transposed, so that a skipped input is a row left alone.
    """
    outputs = Layer(np.empty((layers[-1].weights.shape[1], 0)))
    table, start = [], 0
    for n, (weights, thresholds) in enumerate([*layers, outputs]):
        inputs, units = weights.shape
        block = WIDE_BLOCK if n == 0 and is_wide else LANES
        z_columns = _odd_cache_lines(units + block)
        if n > 0:
            wa_rows, wa_columns = padded(units + block, LANES), padded(inputs, CACHE_LINE)
        elif is_wide:
            wa_rows, wa_columns = padded(inputs, CACHE_LINE), z_columns
        else:  # A narrow layer keeps no A, and stores rows of A Aᵀ that reach past its group.
            wa_rows, wa_columns = inputs, padded(units, NARROW_COLUMNS)
            if units > NARROW_COLUMNS:
                wa_columns = _odd_cache_lines(wa_columns)
            z_columns += 2 * CACHE_LINE
        has_theta = thresholds is not None
        table.append((inputs, units, has_theta, start, wa_rows, wa_columns, block, z_columns))
        start += wa_rows * wa_columns + (2 * block + VECTORS) * z_columns

    memory, places = _aligned_zeros(start), np.array(table, np.intp)
    spaces = [workspace(memory, places, n) for n in range(len(layers))]
    spaces[0] = spaces[0]._replace(wa=spaces[0].wa.T)
    for space, layer in zip(spaces, layers, strict=True):
        space.vectors[IS_UNIT, : space.units] = 1
        for view, given in zip(parameters(space), layer, strict=True):
            if view is not None:
                view[:] = given
    return memory, places, spaces


def parameters(layer: Workspace) -> Layer:
    """Return views of the weights and thresholds."""
    thresholds = layer.vectors[THETA, : layer.units] if layer.has_theta else None
    return Layer(layer.wa[: layer.units, : layer.inputs].T, thresholds)


def padded(count: int, unit: int) -> int:
    """Round up to a multiple of `unit`."""
    return (count + unit - 1) // unit * unit


def _odd_cache_lines(columns: int) -> int:
    """Lengthen a row to an odd number of cache lines.

    An address decides where in the cache its number may go. With an even number of lines between
    them, the rows of a strip would compete for a few of those places.
    """
    lines = padded(columns, CACHE_LINE) // CACHE_LINE
    return (lines if lines % 2 == 1 else lines + 1) * CACHE_LINE


def _aligned_zeros(count: int) -> Array:
    """Return zeros that begin where a cache line does, so that no vector straddles two lines."""
    room = np.zeros(count + CACHE_LINE)
    past_a_boundary = room.ctypes.data // room.itemsize % CACHE_LINE
    return room[CACHE_LINE - past_a_boundary :]
