"""Accept first: a few directions across many arrays at once settle most right gradients."""

from collections.abc import Sequence

import numpy as np

from ..differences.slope import RATIO
from ..report.values import ArrayReport, Entry, position
from ..thresholds import FINE
from .evidence import detectable
from .probes import Prober


def glance(prober: Prober, names: Sequence[str], tolerance: float) -> dict[str, ArrayReport] | None:
    """Report on those of the arrays that are plainly right, or give None if anything disagrees."""
    probes, hidden = prober.cover(prober.all, climb=False)
    # Shorter steps may have found a flat tread of coarse rounding, which only the noise can show.
    if hidden is None or (probes[1].slope.step < RATIO**-2 and not prober.is_noise_measured):
        return None

    size = prober.size
    spans = [prober.evaluator.spans[name] for name in names]
    starts = [span.start - prober.span.start for span in spans]
    worst, largest = (np.maximum.reduceat(v, starts).tolist() for v in (hidden, size))
    blunt = np.logical_or.reduceat(prober.blunt(hidden), starts).tolist()
    resolved, seen = hidden < tolerance * size, hidden < size

    reports = {}
    for n, (name, start) in enumerate(zip(names, starts, strict=True)):
        array = prober.evaluator.problem.point[name]
        own = slice(start, start + array.size)
        most_seen = 2 * np.count_nonzero(seen[own]) >= np.count_nonzero(size[own] > 0)
        if most_seen and not blunt[n] and worst[n] < FINE * largest[n]:
            # The largest entry stands for the array, as if a direction's whole gap lay in it.
            i = start + int(size[own].argmax())
            probe = min(probes[:2], key=lambda p: p.bar / abs(p.weights[i]))
            claimed, weight = float(prober.claim[i]), float(probe.weights[i])
            measured = claimed + (probe.slope.value - probe.claimed) / weight
            entry = Entry(
                position(i - start, array.shape), claimed, measured, probe.bar / abs(weight)
            )
            detects = detectable(
                worst[n], largest[n], int(np.count_nonzero(resolved[own])), tolerance
            )
            reports[name] = ArrayReport(name, array.shape, "right", None, "", detects, (entry,))
    return reports
