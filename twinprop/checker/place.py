"""Say where the fault lies in an array that is only partly wrong."""

import numpy as np

from ..text import listed
from .evidence import Evidence
from .problem import Array
from .report import position

PLURALS = {"entry": "entries", "row": "rows", "column": "columns"}


def describe_place(evidence: Evidence) -> str:
    """Name a few rows, columns or entries, if the rest of the array passes without them."""
    shape, g = evidence.prober.shape, evidence.claim.values
    found = np.unique([p.at[0] for p in evidence.failing if p.is_entry]).astype(int)

    def holds_every_fault(inside: Array) -> bool:
        rest = np.flatnonzero(~inside)
        if not rest.size or not all(inside[p.at].any() for p in evidence.failing):
            return False
        return evidence.complete or all(p.excess <= 1 for p in evidence.prober.survey(rest))

    places = []
    for axis, indices in enumerate(np.unravel_index(found, shape) if len(shape) > 1 else ()):
        lines = np.unique(indices)
        if 0 < len(lines) <= min(3, len(found) / 2):
            noun = ("row", "column")[axis] if len(shape) == 2 else f"axis {axis} at"
            every = np.unravel_index(np.arange(len(g)), shape)[axis]
            places.append((noun, [str(n) for n in lines], np.isin(every, lines)))
    if 0 < len(found) <= 5:
        names = [str(list(position(i, shape))) for i in found]
        places.append(("entry", names, np.isin(np.arange(len(g)), found)))

    for noun, names, inside in sorted(places, key=lambda place: place[2].sum()):
        if holds_every_fault(inside):
            many = len(names) > 1
            where = f"{PLURALS.get(noun, noun) if many else noun} {listed(names)}"
            if g[inside].any():
                return f"shows no error except in {where}"
            return f"shows no error, except that {where} {'were' if many else 'was'} never written"
    count = f"{len(found)} of {len(g)} entries" if evidence.complete else "some entries"
    if found.size and not g[found].any():
        return f"is left at zero in {count}: a loop's bounds, or a mask?"
    return f"is wrong in {count} and right in others: a branch, a mask, or = where += belongs?"
