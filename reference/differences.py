"""The slope of a loss, measured with no calculus at all. Every derivative is held against this."""

import copy
from collections.abc import Callable, Sequence

import numpy as np

from .shapes import Array, require_float64

H = 1e-5  # Formula (34) shows why the error is least near this step.


def central_differences[P: Sequence[Array]](
    loss: Callable[[P], float], p: P, h: float = H
) -> list[Array]:
    """Return the measured slope of loss(p) by each entry of each array of p."""
    p = copy.deepcopy(p)  # Entries are moved below, and the caller's must stay where they are.
    measured = []

    for array in p:
        require_float64("each array of p", array)  # In a coarser type, h would be rounded away.
        slope = np.zeros(array.shape)
        for index in np.ndindex(array.shape):
            value = array[index]
            array[index] = value + h
            above = loss(p)
            array[index] = value - h
            below = loss(p)
            array[index] = value
            slope[index] = (above - below) / (2 * h)  # (33)
        measured.append(slope)

    return measured
