"""In a wrong array, find the rows, columns or entries that hold the error."""

import numpy as np

from .explore import Explorer
from .places import places

MOST_FAULTS = 5  # With more, the report would not list them anyway.


def locate(explorer: Explorer) -> None:
    """Take the smallest place that holds the known faults, and test everything outside it."""
    prober, evidence = explorer.prober, explorer.evidence
    explorer.sample()
    if len(evidence.measured()) == evidence.size:
        return
    for _ in range(MOST_FAULTS):
        wrong = [probe.at[0] for probe in evidence.failing() if probe.is_entry]
        if not wrong or len(wrong) > len(evidence.entries) / 2 + 1:
            return
        outside = []
        for place in places(wrong, evidence.shape):
            outside.append(prober.direction(np.flatnonzero(~place.inside), may_grow_step=False))
            evidence.probes.append(outside[-1])
            if not evidence.fails(outside[-1]):
                return
        if not outside:
            return
        explorer.measure(explorer.bisect(outside[0]))
