"""The activation of both networks."""

import math

from numba import njit


@njit()
def sigmoid(z: float) -> float:
    """Formula (1), in two branches so that exp never overflows, compiled or interpreted."""
    if z >= 0.0:
        return 1.0 / (1.0 + math.exp(-z))
    return math.exp(z) / (1.0 + math.exp(z))
