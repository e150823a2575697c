"""How numba compiles the functions of tiles.py: a tile is a list of LLVM vectors.

Each vector holds one cache line of a row. Left to itself, the compiler checks every short loop for
overlap and for a remainder, which costs more than the loop, and it does not keep a block of sums
in registers.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numba.extending
from llvmlite import ir

from . import tiles
from .internals import Emitter
from .tiles import BAND, CACHE_LINE, LANES, STRIP

type Vectors = list[ir.Value]

_numba: Any = numba  # Its extension interface has no type annotations.
_types, _extending = _numba.types, _numba.extending
_DOUBLE, _BYTE, _INT32, _INT64 = ir.DoubleType(), ir.IntType(8), ir.IntType(32), ir.IntType(64)


class _TileType(_types.Type):  # type: ignore[misc, name-defined]
    def __init__(self, rows: int, columns: int) -> None:
        self.rows, self.columns = rows, columns
        self.vector = ir.VectorType(_DOUBLE, min(columns, CACHE_LINE))
        # Each vector starts at one of these rows and columns of the tile.
        self.starts = list(itertools.product(range(rows), range(0, columns, CACHE_LINE)))
        super().__init__(f"tile({rows}, {columns})")


class _Tile(list[ir.Value]):
    """The vectors of a tile, with its type."""

    def __init__(self, kind: _TileType, vectors: Iterable[ir.Value]) -> None:
        super().__init__(vectors)
        self.kind = kind


_extending.register_model(_TileType)(
    lambda manager, kind: _extending.models.PrimitiveModel(
        manager, kind, ir.ArrayType(kind.vector, len(kind.starts))
    )
)


def _lowers[F: Callable[..., object]](
    function: object, typer: object, *overloads: tuple[type, ...]
) -> Callable[[F], F]:
    """Compile `function` as build(an Emitter, the type that `typer` gives, *its arguments)."""

    def decorate(build: F) -> F:
        def lower(context: object, builder: ir.IRBuilder, signature: Any, args: Vectors) -> object:
            # This stops LLVM from unrolling our loops, which takes it long and gains nothing.
            builder.function.attributes.add("optsize")
            emit = Emitter(context, builder)
            given = [_unpack(emit, *pair) for pair in zip(signature.args, args, strict=True)]
            made = build(emit, signature.return_type, *given)
            return emit.pack(made) if isinstance(made, list) else made

        _extending.type_callable(function)(lambda context: typer)
        for kinds in overloads or [(_types.VarArg(_types.Any),)]:
            _extending.lower_builtin(function, *kinds)(lower)
        return build

    return decorate


def _unpack(emit: Emitter, kind: object, value: ir.Value) -> object:
    if isinstance(kind, _TileType):
        return _Tile(kind, emit.unpack(value))
    if isinstance(kind, _types.Array):
        return emit.array(kind, value)
    if isinstance(kind, _types.Integer):
        return emit.integer(kind, value)
    return value


# These functions read and write memory. They check no bounds.


def _constant_shape(rows: Any, columns: Any) -> _TileType | None:
    """numba asks twice, the second time with the constants' values."""
    is_known = all(isinstance(n, _types.Literal) for n in (rows, columns))
    return _TileType(rows.literal_value, columns.literal_value) if is_known else None


def _addresses(
    emit: Emitter, kind: _TileType, m: Any, i: ir.Value, j: ir.Value
) -> Iterator[ir.Value]:
    builder = emit.builder
    rows = [emit.address(m, builder.add(i, i.type(down)), j) for down in range(kind.rows)]
    rows = [builder.bitcast(row, kind.vector.as_pointer()) for row in rows]
    for down, across in kind.starts:
        yield builder.gep(rows[down], [_INT64(across // CACHE_LINE)])


@_lowers(tiles.tile, lambda m, i, j, rows, columns: _constant_shape(rows, columns))
@_lowers(tiles.column_tile, lambda m, i, j: _TileType(LANES, 1))
@_lowers(tiles.row_tile, lambda m, i, j: _TileType(1, CACHE_LINE))
@_lowers(tiles.full_tile, lambda m, i, j: _TileType(LANES, CACHE_LINE))
def _load(emit: Emitter, kind: _TileType, m: Any, i: ir.Value, j: ir.Value, *_: object) -> Vectors:
    return [emit.builder.load(address, align=8) for address in _addresses(emit, kind, m, i, j)]


@_lowers(tiles.store, lambda m, i, j, values: _types.none)
def _store(emit: Emitter, kind: object, m: Any, i: ir.Value, j: ir.Value, tile: _Tile) -> ir.Value:
    for vector, address in zip(tile, _addresses(emit, tile.kind, m, i, j), strict=True):
        emit.builder.store(vector, address, align=8)
    return emit.none()


@_lowers(tiles.prefetch, lambda m, i, j: _types.none)
def _prefetch(emit: Emitter, kind: object, m: Any, i: ir.Value, j: ir.Value) -> ir.Value:
    to_read, into_fastest_cache, as_data = _INT32(0), _INT32(3), _INT32(1)
    address = emit.address(m, i, j)
    emit.call_on_address("llvm.prefetch", address, to_read, into_fastest_cache, as_data)
    return emit.none()


@_lowers(tiles.matrix, lambda memory, start, rows, columns: _types.float64[:, ::1])
def _matrix(
    emit: Emitter, kind: object, memory: Any, start: ir.Value, *shape: ir.Value
) -> ir.Value:
    return emit.view(kind, memory, start, shape)


# These functions work entry by entry.


def _joint_shape(a: object, b: object) -> _TileType | None:
    found = [kind for kind in (a, b) if isinstance(kind, _TileType)]
    if not found:
        return None
    return _TileType(max(kind.rows for kind in found), max(kind.columns for kind in found))


def _pick(emit: Emitter, a: ir.Value, b: ir.Value, lanes: list[int]) -> ir.Value:
    """Return the given lanes of the vector that has b after a."""
    return emit.builder.shuffle_vector(a, b, ir.VectorType(_INT32, len(lanes))(lanes))


def _broadcast(emit: Emitter, value: Vectors | ir.Value, kind: _TileType) -> Vectors:
    """Repeat a number, a column or a row until it fills a tile, as NumPy would."""
    if not isinstance(value, list):
        value = [emit.builder.insert_element(ir.VectorType(_DOUBLE, 1)(None), value, _INT32(0))]
    if value[0].type != kind.vector:
        value = [_pick(emit, one, one, [0] * kind.vector.count) for one in value]
        value = [vector for vector in value for _ in range(0, kind.columns, CACHE_LINE)]
    return list(value * (len(kind.starts) // len(value)))


def _arithmetic(instruction: str, emit: Emitter, kind: _TileType, a: object, b: object) -> Vectors:
    """The flag lets a product and a sum fuse. Nothing is reordered, and NaN keeps working."""
    pairs = zip(_broadcast(emit, a, kind), _broadcast(emit, b, kind), strict=True)
    return [getattr(emit.builder, instruction)(*pair, flags=["contract"]) for pair in pairs]


_OPERATORS = {"add": "fadd", "iadd": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}
_OPERANDS = (_TileType, _TileType), (_TileType, _types.Float), (_types.Float, _TileType)
for _operator, _instruction in _OPERATORS.items():
    _lowers(getattr(operator, _operator), _joint_shape, *_OPERANDS)(
        functools.partial(_arithmetic, _instruction)
    )


@_lowers(tiles.zeros, _constant_shape)
def _zeros(emit: Emitter, kind: _TileType, *_: object) -> Vectors:
    return [kind.vector(None)] * len(kind.starts)


@_lowers(tiles.clip, lambda values, bound: values)
def _clip(emit: Emitter, kind: _TileType, tile: Vectors, bound: ir.Value) -> Vectors:
    [row], builder = tile, emit.builder
    for beyond, limit in (">", bound), ("<", builder.fneg(bound)):
        [limits] = _broadcast(emit, limit, kind)
        row = builder.select(builder.fcmp_ordered(beyond, row, limits), limits, row)
    return [row]


@_lowers(tiles.exp2, lambda whole: whole)
def _exp2(emit: Emitter, kind: _TileType, whole: Vectors) -> Vectors:
    """A float64 is 2^k when the bits above its lowest 52 hold k + 1023, and the rest are zero."""
    builder = emit.builder
    # Adding 2^52 leaves k + 1023 in the lowest bits, from where the shift moves it up.
    exponent = builder.fadd(*whole, kind.vector([2.0**52 + 1023] * CACHE_LINE))
    bits = builder.bitcast(exponent, ir.VectorType(_INT64, CACHE_LINE))
    return [builder.bitcast(builder.shl(bits, bits.type([52] * CACHE_LINE)), kind.vector)]


# These functions work along rows, columns and bits.


@_lowers(tiles.row_sums, lambda values: _TileType(1, LANES))
def _row_sums(emit: Emitter, kind: _TileType, tile: Vectors) -> Vectors:
    """Each round merges the rows in pairs, until lane t of the last holds all of row t."""

    def merge(a: ir.Value, b: ir.Value, lanes: list[int], apart: int) -> ir.Value:
        partners = [n + apart for n in lanes]
        return emit.builder.fadd(_pick(emit, a, b, lanes), _pick(emit, a, b, partners))

    tile = tile + [tile[0].type(None)] * (LANES - len(tile))
    if CACHE_LINE > LANES:
        tile = [merge(row, row, list(range(LANES)), LANES) for row in tile]
    while len(tile) > 1:
        step = LANES // len(tile)
        lanes = [n + LANES - step if n & step else n for n in range(LANES)]
        tile = [merge(a, b, lanes, step) for a, b in zip(tile[::2], tile[1::2], strict=True)]
    return tile


@_lowers(tiles.add_rows, lambda sums, values: sums)
def _add_rows(emit: Emitter, kind: _TileType, sums: Vectors, tile: Vectors) -> Vectors:
    """Each addition waits for the one before, so two chains finish sooner than one."""
    add = functools.partial(emit.builder.fadd, flags=["contract"])
    columns = [[first, *tile[n :: len(sums)]] for n, first in enumerate(sums)]
    return [add(functools.reduce(add, c[1::2]), functools.reduce(add, c[::2])) for c in columns]


@_lowers(tiles.transpose, lambda square: square)
def _transpose(emit: Emitter, kind: _TileType, square: Vectors) -> Vectors:
    """Each round swaps two opposite quarters of ever larger squares."""
    for step in 1, 2, 4:
        upper = [n + 8 - step if n & step else n for n in range(8)]
        square = [
            _pick(emit, square[i - step], square[i], [n + step for n in upper])
            if i & step
            else _pick(emit, square[i], square[i + step], upper)
            for i in range(8)
        ]
    return square


def _nonzero_columns(emit: Emitter, rows: Iterable[ir.Value]) -> ir.Value:
    """Return a byte with a bit for each column. Counting -0.0 as nonzero does no harm."""
    builder, words = emit.builder, ir.VectorType(_INT64, CACHE_LINE)
    merged = functools.reduce(builder.or_, [builder.bitcast(row, words) for row in rows])
    return builder.bitcast(builder.icmp_unsigned("!=", merged, words(None)), _BYTE)


@_lowers(tiles.mark_nonzero, lambda words, k, byte, square: _types.none)
def _mark_nonzero(
    emit: Emitter, kind: object, words: Any, k: ir.Value, byte: ir.Value, square: Vectors
) -> ir.Value:
    builder = emit.builder
    first = builder.gep(builder.bitcast(emit.address(words, k), _BYTE.as_pointer()), [byte])
    for n, rows in enumerate(itertools.batched(square, BAND, strict=True)):
        builder.store(_nonzero_columns(emit, rows), builder.gep(first, [_INT64(8 * n)]))
    return emit.none()


@_lowers(tiles.list_nonzero, lambda found, k, values, first: _types.intp)
def _list_nonzero(
    emit: Emitter, kind: object, found: Any, k: ir.Value, tile: Vectors, first: ir.Value
) -> ir.Value:
    """A table has the list for every byte, so there is no branch for the processor to guess."""
    builder, row, integers = emit.builder, ir.VectorType(_BYTE, 8), ir.VectorType(_INT32, 8)
    rows = [row(sorted(range(8), key=lambda n: not b >> n & 1)) for b in range(256)]
    table = ir.GlobalVariable(builder.module, ir.ArrayType(row, len(rows)), "set_bits")
    table.initializer, table.linkage = table.value_type(rows), "internal"
    table.global_constant = True

    byte = builder.zext(_nonzero_columns(emit, tile), _INT64)
    places = builder.zext(builder.load(builder.gep(table, [_INT64(0), byte])), integers)
    firsts = builder.insert_element(integers(None), builder.trunc(first, _INT32), _INT32(0))
    places = builder.add(places, _pick(emit, firsts, firsts, [0] * 8))
    builder.store(places, builder.bitcast(emit.address(found, k), integers.as_pointer()), align=4)
    return builder.add(k, builder.ctpop(byte))


@_lowers(tiles.take_lowest, lambda bits: _types.UniTuple(_types.intp, 2))
def _take_lowest(emit: Emitter, kind: object, bits: ir.Value) -> Vectors:
    builder, is_never_zero = emit.builder, ir.IntType(1)(True)
    return [builder.cttz(bits, is_never_zero), builder.and_(bits, builder.sub(bits, _INT64(1)))]


# This function is a whole loop, which is written out for each width of strip.


@_lowers(tiles.add_strip, lambda m, i, j, columns, a, b, terms: _types.none)
def _add_strip(emit: Emitter, kind: object, *args: Any) -> ir.Value:
    builder, (m, i, j, columns, a, b, terms) = emit.builder, args
    with builder.if_then(builder.icmp_signed("!=", terms, _INT64(0))):
        lines = builder.sdiv(builder.add(columns, _INT64(CACHE_LINE - 1)), _INT64(CACHE_LINE))
        done = builder.append_basic_block()
        switch = builder.switch(lines, done)
        for width in range(CACHE_LINE, STRIP + 1, CACHE_LINE):
            builder.position_at_end(builder.append_basic_block())
            switch.add_case(width // CACHE_LINE, builder.block)
            _add_terms(emit, _TileType(BAND, width), m, i, j, a, b, terms)
            builder.branch(done)
        builder.position_at_end(done)
    return emit.none()


def _add_terms(emit: Emitter, strip: _TileType, *args: Any) -> None:
    """A phi is a variable of a loop: it has one value on entry, and another from the last pass."""
    builder, (m, i, j, a, b, terms) = emit.builder, args
    entry, loop, end = builder.block, builder.append_basic_block(), builder.append_basic_block()
    on_entry = [terms, *_load(emit, strip, m, i, j)]
    builder.branch(loop)

    builder.position_at_end(loop)
    left, *sums = phis = [builder.phi(value.type) for value in on_entry]
    k, left = _take_lowest(emit, None, left)
    part, lines = _TileType(BAND, CACHE_LINE), strip.columns // CACHE_LINE
    factors = _broadcast(emit, _load(emit, _TileType(BAND, 1), a, i, k), part)
    # Each vector of b is used before the next is loaded, or the registers would run out.
    for n, address in enumerate(_addresses(emit, _TileType(1, strip.columns), b, k, j)):
        products = _arithmetic("fmul", emit, part, factors, [builder.load(address, align=8)])
        sums[n::lines] = _arithmetic("fadd", emit, part, sums[n::lines], products)
    for phi, first, later in zip(phis, on_entry, [left, *sums], strict=True):
        phi.add_incoming(first, entry)
        phi.add_incoming(later, loop)
    builder.cbranch(builder.icmp_signed("!=", left, _INT64(0)), loop, end)

    builder.position_at_end(end)
    _store(emit, None, m, i, j, _Tile(strip, sums))
