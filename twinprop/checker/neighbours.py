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
    size = np.where(x == 0, evaluator.scale[span], x)
    # A claim that does not change over float64's roundings may be computed in float32.
    for eps in sorted({evaluator.eps, EPS32}):
        moves = [
            evaluator.move(span, NEIGHBOUR * eps * size * signed(rng, len(x))) for _ in range(2)
        ]
        found = np.array([evaluator.gradient_near(s * m)[span] for m in moves for s in (1, -1)])
        found = np.where(np.isfinite(found), found, claim)
        if np.ptp(found, axis=0).any() or not claim.any():
            break
    return Neighbours(found.mean(axis=0), np.ptp(found, axis=0), NEIGHBOUR * eps)
