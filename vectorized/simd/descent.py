"""Per-sample descent at matrix speed: formulas (28) to (32) of docs/derivation.md.

Every layer puts off its steps until a block of samples is done, and corrects its sums meanwhile.
The first layer's inputs are known ahead, so its block is long, and blanks.py can skip the blank
ones. The later layers' blocks are groups of LANES samples. The products are written out, on one
thread, because BLAS cannot skip, is slow on blocks this small, and stalls on a busy machine.

n counts layers, i a layer's inputs, j its units, and t its block's samples. A group starts at s.
"""

import pickle
from collections.abc import Sequence
from typing import Any, Literal, cast

import numpy as np

from . import blanks
from .arithmetic import add_product, sigmoid
from .layout import ERROR, IS_UNIT, THETA, Counts, Held, S, U, held, lay_out, padded, parameters
from .lowering import inlined, kernel
from .network import Array, Layer, check_shapes, check_targets
from .pieces import LANES, LINE, add_rows, column, line, patch, piece, row_sums, store, zeros

LONGEST_BLOCK = 24  # beyond this, A Aᵀ costs more than the fewer passes over W save
CACHED = 2048 // LANES  # inputs whose weights, for LANES units, stay in the fastest cache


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

    inputs, units = layers[0].weights.shape
    blank = blanks.worth_skipping(x, units)
    turned = blank is not None
    if turned:
        block = blanks.block_length(units)
    else:  # its corrections cost as much as a few more units and inputs, so small layers get less
        block = min(LONGEST_BLOCK, padded(min(inputs, units) // 8 + 4, LANES))
    memory, places, views = lay_out(layers, block, turned)
    first, stepped = views[0], [parameters(h) for h in views]
    if blank:
        first.own[S, :units] = stepped[0].weights.sum(axis=0)

    bits = blanks.no_bits(inputs, block)
    given = memory, places, bits, x, y, turned, blank or 0.0, float(rate), rule == "book"
    try:
        _descend(*given)
    except EOFError, pickle.UnpicklingError:  # numba's cache was cut off: start it afresh
        cast(Any, _descend).recompile()
        _descend(*given)

    if blank:
        stepped[0].weights[:] += first.own[U, :units]
    return tuple(
        Layer(w.copy("K"), None if theta is None else theta.copy()) for w, theta in stepped
    )


def _frozen(data: Array) -> Array:
    """Give numba the same type whatever the caller holds, so that it compiles once."""
    view = np.ascontiguousarray(data, np.float64).view()
    view.flags.writeable = False
    return view


@kernel
def _descend(
    memory: Array,
    places: Counts,
    bits: tuple[Counts, Counts],  # numba is slow to take a named tuple
    x: Array,
    y: Array,
    turned: bool,
    blank: float,
    rate: float,
    book: bool,
) -> None:
    first, depth, lit = held(memory, places, 0), len(places) - 1, blanks.Lit(*bits)
    outputs, last = held(memory, places, depth).wa, held(memory, places, depth - 1)

    for start in range(0, len(x), len(first.z)):
        size = min(len(first.z), len(x) - start)
        if turned:
            blanks.survey(first, x[start : start + size], blank, lit)
            blanks.multiply(first, size, lit)
        else:
            _read(first, x[start : start + size])
            _multiply(first, 0, size)

        for s in range(0, size, LANES):
            for n in range(depth):
                _start_group(held(memory, places, n), 0 if n else s)
            for t in range(s, min(size, s + LANES)):
                if blank:
                    blanks.add_constant(first, t, blank)
                for n in range(depth):
                    h, above = held(memory, places, n), held(memory, places, n + 1)
                    if n:
                        _multiply(h, t - s, t - s + 1)
                    _activate(h, t - s if n else t, above)
                for j in range(last.units):
                    last.own[ERROR, j] = outputs[t - s, j] - y[start + t, j]  # (24)
                for n in range(depth - 1, -1, -1):
                    h, above = held(memory, places, n), held(memory, places, n + 1)
                    _find_change(h, t - s if n else t, above, rate, book)
                    if n:
                        _send_back(h, t - s, held(memory, places, n - 1))
                if blank:
                    blanks.step_constant(first, t, blank)
            for n in range(1, depth):
                _step(held(memory, places, n), LANES)

        if turned:
            blanks.step(first, size, lit)
        else:
            _step(first, size)


@inlined
def _read(h: Held, x: Array) -> None:
    """Put a block's inputs below the first layer's weights."""
    for t in range(len(x)):
        row, sample = h.wa[h.units + t], x[t]
        for i in range(len(sample)):
            row[i] = sample[i]


@inlined
def _multiply(h: Held, start: int, stop: int) -> None:
    """Find z for a first layer's whole block, or for the one sample that a later layer now has."""
    for low in range(0, h.inputs, CACHED):
        for j in range(0, h.units + stop - 1, LANES):
            w = h.wa[j:]
            for t in range(max(start, j + 1 - h.units), stop):  # (28) needs no sample from t on
                # With a range, or without w, this loop runs out of pointers under AVX-512.
                z, i = zeros(LANES, LINE), low
                while i < min(low + CACHED, h.inputs):
                    z += patch(w, 0, i) * line(h.wa, h.units + t, i)
                    i += LINE
                store(h.z, t, j, row_sums(z) + piece(h.z, t, j, 1, LANES) if low else row_sums(z))


@inlined
def _start_group(h: Held, s: int) -> None:
    """Clear a group's changes, and add to its z the terms of (28) for the groups before it."""
    for j in range(0, h.units, LINE):
        store(h.change, s, j, zeros(LANES, LINE))
        if s:
            add_product(h.z, s, j, h.z[:, h.units :], h.change, (1 << s) - 1, LANES, LINE)


@inlined
def _activate(h: Held, t: int, above: Held) -> None:
    """Add the terms of (28) for sample t's own group, and hand the layer above its inputs."""
    s = t - t % LANES
    overlaps = column(h.z.T, h.units + s, t)
    for j in range(0, h.units, LINE):
        z = add_rows(line(h.z, t, j) - line(h.own, THETA, j), overlaps * patch(h.change, s, j))
        store(above.wa, above.units + t - s, j, line(h.own, IS_UNIT, j) * sigmoid(z))  # (22)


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
def _step(h: Held, size: int) -> None:
    """Formula (30)."""
    inputs = h.wa[h.units :]
    for j in range((h.units - 1) // LANES * LANES, -1, -LANES):
        for i in range(0, h.inputs, LINE):
            add_product(h.wa, j, i, h.change.T, inputs, (1 << size) - 1, LANES, LINE)
