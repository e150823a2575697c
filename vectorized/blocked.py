"""Per-sample descent at matrix speed: formulas (28) to (32) of docs/derivation.md.

Every layer puts off its steps until a block of samples is done, and corrects its sums meanwhile.
The first layer's inputs are known ahead, so it multiplies a long block at once, and skips what is
blank. The later layers' blocks are groups of LANES samples. The products are written out here, on
one thread, because BLAS cannot skip, is slow on blocks this small, and stalls on a busy machine.

n counts layers, i a layer's inputs, j its units, and t its block's samples. A group starts at s.
"""

import math
import pickle
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from .layout import (
    ERROR,
    INK,
    IS_UNIT,
    THETA,
    Counts,
    Held,
    S,
    U,
    held,
    lay_out,
    padded,
    parameters,
)
from .lowering import inlined, kernel
from .network import Array, Layer, check_shapes, check_targets
from .pieces import (
    LANES,
    LINE,
    add_rows,
    clip,
    column,
    exp2,
    line,
    lit_rows,
    lowest_bit,
    patch,
    row_sums,
    square,
    store,
    vector,
    zeros,
)

LONGEST_BLOCK = 24  # beyond this, A Aᵀ costs more than the fewer passes over W save
RUN = 400 // LANES  # vectors of inputs whose weights, for LANES units, stay in the fastest cache
SURVEY = 3  # looking for blanks takes about as long as this many units do
LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # k * LN2_HIGH is exact
ROUNDER = 1.5 * 2**52  # adding it rounds to a whole number


class Lit(NamedTuple):
    """Where a block is not blank. Until it is surveyed, that is everywhere."""

    samples: Counts  # for each vector of inputs, a bit for each sample that has it lit
    starts: NDArray[np.uint32]  # for each pair of samples, the vectors that either has lit
    counts: Counts  # and how many those are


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
    check_targets(y, (len(x), layers[-1].weights.shape[1]))
    x, y = _frozen(x), _frozen(y)

    # A block's corrections cost as much as a few more units and inputs, so small layers get less.
    block = min(LONGEST_BLOCK, padded(min(layers[0].weights.shape) // 8 + 4, LANES))
    memory, places, views = lay_out(layers, block)
    first, stepped = views[0], [parameters(h) for h in views]
    blank = _blank(x, first.units)
    if blank:
        first.own[S, : first.units] = stepped[0].weights.sum(axis=0)

    starts = np.arange(0, padded(first.inputs, LINE), LANES, dtype=np.uint32)
    pairs, vectors = block // 2, len(starts)
    lit = np.full(vectors, -1), np.full((pairs, vectors), starts), np.full(pairs, vectors)
    settings = blank is not None, blank or 0.0, float(rate), rule == "book"
    given = memory, places, lit, x, y, *settings
    try:
        _descend(*given)
    except (EOFError, pickle.UnpicklingError):  # numba's cache was cut off: start it afresh
        cast(Any, _descend).recompile()
        _descend(*given)

    if blank:
        stepped[0].weights[:] += first.own[U, : first.units]
    return tuple(
        Layer(w.copy("K"), None if theta is None else theta.copy()) for w, theta in stepped
    )


def _blank(x: Array, units: int) -> float | None:
    """Return the value of an input that is not lit, or None if too few are for skipping to pay."""
    if not (some := x[:4].ravel()).size:
        return None
    middle = np.partition(some, some.size // 2)[some.size // 2]  # most inputs' value, if any is
    is_common = np.count_nonzero(some == middle) > some.size / 2 and abs(middle) <= 1
    blank = float(middle) if is_common else 0.0
    share = np.count_nonzero(some == blank) / some.size
    return blank if share * padded(units, LANES) > SURVEY else None


def _frozen(data: Array) -> Array:
    """Give numba the same type whatever the caller holds, so that it compiles once."""
    view = np.ascontiguousarray(data, np.float64).view()
    view.flags.writeable = False
    return view


@kernel
def _descend(
    memory: Array,
    places: Counts,
    unsurveyed: tuple[Counts, NDArray[np.uint32], Counts],  # numba is slow to take a named tuple
    x: Array,
    y: Array,
    skips: bool,
    blank: float,
    rate: float,
    book: bool,
) -> None:
    first, depth, lit = held(memory, places, 0), len(places) - 1, Lit(*unsurveyed)
    outputs, last = held(memory, places, depth).wa, held(memory, places, depth - 1)

    for start in range(0, len(x), len(first.z)):
        size = min(len(first.z), len(x) - start)
        _read(first, x, start, size, blank)
        if skips:
            _survey(first, size, lit)
        _multiply_ahead(first, size, lit)

        for s in range(0, size, LANES):
            for n in range(depth):
                _start_group(held(memory, places, n), 0 if n else s)
            for t in range(s, min(size, s + LANES)):
                if blank:
                    _add_blank(first, t, blank)
                for n in range(depth):
                    h, above = held(memory, places, n), held(memory, places, n + 1)
                    if n:
                        _multiply(h, t - s)
                    _activate(h, t - s if n else t, above)
                for j in range(last.units):
                    last.own[ERROR, j] = outputs[t - s, j] - y[start + t, j]  # (24)
                for n in range(depth - 1, -1, -1):
                    h, above = held(memory, places, n), held(memory, places, n + 1)
                    _find_change(h, t - s if n else t, above, rate, book)
                    if n:
                        _send_back(h, t - s, held(memory, places, n - 1))
                if blank:
                    _step_blank(first, t, blank)
            for n in range(1, depth):
                _step(held(memory, places, n), LANES, None)

        _step(first, size, lit.samples)


@inlined
def _read(h: Held, x: Array, start: int, size: int, blank: float) -> None:
    """Put a block's x' below the first layer's weights, and clear its z."""
    for t in range(size):
        row, sample = h.wa[h.units + t], x[start + t]
        for i in range(len(sample)):
            row[i] = sample[i] - blank
        for j in range(0, h.z.shape[1], LINE):
            store(h.z, t, j, zeros(1, LINE))


@inlined
def _survey(h: Held, size: int, lit: Lit) -> None:
    """Find what is lit in a block, and each sample's ink."""
    for s in range(0, size, LANES):
        ink = zeros(LANES, LANES)
        for v in range(len(lit.samples)):
            inputs = square(h.wa, h.units + s, v * LANES)
            ink += inputs
            lit.samples[v] = (lit.samples[v] if s else 0) | lit_rows(inputs) << s
        store(h.own, INK, s, row_sums(ink))
    for pair in range((size + 1) // 2):
        count, both = 0, 3 << 2 * pair
        for v in range(len(lit.samples)):
            lit.starts[pair, np.uintp(count)] = v * LANES  # unsigned: no test for wrapping
            count += lit.samples[v] & both != 0  # with no branch, which would be mispredicted
        lit.counts[pair] = count


@inlined
def _multiply_ahead(h: Held, size: int, lit: Lit) -> None:
    """Find z for a whole block, two samples at a time, over the vectors that either has lit."""
    for low in range(0, len(lit.samples), RUN):
        for j in range(0, h.units + size - 1, LANES):
            for t in range(0, size, 2):
                pair = np.uintp(t // 2)
                high = min(low + RUN, lit.counts[pair])
                if low < high and j <= h.units + t:  # (28) needs no sample after t
                    z0 = z1 = zeros(LANES, LANES)
                    for k in range(low, high):
                        i = lit.starts[pair, np.uintp(k)]
                        w = square(h.wa, j, i)
                        z0 = z0 + w * vector(h.wa, h.units + t, i)
                        z1 = z1 + w * vector(h.wa, h.units + t + 1, i)
                    store(h.z, t, j, vector(h.z, t, j) + row_sums(z0))
                    store(h.z, t + 1, j, vector(h.z, t + 1, j) + row_sums(z1))


@inlined
def _multiply(h: Held, t: int) -> None:
    """Find z for one sample of a later layer, whose inputs have only now been made."""
    for j in range(0, h.units + t, LANES):
        z = zeros(LANES, LINE)
        for i in range(0, h.inputs, LINE):
            z += patch(h.wa, j, i) * line(h.wa, h.units + t, i)
        store(h.z, t, j, row_sums(z))


@inlined
def _start_group(h: Held, s: int) -> None:
    """Clear a group's changes, and add to its z the terms of (28) for the groups before it."""
    for j in range(0, h.units, LINE):
        store(h.change, s, j, zeros(LANES, LINE))
        if s:
            _add_products(h.z, s, j, h.z[:, h.units :], h.change, (1 << s) - 1)


@inlined
def _activate(h: Held, t: int, above: Held) -> None:
    """Add the terms of (28) for sample t's own group, and hand the layer above its inputs."""
    s = t - t % LANES
    overlaps = column(h.z.T, h.units + s, t)
    for j in range(0, h.units, LINE):
        z = add_rows(line(h.z, t, j) - line(h.own, THETA, j), overlaps * patch(h.change, s, j))
        store(above.wa, above.units + t - s, j, line(h.own, IS_UNIT, j) * _sigmoid(z))  # (22)


@inlined
def _find_change(h: Held, t: int, above: Held, rate: float, book: bool) -> None:
    """Turn the error into a row of changes, step the thresholds, and leave what goes back."""
    for j in range(0, h.units, LINE):
        a = line(above.wa, above.units + t % LANES, j)
        delta = line(h.own, ERROR, j) * (a * (1.0 - a))  # (25)
        store(h.change, t, j, -rate * delta)
        if h.has_theta:
            store(h.own, THETA, j, line(h.own, THETA, j) + rate * delta)
        if not book:
            store(h.own, ERROR, j, delta)


@inlined
def _send_back(h: Held, t: int, below: Held) -> None:
    """Formula (29). The steps not yet taken act as more units, whose weights are the inputs."""
    pending = zeros(LANES, LINE)
    for j in range(0, h.units, LINE):
        pending += patch(h.change, 0, j) * line(h.own, ERROR, j)
    store(h.own, ERROR, h.units, row_sums(pending))
    h.own[ERROR, h.units + t] = 0  # a sample's error goes back before its own step

    for i in range(0, h.inputs, LINE):
        store(below.own, ERROR, i, zeros(1, LINE))
    for j in range((h.units + t - 1) // LANES * LANES, -1, -LANES):  # the last rows are in cache
        sent = column(h.own.T, j, ERROR)
        for i in range(0, h.inputs, LINE):
            error = add_rows(line(below.own, ERROR, i), sent * patch(h.wa, j, i))
            store(below.own, ERROR, i, error)


@inlined
def _step(h: Held, size: int, lit: Counts | None) -> None:
    """Formula (30), for each line of inputs over the samples that have it lit, or over a group."""
    inputs = h.wa[h.units :]
    for j in range((h.units - 1) // LANES * LANES, -1, -LANES):
        for k in range((h.inputs + LINE - 1) // LINE):
            samples, v = (1 << size) - 1, k * (LINE // LANES)  # a line is one vector or two
            if lit is not None:
                samples &= lit[v] | lit[v + LINE // LANES - 1]
            if samples:
                _add_products(h.wa, j, k * LINE, h.change.T, inputs, samples)


@inlined
def _add_products(m: Array, i: int, j: int, a: Array, b: Array, samples: int) -> None:
    """Add to a patch of m that of a @ b, summed only over the bits of `samples`."""
    sums = patch(m, i, j)
    while samples:
        t = lowest_bit(samples)
        sums += column(a, i, t) * line(b, t, j)
        samples &= samples - 1
    store(m, i, j, sums)


@inlined
def _add_blank(h: Held, t: int, blank: float) -> None:
    for j in range(0, h.units, LINE):  # (31)
        z = line(h.z, t, j) + h.own[INK, t] * line(h.own, U, j) + blank * line(h.own, S, j)
        store(h.z, t, j, z)


@inlined
def _step_blank(h: Held, t: int, blank: float) -> None:
    for j in range(0, h.units, LINE):  # (32)
        change = line(h.change, t, j)
        store(h.own, U, j, line(h.own, U, j) + blank * change)
        store(h.own, S, j, line(h.own, S, j) + (h.own[INK, t] + blank * h.inputs) * change)


@inlined
def _sigmoid(z: Array) -> Array:
    """Formula (1), with e^-z as 2^k e^r, because calls to exp do not vectorise.

    e^r is Padé's (even + odd) / (even - odd), of degree 6. For |r| < 0.35 it is off by 2e-19.
    """
    z = clip(z, 708.0)
    k = z * (-1 / math.log(2)) + ROUNDER - ROUNDER
    r = k * -LN2_HIGH - z - k * LN2_LOW
    rr = r * r
    even = ((rr * (1 / 665280) + 1 / 792) * rr + 5 / 44) * rr + 1.0
    odd = ((rr * (1 / 15840) + 1 / 66) * rr + 1 / 2) * r
    return (even - odd) / (even - odd + (even + odd) * exp2(k))
