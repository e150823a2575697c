"""How numba compiles the functions of pieces.py: a piece is a list of LLVM vectors, one a row.

Left to itself, the compiler checks every short loop for overlap and for a remainder, which costs
more than the loop, and it does not keep a block of sums in registers.
"""

import functools
import operator
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba.core.cgutils
import numba.extending
from llvmlite import ir

from . import pieces
from .pieces import LANES, LINE

F = TypeVar("F", bound=Callable[..., Any])
Rows = list[Any]

_numba: Any = numba
_types, _extending, _cgutils = _numba.types, _numba.extending, _numba.core.cgutils
_DOUBLE, _INT32, _INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
# No reference counts, which would cost more than the views that they guard. So nothing allocates.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile a function to be called from Python, and keep it on disk."""
    sources = b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
    function.__qualname__ += f"_{zlib.crc32(sources):x}"  # numba's cache watches only one file
    try:
        return cast(F, _numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:  # no writable folder: compile on every run
        return cast(F, _numba.njit(nogil=True, **_OPTIONS)(function))


def inlined(function: F) -> F:
    """Let a kernel call a function. It stays a plain one for Python."""
    return cast(F, _extending.register_jitable(forceinline=True, **_OPTIONS)(function))


class _Piece(_types.Type):  # type: ignore[misc, name-defined]
    def __init__(self, rows: int, columns: int) -> None:
        self.rows, self.columns, self.row = rows, columns, ir.VectorType(_DOUBLE, columns)
        super().__init__(f"piece({rows}, {columns})")


_extending.register_model(_Piece)(
    lambda manager, kind: _extending.models.PrimitiveModel(
        manager, kind, ir.ArrayType(kind.row, kind.rows)
    )
)


def _lowers(function: Any, typer: Any, *overloads: Any) -> Callable[[F], F]:
    """Compile `function` as build(context, builder, the type that typer gives, *arguments)."""

    def decorate(build: F) -> F:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            given = map(functools.partial(_unpack, context, builder), signature.args, args)
            made = build(context, builder, signature.return_type, *given)
            return _cgutils.pack_array(builder, made) if isinstance(made, list) else made

        _extending.type_callable(function)(lambda context: typer)
        for kinds in overloads or [[_types.VarArg(_types.Any)]]:
            _extending.lower_builtin(function, *kinds)(lower)
        return build

    return decorate


def _unpack(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, _Piece):
        return _cgutils.unpack_tuple(builder, value)
    if isinstance(kind, _types.Array):
        return kind, context.make_array(kind)(context, builder, value)
    if isinstance(kind, _types.Integer):
        return context.cast(builder, value, kind, _types.intp)
    return value


# Memory. No bounds are checked.


def _address(context: Any, builder: Any, m: Any, i: Any, down: int, j: Any, row: Any) -> Any:
    at = _cgutils.get_item_pointer(context, builder, *m, [builder.add(i, i.type(down)), j])
    return builder.bitcast(at, row.as_pointer())


@_lowers(pieces.vector, lambda m, i, j: _Piece(1, LANES))
@_lowers(pieces.column, lambda m, i, j: _Piece(LANES, 1))
@_lowers(pieces.square, lambda m, i, j: _Piece(LANES, LANES))
@_lowers(pieces.line, lambda m, i, j: _Piece(1, LINE))
@_lowers(pieces.patch, lambda m, i, j: _Piece(LANES, LINE))
def _load(context: Any, builder: Any, kind: _Piece, m: Any, i: Any, j: Any) -> Rows:
    places = [_address(context, builder, m, i, down, j, kind.row) for down in range(kind.rows)]
    return [builder.load(at, align=8) for at in places]


@_lowers(pieces.store, lambda m, i, j, piece: _types.none)
def _store(context: Any, builder: Any, kind: Any, m: Any, i: Any, j: Any, piece: Rows) -> Any:
    for down, row in enumerate(piece):
        builder.store(row, _address(context, builder, m, i, down, j, row.type), align=8)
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


def _constant_shape(rows: Any, columns: Any) -> _Piece | None:
    is_known = isinstance(rows, _types.Literal)  # numba asks again, with the constants' values
    return _Piece(rows.literal_value, columns.literal_value) if is_known else None


def _joint_shape(a: Any, b: Any) -> _Piece | None:
    found = [kind for kind in (a, b) if isinstance(kind, _Piece)]
    return _Piece(max(p.rows for p in found), max(p.columns for p in found)) if found else None


def _pick(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_INT32, len(lanes))(lanes))


def _broadcast(builder: Any, value: Any, kind: _Piece) -> Rows:
    if not isinstance(value, list):
        value = [builder.insert_element(ir.VectorType(_DOUBLE, 1)(None), value, _INT32(0))]
    if value[0].type != kind.row:
        value = [_pick(builder, row, row, [0] * kind.columns) for row in value]
    return list(value * (kind.rows // len(value)))


def _arithmetic(name: str, context: Any, builder: Any, kind: _Piece, a: Any, b: Any) -> Rows:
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
def _zeros(context: Any, builder: Any, kind: _Piece, *shape: Any) -> Rows:
    return [kind.row(None)] * kind.rows


@_lowers(pieces.clip, lambda piece, bound: piece)
def _clip(context: Any, builder: Any, kind: _Piece, piece: Rows, bound: Any) -> Rows:
    [row] = piece
    for beyond, limit in (">", bound), ("<", builder.fneg(bound)):
        [limits] = _broadcast(builder, limit, kind)
        row = builder.select(builder.fcmp_ordered(beyond, row, limits), limits, row)
    return [row]


@_lowers(pieces.exp2, lambda whole: whole)
def _exp2(context: Any, builder: Any, kind: _Piece, whole: Rows) -> Rows:
    exponent = builder.fadd(*whole, kind.row([2.0**52 + 1023] * LINE))  # lands in the lowest bits
    bits = builder.bitcast(exponent, ir.VectorType(_INT64, LINE))
    return [builder.bitcast(builder.shl(bits, bits.type([52] * LINE)), kind.row)]


# Along rows and columns.


def _reduce_rows(builder: Any, join: Any, piece: Rows) -> Any:
    """Return a vector whose lane t joins all of row t. Each round merges the rows in pairs."""

    def merge(a: Any, b: Any, lanes: list[int], apart: int) -> Any:
        return join(_pick(builder, a, b, lanes), _pick(builder, a, b, [n + apart for n in lanes]))

    if piece[0].type.count > LANES:
        piece = [merge(row, row, list(range(LANES)), LANES) for row in piece]
    while len(piece) > 1:
        step = LANES // len(piece)
        lanes = [n + LANES - step if n & step else n for n in range(LANES)]
        piece = [merge(a, b, lanes, step) for a, b in zip(piece[::2], piece[1::2], strict=True)]
    return piece[0]


@_lowers(pieces.row_sums, lambda piece: _Piece(1, LANES))
def _row_sums(context: Any, builder: Any, kind: _Piece, piece: Rows) -> Rows:
    return [_reduce_rows(builder, builder.fadd, piece)]


@_lowers(pieces.add_rows, lambda sums, piece: sums)
def _add_rows(context: Any, builder: Any, kind: _Piece, sums: Rows, piece: Rows) -> Rows:
    return [functools.reduce(functools.partial(builder.fadd, flags=["contract"]), sums + piece)]


@_lowers(pieces.lit_rows, lambda piece: _types.intp)
def _lit_rows(context: Any, builder: Any, kind: Any, piece: Rows) -> Any:
    whole = ir.VectorType(_INT64, LANES)
    bits = _reduce_rows(builder, builder.or_, [builder.bitcast(row, whole) for row in piece])
    is_lit = builder.icmp_unsigned("!=", bits, whole(None))
    return builder.zext(builder.bitcast(is_lit, ir.IntType(LANES)), context.get_value_type(kind))


@_lowers(pieces.lowest_bit, lambda bits: _types.intp)
def _lowest_bit(context: Any, builder: Any, kind: Any, bits: Any) -> Any:
    return builder.cttz(bits, ir.IntType(1)(True))
