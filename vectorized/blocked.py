"""Per-sample descent at matrix speed: formulas (28) and (29) of docs/derivation.md.

The first layer's work is done four samples at a time, and the small later layers sample by
sample. The products are written out here, on one thread, because BLAS is slow on blocks this
small and its threads stall when another process takes a core.

Weights are held as (outputs, inputs), so that every inner loop runs along a row.
n counts layers, i a layer's inputs, j its outputs, and s and t the samples of a block.
"""

import functools
import math
import pickle
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar, cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

from .network import Array, Layer, check_shapes, check_targets

BLOCK = 4  # samples: they stay in the nearest cache, and their sums for two units in registers
LINE = 8  # numbers in a cache line
TAYLOR = tuple(1 / math.factorial(n) for n in reversed(range(14)))
LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # k * LN2_HIGH is exact

F = TypeVar("F", bound=Callable[..., object])
Four = tuple[float, float, float, float]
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

    # Later layers share one array, so that one compilation serves every depth.
    w = _aligned(1, widths[0], x.shape[1])[0]
    v = _aligned(len(layers) - 1, max(widths[1:], default=0), max(widths[:-1], default=0))
    theta, a, error = _aligned(3, len(layers), max(widths))  # a row a layer
    held = [
        Layer(
            weights[:width, : len(layer.weights)].T,
            None if layer.thresholds is None else thresholds[:width],
        )
        for layer, width, weights, thresholds in zip(layers, widths, [w, *v], theta, strict=False)
    ]
    for layer, copy in zip(layers, held, strict=True):
        for source, target in zip(layer, copy, strict=True):
            if target is not None:
                target[:] = source

    theta_rates = np.array([0.0 if layer.thresholds is None else rate for layer in layers], float)
    block = _aligned(1, BLOCK, x.shape[1])[0]
    x, y = _frozen(x), _frozen(y)
    book = rule == "book"
    given = w, v, theta, np.array(widths), block, a, error, x, y, float(rate), theta_rates, book
    try:
        _descend(*given)
    except (EOFError, pickle.UnpicklingError):  # numba's cache was cut off: start it afresh
        cast(Any, _descend).recompile()
        _descend(*given)
    return tuple(Layer(m.copy("K"), None if b is None else b.copy()) for m, b in held)


def _aligned(count: int, rows: int, columns: int) -> Array:
    """Return `count` matrices of zeros, in whole tiles, each row starting on a cache line."""
    shape = count, math.ceil(rows / BLOCK) * BLOCK, math.ceil(columns / LINE) * LINE
    room = np.zeros(math.prod(shape) + LINE)
    start = -room.ctypes.data // room.itemsize % LINE
    return room[start : start + math.prod(shape)].reshape(shape)


def _frozen(data: Array) -> Array:
    """Give numba the same type whatever the caller holds, so that it compiles once."""
    view = np.ascontiguousarray(data, np.float64).view()
    view.flags.writeable = False
    return view


def _compiled(*flags: str, inline: bool = False, cache: bool = False) -> Callable[[F], F]:
    """Compile with fused multiply-adds and the given flags. NaN and infinity keep working."""

    def decorate(function: F) -> F:
        options: Any = {"fastmath": {"contract", *flags}, "forceinline": inline}
        jit = functools.partial(njit, error_model="numpy", nogil=True, **options)
        try:
            return cast(F, jit(cache=cache)(function))
        except RuntimeError:  # no writable folder: compile on every run
            return cast(F, jit()(function))

    return decorate


@_compiled(cache=True)  # with all that it calls
def _descend(
    w: Array,
    v: Array,
    theta: Array,
    widths: Counts,
    block: Array,
    a: Array,
    error: Array,
    x: Array,
    y: Array,
    rate: float,
    theta_rates: Array,
    book: bool,
) -> None:
    last = len(widths) - 1
    z = np.zeros((BLOCK, len(w)))
    gram = np.zeros((BLOCK, BLOCK))
    change = np.zeros((BLOCK, len(w)))  # -rate δ of the first layer, a row a sample

    for start in range(0, len(x), BLOCK):
        size = min(BLOCK, len(x) - start)
        for t in range(size):
            for i in range(x.shape[1]):
                block[t, i] = x[start + t, i]
        _multiply(block, block, gram)
        _multiply(block, w, z)
        change.fill(0.0)  # a short last block keeps stale rows, which must change nothing

        for t in range(size):
            for j in range(widths[0]):
                a[0, j] = z[t, j]
            for s in range(t):
                for j in range(widths[0]):
                    a[0, j] += gram[t, s] * change[s, j]  # (28)
            _forward(v, theta, widths, a)
            for j in range(widths[last]):
                error[last, j] = a[last, j] - y[start + t, j]  # (24)
            _backward(v, theta, widths, a, error, rate, theta_rates, book)
            for j in range(widths[0]):
                change[t, j] = -rate * a[0, j]

        _update(w, change, block)  # (29)


@_compiled("reassoc", inline=True)
def _forward(v: Array, theta: Array, widths: Counts, a: Array) -> None:
    """Turn the first layer's sums in a[0] into every layer's activations: formula (22)."""
    for n in range(len(widths)):
        for j in range(0, widths[n] if n else 0, BLOCK):
            z = (0.0, 0.0, 0.0, 0.0)
            for i in range(widths[n - 1]):
                z = _add(z, a[n - 1, i], _rows(v[n - 1], j, i))
            a[n, j], a[n, j + 1], a[n, j + 2], a[n, j + 3] = z
        for j in range(widths[n]):
            a[n, j] = _sigmoid(a[n, j] - theta[n, j])


@_compiled(inline=True)
def _backward(
    v: Array,
    theta: Array,
    widths: Counts,
    a: Array,
    error: Array,
    rate: float,
    theta_rates: Array,
    book: bool,
) -> None:
    """Send the last layer's error back, stepping v and theta. Each row of a becomes its δ."""
    for n in range(len(widths) - 1, -1, -1):
        for j in range(widths[n]):
            a[n, j] = error[n, j] * (a[n, j] * (1 - a[n, j]))  # (25)
            theta[n, j] += theta_rates[n] * a[n, j]
        if n == 0:
            break
        for i in range(widths[n - 1]):
            error[n - 1, i] = 0.0
        w = v[n - 1]
        for j in range(0, widths[n], BLOCK):
            delta = _columns(a, n, j)
            sent = _columns(error, n, j) if book else delta
            for i in range(widths[n - 1]):
                ws = _rows(w, j, i)
                error[n - 1, i] = _dot(error[n - 1, i], sent, ws)  # (27)
                ws = _add(ws, -rate * a[n - 1, i], delta)
                w[j, i], w[j + 1, i], w[j + 2, i], w[j + 3, i] = ws


@_compiled(inline=True)
def _sigmoid(z: float) -> float:
    """Formula (1), with e^-z as 2^k e^r, because calls to math.exp do not vectorise."""
    z = 708.0 if z > 708.0 else -708.0 if z < -708.0 else z
    k = 0.0 if math.isnan(z) else np.rint(-z / math.log(2))
    r = -z - k * LN2_HIGH - k * LN2_LOW
    e = 0.0
    for coefficient in TAYLOR:
        e = e * r + coefficient
    return 1 / (1 + e * float(np.int64((np.int64(k) + 1023) << 52).view(np.float64)))


@_compiled("reassoc")
def _multiply(x: Array, w: Array, z: Array) -> None:
    """z = x wᵀ for one block x."""
    for j in range(0, len(w), 2):
        z0 = z1 = (0.0, 0.0, 0.0, 0.0)
        for i in range(x.shape[1]):
            xs = _rows(x, 0, i)
            z0, z1 = _add(z0, w[j, i], xs), _add(z1, w[j + 1, i], xs)
        for t in range(BLOCK):
            z[t, j], z[t, j + 1] = z0[t], z1[t]


@_compiled()
def _update(w: Array, d: Array, x: Array) -> None:
    """w += dᵀ x for one block x."""
    for j in range(len(w) - 2, -1, -2):  # backwards, to meet the rows still in cache
        d0, d1 = _rows(d, 0, j), _rows(d, 0, j + 1)
        for i in range(x.shape[1]):
            xs = _rows(x, 0, i)
            w[j, i], w[j + 1, i] = _dot(w[j, i], d0, xs), _dot(w[j + 1, i], d1, xs)


@_compiled(inline=True)
def _dot(total: float, u: Four, v: Four) -> float:
    return total + u[0] * v[0] + u[1] * v[1] + u[2] * v[2] + u[3] * v[3]


@_compiled("reassoc", inline=True)
def _add(total: Four, c: float, v: Four) -> Four:
    return total[0] + c * v[0], total[1] + c * v[1], total[2] + c * v[2], total[3] + c * v[3]


@_compiled(inline=True)
def _rows(m: Array, j: int, i: int) -> Four:
    return m[j, i], m[j + 1, i], m[j + 2, i], m[j + 3, i]


@_compiled(inline=True)
def _columns(m: Array, t: int, j: int) -> Four:
    return m[t, j], m[t, j + 1], m[t, j + 2], m[t, j + 3]
