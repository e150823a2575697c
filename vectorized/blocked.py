"""Per-sample descent at matrix speed: formulas (28) to (31) of docs/derivation.md.

The first layer's work is done four samples at a time, on the inputs that are not blank, and the
later layers' sample by sample. The products are written out here, on one thread, because BLAS is
slow on blocks this small and its threads stall when another process takes a core.

n counts layers, i a layer's inputs, j its outputs, and s and t the samples of a block.
"""

import functools
import math
import pickle
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, Literal, TypeVar, cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

from .network import Array, Layer, check_shapes, check_targets
from .tiles import TILE, fma, full, is_any, load, store, times, total

BLOCK = 4  # samples, or units: their four tiles of sums stay in registers
LINE = 8  # numbers in a cache line
TAYLOR = tuple(1 / math.factorial(n) for n in reversed(range(14)))
LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # k * LN2_HIGH is exact

F = TypeVar("F", bound=Callable[..., object])
Four = tuple[Array, Array, Array, Array]
Sums = tuple[float, float, float, float]
Counts = NDArray[np.intp]


def sgd(
    layers: Sequence[Layer],
    x: Array,
    y: Array,
    rate: float,
    *,
    rule: Literal["gradient", "book"] = "gradient",
) -> tuple[Layer, ...]:
    """Return the layers after one step on each row of x in turn. `layers` is left unchanged."""
    if rule not in ("gradient", "book"):
        raise ValueError(f"rule must be 'gradient' or 'book', not {rule!r}")
    check_shapes(layers, x)
    widths = [layer.weights.shape[1] for layer in layers]
    check_targets(y, (len(x), widths[-1]))
    x, y, inputs = _frozen(x), _frozen(y), x.shape[1]

    # Weights are held a row an output, all in one array, so that one kernel serves every depth.
    # The first layer's rows end with one more tile, for u and S.
    sizes = [_padded(size) for size in (_padded(inputs) + TILE, *widths)]
    shapes = [(_padded(width, BLOCK), row) for width, row in zip(widths, sizes, strict=False)]
    starts, units = [0, *accumulate(map(math.prod, shapes))], [0, *accumulate(sizes[1:])]
    w, theta = _aligned(starts[-1]), _aligned(units[-1])
    held = [w[starts[n] : starts[n + 1]].reshape(shapes[n])[:j] for n, j in enumerate(widths)]
    thetas = [theta[start : start + width] for start, width in zip(units, widths, strict=False)]
    for (weights, thresholds), own, own_theta in zip(layers, held, thetas, strict=True):
        own[:, : len(weights)], own_theta[:] = weights.T, 0 if thresholds is None else thresholds
    if blank := _blank(x):
        held[0][:, 1 - TILE] = held[0].sum(axis=1)

    theta_rates = np.array([0.0 if layer.thresholds is None else rate for layer in layers], float)
    places = np.array([widths, units[:-1], starts[:-1]]).T.copy()
    a, error = _aligned(units[-1]), _aligned(units[-1])
    block, z, change = (_aligned(BLOCK * size) for size in (sizes[0], sizes[1], sizes[1]))
    given = w, theta, places, a, error, block, z, change, x, y
    settings = blank, float(rate), theta_rates, rule == "book"
    try:
        _descend(*given, *settings)
    except (EOFError, pickle.UnpicklingError):  # numba's cache was cut off: start it afresh
        cast(Any, _descend).recompile()
        _descend(*given, *settings)

    if blank:
        held[0][:, :inputs] += held[0][:, -TILE, None]  # W + u
    return tuple(
        Layer(own[:, : len(weights)].T.copy("K"), None if thresholds is None else own_theta.copy())
        for (weights, thresholds), own, own_theta in zip(layers, held, thetas, strict=True)
    )


def _blank(x: Array) -> float:
    """The value of an input that is not lit: the first row's median, if it is common there."""
    if not x.size:
        return 0.0
    middle = float(np.sort(x[0])[x.shape[1] // 2])
    return middle if np.mean(x[0] == middle) > 0.5 and abs(middle) <= 1 else 0.0


def _padded(count: int, unit: int = TILE) -> int:
    return -(-count // unit) * unit


def _aligned(count: int) -> Array:
    """Return zeros that start on a cache line."""
    room = np.zeros(count + LINE)
    start = -room.ctypes.data // room.itemsize % LINE
    return room[start : start + count]


def _frozen(data: Array) -> Array:
    """Give numba the same type whatever the caller holds, so that it compiles once."""
    view = np.ascontiguousarray(data, np.float64).view()
    view.flags.writeable = False
    return view


def _compiled(*flags: str, cache: bool = False) -> Callable[[F], F]:
    """Compile with fused multiply-adds and the given flags. NaN and infinity keep working."""

    def decorate(function: F) -> F:
        options: Any = {"fastmath": {"contract", *flags}, "nogil": True, "error_model": "numpy"}
        if not cache:  # only the cached kernel is called from Python, and it holds all the others
            options |= {"forceinline": True, "no_cpython_wrapper": True}
        jit = functools.partial(njit, no_cfunc_wrapper=True, **options)
        try:
            return cast(F, jit(cache=cache)(function))
        except RuntimeError:  # no writable folder: compile on every run
            return cast(F, jit()(function))

    return decorate


@_compiled(cache=True)
def _descend(
    w: Array,
    theta: Array,
    places: Counts,  # for each layer: its width, its start in a, error and theta, and that in w
    a: Array,
    error: Array,
    block: Array,
    z: Array,
    change: Array,  # -rate δ of the first layer, a row a sample
    x: Array,
    y: Array,
    blank: float,
    rate: float,
    theta_rates: Array,
    book: bool,
) -> None:
    inputs, hidden, row = x.shape[1], len(z) // BLOCK, len(block) // BLOCK
    outputs, last = places[-1, 0], places[-1, 1]
    lit, ink, gram = np.empty(row, np.intp), np.zeros(BLOCK), np.empty((BLOCK, BLOCK))
    u = row - TILE  # the column of u, with S beside it

    for start in range(0, len(x), BLOCK):
        size = min(BLOCK, len(x) - start)
        for t in range(size):
            ink[t] = _read_sample(x[start + t], blank, block[t * row : t * row + inputs])
        count = _survey(block, lit, gram)
        for t in range(BLOCK):
            block[u + t * row], block[u + t * row + 1] = ink[t], blank
        for j in range(0, places[0, 0], 2):
            z0, z1 = _multiply(w, j * row, block, lit, count)  # (30)
            for t in range(BLOCK):
                z[t * hidden + j], z[t * hidden + j + 1] = z0[t], z1[t]
        for j in range(0, len(change), TILE):
            store(change, j, full(0.0))  # a short last block must change nothing

        for t in range(size):
            for j in range(0, hidden, TILE):
                sums = load(z, t * hidden + j)
                for s in range(t):
                    product = gram[t, s] + blank * (ink[t] + ink[s] + blank * inputs)
                    sums = fma(sums, full(product), load(change, s * hidden + j))  # (28)
                store(a, j, sums)
            _forward(w, theta, places, a)
            for j in range(outputs):
                error[last + j] = a[last + j] - y[start + t, j]  # (24)
            _backward(w, theta, places, a, error, rate, theta_rates, book)
            for j in range(0, hidden, TILE):
                store(change, t * hidden + j, times(full(-rate), load(a, j)))

        for t in range(BLOCK):  # (31)
            block[u + t * row], block[u + t * row + 1] = blank, ink[t] + blank * inputs
        for j in range((places[0, 0] - 1) // 2 * 2, -1, -2):  # the last rows are still in cache
            d0, d1 = _column(change, j, hidden), _column(change, j + 1, hidden)
            _update(w, j * row, block, lit, count, d0, d1)  # (29)


@_compiled("reassoc")
def _read_sample(sample: Array, blank: float, own: Array) -> float:
    """Copy a sample less its blank into a row of the block, and return the sum of that."""
    ink = 0.0
    for i in range(len(sample)):
        own[i] = _less(sample[i], blank)
        ink += own[i]
    return ink


@_compiled()
def _survey(block: Array, lit: Counts, gram: Array) -> int:
    """Put the samples' products below the diagonal of `gram`, and list the tiles that are lit."""
    row, count = len(block) // BLOCK, 0
    g10 = g20 = g21 = g30 = g31 = g32 = full(0.0)
    for i in range(0, row - TILE, TILE):
        x0, x1, x2, x3 = _rows(block, i, row)
        g10, g20, g21 = fma(g10, x1, x0), fma(g20, x2, x0), fma(g21, x2, x1)
        g30, g31, g32 = fma(g30, x3, x0), fma(g31, x3, x1), fma(g32, x3, x2)
        lit[count] = i  # with no branch, which would be mispredicted
        count += is_any(x0, x1, x2, x3)
    gram[1, 0], gram[2, 0], gram[2, 1] = total(g10), total(g20), total(g21)
    gram[3, 0], gram[3, 1], gram[3, 2] = total(g30), total(g31), total(g32)
    lit[count] = row - TILE
    return count + 1


@_compiled()
def _less(value: float, blank: float) -> float:
    """A subtraction that is never merged into a sum, so that blank inputs come out exactly 0."""
    return value - blank


@_compiled()
def _multiply(w: Array, at: int, block: Array, lit: Counts, count: int) -> tuple[Sums, Sums]:
    """Return the products of the two rows at w[at] with each sample."""
    row = len(block) // BLOCK
    z0 = z1 = _zeros()
    for k in range(count):
        i = lit[k]
        xs = _rows(block, i, row)
        z0, z1 = _spread(z0, xs, load(w, at + i)), _spread(z1, xs, load(w, at + row + i))
    return _totals(z0), _totals(z1)


@_compiled()
def _update(w: Array, at: int, block: Array, lit: Counts, count: int, d0: Four, d1: Four) -> None:
    """Add to the two rows at w[at] each sample, times its change d0 or d1."""
    row = len(block) // BLOCK
    for k in range(count):
        i = lit[k]
        xs = _rows(block, i, row)
        store(w, at + i, _gather(load(w, at + i), d0, xs))
        store(w, at + row + i, _gather(load(w, at + row + i), d1, xs))


@_compiled()
def _forward(w: Array, theta: Array, places: Counts, a: Array) -> None:
    """Turn the first layer's sums in `a` into every layer's activations: formula (22)."""
    for n in range(len(places)):
        width, here = places[n, 0], places[n, 1]
        own, thresholds = a[here:], theta[here:]
        for j in range(0, width if n else 0, BLOCK):
            below = places[n - 1, 1]
            sums = _products(w, places[n, 2] + j * (here - below), here - below, a, below)
            own[j], own[j + 1], own[j + 2], own[j + 3] = sums
        for j in range(width):
            own[j] = _sigmoid(own[j] - thresholds[j])


@_compiled()
def _backward(
    w: Array,
    theta: Array,
    places: Counts,
    a: Array,
    error: Array,
    rate: float,
    theta_rates: Array,
    book: bool,
) -> None:
    """Send the last layer's error back, stepping w and theta. Each activation becomes its δ."""
    for n in range(len(places) - 1, -1, -1):
        width, here = places[n, 0], places[n, 1]
        for j in range(here, here + width, TILE):
            own = load(a, j)
            delta = times(load(error, j), times(own, fma(full(1.0), full(-1.0), own)))  # (25)
            store(a, j, delta)
            store(theta, j, fma(load(theta, j), full(theta_rates[n]), delta))
        if n == 0:
            break
        below = places[n - 1, 1]
        row = here - below
        for i in range(below, here, TILE):
            store(error, i, full(0.0))
        for j in range((width - 1) // BLOCK * BLOCK, -1, -BLOCK):  # the last rows are in cache
            deltas = _column(a, here + j, 1)
            sent = _column(error, here + j, 1) if book else deltas
            steps = _spread(_zeros(), deltas, full(-rate))
            for i in range(0, row, TILE):
                at = places[n, 2] + j * row + i
                ws = _rows(w, at, row)
                store(error, below + i, _gather(load(error, below + i), sent, ws))  # (27)
                for k, stepped in enumerate(_spread(ws, steps, load(a, below + i))):
                    store(w, at + k * row, stepped)


@_compiled()
def _sigmoid(z: float) -> float:
    """Formula (1), with e^-z as 2^k e^r, because calls to math.exp do not vectorise."""
    z = 708.0 if z > 708.0 else -708.0 if z < -708.0 else z
    k = 0.0 if math.isnan(z) else np.rint(-z / math.log(2))
    r = -z - k * LN2_HIGH - k * LN2_LOW
    e = 0.0
    for coefficient in TAYLOR:
        e = e * r + coefficient
    return 1 / (1 + e * float(np.int64((np.int64(k) + 1023) << 52).view(np.float64)))


@_compiled()
def _products(m: Array, start: int, row: int, u: Array, first: int) -> Sums:
    """Return the products of four rows of m with the vector at u[first]."""
    z = _zeros()
    for i in range(0, row, TILE):
        z = _spread(z, _rows(m, start + i, row), load(u, first + i))
    return _totals(z)


@_compiled()
def _totals(z: Four) -> Sums:
    return total(z[0]), total(z[1]), total(z[2]), total(z[3])


@_compiled()
def _spread(z: Four, c: Four, tile: Array) -> Four:
    return (
        fma(z[0], c[0], tile),
        fma(z[1], c[1], tile),
        fma(z[2], c[2], tile),
        fma(z[3], c[3], tile),
    )


@_compiled()
def _gather(z: Array, c: Four, d: Four) -> Array:
    return fma(fma(fma(fma(z, c[0], d[0]), c[1], d[1]), c[2], d[2]), c[3], d[3])


@_compiled()
def _rows(m: Array, at: int, row: int) -> Four:
    return load(m, at), load(m, at + row), load(m, at + 2 * row), load(m, at + 3 * row)


@_compiled()
def _zeros() -> Four:
    return full(0.0), full(0.0), full(0.0), full(0.0)


@_compiled()
def _column(m: Array, at: int, row: int) -> Four:
    """Return four numbers, each filling a tile. Unsigned indices need no test for wrapping."""
    i, step = np.uintp(at), np.uintp(row)
    return full(m[i]), full(m[i + step]), full(m[i + step + step]), full(m[i + step + step + step])
