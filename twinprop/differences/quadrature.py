"""The integral test: a function's rise equals the integral of its slope, whatever its kinks.

It needs no small step, so it decides what differences cannot, such as ReLU in float32.
"""

import math

import numpy as np

from ..thresholds import SIGMAS
from . import Line

GAUSS = 0.5 + np.array([-0.5, 0.5]) / math.sqrt(3)  # two nodes on [0, 1], exact for cubics


def mean_gap(
    line: Line, claim: Line, reach: float, noise: float, panels: int, pieces: int = 1
) -> tuple[float, float] | None:
    """Return the mean of (true slope - claim) from -reach to reach, and its error bar.

    Each panel, integrated in `pieces`, gives a gap of its own, and the bar comes from their
    scatter. So a jump, which spoils only one, accuses nobody. None means that the claim never
    changed, as when it was computed beforehand: then it says nothing about the segment.
    """
    nodes = ((np.arange(pieces)[:, None] + GAUSS) / pieces).ravel()
    edges, width = np.linspace(-reach, reach, panels + 1), 2 * reach / panels
    claims = np.array([[claim(t) for t in (edge + width * nodes).tolist()] for edge in edges[:-1]])
    if np.ptp(claims) == 0:
        return None
    gaps = np.diff([line(t) for t in edges.tolist()]) / width - claims.mean(axis=1)
    if not np.isfinite(gaps).all():
        return math.nan, math.inf
    # A wrong claim's gap changes along the segment, and that trend is no uncertainty of its mean.
    place = np.linspace(-1, 1, panels)
    scatter = gaps - gaps.mean() - place * (place @ gaps) / (place @ place)
    standard_error = math.hypot(*scatter) / math.sqrt(panels * (panels - 2))
    return float(gaps.mean()), SIGMAS * (standard_error + noise / reach)
