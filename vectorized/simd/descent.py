"""Per-sample descent at matrix speed: formulas (28) to (32) of docs/derivation.md.

Every layer puts off its steps until a block of samples is done, and corrects its sums meanwhile.
The first layer's inputs are known ahead, so its block is long, and sparse_inputs.py can skip their
background. The later layers' blocks are groups of LANES samples. The products are written out, on
one thread, because BLAS cannot skip, is slow on blocks this small, and stalls on a busy machine.

n counts layers, i a layer's inputs, j its units, and t its block's samples. A group starts at s.
"""

from collections.abc import Sequence

import numpy as np

from ..network import Array, Layer, Rule, check_descent, copy_of
from . import lowering, sparse_inputs  # noqa: F401 (Importing lowering teaches numba the tiles.)
from .arithmetic import add_product, sigmoid
from .internals import inlined, kernel
from .layout import (
    ERROR,
    IS_UNIT,
    SHORT_STRIP,
    THETA,
    S,
    U,
    Workspace,
    lay_out,
    padded,
    parameters,
    workspace,
)
from .tiles import (
    CACHE_LINE,
    LANES,
    Indices,
    Integers,
    add_rows,
    column_tile,
    full_tile,
    prefetch,
    row_sums,
    row_tile,
    store,
    tile,
    zeros,
)

LONGEST_BLOCK = 24  # Beyond this, A Aᵀ costs more than the fewer passes over W save.
CACHED = 2048 // LANES  # The weights of this many inputs, for LANES units, fit the fastest cache.


def sgd(
    layers: Sequence[Layer], x: Array, y: Array, rate: float, *, rule: Rule = "gradient"
) -> tuple[Layer, ...]:
    """Return the layers after one step on each row of x in turn. `layers` is left unchanged."""
    check_descent(layers, x, y, rule)
    x, y = _frozen(x), _frozen(y)

    inputs, units = layers[0].weights.shape
    background = sparse_inputs.background_to_skip(x)
    is_sparse = background is not None
    if is_sparse:
        block = sparse_inputs.block_length(units)
    else:
        # The corrections cost as much as a few more units and inputs, so a small layer gets less.
        block = min(LONGEST_BLOCK, padded(min(inputs, units) // 8 + 4, LANES))
    memory, places, spaces = lay_out(layers, block, transposed=is_sparse)
    first, stepped = spaces[0], [parameters(space) for space in spaces]
    if background:
        first.vectors[S, :units] = stepped[0].weights.sum(axis=0)

    tables, book = sparse_inputs.empty_tables(inputs, block), rule == "book"
    _descend(memory, places, tables, x, y, is_sparse, background or 0.0, float(rate), book)

    if background:
        stepped[0].weights[:] += first.vectors[U, :units]
    return copy_of(stepped, order="K")


def _frozen(data: Array) -> Array:
    """Give numba the same type whatever the caller holds, so that it compiles once."""
    view = np.ascontiguousarray(data, np.float64).view()
    view.flags.writeable = False
    return view


@kernel
def _descend(
    memory: Array,
    places: Integers,
    tables: tuple[Integers, Integers, Indices],  # numba is slow to take a named tuple from Python.
    x: Array,
    y: Array,
    is_sparse: bool,
    background: float,
    rate: float,
    book: bool,
) -> None:
    first, nonzero = workspace(memory, places, 0), sparse_inputs.Nonzero(*tables)
    depth, block = len(places) - 1, len(first.z)
    at_once = is_sparse and first.units <= SHORT_STRIP
    listed, count = nonzero.listed, 0

    for start in range(0, len(x), block):
        samples = x[start : start + block]
        size = len(samples)
        prefetch(y, start, 0)  # The targets are not needed until the first sample is through.
        if not is_sparse:
            _read(first, samples)
            _multiply(first, 0, size)
        elif not at_once:
            sparse_inputs.read(first, samples, background, nonzero)
            sparse_inputs.multiply(first, size, nonzero)

        for s in range(0, size, LANES):
            for n in range(depth):
                _start_group(workspace(memory, places, n), s if n == 0 else 0)
            for t in range(s, min(size, s + LANES)):
                if at_once:
                    count = sparse_inputs.multiply_at_once(first, samples, t, background, listed)
                if background:
                    sparse_inputs.add_background(first, t, background)
                _forward(memory, places, s, t)
                _backward(memory, places, s, t, y[start + t], rate, book)
                if background:
                    sparse_inputs.step_background(first, t, background)
                if at_once:
                    sparse_inputs.step_at_once(first, samples, t, background, listed[:count])
            for n in range(1, depth):
                _flush(workspace(memory, places, n), LANES)

        if not is_sparse:
            _flush(first, size)
        elif not at_once:
            sparse_inputs.flush(first, size, nonzero)


@inlined
def _forward(memory: Array, places: Integers, s: int, t: int) -> None:
    """Find sample t's activations. It is row t of the first layer, and row t - s of the others."""
    for n in range(len(places) - 1):
        layer, above = workspace(memory, places, n), workspace(memory, places, n + 1)
        if n > 0:
            _multiply(layer, t - s, t - s + 1)
        _activate(layer, t if n == 0 else t - s, above)


@inlined
def _backward(
    memory: Array,
    places: Integers,
    s: int,
    t: int,
    y: Array,
    rate: float,
    book: bool,
) -> None:
    """Find the change that sample t asks of each layer, from the last layer to the first."""
    depth = len(places) - 1
    outputs, last = workspace(memory, places, depth).wa, workspace(memory, places, depth - 1)
    for j in range(last.units):
        last.vectors[ERROR, j] = outputs[t - s, j] - y[j]  # (24)
    for n in range(depth - 1, -1, -1):
        layer, above = workspace(memory, places, n), workspace(memory, places, n + 1)
        _find_change(layer, t if n == 0 else t - s, above, rate, book)
        if n > 0:
            _send_back(layer, t - s, workspace(memory, places, n - 1))


@inlined
def _flush(layer: Workspace, size: int) -> None:
    """Take the steps that were put off for `size` samples, by formula (30)."""
    inputs, every_sample = layer.wa[layer.units :], (1 << size) - 1
    for j in range((layer.units - 1) // LANES * LANES, -1, -LANES):
        for i in range(0, layer.inputs, CACHE_LINE):
            add_product(layer.wa, j, i, layer.change.T, inputs, every_sample, LANES, CACHE_LINE)


@inlined
def _read(layer: Workspace, x: Array) -> None:
    """Put a block's inputs below the first layer's weights."""
    for t in range(len(x)):
        row, sample = layer.wa[layer.units + t], x[t]
        for i in range(len(sample)):
            row[i] = sample[i]


@inlined
def _multiply(layer: Workspace, start: int, stop: int) -> None:
    """Find z for a first layer's whole block, or for the one sample that a later layer now has."""
    for low in range(0, layer.inputs, CACHED):
        for j in range(0, layer.units + stop - 1, LANES):
            w = layer.wa[j:]
            # In (28), a sample needs its products with earlier samples only.
            for t in range(max(start, j + 1 - layer.units), stop):
                # With a range, or without w, this loop runs out of address registers on AVX-512.
                z, i = zeros(LANES, CACHE_LINE), low
                while i < min(low + CACHED, layer.inputs):
                    z += full_tile(w, 0, i) * row_tile(layer.wa, layer.units + t, i)
                    i += CACHE_LINE
                sums = row_sums(z)
                if low > 0:
                    sums += tile(layer.z, t, j, 1, LANES)
                store(layer.z, t, j, sums)


@inlined
def _start_group(layer: Workspace, s: int) -> None:
    """Clear a group's changes, and add to its z the terms of (28) for the groups before it."""
    earlier_samples = (1 << s) - 1
    for j in range(0, layer.units, CACHE_LINE):
        store(layer.change, s, j, zeros(LANES, CACHE_LINE))
        if s > 0:
            aa = layer.z[:, layer.units :]
            add_product(layer.z, s, j, aa, layer.change, earlier_samples, LANES, CACHE_LINE)


@inlined
def _activate(layer: Workspace, t: int, above: Workspace) -> None:
    """Add the terms of (28) for sample t's own group, and hand the layer above its inputs."""
    s = t - t % LANES
    aa = column_tile(layer.z.T, layer.units + s, t)
    for j in range(0, layer.units, CACHE_LINE):
        z = row_tile(layer.z, t, j) - row_tile(layer.vectors, THETA, j)
        z = add_rows(z, aa * full_tile(layer.change, s, j))
        a = row_tile(layer.vectors, IS_UNIT, j) * sigmoid(z)  # (22)
        store(above.wa, above.units + t - s, j, a)


@inlined
def _find_change(layer: Workspace, t: int, above: Workspace, rate: float, book: bool) -> None:
    """Turn the error into a row of changes, step the thresholds, and leave what goes back."""
    for j in range(0, layer.units, CACHE_LINE):
        a = row_tile(above.wa, above.units + t % LANES, j)
        delta = row_tile(layer.vectors, ERROR, j) * (a * (1.0 - a))  # (25)
        store(layer.change, t, j, -rate * delta)
        if layer.has_theta:
            store(layer.vectors, THETA, j, row_tile(layer.vectors, THETA, j) + rate * delta)
        if not book:
            store(layer.vectors, ERROR, j, delta)


@inlined
def _send_back(layer: Workspace, t: int, below: Workspace) -> None:
    """Formula (29). The steps not yet taken act as more units, whose weights are the inputs."""
    pending = zeros(LANES, CACHE_LINE)
    for j in range(0, layer.units, CACHE_LINE):
        pending += full_tile(layer.change, 0, j) * row_tile(layer.vectors, ERROR, j)
    store(layer.vectors, ERROR, layer.units, row_sums(pending))
    layer.vectors[ERROR, layer.units + t] = 0  # A sample's error goes back before its own step.

    for i in range(0, layer.inputs, CACHE_LINE):
        store(below.vectors, ERROR, i, zeros(1, CACHE_LINE))
    # We begin with the last rows, which are still in the cache.
    for j in range((layer.units + t - 1) // LANES * LANES, -1, -LANES):
        sent = column_tile(layer.vectors.T, j, ERROR)
        for i in range(0, layer.inputs, CACHE_LINE):
            error = add_rows(row_tile(below.vectors, ERROR, i), sent * full_tile(layer.wa, j, i))
            store(below.vectors, ERROR, i, error)
