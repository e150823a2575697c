"""Accuse only if a failure outlasts a new look at the noise, other steps and the integral test."""

import math
from enum import Enum, auto

import numpy as np

from ..differences.noise import POINTS, first_step, measure_noise
from ..differences.slope import RATIO, central
from ..numerics import EPS32, Vector, fits_float32
from ..thresholds import FLAW, NEIGHBOUR, NOISIER, REPEATABLE, RESOLVED, STAIR
from .evidence import Evidence, Probe, take
from .probes import Prober

ATTEMPTS = 8  # This many failures are tried before giving up on confirming one.
# A slope is measured again with steps that are no power of RATIO apart from the first ones, so
# that the two measurements share no value of the loss.
OTHER_STEP, OTHER_REACH = 1.7, 1.3
FEW_PANELS, MANY_PANELS = 6, 24
WIDER = 8  # Each look for a rounded term's jumps goes this many times as far as the last.
FAR = 1e3  # A loss that seems constant is followed for this many longest steps.


class Outcome(Enum):
    NO_FAILURE = auto()
    MORE_NOISE = auto()  # Every error bar so far was too narrow.
    STEPPED = auto()  # The claim of zero is right, for a loss that rises only in jumps.
    CONFIRMED = auto()


def confirm(prober: Prober, evidence: Evidence, around: Vector) -> Outcome:
    """Measure the worst failures again. Each is replaced by the probe that stands after that."""
    for _ in range(ATTEMPTS):
        if not (failing := evidence.grossly_failing() or evidence.failing()):
            break
        first = failing[0]
        noise = _noise_along(prober, first)
        could_explain_gap = FLAW * noise > first.gap * first.slope.step
        if noise > NOISIER * prober.noise and could_explain_gap:
            prober.raise_noise(2 * noise)  # One measurement gives the noise only to a factor of 2.
            return Outcome.MORE_NOISE
        again = _by_other_means(prober, first, around)
        evidence.probes = [again if probe is first else probe for probe in evidence.probes]
        if evidence.fails(again):
            return Outcome.STEPPED if _is_flat_between_jumps(prober, again) else Outcome.CONFIRMED
    return Outcome.NO_FAILURE


def _is_flat_between_jumps(prober: Prober, probe: Probe) -> bool:
    """Long steps see round(x, 3) as x, though its slope is zero. Rounding has far finer jumps."""
    if prober.claim.any() or not probe.is_entry:
        return False
    step = STAIR * float(prober.scale[probe.at[0]] / abs(probe.weights[0]))
    would_show = abs(probe.slope.value) * step > NEIGHBOUR * prober.evaluator.eps * abs(prober.loss)
    line = prober.line(probe.at, probe.weights)
    return would_show and prober.loss in (line(step), line(-step))


def _by_other_means(prober: Prober, first: Probe, around: Vector) -> Probe:
    # The new probe's weights are this much longer, and so is every slope along them.
    stretch = first.slope.step * RATIO**2 / OTHER_STEP
    again = prober.probe(first.at, first.weights * first.slope.step * RATIO**2 / OTHER_STEP)
    was_integral = not first.slope.curvature  # Only differences measure how the slope bends.
    if was_integral and not again.error_bar < REPEATABLE * first.error_bar * stretch:
        return _by_integral(prober, first, around)  # Differences are too coarse to check it.
    if again.disagrees:
        # An error bar cannot be narrower than the distance between two measurements.
        distance = abs(again.slope.value - first.slope.value * stretch)
        again = again._replace(error_bar=max(again.error_bar, REPEATABLE * distance))
    return _by_integral(prober, again, around) if again.disagrees else again


def _by_integral(prober: Prober, probe: Probe, around: Vector) -> Probe:
    """A difference is the mean slope over its step, which kinks can set apart from the claim.

    The integral test is not misled by kinks. If it finds the same gap, the probe stands.
    """
    step = probe.slope.step
    shortest = min(FLAW * prober.noise / probe.gap, step)  # Below this the gap is lost in noise.
    for panels, reach in (FEW_PANELS, math.sqrt(shortest * step)), (MANY_PANELS, step):
        other = (
            prober.integral(probe.at, probe.weights, around, OTHER_REACH * reach, panels) or probe
        )
        if other.disagrees and abs(other.slope.value - probe.slope.value) < probe.gap / 2:
            return probe
    return other


def _noise_along(prober: Prober, probe: Probe) -> float:
    """Look on a failing probe's own line for noise that could explain its gap."""
    line, step, loss = prober.line(probe.at, probe.weights), probe.slope.step, prober.loss
    longest = prober.longest(probe.at, probe.weights)
    if line(step) == line(-step) == loss:
        jumps = [first_step(line, loss, side * step, side * FAR * longest) for side in (1, -1)]
        return max(*jumps, EPS32 * abs(loss) / 4 if fits_float32(loss) else 0.0)

    # A rounded term may be constant over these steps. Then its jumps, further out, make up the gap.
    scale = float((take(prober.scale, probe.at) / np.abs(probe.weights)).min())
    noise, width = measure_noise(line, prober.noise, [step / len(POINTS)]), WIDER * step
    while width < longest:
        # Far out a jump may be the function's own, unless the mean slope is almost the claim.
        share = 3 / 4 if width < RESOLVED * scale else RESOLVED
        if abs(central(line, width) - probe.claimed) < share * probe.gap:
            jump = measure_noise(line, prober.noise, [width / (4 * WIDER)])
            noise = float(np.fmax(noise, jump if jump < probe.gap * width else 0))
        width *= WIDER
    return noise
