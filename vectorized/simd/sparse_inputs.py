"""Skipping the first layer's background pixels: "Sparse inputs" in docs/derivation.md.

Here `wa` is transposed to hold a row for each input, so that a skipped input is a row left alone.
Its columns are taken a strip at a time. Its rows are taken in runs, which r counts.

Putting steps off spares passes over the weights. A narrow layer, of one short strip, has too few
weights to gain by that, and takes each step at once.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ..network import Array
from .arithmetic import add_product
from .internals import inlined
from .layout import PIXEL_SUM, SHORT_STRIP, STRIP, S, U, Workspace, padded
from .tiles import (
    CACHE_LINE,
    LANES,
    Indices,
    Integers,
    differs,
    list_bits,
    prefetch,
    row_tile,
    store,
    take_lowest,
    tile,
    zeros,
)

RUN = 64  # This many inputs have one bit each in a word, and their strips fit the fastest cache.
# An input that must be found costs over twice as much as one that is simply next in line.
MOST_NONZERO = 0.4


class Nonzero(NamedTuple):
    """Where x' is not zero. The first two tables serve a block, and have a row for each run."""

    inputs: Integers  # Each sample has a word, with a bit for each of its nonzero inputs.
    samples: Integers  # Each input has a word, with a bit for each sample where it is nonzero.
    listed: Indices  # A narrow layer lists the current sample's nonzero inputs here.


def background_to_skip(x: Array) -> float | None:
    """Return the background pixel value, or None if too few have it for skipping to be faster."""
    pixels = x[:: len(x) // 8 + 1].ravel()  # Up to eight samples stand for all.
    if pixels.size == 0 or x.shape[1] < RUN:  # So few inputs cannot repay the longer block.
        return None
    stride = pixels.size // 64 | 1  # An odd stride does not keep to one column of an even image.
    [(commonest, _)] = Counter(pixels[::stride].tolist()).most_common(1)
    # With a larger background, the terms of (31) would cancel, and digits would be lost.
    background: float = commonest if abs(commonest) <= 1 else 0.0
    return background if (pixels != background).mean() <= MOST_NONZERO else None


def block_length(units: int) -> int:
    """Return as many samples as fill the last strip. They are at least 16, and fit one word."""
    if units <= SHORT_STRIP:
        return LANES  # A narrow layer has no block of its own, and keeps pace with the later ones.
    return (padded(units + 16, STRIP) - units) // LANES * LANES


def empty_tables(inputs: int, block: int) -> tuple[Integers, Integers, Indices]:
    """Return the tables of a Nonzero."""
    runs = padded(inputs, RUN) // RUN
    listed = np.zeros(inputs + CACHE_LINE, np.uint32)
    return np.zeros((runs, block), np.intp), np.zeros((runs, RUN), np.intp), listed


@inlined
def _nonzero_bits(x: Array, t: int, i: int, c: float) -> int:
    """Return a bit for each of sample t's eight inputs from i on, which is set if it is not c."""
    if i + CACHE_LINE <= x.shape[1]:
        return differs(row_tile(x, t, i), c)
    bits = 0
    for n in range(x.shape[1] - i):
        if x[t, i + n] != c:
            bits |= 1 << n
    return bits


# A narrow layer calls these two functions for each sample.


@inlined
def multiply_at_once(layer: Workspace, x: Array, t: int, c: float, listed: Indices) -> int:
    """List sample t's nonzero inputs, and find its z. Return the length of the list."""
    count = 0
    for i in range(0, layer.inputs, CACHE_LINE):
        count = list_bits(listed, count, _nonzero_bits(x, t, i, c), i)
    sums, pixel_sum = zeros(1, SHORT_STRIP), zeros(1, 1)
    for k in range(count):
        prefetch(x, t + 1, k * CACHE_LINE)  # Each sum waits for the one before, so there is time.
        i = listed[k]
        a = tile(x, t, i, 1, 1) - c
        sums += a * tile(layer.wa, i, 0, 1, SHORT_STRIP)
        pixel_sum += a
    store(layer.z, t, 0, sums)
    store(layer.vectors, PIXEL_SUM, t, pixel_sum)
    return count


@inlined
def step_at_once(layer: Workspace, x: Array, t: int, c: float, listed: Indices) -> None:
    """Take sample t's step on the rows of the listed inputs."""
    change = tile(layer.change, t, 0, 1, SHORT_STRIP)
    for i in listed:
        a = tile(x, t, i, 1, 1) - c
        store(layer.wa, i, 0, tile(layer.wa, i, 0, 1, SHORT_STRIP) + a * change)


# A wider layer calls these three for each block.


@inlined
def read(layer: Workspace, x: Array, c: float, nonzero: Nonzero) -> None:
    """Put a block's x' beside the weights, and note where it is nonzero and each sample's sum."""
    for t in range(len(x)):
        pixel_sum = 0.0
        for r in range(len(nonzero.inputs)):
            run, bits = x[t, r * RUN : (r + 1) * RUN], 0
            for i in range(0, len(run), CACHE_LINE):
                prefetch(x, t + 1, r * RUN + i)
                bits |= int(np.intp(_nonzero_bits(x, t, r * RUN + i, c)) << i)
            nonzero.inputs[r, t] = bits
            a, samples = layer.wa[r * RUN :, layer.units + t], nonzero.samples[r]
            while bits:
                i, bits = take_lowest(bits)
                a[i] = run[i] - c
                pixel_sum += a[i]
                samples[i] |= 1 << t
        layer.vectors[PIXEL_SUM, t] = pixel_sum


@inlined
def multiply(layer: Workspace, size: int, nonzero: Nonzero) -> None:
    """Find z for a whole block."""
    for t in range(size):
        for j in range(0, layer.z.shape[1], CACHE_LINE):
            store(layer.z, t, j, zeros(1, CACHE_LINE))
    for r in range(len(nonzero.inputs)):
        wa, columns = layer.wa[r * RUN :], layer.units + size - 1
        _add_sparse_product(layer.z, wa[:, layer.units :].T, wa, nonzero.inputs[r, :size], columns)


@inlined
def flush(layer: Workspace, size: int, nonzero: Nonzero) -> None:
    """Take the steps of formula (30). Then zero the block's inputs, since `read` skips zeros."""
    for r in range(len(nonzero.samples) - 1, -1, -1):  # The last rows are still in the cache.
        wa, samples = layer.wa[r * RUN :], nonzero.samples[r]
        _add_sparse_product(wa, wa[:, layer.units :], layer.change, samples, layer.units)
        for i in range(min(RUN, len(wa))):
            samples[i] = 0
            for t in range(0, size, LANES):
                store(wa, i, layer.units + t, zeros(1, LANES))


@inlined
def _add_sparse_product(m: Array, a: Array, b: Array, bits: Integers, columns: int) -> None:
    """Add a @ b to m's first columns. bits[i] has a bit for each entry of a[i] that is not zero."""
    for j in range(0, columns, STRIP):
        for i in range(len(bits)):
            if bits[i] and columns - j > SHORT_STRIP:
                add_product(m, i, j, a, b, bits[i], 1, STRIP)
            elif bits[i]:
                add_product(m, i, j, a, b, bits[i], 1, SHORT_STRIP)


# Both call these two for each sample, unless the background is zero.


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
