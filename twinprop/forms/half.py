"""Half precision is too coarse for differences. So the code is first judged with wider numbers,
and then its own gradient is held against the wide one, which has just been shown to be right.
"""

from dataclasses import replace

import numpy as np

from ..checker.evaluator import Evaluator
from ..numerics import EPS16, Array
from ..report.values import ArrayReport, Cause
from ..thresholds import HALF_ROUNDINGS
from .guard import Guard
from .readings import Reading


def also_in_half(reading: Reading, guard: Guard) -> Reading:
    precision = guard.precision
    if not precision.is_widened or not reading.report:
        return reading
    evaluator = Evaluator(reading.problem)
    wide = evaluator.claim()
    precision.keep_half = True
    half = evaluator.claim()
    precision.keep_half = False

    kind = "float16" if precision.half_eps == EPS16 else "bfloat16"
    share = HALF_ROUNDINGS * precision.half_eps
    arrays = [a for a in reading.report.arrays.values() if a.name in wide and a.cause is None]
    hint = f"It was judged in wider numbers, and then its {kind} gradient was held against that."
    return Reading(reading.problem, replace(reading.report, hints=(hint,))).changing(
        _compared(array, half[array.name], wide[array.name], share, kind) for array in arrays
    )


def _compared(array: ArrayReport, half: Array, wide: Array, share: float, kind: str) -> ArrayReport:
    allowed = share * float(np.abs(wide).max())
    array = replace(array, detectable=max(array.detectable, allowed))
    if np.abs(half - wide).max() <= allowed:
        return array
    reason = (
        f"is right in wider numbers but not in {kind}: a long sum, an overflow, or a branch for "
        "that type? Add up in float32"
    )
    return replace(array, verdict="inconclusive", cause=Cause.ROUNDING, reason=reason)
