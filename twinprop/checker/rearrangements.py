"""The usual ways of getting the right numbers with the wrong sign or in the wrong order."""

import itertools
from collections.abc import Iterator

import numpy as np

from ..numerics import Array
from ..report.values import Cause, Finding

MOST_AXES = 5  # More would have too many orders to try.
SIGN = Finding(Cause.SIGN, "has the wrong sign: a subtraction reversed, or a minus dropped?")
TRANSPOSED = Finding(Cause.TRANSPOSED, "is transposed: are a product's factors in order?")
RESHAPED = Finding(Cause.TRANSPOSED, "is laid out wrongly: a reshape for a transpose?")
REVERSED = Finding(Cause.REVERSED, "is in reverse order: a flipped kernel, or time backwards?")


def rearrangements(array: Array) -> Iterator[tuple[Finding, Array]]:
    """Yield each mistake, with what the array would be if that mistake were undone."""
    yield SIGN, -array
    if 1 < array.ndim <= MOST_AXES:
        for axes in itertools.permutations(range(array.ndim)):
            moved = array.transpose(axes)
            yield TRANSPOSED if moved.shape == array.shape else RESHAPED, moved.reshape(array.shape)
            yield RESHAPED, array.reshape(moved.shape).transpose(np.argsort(axes))
    for first, last in itertools.combinations(range(array.ndim + 1), 2):
        yield REVERSED, np.flip(array, tuple(range(first, last)))
