"""Say why a wrong array is wrong. A cause is named only if undoing it satisfies every probe."""

import itertools
import math
from collections.abc import Iterator, Mapping

import numpy as np

from ..numerics import Arrays, norm, rms
from ..report.values import Cause, Finding
from ..thresholds import BY_CHANCE, FEW, RESOLVED, SLIGHT_BESIDE, TELLING, TOLERANCE
from .evidence import Evidence
from .fits import Fit, Table, is_round
from .places import places
from .preflight import INNER
from .rearrangements import rearrangements

TERMS = {
    Cause.DECAY: "times the parameter: weight decay that differs from the loss's?",
    Cause.OFFSET: "in every entry: a term that differs from the loss's?",
    Cause.L1: "times the parameter's sign: an L1 term unlike the loss's?",
}


def diagnose(wrong: Mapping[str, Evidence], claimed: Arrays) -> dict[str, Finding]:
    """Return a finding for each wrong array. `claimed` holds every array's gradient."""
    tables = {name: Table(evidence) for name, evidence in wrong.items()}
    fits = {name: _fits(table) for name, table in tables.items()}
    findings = {}
    for name, table in tables.items():
        others = {other: g for other, g in claimed.items() if other != name}
        elsewhere = [found for other, found in fits.items() if other != name]
        candidates = itertools.chain(
            _misplaced(table, others, set(wrong)),
            _clipped_by_norm(table, fits[name].get(Cause.SCALE), claimed),
            _fitted(table, fits[name], elsewhere),
            _flattened(table),
            _partial(table),
        )
        findings[name] = next(candidates, None) or Finding(None, _describe(table))
    return findings


def _misplaced(table: Table, others: Arrays, wrong: set[str]) -> Iterator[Finding]:
    """The right numbers with the wrong sign or in the wrong place, or no numbers at all."""
    shape = table.shape
    g = table.g.reshape(shape)
    if not g.any():
        yield Finding(Cause.ZERO, "is all zeros: never written, or written to a copy?")
    for finding, rearranged in rearrangements(g):
        if table.accepts(rearranged):
            yield finding
    for other, theirs in others.items():
        if other in wrong and theirs.shape == shape and table.accepts(theirs):
            yield Finding(Cause.SWAPPED, f"is swapped: its gradient was returned as {other}")
    for other, theirs in others.items():
        if np.array_equal(theirs, g):
            yield Finding(None, f"is a copy of {other}: the wrong variable, or a shared buffer?")


def _fits(table: Table) -> dict[Cause, Fit]:
    g, p = table.g, table.evidence.point
    terms = {Cause.DECAY: p}
    if len(p) > 1:
        terms |= {Cause.OFFSET: np.ones_like(p), Cause.L1: np.sign(p)}
    fits = {Cause.SCALE: table.fit(0 * g, g)} | {c: table.fit(g, t) for c, t in terms.items()}
    return {cause: fit for cause, fit in fits.items() if fit}


def _fitted(
    table: Table, fits: dict[Cause, Fit], elsewhere: list[dict[Cause, Fit]]
) -> Iterator[Finding]:
    """A factor or a term. One number fits anything, so it needs support from somewhere."""
    for cause, fit in fits.items():
        shared = any(fit.meets(found[cause]) for found in elsewhere if cause in found)
        repeated = fit.witnesses > 1 or table.evidence.size > FEW
        if cause == Cause.SCALE and (shared or repeated or fit.is_round):
            yield Finding(cause, factor(1 / fit.value))
        elif cause != Cause.SCALE and (shared or repeated):
            lacks = f"{'lacks' if fit.value > 0 else 'has an extra'} {abs(fit.value):.3g}"
            yield Finding(cause, f"{lacks} {TERMS[cause]}")
    if both := table.fit_two(table.g, table.evidence.point):
        yield Finding(
            Cause.SCALE, f"has a term in the parameter, and the rest {factor(1 / both[0])}"
        )


def factor(claimed_over_true: float) -> str:
    """Describe a factor, and guess where it came from."""
    size = abs(claimed_over_true)
    times = max(size, 1 / size)
    digits = 2 if times > 1.1 else -math.floor(math.log10(max(times - 1, 1e-15)) + 0.01)
    shown = f"{times:.{digits}f}" if times < 1e6 else f"{times:.3g}"
    if abs(times - 2) < RESOLVED:
        guess = "the 2 from a square, or the loss's 1/2?"
    elif times > 2 and abs(times - round(times)) < RESOLVED:
        guess = "a sum where the loss takes a mean?" if size > 1 else "a mean where it needs a sum?"
    else:
        guess = "a factor left out, or applied twice?"
    sign = ", with the wrong sign" if claimed_over_true < 0 else ""
    return f"is {shown} times too {'large' if size > 1 else 'small'}{sign}: {guess}"


def _clipped_by_norm(table: Table, scale: Fit | None, claimed: Arrays) -> Iterator[Finding]:
    """Too small by a factor that is not round, and of a length that is."""
    if scale and scale.low > 1 and not scale.is_round:
        for length in norm(table.g), math.hypot(*map(norm, claimed.values())):
            if is_round(length * (1 - TOLERANCE), length * (1 + TOLERANCE)):
                reason = f"is clipped to a norm of {length:.3g}: check with clipping turned off"
                yield Finding(Cause.CLIPPED, reason)


def _flattened(table: Table) -> Iterator[Finding]:
    """Many entries share one size, where the true ones differ."""
    size, entries = np.abs(table.g[table.g != 0]), table.entries & table.resolved
    claimed, measured = table.claimed[entries], table.measured[entries]
    if len(claimed) < 2 or not table.fails[entries].any():
        return
    top, same_signs = size.max(), (claimed * measured > 0).all()
    is_level = np.median(size) > (1 - RESOLVED) * top and np.ptp(np.abs(measured)) > RESOLVED * rms(
        measured
    )
    if len(table.shape) == 2 and min(table.shape) > 1 and not np.ptp(table.g):
        yield Finding(Cause.INNER, f"has one number in every entry: {INNER}")
    is_clipped = (np.abs(np.clip(measured, -top, top) - claimed) <= table.allowed[entries]).all()
    if is_clipped and ((size == top).sum() > 1 or is_round(top, top)):
        yield Finding(Cause.CLIPPED, f"is clipped at {top:.3g}: check with clipping turned off")
    if same_signs and is_level and len(size) > 2:
        reason = (
            "has the right signs but one size throughout, as a step of Adam or RMSprop has: "
            "check the gradient itself, or a step of plain descent"
        )
        yield Finding(Cause.NORMALISED, reason)


def _partial(table: Table) -> Iterator[Finding]:
    """Some entries agree far more closely than the failures would allow by chance."""
    evidence, size = table.evidence, np.maximum(np.abs(table.claimed), np.abs(table.measured))
    usual = np.median((table.gaps / size)[table.fails])
    telling = table.resolved & (table.allowed < usual * size / 2)
    # Beside a gross error the right entries may have a slight one, but beside a slight one none.
    is_gross = bool(evidence.grossly_failing())
    slight = min(evidence.tolerance, usual * SLIGHT_BESIDE) * size if is_gross else 0
    agree = telling & (table.gaps <= table.allowed + slight)
    found = np.array([p.at[0] for p in evidence.failing() if p.is_entry], int)
    complete = len(evidence.measured()) == evidence.size
    share = (agree & table.entries).sum() / max((telling & table.entries).sum(), 1)
    chance = np.prod((2 * table.allowed / (usual * size))[agree].clip(max=1))
    is_diffuse = not is_gross and (telling & table.entries & ~agree & ~table.fails).any()
    if share < TELLING or chance > BY_CHANCE or is_diffuse:
        return

    for place in places(found, evidence.shape):
        rest = (~place.inside).sum()
        holds = all(place.inside[probe.at].any() for probe in evidence.failing())
        passed = (p for p, fails in zip(table.probes, table.fails, strict=True) if not fails)
        if holds and (complete or any((~place.inside[p.at]).sum() == rest for p in passed)):
            reason = f"shows no error except in {place}"
            if not table.g[place.inside].any():
                were = "were" if len(place.names) > 1 else "was"
                reason = f"shows no error, except that {place} {were} never written"
            yield Finding(Cause.PARTIAL, reason)
    count = f"{len(found)} of {evidence.size} entries" if complete else "some entries"
    if found.size and not table.g[found].any():
        yield Finding(Cause.PARTIAL, f"is left at zero in {count}: a loop's bounds, or a mask?")
    guess = "a branch, a mask, or = where += belongs?"
    yield Finding(Cause.PARTIAL, f"is wrong in {count} and right in others: {guess}")


def _describe(table: Table) -> str:
    """With no cause to name, say what the error looks like."""
    if not table.resolved.any():
        return "is not zero, but the result has no slope there: is this array used?"
    has_entries = table.resolved[table.entries].any()
    chosen = table.entries if has_entries else np.ones_like(table.entries)
    share = rms(table.gaps[chosen]) / rms(table.measured[chosen])
    ratios = (table.claimed / table.measured)[chosen & table.resolved]
    if share < 0.05:
        shown = f"{share:.1%}" if share > 0.001 else f"{share:.0e}"
        return f"is off by only {shown} of its size: a small term, or a slightly stale value?"
    for factors, size, guess in (
        (ratios, "large", "a factor left out, such as an activation's derivative?"),
        (1 / ratios, "small", "a factor too many, or one taken of the wrong variable?"),
    ):
        if len(ratios) > 3 and 1 < factors.min() <= factors.max() < math.inf:
            span = " to ".join(dict.fromkeys(f"{f:.3g}" for f in (factors.min(), factors.max())))
            return f"is {span} times too {size}, with the right sign: {guess}"
    return f"is off by {share:.0%} of its size" if share < 10 else f"is {share:.2g} times too large"
