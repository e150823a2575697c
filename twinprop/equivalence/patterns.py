"""Judge two results against what rounding allows, and say what their difference looks like."""

from collections.abc import Iterator

import numpy as np

from ..checker.places import places
from ..checker.rearrangements import rearrangements
from ..numerics import Array, rms
from ..objects import tree
from ..report.values import ArrayReport, Cause, Entry, Finding, Verdict, position
from ..thresholds import TOLERANCE

type Labels = tuple[str, str]  # what the reasons call the two twins

BOTH_NAN = Finding(Cause.NONFINITE, "is NaN in both, which shows nothing: choose other arguments")
REARRANGED: dict[Cause | None, str] = {
    Cause.SIGN: "has the opposite sign in {second}",
    Cause.TRANSPOSED: "is transposed in {second}, or reshaped in another order",
    Cause.REVERSED: "is in reverse order in {second}",
}
LOST = Finding(Cause.ROUNDING, "is mostly rounding in one twin, so a slip would not show")


def judge_pair(
    name: str, a: object, b: object, allowed: Array | None, is_lost: bool, labels: Labels
) -> ArrayReport:
    """`allowed` is the gap that rounding explains in each entry. None means exact equality."""
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        if type(a) is type(b) and not tree.contents(a) and (a == b) is True:
            return ArrayReport(name, (), "right", detectable=0.0)
        return ArrayReport(
            name,
            (),
            "wrong",
            Cause.SHAPE,
            f"is {_described(a)} in {labels[0]} and {_described(b)} in {labels[1]}",
        )
    if a.shape != b.shape:
        guess = ": transposed?" if a.shape == b.shape[::-1] else ""
        return ArrayReport(
            name, a.shape, "wrong", Cause.SHAPE, f"has the shapes {a.shape} and {b.shape}{guess}"
        )
    if not a.size:
        return ArrayReport(name, a.shape, "right", detectable=0.0)

    same = a == b  # Whole numbers may lose digits as floats, so they are compared first.
    a, b = (x.astype(np.result_type(a, b, float)) for x in (a, b))
    both_nan, gaps = (
        np.isnan(a) & np.isnan(b),
        np.where(same, 0, np.nan_to_num(np.abs(a - b), nan=np.inf)),
    )
    allowed = np.zeros(a.shape) if allowed is None else allowed
    fails = ~same & ~both_nan & (gaps >= allowed)

    verdict: Verdict = "right"
    finding = Finding(None, "")
    if fails.any():
        verdict, finding = "wrong", next(_patterns(a, b, fails, allowed, labels))
    elif both_nan.any():
        verdict, finding = "inconclusive", BOTH_NAN
    elif is_lost:
        verdict, finding = "inconclusive", LOST
    order = np.argsort(-np.where(fails | ~fails.any(), gaps, -1), axis=None, kind="stable")
    part = (
        np.real
        if np.abs((a - b).real).max() >= np.abs((a - b).imag).max() or a.dtype.kind != "c"
        else np.imag
    )
    worst = tuple(
        Entry(
            position(i, a.shape),
            float(part(a.flat[i])),
            float(part(b.flat[i])),
            float(allowed.flat[i]),
        )
        for i in order[: min(max(int(fails.sum()), 1), 5)].tolist()
    )
    return ArrayReport(name, a.shape, verdict, *finding, float(allowed.max()), worst)


def _patterns(
    a: Array, b: Array, fails: Array, allowed: Array, labels: Labels
) -> Iterator[Finding]:
    """Yield what would turn the first result into the second, the most telling first."""

    second = labels[1]

    def explains(changed: Array) -> bool:
        bar = allowed.max() + TOLERANCE * np.abs(a - b).max()
        if changed.shape != b.shape or np.abs(a - b).max() <= bar:  # Anything would fit such a bar.
            return False
        return bool((np.abs(changed - b) <= bar).all())

    for which, x in zip(labels, (a, b), strict=True):
        if count := (~np.isfinite(x) & fails).sum():
            yield Finding(Cause.NONFINITE, f"is NaN or infinite in {count} entries of {which}")
        if not x.any():
            yield Finding(Cause.ZERO, f"is all zeros in {which}: never written?")
    for finding, rearranged in rearrangements(a):
        if explains(rearranged):
            yield Finding(finding.cause, REARRANGED[finding.cause].format(second=second))
    ratio = np.vdot(a, b).real / np.vdot(a, a).real
    if explains(ratio * a) and (
        a.size > 1 or abs(max(ratio, 1 / ratio) % 1 - 0.5) > 0.5 - TOLERANCE
    ):
        times = max(abs(ratio), 1 / abs(ratio))
        shown = f"{times:.6g}" if times > 1.0001 else f"1 + {times - 1:.1e}"
        size = "larger" if abs(ratio) > 1 else "smaller"
        is_count = times > 1.5 and abs(times - round(times)) < TOLERANCE * times
        guess = ": a sum for a mean?" if is_count else ""
        sign = ", with the opposite sign" if ratio < 0 else ""
        yield Finding(Cause.SCALE, f"is {size} in {second} by a factor of {shown}{sign}{guess}")
    if a.size > 1 and explains(a + (offset := (b - a).mean())):
        yield Finding(Cause.OFFSET, f"is off by {offset:.3g} in every entry")
    for place in places(np.flatnonzero(fails), a.shape):
        yield Finding(Cause.PARTIAL, f"differs only in {place.relative_to(a.shape)}")
    if fails.mean() < 0.5:
        yield Finding(Cause.PARTIAL, f"differs in {fails.sum()} of {a.size} entries")
    yield Finding(None, f"differs by {rms(np.abs(a - b)) / rms(np.abs(a)):.2g} of its size")


def _described(value: object) -> str:
    if (parts := tree.contents(value)) is not None:
        return (
            f"a {type(value).__name__} of {list(parts) if isinstance(value, dict) else len(parts)}"
        )
    return f"an array of shape {value.shape}" if hasattr(value, "shape") else repr(value)[:40]
