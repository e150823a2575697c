"""Say why an array gave no slope to judge: it may have no effect at all, or sit on a tie."""

import numpy as np

from ..numerics import rms, signed
from ..thresholds import FINE, RESIDUE, SIGMAS
from .evidence import Evidence
from .probes import Prober


def is_tie(prober: Prober, evidence: Evidence) -> bool:
    """Do the kinks vanish when equal entries move together?"""
    kinked = [probe.at[0] for probe in evidence.entries if probe.slope.flaw == "kink"]
    at = np.flatnonzero(np.isin(prober.point, prober.point[kinked]))
    if len(at) < 2:
        return False
    return not prober.probe(at, np.full(len(at), prober.step * prober.scale.min())).slope.flaw


def is_unused(prober: Prober, evidence: Evidence, effect: float) -> bool:
    """Tell an array with no effect from one that is saturated, or lost in rounding."""
    evaluator, x = prober.evaluator, prober.point
    residue = np.maximum(RESIDUE * evaluator.eps * effect / prober.scale, evidence.uncertainty)
    evidence.residue = float(residue.max())
    if (prober.size > residue).any():
        return False

    # A saturated layer also seems to have no effect. So try again at typical initial weights,
    # where it would respond.
    typical = signed(prober.rng, len(evaluator.x))
    for name, array in evaluator.problem.point.items():
        typical[evaluator.spans[name]] /= np.sqrt(max(array.shape, default=1))
    far_values = [0 * x, -x, *(signed(prober.rng, len(x)) * size for size in (0.3, 1, rms(x)))]
    is_constant = []
    for point in (evaluator.x.copy(), typical):
        loss = evaluator.loss_at(point)
        # Rounding may be excused only if it is far below what other arrays do to the loss.
        rounding = min(SIGMAS**2 * evaluator.eps * (effect + abs(loss)), FINE * effect)
        for values in far_values:
            point[prober.span] = values
            if np.isfinite(change := evaluator.loss_at(point) - loss):
                is_constant.append(abs(change) <= rounding)
    return bool(is_constant) and all(is_constant)
