"""Skipping the first layer's background pixels: "Sparse inputs" in docs/derivation.md.

Here `wa` is transposed to hold a row for each input, so that a skipped input is a row left alone.
Its columns are taken a strip at a time. Its rows are taken in runs, which r counts.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ..network import Array
from .arithmetic import add_product
from .internals import inlined
from .layout import PIXEL_SUM, STRIP, Integers, S, U, Workspace, padded
from .tiles import CACHE_LINE, LANES, prefetch, row_tile, store, take_lowest, zeros

RUN = 64  # This many inputs have one bit each in a word, and their strips fit the fastest cache.
SHORT_STRIP = 16  # A shorter strip serves the last few columns.


class Nonzero(NamedTuple):
    """Where a block's x' is not zero. Both tables have a row for each run of inputs."""

    inputs: Integers  # Each sample has a word, with a bit for each of its nonzero inputs.
    samples: Integers  # Each input has a word, with a bit for each sample where it is nonzero.


def background_to_skip(x: Array, units: int) -> float | None:
    """Return the background pixel value, or None if too few have it for skipping to be faster."""
    pixels = x[:: len(x) // 8 + 1].ravel()  # Up to eight samples stand for all.
    if pixels.size == 0:
        return None
    stride = pixels.size // 64 | 1  # An odd stride does not keep to one column of an even image.
    [(commonest, _)] = Counter(pixels[::stride].tolist()).most_common(1)
    # With a larger background, the terms of (31) would cancel, and digits would be lost.
    background: float = commonest if abs(commonest) <= 1 else 0.0

    # These costs were fitted to timings. The longer block costs as much as 8 more nonzero inputs,
    # finding them as much as 2 more units, and each of them a strip more than its units. Wider
    # registers speed up only the layer that does not skip.
    share = np.count_nonzero(pixels != background) / pixels.size + 8 / x.shape[1]
    return background if share * (units + STRIP) < (units - 2) * 4 / LANES else None


def block_length(units: int) -> int:
    """Return as many samples as fill the last strip. They are at least 16, and fit one word."""
    return (padded(units + 16, STRIP) - units) // LANES * LANES


def empty_bits(inputs: int, block: int) -> tuple[Integers, Integers]:
    """Return the two tables of a Nonzero."""
    runs = padded(inputs, RUN) // RUN
    return np.zeros((runs, block), np.intp), np.zeros((runs, RUN), np.intp)


@inlined
def read(layer: Workspace, x: Array, background: float, nonzero: Nonzero) -> None:
    """Put a block's x' beside the weights, and note where it is nonzero and each sample's sum."""
    for t in range(len(x)):
        pixel_sum = 0.0
        for r in range(len(nonzero.inputs)):
            run, bits = x[t, r * RUN : (r + 1) * RUN], 0
            for i in range(0, RUN, CACHE_LINE):
                prefetch(x, t + 1, r * RUN + i)
            for i in range(len(run)):
                bits |= (run[i] != background) << i  # Bit i is set if input i is nonzero.
            nonzero.inputs[r, t] = bits
            a, samples = layer.wa[r * RUN :, layer.units + t], nonzero.samples[r]
            while bits:
                i, bits = take_lowest(bits)
                a[i] = run[i] - background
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
