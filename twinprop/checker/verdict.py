"""Turn one array's evidence into its part of the report. Nothing here calls the user's code."""

import math

import numpy as np

from ..report.values import ArrayReport, Cause, Entry, Finding, Verdict, position
from .evidence import Evidence, Probe, detectable

# An error bar this many times the measurement's own comes from the claim. It only picks the reason.
DOMINANT = 100
FLAWS = {
    "kink": "sits on a kink of the loss{}, where no derivative exists: move off the tie or zero",
    "tie": "has tied maxima or minima{}, where no derivative exists: break the ties",
    "jump": "sits on a jump of the loss{}, where no derivative exists: move off the threshold",
    "edge": "is at the edge of the loss's domain{}, so one side is undefined: move inside it",
}
STATIONARY = Finding(
    Cause.STATIONARY,
    "has a true gradient of zero, where a wrong factor or sign cannot show: "
    "check at another point too",
)
UNUSED = Finding(Cause.UNUSED, "has no effect on the result, and its gradient is rightly zero")
FLAT = Finding(
    Cause.FLAT,
    "leaves the loss flat, so nothing was tested: its units are saturated or dead. "
    "Try smaller, nonzero parameters",
)
FLOAT32 = Finding(
    Cause.FLOAT32,
    "moves the loss too little to rise above float32 rounding: compute the loss in float64",
)
OVERFLOW = Finding(Cause.FLOAT32, "may have a true slope that float32 cannot hold: use float64")
STEPPED = Finding(
    Cause.JUMP,
    "is zero, and the loss moves only in small jumps, as after rounding: right unless you meant "
    "the gradient to pass straight through",
)
HALF = Finding(
    Cause.ROUNDING,
    "moves the loss too little to rise above rounding as coarse as that of float16 or bfloat16: "
    "use float32 or float64 in every step inside, and in every array that the code holds",
)
SATURATED = Finding(
    Cause.SATURATED,
    "moves the loss too little to rise above its rounding: units are saturated, or the loss "
    "holds a large constant. Try smaller parameters, or drop the constant",
)
ROUNDED = Finding(
    Cause.ROUNDING,
    "is lost in the rounding of the gradient itself: use a larger rate or float64, or a point "
    "where the gradient is larger",
)
UNFINISHED = Finding(Cause.TIME, "was not decided when the time ran out: allow more seconds")


def judge(evidence: Evidence, diagnosis: Finding | None) -> ArrayReport:
    """Report on an array, given the `diagnosis` if a failure was confirmed."""
    verdict, finding = _decide(evidence, diagnosis)
    cause, reason = finding or (None, "")
    failing = [probe for probe in evidence.failing() if probe.is_entry]
    shown = sorted(failing or evidence.entries, key=_interest, reverse=True)
    if cause == Cause.NONFINITE:
        shown = [probe for probe in evidence.entries if probe.at[0] in evidence.nonfinite]
    elif verdict == "wrong" and not failing:
        shown = shown[:1]
    worst = tuple(_entry(evidence, probe) for probe in shown[:5])

    hidden, size = evidence.resolution(), np.abs(evidence.claim)
    if evidence.unused:
        hidden = np.maximum(hidden, evidence.residue)
    resolved = 0 if evidence.diffuse_gap() else (hidden < evidence.tolerance * size).sum()
    detects = detectable(float(hidden.max()), float(size.max()), int(resolved), evidence.tolerance)
    return ArrayReport(evidence.name, evidence.shape, verdict, cause, reason, detects, worst)


def _decide(evidence: Evidence, diagnosis: Finding | None) -> tuple[Verdict, Finding | None]:
    if nonfinite := [p for p in evidence.sound if p.is_entry and p.at[0] in evidence.nonfinite]:
        if evidence.is_float32 and all(map(_could_overflow_float32, nonfinite)):
            return "inconclusive", OVERFLOW
        count = f"{len(evidence.nonfinite)} of {evidence.size} entries"
        reason = f"is NaN or infinite in {count}: an overflow in exp, or 0/0?"
        return "wrong", Finding(Cause.NONFINITE, reason)
    if evidence.unused:
        return "right", UNUSED
    if diagnosis:
        if diagnosis.cause or evidence.grossly_failing():
            return "wrong", diagnosis
        reason = (
            f"is off by {_relative_gap(evidence):.0e} of its size, for no cause that shows: "
            "a solver's tolerance, or an epsilon? If so, accept it with tolerance=1e-3"
        )
        return "inconclusive", Finding(Cause.APPROXIMATE, reason)
    if not evidence.finished:
        return "inconclusive", UNFINISHED
    if evidence.stepped:
        return "inconclusive", STEPPED
    if evidence.flawed:
        return "inconclusive", _flaw(evidence)

    faint = FLOAT32 if evidence.is_float32 else SATURATED
    if evidence.is_half:
        faint = HALF
    if evidence.failing():  # There were too many failures to try, and none was confirmed.
        return "inconclusive", faint
    if evidence.is_resolved():
        gap = _relative_gap(evidence)
        reason = f"is off by {gap:.0e} of its size, which is within the tolerance"
        return "right", Finding(None, reason) if gap else None
    if evidence.is_stationary():
        return "right", STATIONARY
    if any(p.error_bar > DOMINANT * p.slope.error for p in evidence.entries):
        return "inconclusive", ROUNDED
    if (np.abs(evidence.claim) <= evidence.uncertainty).all():
        return "inconclusive", FLAT
    return "inconclusive", faint


def _could_overflow_float32(probe: Probe) -> bool:
    largest = (abs(probe.slope.value) + probe.error_bar) / abs(probe.weights[0])
    return bool(largest > float(np.finfo(np.float32).max))


def _flaw(evidence: Evidence) -> Finding:
    entries = [probe for probe in evidence.flawed if probe.is_entry]
    flaw = (entries or evidence.flawed)[0].slope.flaw or "kink"
    where = ""
    if len(evidence.entries) == evidence.size and 0 < len(entries) < evidence.size:
        where = f" in {len(entries)} of {evidence.size} entries (the others show no error)"
    if evidence.nonfinite:
        return Finding(
            Cause.EDGE,
            f"is not finite where the loss has no derivative{where}: move off that point",
        )
    return Finding(Cause(flaw), FLAWS["tie" if evidence.tied else flaw].format(where))


def _relative_gap(evidence: Evidence) -> float:
    """The gap of the entries that show one, over their size."""
    off = evidence.failing() or [
        p for p in evidence.probes if p.disagrees and p.gap > 2 * p.error_bar
    ]
    off = [probe for probe in off if probe.is_entry] or off
    gaps = [abs(p.gap / p.weights[0]) for p in off]
    sizes = [max(abs(p.claimed), abs(p.slope.value)) / abs(p.weights[0]) for p in off]
    return math.hypot(*gaps) / math.hypot(*sizes) if off else 0.0


def _interest(probe: Probe) -> tuple[bool, float]:
    return (True, 0.0) if probe.slope.flaw else (False, abs(probe.gap / probe.weights[0]))


def _entry(evidence: Evidence, probe: Probe) -> Entry:
    i, weight = int(probe.at[0]), float(probe.weights[0])
    at, claimed = position(i, evidence.shape), evidence.nonfinite.get(i, float(evidence.claim[i]))
    if probe.slope.flaw:
        return Entry(at, claimed, math.nan, math.nan)
    return Entry(at, claimed, probe.slope.value / weight, probe.error_bar / abs(weight))
