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


def vector(m: Array, i: int, j: int) -> Array:
    return m[i, j : j + LANES].reshape(1, LANES).copy()


def column(m: Array, i: int, j: int) -> Array:
    return m[i : i + LANES, j].reshape(LANES, 1).copy()


def square(m: Array, i: int, j: int) -> Array:
    return m[i : i + LANES, j : j + LANES].reshape(LANES, LANES).copy()


def line(m: Array, i: int, j: int) -> Array:
    return m[i, j : j + LINE].reshape(1, LINE).copy()


def patch(m: Array, i: int, j: int) -> Array:
    """Eight registers: as many sums as must be under way to keep two multipliers busy."""
    return m[i : i + LANES, j : j + LINE].reshape(LANES, LINE).copy()


def zeros(rows: int, columns: int) -> Array:
    return np.zeros((rows, columns))


def store(m: Array, i: int, j: int, piece: Array) -> None:
    m[i : i + len(piece), j : j + piece.shape[1]] = piece


def row_sums(piece: Array) -> Array:
    """Return the sums of the rows of a square or patch, as a vector."""
    return np.reshape(piece.sum(axis=1), (1, LANES))


def add_rows(sums: Array, piece: Array) -> Array:
    """Return a line plus every row of a patch."""
    return sums + np.reshape(piece.sum(axis=0), (1, LINE))


def lit_rows(piece: Array) -> int:
    """Return a bit for each row of a square that is not all zero. Compiled, -0.0 counts as lit."""
    return sum(1 << t for t, row in enumerate(piece) if row.any())


def lowest_bit(bits: int) -> int:
    return int(bits & -bits).bit_length() - 1


def clip(piece: Array, bound: float) -> Array:
    return np.clip(piece, -bound, bound)


def exp2(whole: Array) -> Array:
    """Return two to the power of a line of whole numbers, from -1022 to 1023."""
    return np.exp2(whole)


def matrix(memory: Array, start: int, rows: int, columns: int) -> Array:
    """Return a view. numba's own reshape is a call into C, too slow to make for every sample."""
    return memory[start : start + rows * columns].reshape(rows, columns)
