"""Per-sample descent at matrix speed: formulas (28) to (32) of docs/derivation.md.

Every layer puts off its steps until a block of samples is done, and corrects its sums meanwhile.
The first layer's inputs are known ahead, so wide_layer.py or narrow_layer.py multiplies a block at
once. The later layers' blocks are groups of LANES samples. The products are written out, on one
thread, because BLAS cannot skip, is slow on blocks this small, and stalls on a busy machine.

n counts layers, i a layer's inputs, j its units, and t its block's samples. A group starts at s.
"""

from collections.abc import Sequence

import numpy as np

from ..network import Array, Layer, Rule, check_descent, copy_of
from . import lowering, narrow_layer, wide_layer  # noqa: F401 (lowering teaches numba the tiles.)
from .arithmetic import add_product, sigmoid
from .internals import inlined, kernel
from .layout import (
    ERROR,
    IS_UNIT,
    NARROW_BLOCK,
    THETA,
    WIDE_BLOCK,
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
    zeros,
)


def sgd(
    layers: Sequence[Layer], x: Array, y: Array, rate: float, *, rule: Rule = "gradient"
) -> tuple[Layer, ...]:
    """Return the layers after one step on each row of x in turn. `layers` is left unchanged."""
    check_descent(layers, x, y, rule)
    x, y = _frozen(x), _frozen(y)

    background = wide_layer.background_to_skip(x)
    # A block of 32 costs up to 32 more units for A Aᵀ, and 32 more inputs for its corrections. So
    # it is for a layer that has more of both, or for a background that only it can skip.
    is_wide = min(layers[0].weights.shape) > WIDE_BLOCK or background != 0
    memory, places, spaces = lay_out(layers, is_wide)
    first, stepped = spaces[0], [parameters(space) for space in spaces]
    if background:
        first.vectors[S, : first.units] = stepped[0].weights.sum(axis=0)

    # A block that does not fill whole tiles is copied to `spare`.
    spare = np.full((len(first.z), padded(first.inputs, CACHE_LINE)), background)
    room = padded(first.inputs, wide_layer.RUN)
    tables = np.zeros(room, np.uint32), np.zeros(room, np.intp), np.zeros(room, np.intp)
    _descend(memory, places, spare, tables, x, y, background, float(rate), rule == "book")

    if background:
        stepped[0].weights[:] += first.vectors[U, : first.units]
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
    spare: Array,
    tables: tuple[Indices, Integers, Integers],
    x: Array,
    y: Array,
    background: float,
    rate: float,
    book: bool,
) -> None:
    first, depth = workspace(memory, places, 0), len(places) - 1
    block = len(first.z)
    is_narrow = block != WIDE_BLOCK
    # These say where the first layer's inputs are not zero.
    (listed, nonzero_inputs, nonzero_samples), count = tables, 0

    for start in range(0, len(x), block):
        samples = x[start : start + block]
        size = len(samples)
        if samples.shape != spare.shape:
            samples = _pad(samples, spare, background)
        prefetch(y, start, 0)  # The targets are not needed until the first sample is through.
        if not is_narrow:
            wide_layer.read(first, samples, background, nonzero_inputs, nonzero_samples)
            wide_layer.multiply(first, nonzero_inputs)

        for s in range(0, size, LANES):
            for n in range(depth):
                _start_group(workspace(memory, places, n), s if n == 0 else 0)
            for t in range(s, min(size, s + LANES)):
                if is_narrow and t % NARROW_BLOCK == 0:
                    count = narrow_layer.multiply(first, samples, t, listed)
                if background:
                    wide_layer.add_background(first, t, background)
                _forward(memory, places, s, t)
                _backward(memory, places, s, t, y[start + t], rate, book)
                if background:
                    wide_layer.step_background(first, t, background)
                if is_narrow and (t % NARROW_BLOCK == NARROW_BLOCK - 1 or t == size - 1):
                    narrow_layer.flush(first, samples, t - t % NARROW_BLOCK, listed[:count])
            for n in range(1, depth):
                _flush(workspace(memory, places, n))

        if not is_narrow:
            wide_layer.flush(first, nonzero_samples)


@inlined
def _pad(x: Array, spare: Array, background: float) -> Array:
    """Return a copy of a block that the background fills to whole tiles."""
    whole_lines = x.shape[1] - x.shape[1] % CACHE_LINE
    for t in range(len(spare)):
        copied = whole_lines if t < len(x) else 0
        for i in range(0, copied, CACHE_LINE):
            store(spare, t, i, row_tile(x, t, i))
        for i in range(copied, x.shape[1]):
            spare[t, i] = x[t, i] if t < len(x) else background
    return spare


@inlined
def _forward(memory: Array, places: Integers, s: int, t: int) -> None:
    """Find sample t's activations. It is row t of the first layer, and row t - s of the others."""
    for n in range(len(places) - 1):
        layer, above = workspace(memory, places, n), workspace(memory, places, n + 1)
        if n > 0:
            _multiply(layer, t - s)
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
def _flush(layer: Workspace) -> None:
    """Take the steps that a later layer put off for a group, by formula (30)."""
    inputs, every_sample = layer.wa[layer.units :], (1 << LANES) - 1
    for j in range((layer.units - 1) // LANES * LANES, -1, -LANES):
        for i in range(0, layer.inputs, CACHE_LINE):
            add_product(layer.wa, j, i, layer.change.T, inputs, every_sample, LANES, CACHE_LINE)


@inlined
def _multiply(layer: Workspace, t: int) -> None:
    """Find a later layer's z for sample t. In (28), it needs products with earlier samples only."""
    for j in range(0, layer.units + t, LANES):
        # With a range, or without w, this loop runs out of address registers on AVX-512.
        w, z, i = layer.wa[j:], zeros(LANES, CACHE_LINE), 0
        while i < layer.inputs:
            z += full_tile(w, 0, i) * row_tile(layer.wa, layer.units + t, i)
            i += CACHE_LINE
        store(layer.z, t, j, row_sums(z))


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
