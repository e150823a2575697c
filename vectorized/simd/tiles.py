"""Pieces of a matrix that are small enough to stay in the processor's registers.

They add, multiply and broadcast as arrays do. Each function is written in NumPy, which says what it
means, and runs so under NUMBA_DISABLE_JIT. lowering.py gives numba the same as vector instructions.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import binding

from .network import Array

_config: Any = numba.config
_is_native = not (_config.CPU_NAME or _config.CPU_FEATURES)
LANES = 8 if _is_native and binding.get_host_cpu_features().get("avx512f") else 4  # in a register
LINE = 8  # numbers in a cache line


def piece(m: Array, i: int, j: int, rows: int, columns: int) -> Array:
    """The shape must be a constant, and `columns` under a line or whole lines."""
    return m[i : i + rows, j : j + columns].reshape(rows, columns).copy()


def column(m: Array, i: int, j: int) -> Array:
    return piece(m, i, j, LANES, 1)


def line(m: Array, i: int, j: int) -> Array:
    return piece(m, i, j, 1, LINE)


def patch(m: Array, i: int, j: int) -> Array:
    """Eight registers: as many sums as must be under way to keep two multipliers busy."""
    return piece(m, i, j, LANES, LINE)


def zeros(rows: int, columns: int) -> Array:
    return np.zeros((rows, columns))


def store(m: Array, i: int, j: int, values: Array) -> None:
    m[i : i + len(values), j : j + values.shape[1]] = values


def prefetch(m: Array, i: int, j: int) -> None:
    """Start a line on its way to the cache. It need not exist."""


def row_sums(values: Array) -> Array:
    """Return the sums of the rows of a patch, as one row."""
    return np.reshape(values.sum(axis=1), (1, LANES))


def add_rows(sums: Array, values: Array) -> Array:
    """Return a line plus every row of a patch."""
    return sums + np.reshape(values.sum(axis=0), (1, LINE))


def take_lowest(bits: int) -> tuple[int, int]:
    """Return where the lowest bit of a word is, and the word without it."""
    word = int(bits) % 2**64
    return (word & -word).bit_length() - 1, word & word - 1


def clip(values: Array, bound: float) -> Array:
    return np.clip(values, -bound, bound)


def exp2(whole: Array) -> Array:
    """Return two to the power of a line of whole numbers, from -1022 to 1023."""
    return np.exp2(whole)


def matrix(memory: Array, start: int, rows: int, columns: int) -> Array:
    """Return a view. numba's own reshape is a call into C, too slow to make for every sample."""
    return memory[start : start + rows * columns].reshape(rows, columns)
