"""The second pass counts: a buffer or cache that is never reset is right only the first time."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..forms import conventions
from ..forms.pullback import Pullback, read_pullback
from ..forms.readings import Reading
from ..numerics import differ
from ..objects.signatures import takes
from ..report.values import Cause
from .scaling import Claims

REASON = "is right in the layer's first pass, but not in a second on other data"


def also_second_pass(first: Reading, claims: Claims) -> Reading:
    """Return the reading after one whole pass if that is wrong, and otherwise the first one."""
    passes = claims.matching.passes
    if not first.report:
        return first
    start, second = passes.start, None
    with suppress(Exception):  # A layer that refuses a second pass misleads nobody.
        second = _second_pass(claims)
    if second is None:
        passes.start = start
        return first
    if conventions.methods(passes.owners[0], conventions.UPDATING_METHODS):
        reason = f"{REASON}: right only if another method, such as its update, resets what it keeps"
        return second.doubting({array.name: reason for array in second.wrong})
    reason = f"{REASON}: a total or a cache that is never reset?"
    return second.changing(replace(a, cause=Cause.STALE, reason=reason) for a in second.wrong)


def _second_pass(claims: Claims) -> Reading | None:
    matching, passes = claims.matching, claims.matching.passes
    usual, start = claims.pullback(claims.totals(list(claims.point))), passes.start
    # Turning an input round gives other data from the same domain.
    data = {n: np.flip(a).copy() for n, a in claims.point.items() if n in matching.inputs}
    point = {**claims.point, **data}

    steps = usual.claim(matching.trial.upstream)
    for method in conventions.methods(passes.owners[0], conventions.CLEARING_METHODS):
        if takes(method, 0):
            passes.guard.counted(method)()
    passes.start = later = passes.snapshot()
    # The caller of a layer is expected to clear its weights' gradients, and nothing else.
    pullback = replace(claims.pullback(claims.totals(claims.learners)), point=point)

    # Momentum rightly makes a second update differ. A total that is never cleared repeats the
    # first update in full, even under an upstream gradient of zero.
    momentum = []
    if claims.updated:
        idle = pullback.claim([0 * u for u in matching.trial.upstream])
        momentum = [n for n in claims.updated if idle[n].any() and differ(steps[n], idle[n])]
    reading = read_pullback(_holding(pullback, momentum), passes.guard)
    if not reading.wrong:
        return None
    # The fault must come from the earlier pass, and not from the other data.
    passes.start = start
    is_right_at_first = read_pullback(replace(usual, point=point), passes.guard).report
    passes.start = later
    return reading if is_right_at_first else None


def _holding(pullback: Pullback, names: list[str]) -> Pullback:
    """Leave some arrays out of the check, at the values that they have at its point."""
    held = {name: pullback.point[name] for name in names}
    return replace(
        pullback,
        point={name: array for name, array in pullback.point.items() if name not in held},
        forward=lambda arrays: pullback.forward({**arrays, **held}),
        backward=lambda arrays, upstream: pullback.backward({**arrays, **held}, upstream),
    )
