"""How numba compiles the functions of pieces.py: a piece is a list of LLVM vectors, one a line.

Left to itself, the compiler checks every short loop for overlap and for a remainder, which costs
more than the loop, and it does not keep a block of sums in registers.
"""

import functools
import itertools
import operator
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba.core.cgutils
import numba.extending
from llvmlite import ir

from . import pieces
from .pieces import LANES, LINE

F = TypeVar("F", bound=Callable[..., Any])
Vectors = list[Any]

_numba: Any = numba
_types, _extending, _cgutils = _numba.types, _numba.extending, _numba.core.cgutils
_DOUBLE, _INT32, _INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
# No reference counts, which would cost more than the views that they guard. So nothing allocates.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function to be called from Python, and keep it on disk."""
    sources = b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
    function.__qualname__ += f"_{zlib.crc32(sources):x}"  # numba's cache watches only one file
    try:
        return cast(F, _numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:  # no writable folder: compile on every run
        return cast(F, _numba.njit(nogil=True, **_OPTIONS)(function))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Let a kernel call a function. It stays a plain one for Python."""
    return cast(F, _extending.register_jitable(forceinline=True, **_OPTIONS)(function))


class _Piece(_types.Type):  # type: ignore[misc, name-defined]
    def __init__(self, rows: int, columns: int) -> None:
        self.rows, self.columns = rows, columns
        self.line = ir.VectorType(_DOUBLE, min(columns, LINE))
        self.corners = list(itertools.product(range(rows), range(0, columns, LINE)))
        super().__init__(f"piece({rows}, {columns})")


class _Lines(list[Any]):
    """The vectors of a piece, with its type."""

    def __init__(self, kind: _Piece, lines: Iterable[Any]) -> None:
        super().__init__(lines)
        self.kind = kind


_extending.register_model(_Piece)(
    lambda manager, kind: _extending.models.PrimitiveModel(
        manager, kind, ir.ArrayType(kind.line, len(kind.corners))
    )
)


def _lowers(function: Any, typer: Any, *overloads: Any) -> Callable[[F], F]:
    """Compile `function` as build(context, builder, the type that typer gives, *arguments)."""

    def decorate(build: F) -> F:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            given = map(
                functools.partial(_unpack, context, builder), signature.args, args, strict=True
            )
            made = build(context, builder, signature.return_type, *given)
            return _cgutils.pack_array(builder, made) if isinstance(made, list) else made

        _extending.type_callable(function)(lambda context: typer)
        for kinds in overloads or [[_types.VarArg(_types.Any)]]:
            _extending.lower_builtin(function, *kinds)(lower)
        return build

    return decorate


def _unpack(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, _Piece):
        return _Lines(kind, _cgutils.unpack_tuple(builder, value))
    if isinstance(kind, _types.Array):
        return kind, context.make_array(kind)(context, builder, value)
    if isinstance(kind, _types.Integer):
        return context.cast(builder, value, kind, _types.intp)
    return value


# Memory. No bounds are checked.


def _constant_shape(rows: Any, columns: Any) -> _Piece | None:
    """numba asks twice, the second time with the constants' values."""
    is_known = all(isinstance(n, _types.Literal) for n in (rows, columns))
    return _Piece(rows.literal_value, columns.literal_value) if is_known else None


def _addresses(context: Any, builder: Any, kind: _Piece, m: Any, i: Any, j: Any) -> Iterable[Any]:
    for down, across in kind.corners:
        index = [builder.add(i, i.type(down)), builder.add(j, j.type(across))]
        at = _cgutils.get_item_pointer(context, builder, *m, index)
        yield builder.bitcast(at, kind.line.as_pointer())


@_lowers(pieces.piece, lambda m, i, j, rows, columns: _constant_shape(rows, columns))
@_lowers(pieces.column, lambda m, i, j: _Piece(LANES, 1))
@_lowers(pieces.line, lambda m, i, j: _Piece(1, LINE))
@_lowers(pieces.patch, lambda m, i, j: _Piece(LANES, LINE))
def _load(context: Any, builder: Any, kind: _Piece, m: Any, i: Any, j: Any, *shape: Any) -> Vectors:
    return [builder.load(at, align=8) for at in _addresses(context, builder, kind, m, i, j)]


@_lowers(pieces.store, lambda m, i, j, values: _types.none)
def _store(context: Any, builder: Any, kind: Any, m: Any, i: Any, j: Any, piece: _Lines) -> Any:
    for line, at in zip(piece, _addresses(context, builder, piece.kind, m, i, j), strict=True):
        builder.store(line, at, align=8)
    return context.get_dummy_value()


@_lowers(pieces.prefetch, lambda m, i, j: _types.none)
def _prefetch(context: Any, builder: Any, kind: Any, m: Any, i: Any, j: Any) -> Any:
    at = builder.bitcast(
        _cgutils.get_item_pointer(context, builder, *m, [i, j]), _cgutils.voidptr_t
    )
    args = [at, _INT32(0), _INT32(2), _INT32(1)]  # to be read, into the second cache, as data
    shape = ir.FunctionType(ir.VoidType(), [arg.type for arg in args])
    builder.call(_cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch"), args)
    return context.get_dummy_value()


@_lowers(pieces.matrix, lambda memory, start, rows, columns: _types.float64[:, ::1])
def _matrix(context: Any, builder: Any, kind: Any, memory: Any, start: Any, *shape: Any) -> Any:
    made, size = context.make_array(kind)(context, builder), start.type(8)
    data, strides = builder.gep(memory[1].data, [start]), [builder.mul(shape[1], size), size]
    context.populate_array(
        made, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
    )
    return made._getvalue()


# Entry by entry.


def _joint_shape(a: Any, b: Any) -> _Piece | None:
    found = [kind for kind in (a, b) if isinstance(kind, _Piece)]
    return _Piece(max(p.rows for p in found), max(p.columns for p in found)) if found else None


def _pick(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_INT32, len(lanes))(lanes))


def _broadcast(builder: Any, value: Any, kind: _Piece) -> Vectors:
    if not isinstance(value, list):
        value = [builder.insert_element(ir.VectorType(_DOUBLE, 1)(None), value, _INT32(0))]
    if value[0].type != kind.line:
        across = range(0, kind.columns, LINE)
        value = [_pick(builder, one, one, [0] * kind.line.count) for one in value for _ in across]
    return list(value * (len(kind.corners) // len(value)))


def _arithmetic(name: str, context: Any, builder: Any, kind: _Piece, a: Any, b: Any) -> Vectors:
    """The flag lets a product and a sum fuse. Nothing is reordered, and NaN keeps working."""
    pairs = zip(_broadcast(builder, a, kind), _broadcast(builder, b, kind), strict=True)
    return [getattr(builder, name)(*pair, flags=["contract"]) for pair in pairs]


_OPERATORS = {"add": "fadd", "iadd": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}
_OPERANDS = (_Piece, _Piece), (_Piece, _types.Float), (_types.Float, _Piece)
for _operator, _instruction in _OPERATORS.items():
    _lowers(getattr(operator, _operator), _joint_shape, *_OPERANDS)(
        functools.partial(_arithmetic, _instruction)
    )


@_lowers(pieces.zeros, _constant_shape)
def _zeros(context: Any, builder: Any, kind: _Piece, *shape: Any) -> Vectors:
    return [kind.line(None)] * len(kind.corners)


@_lowers(pieces.clip, lambda values, bound: values)
def _clip(context: Any, builder: Any, kind: _Piece, piece: Vectors, bound: Any) -> Vectors:
    [row] = piece
    for beyond, limit in (">", bound), ("<", builder.fneg(bound)):
        [limits] = _broadcast(builder, limit, kind)
        row = builder.select(builder.fcmp_ordered(beyond, row, limits), limits, row)
    return [row]


@_lowers(pieces.exp2, lambda whole: whole)
def _exp2(context: Any, builder: Any, kind: _Piece, whole: Vectors) -> Vectors:
    exponent = builder.fadd(*whole, kind.line([2.0**52 + 1023] * LINE))  # lands in the lowest bits
    bits = builder.bitcast(exponent, ir.VectorType(_INT64, LINE))
    return [builder.bitcast(builder.shl(bits, bits.type([52] * LINE)), kind.line)]


# Along rows and columns.


@_lowers(pieces.row_sums, lambda values: _Piece(1, LANES))
def _row_sums(context: Any, builder: Any, kind: _Piece, piece: Vectors) -> Vectors:
    """Each round merges the rows in pairs, until lane t of the last holds all of row t."""

    def merge(a: Any, b: Any, lanes: list[int], apart: int) -> Any:
        partners = [n + apart for n in lanes]
        return builder.fadd(_pick(builder, a, b, lanes), _pick(builder, a, b, partners))

    if LINE > LANES:
        piece = [merge(row, row, list(range(LANES)), LANES) for row in piece]
    while len(piece) > 1:
        step = LANES // len(piece)
        lanes = [n + LANES - step if n & step else n for n in range(LANES)]
        piece = [merge(a, b, lanes, step) for a, b in zip(piece[::2], piece[1::2], strict=True)]
    return piece


@_lowers(pieces.add_rows, lambda sums, values: sums)
def _add_rows(context: Any, builder: Any, kind: _Piece, sums: Vectors, piece: Vectors) -> Vectors:
    return [functools.reduce(functools.partial(builder.fadd, flags=["contract"]), sums + piece)]


@_lowers(pieces.take_lowest, lambda bits: _types.UniTuple(_types.intp, 2))
def _take_lowest(context: Any, builder: Any, kind: Any, bits: Any) -> list[Any]:
    return [
        builder.cttz(bits, ir.IntType(1)(True)),
        builder.and_(bits, builder.sub(bits, _INT64(1))),
    ]
