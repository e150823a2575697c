"""check_network: hold any implementation of the two networks against the reference."""

import ctypes
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any, cast

import numpy as np

import vectorized
from vectorized.network import Array

from ..checker.budget import OutOfTime
from ..checker.options import Options
from ..checker.verdict import UNFINISHED
from ..equivalence.comparator import Twins
from ..equivalence.shrink import smaller_sizes, smallest_failure
from ..errors import InputError, printable
from ..forms.gradient import pose_gradient
from ..forms.guard import Guard, NeedsRoom
from ..forms.parameters import Form
from ..forms.readings import conclude
from ..forms.results import GradientReader
from ..forms.ties import read
from ..report.report import Report
from ..report.text import GRADIENT
from ..report.values import ArrayReport, Cause, Verdict
from ..thresholds import AGREEMENT
from .loops import loops_of, over_batch
from .networks import Network, network_named
from .recipe import all_widths

FUNCTIONS = ("forward", "loss", "gradient", "book_direction")
WIDEST, LARGEST_BATCH, SCALES = 7, 9, (1.0, 0.3, 2.0)
PATIENCE = 60.0  # seconds for one submission, by default
COMPARED = GRADIENT._replace(claimed="reference", measured="submitted")


@dataclass(frozen=True)
class Case:
    """One point of one network. Its repr is enough to make it again."""

    network: str
    widths: tuple[int, ...]
    batch: int | None = None  # None is one sample, with no batch axis
    seed: int = 0
    scale: float = 1.0

    def arguments(self) -> tuple[Any, Array, Any]:
        """Return fresh (parameters, x, y), as the reference's functions take them."""
        kind, rng = network_named(self.network), np.random.default_rng(self.seed)
        # Wide layers get smaller weights, so that they do not saturate.
        scale = self.scale * min(1, (4 * WIDEST / max(self.widths)) ** 0.5)
        p = loops_of(kind).Parameters(
            *(rng.uniform(-scale, scale, s) for s in kind.shapes(self.widths))
        )
        x, y = draw_samples(rng, self.widths, self.batch or 1)
        targets = [kind.loop_target(row) for row in y]
        return (p, x, np.array(targets)) if self.batch else (p, x[0], targets[0])


def draw_samples(
    rng: np.random.Generator, widths: Sequence[int], batch: int
) -> tuple[Array, Array]:
    x = rng.uniform(-1, 1, (batch, widths[0]))
    x[:, 1:] *= rng.random(x[:, 1:].shape) < 0.8  # Some pixels are zero, but never all of them.
    return x, rng.random((batch, widths[-1]))


class Failed(Exception):
    """The submission raised, or tried to exit."""


def check_network(
    network: str,
    submission: object,
    widths: Sequence[int] | None = None,
    *,
    batched: bool = False,
    examples: int | None = None,
    tolerance: float | None = None,
    seconds: float | None = PATIENCE,
) -> Report:
    """Hold a submission against the reference over many shapes, and shrink any failure.

    `submission` is a function gradient(p, x, y), or a module or object that has one. Its forward,
    loss and book_direction are tested too, where it has them. `widths` fixes the sizes, for a port
    that has only one. If `batched`, x and y have a row for each sample, and losses and gradients
    are means. Whatever the submission does, the result is a report.
    """
    kind = network_named(network)
    usual = (5, *range(4, 4 - len(kind.defaults["widths"]), -1), min(kind.outputs, 2))
    if widths is not None:
        usual = all_widths(kind, widths, inputs=784, is_free=True)
    if examples is not None and examples < 1:
        raise InputError(f"examples must be at least 1, not {examples}")
    typical = Case(network, usual, 6 if batched else None)

    guard = Guard(submission, options=Options(tolerance=tolerance, seconds=seconds))
    grader = Grader(kind, submission, guard)
    if "gradient" not in grader.theirs:
        reason = "is missing: it must be a function gradient(p, x, y)"
        return _only("gradient", "wrong", Cause.RAISES, reason)

    def check() -> Report:
        cases = _cases(kind, typical, examples or (200 if widths is None else 12), widths is None)
        with suppress(OutOfTime), _watchdog(seconds):
            return grader.grade(typical, cases, widths is None)
        return _only("gradient", "inconclusive", *UNFINISHED)

    return guard.run(check)


class Grader:
    def __init__(self, kind: Network, submission: object, guard: Guard) -> None:
        self.kind, self.loops, self.guard = kind, loops_of(kind), guard
        found = {
            name: getattr(submission, name, None) for name in FUNCTIONS if hasattr(self.loops, name)
        }
        found["gradient"] = found["gradient"] or submission
        self.theirs = {name: guard.counted(f) for name, f in found.items() if callable(f)}

    def grade(self, typical: Case, cases: Iterator[Case], may_narrow: bool) -> Report:
        found = smallest_failure(cases, self._faults, lambda case: _simpler(case, may_narrow))
        if not found:
            hint = f"No case told it from the reference in: {', '.join(self.theirs)}."
            return Report(self._compare("gradient", typical), (hint,), wording=COMPARED)

        case, faults = found
        arrays = {
            name: replace(array, name=name, verdict="wrong", reason=_reason(array))
            for name, array in faults.items()
        }
        report = Report(arrays, wording=COMPARED)
        if "gradient" in faults and faults["gradient"].cause not in (Cause.RAISES, Cause.RANDOM):
            with suppress(Failed, InputError):
                if (checked := self._check(case, with_lines=False)).verdict == "wrong":
                    others = {n: replace(a, worst=()) for n, a in arrays.items() if n != "gradient"}
                    report = replace(checked, arrays=others | checked.arrays)
                    # The line shows best where no two widths are alike.
                    with suppress(Failed, InputError):
                        lines = self._check(typical).lines or self._check(case).lines
                        report = replace(report, lines=lines)
        replay = f"Replay the smallest failure with twinprop.testing.{case}.arguments()"
        return replace(report, case=case).noting(replay)

    def _faults(self, case: Case) -> dict[str, ArrayReport]:
        """Return the first faulty array of each function that has one."""
        faults = {}
        for name in self.theirs:
            arrays = self._compare(name, case).values()
            if bad := [a for a in arrays if a.verdict == "wrong" or a.cause == Cause.RANDOM]:
                faults[name] = bad[0]
        return faults

    def _compare(self, name: str, case: Case) -> dict[str, ArrayReport]:
        def expected(*arguments: Any) -> object:
            return (
                over_batch(self.loops, name, *arguments)
                if case.batch
                else getattr(self.loops, name)(*arguments)
            )

        arguments = case.arguments()[: 2 if name == "forward" else 3]
        form = Form(expected(*arguments), "result", self.guard)

        def submitted(*arguments: object) -> object:
            result = self._call(name, *arguments)
            try:
                arrays = form.read(result, name)
            except InputError as error:
                raise Failed(f"cannot be read: {error}") from None
            # A bare number may stand for an array of one.
            bare = {
                n: a.reshape(form.point[n].shape)
                for n, a in arrays.items()
                if a.size == form.point[n].size == 1 and 0 in (a.ndim, form.point[n].ndim)
            }
            return arrays | bare

        tolerance = self.guard.options.tolerance or AGREEMENT
        twins = Twins(
            lambda *given: form.read(expected(*given), name),
            submitted,
            tolerance,
            ("the reference", "the submission"),
        )
        try:
            return twins.compare(arguments)
        except Failed as error:
            return _only(name, "wrong", Cause.RAISES, str(error)).arrays

    def _call(self, name: str, *arguments: object) -> object:
        try:
            return self.theirs[name](*arguments)
        except KeyboardInterrupt, OutOfTime, NeedsRoom:
            raise
        except BaseException as error:
            raise Failed(printable(f"raises {type(error).__name__}: {error}")) from None

    def _check(self, case: Case, with_lines: bool = True) -> Report:
        """Let the checker say why it is wrong. The matrix twin shows it the forward values."""
        p, x, y = case.arguments()
        rows, targets = np.atleast_2d(x), np.reshape(y, (case.batch or 1, -1))
        problem = pose_gradient(
            GradientReader(Form(p, "params", self.guard), has_loss=False),
            lambda p: vectorized.loss(self.kind.to_layers(p), rows, targets),
            lambda p: self._call("gradient", p, x.copy(), np.copy(y) if np.ndim(y) else y),
        )
        watched = tuple(cast(FunctionType, f) for f in (vectorized.forward, vectorized.loss))
        reading = read(replace(problem, watched=watched), self.guard)
        return conclude(reading, self.guard) if with_lines else reading.report


def _reason(array: ArrayReport) -> str:
    if array.cause in (Cause.RAISES, Cause.RANDOM):
        return array.reason
    return f"differs from the reference: {array.name} {array.reason}"


def _only(name: str, verdict: Verdict, cause: Cause | None, reason: str) -> Report:
    return Report({name: ArrayReport(name, (), verdict, cause, reason)})


def _cases(kind: Network, typical: Case, count: int, vary_widths: bool) -> Iterator[Case]:
    """One point hides bugs: square layers hide a transpose, and a batch of one a sum for a mean."""
    yield typical
    rng = np.random.default_rng(0)
    for seed in range(1, count):
        widths = rng.integers(1, WIDEST + 1, len(typical.widths)).tolist()
        widths = (
            (*widths[:-1], widths[-1] if kind.outputs > 1 else 1) if vary_widths else typical.widths
        )
        batch = typical.batch and int(rng.integers(1, LARGEST_BATCH + 1))
        yield Case(kind.name, tuple(widths), batch, seed, SCALES[seed % len(SCALES)])


def _simpler(case: Case, may_narrow: bool) -> Iterator[Case]:
    if (plain := replace(case, seed=0, scale=1.0)) != case:
        yield plain
    for widths in smaller_sizes(case.widths) if may_narrow else ():
        yield replace(case, widths=widths)
    for batch in range(1, case.batch or 0):
        yield replace(case, batch=batch)


@contextmanager
def _watchdog(seconds: float | None) -> Iterator[None]:
    """Raise OutOfTime even inside a Python loop that never ends, and again if that swallows it."""
    thread, done = ctypes.c_ulong(threading.get_ident()), threading.Event()

    def watch() -> None:
        wait = seconds and seconds + 1
        while not done.wait(wait):
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(OutOfTime))
            wait = 1

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()
