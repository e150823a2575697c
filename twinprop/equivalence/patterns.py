"""Judge two results against what rounding allows, and say what their difference looks like."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..checker.places import places
from ..checker.problem import Array, rms
from ..forms import tree
from ..report.values import ArrayReport, Cause, Entry, Finding, Verdict, position
from ..thresholds import SHARP, TOLERANCE

BOTH_NAN = Finding(Cause.NONFINITE, "is NaN in both, which shows nothing: choose other arguments")
LOST = Finding(Cause.ROUNDING, "is mostly rounding in one twin, so a slip would not show")


def judge_pair(name: str, a: Any, b: Any, allowed: Array | None) -> ArrayReport:
    """`allowed` is the gap that rounding explains in each entry. None means exact equality."""
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        if type(a) is type(b) and not tree.parts(a) and (a == b) is True:
            return ArrayReport(name, (), "right", detectable=0.0)
        return ArrayReport(
            name,
            (),
            "wrong",
            Cause.SHAPE,
            f"is {_described(a)} in the first and {_described(b)} in the second",
        )
    if a.shape != b.shape:
        guess = ": transposed?" * (a.shape == b.shape[::-1])
        return ArrayReport(
            name, a.shape, "wrong", Cause.SHAPE, f"has the shapes {a.shape} and {b.shape}{guess}"
        )
    if not a.size:
        return ArrayReport(name, a.shape, "right", detectable=0.0)

    same = a == b  # before whole numbers lose digits as floats
    a, b = (x.astype(np.result_type(a, b, float)) for x in (a, b))
    both_nan, gaps = (
        np.isnan(a) & np.isnan(b),
        np.where(same, 0, np.nan_to_num(np.abs(a - b), nan=np.inf)),
    )
    fails = ~same & ~both_nan & (allowed is None or gaps > allowed)
    allowed = np.zeros(a.shape) if allowed is None else allowed

    verdict: Verdict = "right"
    finding = Finding(None, "")
    if fails.any():
        verdict, finding = "wrong", next(_patterns(a, b, fails, allowed))
    elif both_nan.any():
        verdict, finding = "inconclusive", BOTH_NAN
    elif gaps.max() > SHARP * np.abs(a).max() > 0:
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


def _patterns(a: Array, b: Array, fails: Array, allowed: Array) -> Iterator[Finding]:
    """Yield what would turn the first result into the second, the most telling first."""

    def explains(changed: Array) -> bool:
        bar = allowed.max() + TOLERANCE * np.abs(a - b).max()
        return changed.shape == b.shape and bool((np.abs(changed - b) <= bar).all())

    for which, x in ("first", a), ("second", b):
        if count := (~np.isfinite(x) & fails).sum():
            yield Finding(Cause.NONFINITE, f"is NaN or infinite in {count} entries of the {which}")
        if not x.any():
            yield Finding(Cause.ZERO, f"is all zeros in the {which}: never written?")
    if explains(-a):
        yield Finding(Cause.SIGN, "has the opposite sign in the second")
    if a.ndim > 1 and (
        explains(a.mT)
        or explains(a.T)
        or explains(a.T.reshape(a.shape))
        or explains(a.reshape(a.shape[::-1]).T)
    ):
        yield Finding(Cause.TRANSPOSED, "is transposed in the second, or reshaped in another order")
    ratio = np.vdot(a, b).real / np.vdot(a, a).real
    if explains(ratio * a) and (
        a.size > 1 or abs(max(ratio, 1 / ratio) % 1 - 0.5) > 0.5 - TOLERANCE
    ):
        times = max(abs(ratio), 1 / abs(ratio))
        shown = f"{times:.6g}" if times > 1.0001 else f"1 + {times - 1:.1e}"
        size = "larger" if abs(ratio) > 1 else "smaller"
        guess = ": a sum for a mean?" * bool(
            times > 1.5 and abs(times - round(times)) < TOLERANCE * times
        )
        sign = ", with the opposite sign" * bool(ratio < 0)
        yield Finding(Cause.SCALE, f"is {size} in the second by a factor of {shown}{sign}{guess}")
    if a.size > 1 and explains(a + (offset := (b - a).mean())):
        yield Finding(Cause.OFFSET, f"is off by {offset:.3g} in every entry")
    for axis in range(a.ndim):
        if explains(np.flip(a, axis)) or explains(np.flip(a)):
            yield Finding(Cause.REVERSED, "is in reverse order in the second")
    for place in places(np.flatnonzero(fails), a.shape):
        yield Finding(Cause.PARTIAL, f"differs only in {place.relative_to(a.shape)}")
    if fails.mean() < 0.5:
        yield Finding(Cause.PARTIAL, f"differs in {fails.sum()} of {a.size} entries")
    yield Finding(None, f"differs by {rms(np.abs(a - b)) / rms(np.abs(a)):.2g} of its size")


def _described(value: Any) -> str:
    if (parts := tree.parts(value)) is not None:
        return (
            f"a {type(value).__name__} of {list(parts) if isinstance(value, dict) else len(parts)}"
        )
    return f"an array of shape {value.shape}" if hasattr(value, "shape") else repr(value)[:40]
