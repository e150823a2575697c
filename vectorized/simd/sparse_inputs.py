"""Skipping the first layer's blank inputs: "Blank inputs" in docs/derivation.md.

Here `wa` is turned to hold a row for each input, so that a blank is a row left alone. Its columns
are taken a strip at a time. Its rows are taken in runs, which r counts.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from .arithmetic import add_product
from .layout import INK, STRIP, Counts, Held, S, U, padded
from .lowering import inlined
from .network import Array
from .pieces import LANES, LINE, line, prefetch, store, take_lowest, zeros

RUN = 64  # inputs whose bits fit one word, and whose strips stay in the fastest cache
SHORT = 16  # a strip for the last few columns


class Lit(NamedTuple):
    """Where a block is not blank, for each run of inputs."""

    inputs: Counts  # for each sample, a bit for each input that it has lit
    samples: Counts  # for each input, a bit for each sample that has it lit


def worth_skipping(x: Array, units: int) -> float | None:
    """Return the value of an input that is not lit, or None if too few are for skipping to pay."""
    if not (some := x[:: len(x) // 8 + 1].ravel()).size:
        return None
    [(commonest, _)] = Counter(some[:: some.size // 64 | 1].tolist()).most_common(1)
    blank: float = commonest if abs(commonest) <= 1 else 0.0  # a larger one would cancel digits
    # Fitted to timings. The longer block costs 8 more lit inputs, the survey 2 more units, and each
    # lit input a strip more than its units. Wider registers speed up only the unturned layer.
    lit = np.count_nonzero(some != blank) / some.size + 8 / x.shape[1]
    return blank if lit * (units + STRIP) < (units - 2) * 4 / LANES else None


def block_length(units: int) -> int:
    """Return as many samples as fill the last strip. They are at least 16, and fit one word."""
    return (padded(units + 16, STRIP) - units) // LANES * LANES


def no_bits(inputs: int, block: int) -> tuple[Counts, Counts]:
    """Return the two parts of a Lit."""
    runs = padded(inputs, RUN) // RUN
    return np.zeros((runs, block), np.intp), np.zeros((runs, RUN), np.intp)


@inlined
def survey(h: Held, x: Array, blank: float, lit: Lit) -> None:
    """Put a block's x' beside the weights, and find what is lit and each sample's ink."""
    for t in range(len(x)):
        ink = 0.0
        for r in range(len(lit.inputs)):
            run, bits = x[t, r * RUN : (r + 1) * RUN], 0
            for i in range(0, RUN, LINE):
                prefetch(x, t + 1, r * RUN + i)
            for i in range(len(run)):
                bits |= (run[i] != blank) << i
            lit.inputs[r, t] = bits
            a, samples = h.wa[r * RUN :, h.units + t], lit.samples[r]
            while bits:
                i, bits = take_lowest(bits)
                a[i] = run[i] - blank
                ink += a[i]
                samples[i] |= 1 << t
        h.own[INK, t] = ink


@inlined
def multiply(h: Held, size: int, lit: Lit) -> None:
    """Find z for a whole block."""
    for t in range(size):
        for j in range(0, h.z.shape[1], LINE):
            store(h.z, t, j, zeros(1, LINE))
    for r in range(len(lit.inputs)):
        wa = h.wa[r * RUN :]
        _add_lit(h.z, wa[:, h.units :].T, wa, lit.inputs[r, :size], h.units + size - 1)


@inlined
def step(h: Held, size: int, lit: Lit) -> None:
    """Formula (30). Then make the block blank again, for the next survey."""
    for r in range(len(lit.samples) - 1, -1, -1):  # the last rows are in cache
        wa, samples = h.wa[r * RUN :], lit.samples[r]
        _add_lit(wa, wa[:, h.units :], h.change, samples, h.units)
        for i in range(min(RUN, len(wa))):
            samples[i] = 0
            for t in range(0, size, LANES):
                store(wa, i, h.units + t, zeros(1, LANES))


@inlined
def _add_lit(m: Array, a: Array, b: Array, lit: Counts, columns: int) -> None:
    """Add a @ b to m's first columns. lit[i] has a bit for each entry of a[i] that is not zero."""
    for j in range(0, columns, STRIP):
        for i in range(len(lit)):
            if lit[i] and columns - j > SHORT:
                add_product(m, i, j, a, b, lit[i], 1, STRIP)
            elif lit[i]:
                add_product(m, i, j, a, b, lit[i], 1, SHORT)


@inlined
def add_constant(h: Held, t: int, blank: float) -> None:
    for j in range(0, h.units, LINE):  # (31)
        z = line(h.z, t, j) + h.own[INK, t] * line(h.own, U, j) + blank * line(h.own, S, j)
        store(h.z, t, j, z)


@inlined
def step_constant(h: Held, t: int, blank: float) -> None:
    for j in range(0, h.units, LINE):  # (32)
        change = line(h.change, t, j)
        store(h.own, U, j, line(h.own, U, j) + blank * change)
        store(h.own, S, j, line(h.own, S, j) + (h.own[INK, t] + blank * h.inputs) * change)
