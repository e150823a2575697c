"""A narrow first layer: "The first layer" in docs/derivation.md.

Its block is the four samples from t on, whose sums all fit in registers. They are used where they
lie in x, and an input is skipped if it is zero in all four.
"""

from ..network import Array
from .internals import inlined
from .layout import NARROW_BLOCK, NARROW_COLUMNS, Workspace
from .tiles import (
    CACHE_LINE,
    Indices,
    add_rows,
    list_nonzero,
    prefetch,
    row_sums,
    row_tile,
    store,
    tile,
    zeros,
)

# Memory is slow, so each pass of each loop asks for a little more of the next block.
AHEAD = CACHE_LINE // 2


@inlined
def multiply(layer: Workspace, x: Array, t: int, listed: Indices) -> int:
    """List the inputs that are not skipped, and find z. Return the length of the list."""
    # In (28), a sample needs its products with earlier samples only.
    second, third, fourth = zeros(1, CACHE_LINE), zeros(2, CACHE_LINE), zeros(3, CACHE_LINE)
    count = 0
    for i in range(0, layer.inputs, CACHE_LINE):
        second += tile(x, t, i, 1, CACHE_LINE) * row_tile(x, t + 1, i)
        third += tile(x, t, i, 2, CACHE_LINE) * row_tile(x, t + 2, i)
        fourth += tile(x, t, i, 3, CACHE_LINE) * row_tile(x, t + 3, i)
        count = list_nonzero(listed, count, tile(x, t, i, NARROW_BLOCK, CACHE_LINE), i)
        prefetch(x, t + NARROW_BLOCK, i)

    for j in range(0, layer.units, NARROW_COLUMNS):
        sums = zeros(NARROW_BLOCK, NARROW_COLUMNS)
        for k in range(count):
            i = listed[k]
            sums += tile(x, t, i, NARROW_BLOCK, 1) * tile(layer.wa, i, j, 1, NARROW_COLUMNS)
            prefetch(x, t + NARROW_BLOCK + 1, k * AHEAD)
        store(layer.z, t, j, sums)
    store(layer.z, t + 1, layer.units + t, row_sums(second))
    store(layer.z, t + 2, layer.units + t, row_sums(third))
    store(layer.z, t + 3, layer.units + t, row_sums(fourth))
    return count


@inlined
def flush(layer: Workspace, x: Array, t: int, listed: Indices) -> None:
    """Take the steps of formula (30)."""
    for j in range(0, layer.units, NARROW_COLUMNS):
        change = tile(layer.change, t, j, NARROW_BLOCK, NARROW_COLUMNS)
        for k in range(len(listed)):
            i = listed[k]
            steps = tile(x, t, i, NARROW_BLOCK, 1) * change
            store(layer.wa, i, j, add_rows(tile(layer.wa, i, j, 1, NARROW_COLUMNS), steps))
            prefetch(x, t + NARROW_BLOCK + 1, (len(listed) + k) * AHEAD)
