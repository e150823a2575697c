"""The quick check: a few directions across many arrays at once settle most right gradients."""

from collections.abc import Sequence

import numpy as np

from ..differences.slope import RATIO
from ..report.values import ArrayReport, Entry, position
from ..thresholds import FINE
from .evidence import Probe, are_most_seen, detectable
from .probes import Prober


def quick_check(
    prober: Prober, names: Sequence[str], tolerance: float, is_noise_known: bool
) -> dict[str, ArrayReport] | None:
    """Report on those of the arrays that are plainly right, or give None if anything disagrees."""
    probes, hidden = prober.cover(prober.all, may_grow_step=False)
    if hidden is None:
        return None
    # With very small steps, a coarsely rounded loss can look constant. So if the step had to
    # shrink, the noise must be measured before the slope is trusted.
    if probes[1].slope.step < RATIO**-2 and not is_noise_known:
        return None

    size = prober.size
    starts = [prober.evaluator.spans[name].start - prober.span.start for name in names]
    worst = np.maximum.reduceat(hidden, starts).tolist()
    largest = np.maximum.reduceat(size, starts).tolist()
    has_unresolved = np.logical_or.reduceat(prober.unresolved(hidden), starts).tolist()
    within_tolerance = hidden < tolerance * size

    reports = {}
    for n, (name, start) in enumerate(zip(names, starts, strict=True)):
        array = prober.evaluator.problem.point[name]
        own = slice(start, start + array.size)
        is_resolved = not has_unresolved[n] and worst[n] < FINE * largest[n]
        if is_resolved and are_most_seen(hidden[own], size[own]):
            i = int(size[own].argmax())
            entry = Entry(position(i, array.shape), *_blamed_for_gap(prober, probes[:2], start + i))
            count = int(np.count_nonzero(within_tolerance[own]))
            detects = detectable(worst[n], largest[n], count, tolerance)
            reports[name] = ArrayReport(name, array.shape, "right", None, "", detects, (entry,))
    return reports


def _blamed_for_gap(prober: Prober, probes: list[Probe], i: int) -> tuple[float, float, float]:
    """Return an entry's claim, slope and error bar, as if a direction's whole gap lay in it."""
    probe = min(probes, key=lambda probe: probe.error_bar / abs(probe.weights[i]))
    claimed, weight = float(prober.claim[i]), float(probe.weights[i])
    return (
        claimed,
        claimed + (probe.slope.value - probe.claimed) / weight,
        probe.error_bar / abs(weight),
    )
