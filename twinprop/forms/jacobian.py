"""check_jacobian: the matrix of a vector function's derivatives, or an activation's slopes."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ..checker.budget import OutOfTime
from ..checker.check import measure_entry
from ..checker.options import Options
from ..errors import InputError
from ..numerics import Array, Arrays, eps_of, signed
from ..objects.arrays import as_array
from ..objects.signatures import Function
from ..report.report import Report
from ..report.values import ArrayReport, Cause, Entry, flat_index, position
from ..text import listed
from ..thresholds import APPROXIMATE, TOLERANCE
from .calling import as_tuple, calling
from .guard import Guard
from .half import also_in_half
from .parameters import Form, real_array
from .points import also_livelier
from .pullback import SEED, Outputs, Pullback, read_under
from .readings import Reading, conclude

NAME = "J"
# A faint entry's gap is slight beside its column's, so at first any gap is followed to its entry.
ANY_GAP = 1e-10
# These causes mean the same for the whole matrix as for the weighted sum of its rows.
GENERAL = (
    Cause.SIGN,
    Cause.SCALE,
    Cause.ZERO,
    Cause.STALE,
    Cause.RANDOM,
    Cause.NONFINITE,
    Cause.DIAGONAL,
)


def check_jacobian(
    f: Function,
    jac: Function,
    x: object,
    args: object = (),
    *,
    every_entry: bool = False,
    tolerance: float | None = None,
    seconds: float | None = None,
) -> Report:
    """Judge `jac(x, *args)` against finite differences of `f(x, *args)`.

    The Jacobian has a row for each output and a column for each entry of `x`, and may be a SciPy
    sparse matrix. If `f` works entry by entry, `jac` may return the slopes, in the shape of `x`.
    """
    if (start := as_array(x)) is None or not start.size:
        raise InputError("x must be one array of numbers")
    guard = Guard(f, jac, x, args, options=Options(every_entry, tolerance, seconds))

    def check() -> Report:
        # A list becomes an array, as SciPy would make it.
        form = Form(start if isinstance(x, list | tuple) else x, NAME, guard)
        call_f, call_jac = (calling(g, start, as_tuple(args), guard) for g in (f, jac))

        def forward(arrays: Arrays) -> Outputs:
            return [real_array(call_f(form.build(arrays)), "f", "its value")]

        def read_at(point: Arrays) -> Reading:
            value = np.array(forward({NAME: point[NAME].copy("K")})[0])

            def matrix(arrays: Arrays) -> Jacobian:
                return Jacobian(call_jac(form.build(arrays)), value.shape, start.shape)

            def backward(arrays: Arrays, upstream: Outputs) -> Arrays:
                return {NAME: matrix(arrays).pull(upstream[0].ravel()).reshape(start.shape)}

            pullback = Pullback(point, forward, backward)
            return _read(pullback, value, matrix(pullback.fresh()), guard)

        reading = also_livelier(read_at(form.point), guard, read_at, may_be_precomputed=True)
        if reading.has_cause(Cause.SHAPE):
            return reading.report
        return conclude(also_in_half(reading, guard), guard)

    return guard.run(check)


def _read(pullback: Pullback, value: Array, claimed: Jacobian, guard: Guard) -> Reading:
    """Examine a weighted sum of the rows, and then measure single entries in its worst columns."""
    if claimed.fault:
        array = ArrayReport(NAME, claimed.shape, "wrong", Cause.SHAPE, claimed.fault)
        return Reading(pullback.problem([]), Report({NAME: array}))
    upstream, tolerance = _upstream(value, claimed, pullback.point[NAME]), guard.options.tolerance
    with guard.accepting(ANY_GAP):
        reading = read_under([upstream], pullback, guard)
    entries: list[Entry] = []
    with suppress(OutOfTime):
        entries += _measured(pullback, reading.report.arrays[NAME], value, claimed)

    gross = max(tolerance or 0, APPROXIMATE)
    is_gross = any(entry.is_off(gross) for entry in entries)
    if not reading.report and not is_gross:
        reading = read_under([upstream], pullback, guard)
    array = reading.report.arrays[NAME]
    if array.cause == Cause.APPROXIMATE and is_gross:
        array = replace(array, verdict="wrong", cause=None)
    if array.verdict == "wrong":
        entries = [entry for entry in entries if entry.is_off(tolerance or TOLERANCE)]
    least = np.abs(upstream[upstream != 0]).min(initial=1)
    detects = float(array.detectable / least + gross * abs(claimed.values).max())
    array = replace(_reworded(array, entries, claimed), detectable=detects)
    return Reading(reading.problem, replace(reading.report, arrays={NAME: array}, sketch=None))


class Jacobian:
    """A claimed Jacobian: dense, sparse, or the slopes of a function that works entry by entry."""

    def __init__(self, claimed: Any, outputs: tuple[int, ...], inputs: tuple[int, ...]) -> None:
        claimed = claimed.tocsr() if hasattr(claimed, "tocsr") else real_array(claimed, "jac", NAME)
        if not claimed.shape and outputs == inputs:  # The slope of x is often just written as 1.
            claimed = np.broadcast_to(claimed, inputs)
        self.shape = (math.prod(outputs), math.prod(inputs))
        self.slopes = inputs if claimed.shape == outputs == inputs and self.shape[0] > 1 else None
        self.fault = ""
        squeezed = [
            tuple(n for n in s if n != 1) for s in (claimed.shape, self.shape, outputs + inputs)
        ]
        if not self.slopes and squeezed[0] not in squeezed[1:]:
            guess = "transposed?" if claimed.shape == self.shape[::-1] else "a row for each output?"
            self.fault = f"has shape {claimed.shape}, not {self.shape}: {guess}"
        elif self.slopes:
            self.values = claimed.flatten()
        else:
            self.values = claimed.reshape(self.shape).copy()

    def pull(self, u: Array) -> Array:
        return np.asarray(self.values * u if self.slopes else self.values.T @ u)

    def push(self, v: Array, size: bool = False) -> Array:
        values = abs(self.values) if size else self.values
        return np.asarray(values * v if self.slopes else values @ v)


def _upstream(value: Array, claimed: Jacobian, x: Array) -> Array:
    """Weigh each row by the inverse of its size, so that none hides another."""
    size = np.abs(value).ravel() + claimed.push(np.abs(x).ravel(), size=True)
    size = np.nan_to_num(size, posinf=0)
    usual = float(np.median(size[size > 0])) if size.any() else 1.0
    weights = usual / np.where(size > eps_of(value) * usual, size, usual)
    upstream = signed(np.random.default_rng(SEED), size.size) * weights * np.isfinite(value).ravel()
    return upstream.reshape(value.shape).astype(value.dtype)


def _measured(
    pullback: Pullback, array: ArrayReport, value: Array, claimed: Jacobian
) -> Iterator[Entry]:
    """Measure, in each of the worst columns, the rows that stray furthest from the claim."""
    x, is_right = pullback.point[NAME], array.verdict == "right"
    weights = np.abs(_upstream(value, claimed, x)).ravel()
    for at, *_ in array.worst:
        column = flat_index(at, x.shape)
        unit = (np.arange(x.size) == column).astype(x.dtype)
        h = eps_of(value) ** (1 / 3) * (abs(x[at]) or 1)
        gaps = claims = claimed.push(unit)
        with suppress(Exception):  # A step may leave the domain.
            up, down = (
                np.array(pullback.forward({NAME: x + step * unit.reshape(x.shape)})[0]).ravel()
                for step in (h, -h)
            )
            gaps = (up - down) / (2 * h) - claims
        shares = np.nan_to_num(np.abs(gaps), nan=np.inf) * weights
        for row in np.argsort(-shares)[: 1 if is_right else 3].tolist():
            one = (np.arange(value.size) == row).astype(value.dtype).reshape(value.shape)
            entry = measure_entry(pullback.problem([one]), NAME, column, with_noise=not is_right)
            yield entry._replace(at=(row, column), claimed=float(claims[row]))


def _reworded(array: ArrayReport, entries: list[Entry], claimed: Jacobian) -> ArrayReport:
    """The checker saw a weighted sum of the rows. Speak of the matrix itself."""
    entries.sort(key=lambda entry: -abs(entry.claimed - entry.measured))
    if claimed.slopes:
        own = (
            e._replace(at=position(e.at[1], claimed.slopes)) for e in entries if e.at[0] == e.at[1]
        )
        return replace(array, worst=tuple(own)[:5])
    array = replace(array, shape=claimed.shape, worst=tuple(entries[:5]))
    if array.verdict != "wrong" or array.cause in GENERAL or not entries:
        return array
    is_square = claimed.shape[0] == claimed.shape[1]
    if is_square and not any(
        e._replace(claimed=claimed.values[e.at[::-1]]).is_off(TOLERANCE) for e in entries
    ):
        return replace(
            array, cause=Cause.TRANSPOSED, reason="is transposed: it needs a row for each output"
        )
    places = listed([f"row {e.at[0]}, column {e.at[1]}" for e in entries[:3]])
    more = ", and more" if len(entries) > 3 else ""
    cause = Cause.PARTIAL if array.cause == Cause.PARTIAL else None
    return replace(array, cause=cause, reason=f"is wrong in {places}{more}")
