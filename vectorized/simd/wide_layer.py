"""A wide first layer: "The first layer" in docs/derivation.md.

A row of `wa` holds one input's weights, and beside them its x' in each sample of the block. The
columns are taken a strip at a time. The rows are taken in runs, which r counts. A strip has
BAND samples or inputs, and a term is skipped if it is zero for all of them. b counts these bands.
"""

from collections import Counter

from ..network import Array
from .internals import inlined
from .layout import PIXEL_SUM, WIDE_BLOCK, S, U, Workspace
from .tiles import (
    BAND,
    CACHE_LINE,
    STRIP,
    Integers,
    add_rows,
    add_strip,
    mark_nonzero,
    prefetch,
    row_tile,
    store,
    tile,
    transpose,
    zeros,
)

RUN = 64  # This many inputs have one bit each in a word, and their strips fit the fastest cache.
BANDS = WIDE_BLOCK // BAND


def background_to_skip(x: Array) -> float:
    """Return the value that many pixels have, or zero if there is none."""
    pixels = x[:: len(x) // 8 + 1].ravel()  # Up to eight samples stand for all.
    if pixels.size == 0 or x.shape[1] < RUN:  # So few inputs cannot repay formulas (31) and (32).
        return 0.0
    pixels = pixels[:: pixels.size // 64 | 1]  # An odd stride does not keep to an image's column.
    [(commonest, count)] = Counter(pixels.tolist()).most_common(1)
    # With a larger background, the terms of (31) would cancel, and digits would be lost.
    return float(commonest) if abs(commonest) <= 1 and count > len(pixels) / 4 else 0.0


@inlined
def read(layer: Workspace, x: Array, c: float, inputs: Integers, samples: Integers) -> None:
    """Put a block's x' beside the weights, and note each sample's sum and where x' is not zero.

    inputs[r * BANDS + b] gets a bit for each input of run r that a band of samples needs.
    samples[b] gets a bit for each sample that a band of inputs needs.
    """
    for t in range(0, WIDE_BLOCK, 8):
        pixel_sums = zeros(1, 8)
        for line in range(len(layer.wa) // 8):
            i = 8 * line
            square = tile(x, t, i, 8, 8) - c
            mark_nonzero(inputs, i // RUN * BANDS + t // BAND, line % 8, square)
            square = transpose(square)
            mark_nonzero(samples, i // BAND, t // 8, square)
            store(layer.wa, i, layer.units + t, square)
            pixel_sums = add_rows(pixel_sums, square)
            for n in range(8):
                prefetch(x, t + 8, (i + n) * CACHE_LINE)
        store(layer.vectors, PIXEL_SUM, t, pixel_sums)


@inlined
def multiply(layer: Workspace, inputs: Integers) -> None:
    """Find z for a whole block."""
    for t in range(WIDE_BLOCK):
        for j in range(0, layer.z.shape[1], CACHE_LINE):
            store(layer.z, t, j, zeros(1, CACHE_LINE))
    width = _strip_width(layer.units + WIDE_BLOCK)
    for r in range((layer.inputs + RUN - 1) // RUN):
        wa = layer.wa[r * RUN :]
        a = wa[:, layer.units :].T
        for j in range(0, layer.units + WIDE_BLOCK, width):
            for b in range(BANDS):
                t = b * BAND
                # In (28), a sample needs its products with earlier samples only.
                columns = min(width, layer.units + t + BAND - 1 - j)
                add_strip(layer.z, t, j, columns, a, wa, inputs[r * BANDS + b])


@inlined
def flush(layer: Workspace, samples: Integers) -> None:
    """Take the steps of formula (30). We begin with the last rows, which are still in the cache."""
    a, width = layer.wa[:, layer.units :], _strip_width(layer.units)
    for r in range((layer.inputs - 1) // RUN, -1, -1):
        for j in range(0, layer.units, width):
            columns = min(width, layer.units - j)
            for b in range(r * RUN // BAND, min((r + 1) * RUN, len(a)) // BAND):
                add_strip(layer.wa, b * BAND, j, columns, a, layer.change, samples[b])


@inlined
def _strip_width(columns: int) -> int:
    """Share the cache lines evenly among as few strips as will hold them."""
    lines = max((columns + CACHE_LINE - 1) // CACHE_LINE, 1)
    strips = (lines * CACHE_LINE + STRIP - 1) // STRIP
    return (lines + strips - 1) // strips * CACHE_LINE


# These two are called for each sample, unless the background is zero.


@inlined
def add_background(layer: Workspace, t: int, c: float) -> None:
    """Add what a background of c contributes to sample t's sums."""
    for j in range(0, layer.units, CACHE_LINE):
        u, s = row_tile(layer.vectors, U, j), row_tile(layer.vectors, S, j)
        q = layer.vectors[PIXEL_SUM, t]
        store(layer.z, t, j, row_tile(layer.z, t, j) + q * u + c * s)  # (31)


@inlined
def step_background(layer: Workspace, t: int, c: float) -> None:
    """Take sample t's step on the two rows that carry a background of c."""
    for j in range(0, layer.units, CACHE_LINE):
        u, s = row_tile(layer.vectors, U, j), row_tile(layer.vectors, S, j)
        q, change = layer.vectors[PIXEL_SUM, t], row_tile(layer.change, t, j)
        store(layer.vectors, U, j, u + c * change)  # (32)
        store(layer.vectors, S, j, s + (q + c * layer.inputs) * change)
