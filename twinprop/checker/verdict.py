"""Turn one array's evidence into its part of the report."""

import math

import numpy as np

from .claim import norm
from .evidence import Evidence, as_matrix
from .probes import Probe
from .problem import Array
from .report import ArrayReport, Entry, Finding, Verdict, position

FLAWS = {
    "kink": "sits on a kink of the loss{}, where no derivative exists: move off the tie or zero",
    "jump": "sits on a jump of the loss{}, where no derivative exists: move off the threshold",
    "edge": "is at the edge of the loss's domain{}, so one side is undefined: move inside it",
}
ZERO = Finding(
    "stationary",
    "has a true gradient of zero, where a wrong factor or sign cannot show: "
    "check at another point too",
)
FLAT = Finding(
    "flat",
    "leaves the loss flat, so nothing was tested: its units are saturated or dead, or it has no "
    "effect by design. Try smaller, nonzero parameters, or leave it out",
)
FLOAT32 = Finding(
    "float32",
    "moves the loss too little to rise above float32 rounding: compute the loss in float64",
)
SATURATED = Finding(
    "saturated",
    "moves the loss too little to rise above its rounding: units are saturated, or the loss "
    "holds a large constant. Try smaller parameters, or drop the constant",
)
BLURRED = Finding(
    "rounding",
    "is lost in the rounding of the gradient itself: use a larger rate or float64, or a point "
    "where the gradient is larger",
)


def judge(evidence: Evidence, diagnosis: Finding | None) -> ArrayReport:
    """Report on an array, given the `diagnosis` if it is wrong."""
    verdict: Verdict
    verdict, finding = ("wrong", diagnosis) if diagnosis else _unless_wrong(evidence)
    cause, reason = finding or (None, "")
    entries = sorted(evidence.entries, key=_interest, reverse=True)
    if verdict == "wrong":
        entries = [p for p in entries if p.excess > 1] or entries[:1]
    worst = tuple(
        Entry(
            position(p.at[0], evidence.prober.shape),
            p.claimed,
            math.nan if p.slope.flaw else p.slope.value,
            math.nan if p.slope.flaw else p.bar,
        )
        for p in entries[:5]
    )
    prober = evidence.prober
    pictures = _curve(evidence, entries[0]), _error_map(evidence)
    return ArrayReport(
        prober.name, prober.shape, verdict, cause, reason, evidence.detectable(), worst, *pictures
    )


def _unless_wrong(evidence: Evidence) -> tuple[Verdict, Finding | None]:
    faint = FLOAT32 if evidence.prober.noise.single else SATURATED
    if flawed := evidence.flawed:
        entries = [p for p in flawed if p.is_entry]
        flaw = (entries or flawed)[0].slope.flaw or "kink"
        where = ""
        if evidence.complete and 0 < len(entries) < evidence.size:
            where = f" in {len(entries)} of {evidence.size} entries (the others show no error)"
        return "inconclusive", Finding(flaw, FLAWS[flaw].format(where))
    if not evidence.claim.finite:
        return "inconclusive", Finding("edge", FLAWS["edge"].format(""))
    if evidence.unsettled:
        return "inconclusive", faint
    if evidence.is_sharp():
        return "right", None
    if evidence.is_stationary():
        return "right", ZERO
    g, blur = evidence.claim.values, evidence.claim.blur
    if any(blur[p.at[0]] > 100 * p.slope.error for p in evidence.entries):
        return "inconclusive", BLURRED
    if (np.abs(g) <= 10 * blur).all():
        return "inconclusive", FLAT
    return "inconclusive", faint


def _interest(probe: Probe) -> tuple[bool, bool, float]:
    gap = 0.0 if probe.slope.flaw else probe.gap
    return probe.excess > 1, bool(probe.slope.flaw), gap


def _curve(evidence: Evidence, entry: Probe) -> Array:
    """How far plain central differences are from the claim, at a range of steps."""
    line = evidence.prober.line(entry.at, entry.weights)
    steps = max(entry.slope.step, 0.1 * evidence.prober.scale) / 25.0 ** np.arange(8)
    slopes = np.array([(line(h) - line(-h)) / (2 * h) for h in steps.tolist()])
    size = np.fmax(abs(entry.claimed), abs(entry.slope.value)) or 1.0
    return np.array([steps, np.abs(slopes - entry.claimed) / size])


def _error_map(evidence: Evidence) -> Array:
    """The error in each entry or tile: zero where none shows, NaN where it is not known."""
    doubtful = evidence.failing or evidence.flawed
    errors = np.full(evidence.size, np.nan if doubtful else 0.0, np.float32)
    for p in evidence.tiles + evidence.entries if doubtful else ():
        errors[p.at] = np.nan if p.slope.flaw else (p.excess > 1) * p.gap / norm(p.weights)
    return errors.reshape(as_matrix(evidence.prober.shape))
