"""A tile is a few neighbouring numbers that the processor adds and multiplies at once.

Each function is written in NumPy, which says what it means. Under numba a tile is one vector
register instead. Left to itself, the compiler checks every short loop for overlap and for a
remainder, and that costs more than the loop.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba.extending
import numpy as np
from llvmlite import binding, ir

from .network import Array

_numba: Any = numba
_is_native = not (_numba.config.CPU_NAME or _numba.config.CPU_FEATURES)
TILE = 8 if _is_native and binding.get_host_cpu_features().get("avx512f") else 4


def load(values: Array, start: int) -> Array:
    return values[start : start + TILE].copy()


def store(values: Array, start: int, tile: Array) -> None:
    values[start : start + TILE] = tile


def full(value: float) -> Array:
    return np.full(TILE, value)


def times(a: Array, b: Array) -> Array:
    return a * b


def fma(sums: Array, a: Array, b: Array) -> Array:
    """A fused multiply-add."""
    return sums + a * b


def total(tile: Array) -> float:
    return float(tile.sum())


def is_any(a: Array, b: Array, c: Array, d: Array) -> bool:
    """Is anything in them not zero? Compiled, it counts -0.0 as something too."""
    return bool(np.any([a, b, c, d]))


# The rest gives numba the same functions in LLVM's terms.

_Tile: Any = type("Tile", (_numba.types.Type,), {})
_TILE, _VECTOR, _LANE = _Tile("tile"), ir.VectorType(ir.DoubleType(), TILE), ir.IntType(32)
_numba.extending.register_model(_Tile)(
    lambda manager, kind: _numba.extending.models.PrimitiveModel(manager, kind, _VECTOR)
)


def _lower(function: Any, typer: Callable[..., Any], build: Callable[..., Any]) -> None:
    _numba.extending.type_callable(function)(lambda context: typer)
    _numba.extending.lower_builtin(function, _numba.types.VarArg(_numba.types.Any))(build)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())


def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_address(context, builder, signature, args), align=8)


def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[2], _address(context, builder, signature, args), align=8)
    return context.get_dummy_value()


def _full(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), args[0], _LANE(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_LANE, TILE)([0] * TILE))


def _fma(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.fadd(args[0], builder.fmul(*args[1:], flags=["contract"]), flags=["contract"])


def _total(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    [tile] = args
    while (half := tile.type.count // 2) > 0:
        halves = (ir.VectorType(_LANE, half)(list(range(n, n + half))) for n in (0, half))
        tile = builder.fadd(*[builder.shuffle_vector(tile, tile, lanes) for lanes in halves])
    return builder.extract_element(tile, _LANE(0))


def _is_any(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    whole = ir.VectorType(ir.IntType(64), TILE)
    bits = functools.reduce(builder.or_, [builder.bitcast(tile, whole) for tile in args])
    lanes = builder.bitcast(builder.icmp_unsigned("!=", bits, whole([0] * TILE)), ir.IntType(TILE))
    return builder.icmp_unsigned("!=", lanes, lanes.type(0))


_lower(load, lambda values, start: _TILE, _load)
_lower(store, lambda values, start, tile: _numba.types.none, _store)
_lower(full, lambda value: _TILE, _full)
_lower(fma, lambda sums, a, b: _TILE, _fma)
_lower(total, lambda tile: _numba.types.float64, _total)
_lower(is_any, lambda a, b, c, d: _numba.types.boolean, _is_any)
_lower(times, lambda a, b: _TILE, lambda context, builder, signature, args: builder.fmul(*args))
