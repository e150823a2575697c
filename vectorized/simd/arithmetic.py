"""What the kernel computes on one tile: a product, and the sigmoid."""

import math

from ..network import Array
from .internals import inlined
from .tiles import clip, exp2, store, take_lowest, tile

# ln 2 is split in two, and the high part has so few digits that k * LN2_HIGH is exact.
LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
ROUNDER = 1.5 * 2**52  # A float64 of this size has no fraction, so adding it rounds.


@inlined
def add_product(
    m: Array, i: int, j: int, a: Array, b: Array, terms: int, rows: int, columns: int
) -> None:
    """Add to a tile of m that of a @ b, summed only over the k that have a bit in `terms`."""
    sums = tile(m, i, j, rows, columns)
    while terms:
        k, terms = take_lowest(terms)
        sums += tile(a, i, k, rows, 1) * tile(b, k, j, 1, columns)
    store(m, i, j, sums)


@inlined
def sigmoid(z: Array) -> Array:
    """Formula (1), with e^-z as 2^k e^r, because calls to exp do not vectorise.

    e^r is Padé's (even + odd) / (even - odd), of degree 6. For |r| < 0.35 it is off by 2e-19.
    """
    z = clip(z, 708.0)  # Beyond this, 2^k would not fit a float64.
    k = z * (-1 / math.log(2)) + ROUNDER - ROUNDER
    r = k * -LN2_HIGH - z - k * LN2_LOW
    rr = r * r
    even = ((rr * (1 / 665280) + 1 / 792) * rr + 5 / 44) * rr + 1.0
    odd = ((rr * (1 / 15840) + 1 / 66) * rr + 1 / 2) * r
    return (even - odd) / (even - odd + (even + odd) * exp2(k))
