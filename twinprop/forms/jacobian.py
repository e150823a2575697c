"""check_jacobian: the matrix of a vector function's derivatives, or an activation's slopes."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ..checker.budget import Budget, OutOfTime
from ..checker.check import Options
from ..checker.evaluator import Evaluator
from ..checker.probes import Prober
from ..checker.problem import Array, Arrays, signed
from ..errors import InputError
from ..report.report import Report
from ..report.values import ArrayReport, Cause, Entry, flat_index, position
from ..text import listed
from ..thresholds import APPROXIMATE, TOLERANCE
from .arrays import as_array
from .containers import Form, real_array
from .gradient import keeping
from .pullback import SEED, Outputs, Pullback, read_under
from .readings import Reading, conclude
from .signatures import Function

NAME = "J"


def check_jacobian(
    f: Function,
    jac: Function,
    x: Any,
    args: Any = (),
    *,
    every_entry: bool = False,
    tolerance: float | None = None,
    seconds: float | None = None,
) -> Report:
    """Judge `jac(x, *args)` against finite differences of `f(x, *args)`.

    The Jacobian has a row for each output and a column for each entry of `x`, and may be a SciPy
    sparse matrix. If `f` works entry by entry, `jac` may return the slopes, in the shape of `x`.
    """
    data = args if isinstance(args, tuple) else (args,)
    if (start := as_array(x)) is None or not start.size:
        raise InputError("x must be one array of numbers")
    form = Form(start if isinstance(x, list | tuple) else x, NAME)
    options, keep = Options(every_entry, tolerance), keeping(form, f, jac)

    def forward(arrays: Arrays) -> Outputs:
        return [real_array(f(form.build(arrays), *data), "f", "its value")]

    def matrix(arrays: Arrays) -> Jacobian:
        return Jacobian(jac(form.build(arrays), *data), value.shape, start.shape)

    def backward(arrays: Arrays, upstream: Outputs) -> Arrays:
        return {NAME: matrix(arrays).pull(upstream[0].ravel()).reshape(start.shape)}

    pullback = Pullback(form.point, forward, backward, keep)
    with Budget(seconds) as budget:
        with keep():
            budget.calls += 2
            value = np.array(forward(pullback.fresh())[0])
            claimed = matrix(pullback.fresh())
        if claimed.fault:
            array = ArrayReport(NAME, claimed.shape, "wrong", Cause.SHAPE, claimed.fault)
            return Report({NAME: array}, calls=budget.calls)

        upstream = _upstream(value, claimed, start)
        # A faint entry's gap is slight beside its column, so any gap is followed to its entry.
        reading = read_under([upstream], pullback, replace(options, tolerance=TOLERANCE**2), budget)
        entries = _entries(pullback, reading.report.arrays[NAME], value, claimed, budget)
        gross = max(tolerance or 0, APPROXIMATE)
        if not reading.report and not any(_is_off(entry, gross) for entry in entries):
            reading = read_under([upstream], pullback, options, budget)
        array = reading.report.arrays[NAME]
        if array.cause == Cause.APPROXIMATE and any(_is_off(entry, gross) for entry in entries):
            array = replace(array, verdict="wrong", cause=None)
        if array.verdict == "wrong":
            entries = [entry for entry in entries if _is_off(entry, tolerance or TOLERANCE)]
        least = np.abs(upstream[upstream != 0]).min(initial=1)
        detects = float(array.detectable / least + gross * abs(claimed.values).max())
        array = replace(_reworded(array, entries, claimed), detectable=detects)
        report = replace(reading.report, arrays={NAME: array}, sketch=None)
        return conclude(Reading(reading.problem, report), budget)


class Jacobian:
    """A claimed Jacobian: dense, sparse, or the slopes of a function that works entry by entry."""

    def __init__(self, claimed: Any, outputs: tuple[int, ...], inputs: tuple[int, ...]) -> None:
        claimed = claimed.tocsr() if hasattr(claimed, "tocsr") else real_array(claimed, "jac", NAME)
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
    weights = usual / np.where(size > np.finfo(value.dtype).eps * usual, size, usual)
    upstream = signed(np.random.default_rng(SEED), size.size) * weights * np.isfinite(value).ravel()
    return upstream.reshape(value.shape).astype(value.dtype)


def _is_off(entry: Entry, tolerance: float) -> bool:
    return abs(entry.claimed - entry.measured) > entry.error_bar + tolerance * abs(entry.claimed)


def _entries(
    pullback: Pullback, array: ArrayReport, value: Array, claimed: Jacobian, budget: Budget
) -> list[Entry]:
    entries: list[Entry] = []
    with suppress(OutOfTime):
        entries += _measured(pullback, array, value, claimed, budget)
    return entries


def _measured(
    pullback: Pullback, array: ArrayReport, value: Array, claimed: Jacobian, budget: Budget
) -> Iterator[Entry]:
    """Measure, in each of the worst columns, the rows that stray furthest from the claim."""
    x = pullback.point[NAME]
    weights = np.abs(_upstream(value, claimed, x)).ravel()
    for at, *_ in array.worst:
        column = flat_index(at, x.shape)
        unit = (np.arange(x.size) == column).astype(x.dtype)
        step = unit.reshape(x.shape) * np.finfo(value.dtype).eps ** (1 / 3) * (abs(x[at]) or 1)
        gaps = claims = claimed.push(unit)
        with pullback.keep_state(), np.errstate(all="ignore"), suppress(Exception):
            budget.spend(2)
            up, down = (np.array(pullback.forward({NAME: x + s})[0]).ravel() for s in (step, -step))
            gaps = (up - down) / (2 * step.max()) - claims
        shares = np.nan_to_num(np.abs(gaps), nan=np.inf) * weights
        for row in np.argsort(-shares)[: 1 if array.verdict == "right" else 3].tolist():
            one = (np.arange(value.size) == row).astype(value.dtype).reshape(value.shape)
            with (evaluator := Evaluator(pullback.problem([one]), budget)).guarded():
                claim = np.nan_to_num(claimed.pull(one.ravel())).astype(float)
                prober = Prober(evaluator, slice(0, x.size), float(value.flat[row]), claim, None)
                prober.noise = float(
                    np.fmax(prober.noise, prober.measure_noise() if array.verdict != "right" else 0)
                )
                probe = prober.entry(column)
            step_size = float(probe.weights[0])
            measured = probe.slope.value / step_size, probe.bar / step_size
            yield Entry((row, column), float(claims[row]), *measured)


def _reworded(array: ArrayReport, entries: list[Entry], claimed: Jacobian) -> ArrayReport:
    """The checker saw a weighted sum of the rows. Speak of the matrix itself."""
    entries.sort(key=lambda entry: -abs(entry.claimed - entry.measured))
    if claimed.slopes:
        own = (
            e._replace(at=position(e.at[1], claimed.slopes)) for e in entries if e.at[0] == e.at[1]
        )
        return replace(array, worst=tuple(own)[:5])
    array = replace(array, shape=claimed.shape, worst=tuple(entries[:5]))
    kept = (
        Cause.SIGN,
        Cause.SCALE,
        Cause.ZERO,
        Cause.STALE,
        Cause.RANDOM,
        Cause.NONFINITE,
        Cause.DIAGONAL,
    )
    if array.verdict != "wrong" or array.cause in kept or not entries:
        return array
    if claimed.shape[0] == claimed.shape[1] and all(
        abs(claimed.values[e.at[::-1]] - e.measured) <= e.error_bar + TOLERANCE * abs(e.measured)
        for e in entries
    ):
        return replace(
            array, cause=Cause.TRANSPOSED, reason="is transposed: it needs a row for each output"
        )
    places = listed([f"row {e.at[0]}, column {e.at[1]}" for e in entries[:3]])
    cause = Cause.PARTIAL if array.cause == Cause.PARTIAL else None
    return replace(
        array, cause=cause, reason=f"is wrong in {places}{', and more' * (len(entries) > 3)}"
    )
