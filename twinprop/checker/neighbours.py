"""How the claim behaves within a few roundings of the point."""

from typing import NamedTuple

import numpy as np

from ..thresholds import NEIGHBOUR
from .evaluator import Evaluator
from .problem import EPS32, Vector, signed


class Neighbours(NamedTuple):
    mean: Vector
    spread: Vector  # from rounding, ill conditioning, or a kink
    distance: float  # as a share of each entry


def neighbours(evaluator: Evaluator, span: slice, claim: Vector) -> Neighbours:
    """Take the claim on both sides of the point, along two directions within `span`."""
    x, rng = evaluator.x[span], np.random.default_rng(1)
    size = np.where(x == 0, evaluator.scale[span], x)
    for eps in sorted({evaluator.eps, EPS32}):  # a claim that does not stir may be float32 inside
        moves = [evaluator.spread(span, NEIGHBOUR * eps * size * signed(rng, len(x))) for _ in "ab"]
        found = np.array([evaluator.gradient_near(s * m)[span] for m in moves for s in (1, -1)])
        found = np.where(np.isfinite(found), found, claim)
        if np.ptp(found, axis=0).any() or not claim.any():
            break
    return Neighbours(found.mean(axis=0), np.ptp(found, axis=0), NEIGHBOUR * eps)
