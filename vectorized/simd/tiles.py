"""Tiles are parts of a matrix that are small enough to stay in the processor's registers.

They add, multiply and broadcast as arrays do. Each function is written in NumPy, which says what it
means, and runs so under NUMBA_DISABLE_JIT. lowering.py gives numba the same as vector instructions.
"""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numpy.typing import NDArray

from ..network import Array

Integers = NDArray[np.intp]
Indices = NDArray[np.uint32]

_config: Any = numba.config
_is_native = not (_config.CPU_NAME or _config.CPU_FEATURES)
# A register holds LANES numbers, and the processor fetches CACHE_LINE numbers from memory at once.
LANES = 8 if _is_native and binding.get_host_cpu_features().get("avx512f") else 4
CACHE_LINE = 8
# A strip is BAND rows of STRIP sums. It fills 28 of AVX-512's 32 registers, or 14 of AVX2's 16.
BAND, STRIP = LANES // 4, 14 * LANES


def tile(m: Array, i: int, j: int, rows: int, columns: int) -> Array:
    """The shape must be a constant, and `columns` less than a cache line or a multiple of it."""
    return m[i : i + rows, j : j + columns].reshape(rows, columns).copy()


def column_tile(m: Array, i: int, j: int) -> Array:
    return tile(m, i, j, LANES, 1)


def row_tile(m: Array, i: int, j: int) -> Array:
    return tile(m, i, j, 1, CACHE_LINE)


def full_tile(m: Array, i: int, j: int) -> Array:
    """This fills eight registers, as it takes eight running sums to keep two multipliers busy."""
    return tile(m, i, j, LANES, CACHE_LINE)


def zeros(rows: int, columns: int) -> Array:
    return np.zeros((rows, columns))


def store(m: Array, i: int, j: int, values: Array) -> None:
    m[i : i + len(values), j : j + values.shape[1]] = values


def prefetch(m: Array, i: int, j: int) -> None:
    """Start m[i, j] on its way to the cache. It may lie outside m."""


def row_sums(values: Array) -> Array:
    """Return the sums of the rows of a tile, as one row that zeros fill to LANES entries."""
    return np.pad(values.sum(axis=1), (0, LANES - len(values))).reshape(1, LANES)


def add_rows(sums: Array, values: Array) -> Array:
    """Return a row plus every row of a tile."""
    return sums + np.reshape(values.sum(axis=0), sums.shape)


def transpose(square: Array) -> Array:
    """The tile has eight rows and eight columns."""
    return square.T


def add_strip(m: Array, i: int, j: int, columns: int, a: Array, b: Array, terms: int) -> None:
    """Add to a strip of m that of a @ b, summed only over the k that have a bit in `terms`.

    `columns` need not be a constant. It is at most STRIP, and is rounded up to whole cache lines.
    """
    k = [k for k in range(64) if terms >> k & 1]
    strip = np.arange(j, j + math.ceil(columns / CACHE_LINE) * CACHE_LINE)
    m[i : i + BAND, strip] += a[i : i + BAND, k] @ b[k][:, strip]


def take_lowest(bits: int) -> tuple[int, int]:
    """Return where the lowest bit of a word is, and the word without it."""
    word = int(bits) % 2**64
    return (word & -word).bit_length() - 1, word & word - 1


def mark_nonzero(words: Integers, k: int, byte: int, square: Array) -> None:
    """Fill the given byte of words[k], words[k + 1] and so on: one for each BAND rows of a tile.

    It gets a bit for each of the eight columns, which is set unless those rows are all zero there.
    """
    bits = np.packbits(square.reshape(-1, BAND, 8).any(axis=1), bitorder="little")
    words.view(np.uint8).reshape(-1, 8)[k : k + len(bits), byte] = bits


def list_nonzero(found: Indices, k: int, values: Array, first: int) -> int:
    """List a tile's nonzero columns from found[k] on, numbered from `first`. Return the next k.

    There must be room for all eight of its columns, however few are listed.
    """
    places = first + np.flatnonzero(values.any(axis=0))
    found[k : k + len(places)] = places
    return k + len(places)


def clip(values: Array, bound: float) -> Array:
    return np.clip(values, -bound, bound)


def exp2(whole: Array) -> Array:
    """Return two to the power of a row tile of whole numbers, from -1022 to 1023."""
    return np.exp2(whole)


def matrix(memory: Array, start: int, rows: int, columns: int) -> Array:
    """Return a view. numba's own reshape is a call into C, too slow to make for every sample."""
    return memory[start : start + rows * columns].reshape(rows, columns)
