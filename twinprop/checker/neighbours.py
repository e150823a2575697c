"""How the claim behaves within a few roundings of the point."""

from typing import NamedTuple

import numpy as np

from ..numerics import EPS32, Vector, signed
from ..thresholds import NEIGHBOUR
from .evaluator import Evaluator


class Neighbours(NamedTuple):
    mean: Vector
    spread: Vector  # from rounding, ill conditioning, or a kink
    distance: float  # as a share of each entry


def neighbours(evaluator: Evaluator, span: slice, claim: Vector) -> Neighbours:
    """Take the claim on both sides of the point, along two directions within `span`."""
    x, rng = evaluator.x[span], np.random.default_rng(1)
    # A claim that does not change over float64's roundings may be computed in float32.
    for eps in sorted({evaluator.eps, EPS32}):
        # Running totals take less memory than four gradients side by side.
        total, low, high = np.zeros(len(x)), np.full(len(x), np.inf), np.full(len(x), -np.inf)
        for _ in range(2):
            move = (
                NEIGHBOUR * eps * np.where(x == 0, evaluator.scale[span], x) * signed(rng, len(x))
            )
            for _ in range(2):
                found = evaluator.gradient_near(evaluator.move(span, move))[span]
                np.copyto(found, claim, where=~np.isfinite(found))
                total += found
                np.minimum(low, found, out=low)
                np.maximum(high, found, out=high)
                move *= -1
                del found
        if (high > low).any() or not claim.any():
            break
    total /= 4
    high -= low
    return Neighbours(total, high, NEIGHBOUR * eps)
