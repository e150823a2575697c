"""check_network: hold any implementation of the two networks against the reference."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import FunctionType
from typing import Any, cast

import numpy as np

import vectorized
from vectorized.network import Array

from ..checker.budget import OutOfTime
from ..checker.options import Options
from ..checker.verdict import UNFINISHED
from ..classroom.apart import grade_apart
from ..classroom.grade import Grade, Settings, line_of
from ..classroom.program import Program, ProgramError
from ..equivalence.comparator import Twins, raises
from ..equivalence.pairs import Arguments
from ..equivalence.shrink import smaller_sizes, smallest_failure
from ..errors import InputError
from ..forms.gradient import pose_gradient
from ..forms.guard import Guard, NeedsRoom
from ..forms.parameters import Form
from ..forms.readings import conclude
from ..forms.results import GradientReader
from ..forms.ties import read
from ..report.report import Report
from ..report.text import GRADIENT, VERDICTS
from ..report.values import ArrayReport, Cause, SourceLine, Verdict, overall
from ..thresholds import AGREEMENT
from .loops import loops_of, over_batch
from .networks import Network, network_named
from .recipe import all_widths
from .watchdog import watchdog

FUNCTIONS = ("gradient", "forward", "loss", "book_direction")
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
    """The submission raised, tried to exit, or returned something unreadable."""

    def __init__(self, reason: str, lines: tuple[SourceLine, ...] = ()) -> None:
        self.reason, self.lines = reason, lines


def check_network(
    network: str,
    submission: object,
    widths: Sequence[int] | None = None,
    *,
    batched: bool = False,
    examples: int | None = None,
    tolerance: float | None = None,
    seconds: float | None = PATIENCE,
) -> Grade:
    """Hold a submission against the reference over many shapes, and shrink any failure.

    `submission` is a function gradient(p, x, y), or a module or object that has one. Its forward,
    loss and book_direction are tested too, where it has them. It may also be the path of a Python
    file or a program, which is then run in a process of its own. `widths` fixes the sizes, for a
    port that has only one. If `batched`, x and y have a row for each sample, and losses and
    gradients are means. Whatever the submission does, the result is a report.
    """
    settings = settings_for(network, widths, batched, examples, tolerance, seconds)
    if isinstance(submission, str | os.PathLike):
        return grade_apart(Path(submission), settings)
    guard = Guard(submission, options=Options(tolerance=tolerance, seconds=seconds))
    grader = Grader(settings, submission, guard)
    return cast(Grade, guard.run(grader.grade))


def settings_for(
    network: str,
    widths: Sequence[int] | None,
    batched: bool,
    examples: int | None,
    tolerance: float | None,
    seconds: float | None,
) -> Settings:
    """Refuse bad options before any submission is run."""
    kind, options = network_named(network), Options(tolerance=tolerance, seconds=seconds)
    if examples is not None and examples < 1:
        raise InputError(f"examples must be at least 1, not {examples}")
    fixed = None if widths is None else all_widths(kind, widths, inputs=784, is_free=True)
    limit = None if options.seconds == math.inf else options.seconds
    return Settings(network, fixed, batched, examples, options.tolerance, limit)


class Grader:
    def __init__(self, settings: Settings, submission: object, guard: Guard) -> None:
        self.settings, self.guard = settings, guard
        self.kind = kind = network_named(settings.network)
        self.loops = loops_of(kind)
        usual = (5, *range(4, 4 - len(kind.defaults["widths"]), -1), min(kind.outputs, 2))
        self.typical = Case(kind.name, settings.widths or usual, 6 if settings.batched else None)
        self.printing = submission.printing if isinstance(submission, Program) else None
        found = {n: getattr(submission, n, None) for n in FUNCTIONS if hasattr(self.loops, n)}
        found["gradient"] = found["gradient"] or submission
        self.theirs = {name: guard.counted(f) for name, f in found.items() if callable(f)}

    def grade(self) -> Grade:
        """Judge each function by itself, so that one's fault is not laid on another."""
        missing = "is missing: it must be a function gradient(p, x, y)"
        reports = {"gradient": _only("gradient", "wrong", Cause.RAISES, missing)}
        reports |= {name: _only(name, "inconclusive", *UNFINISHED) for name in self.theirs}
        with suppress(OutOfTime), watchdog(self.settings.seconds):
            for name in self.theirs:
                try:
                    reports[name] = self._search(name)
                except OutOfTime as error:
                    reports[name] = replace(reports[name], lines=line_of(error))
                    raise
            if reports["gradient"].case and not self.printing:
                reports["gradient"] = self._explained(reports["gradient"])

        gradient, *_ = reports.values()
        faulty = [report for report in reports.values() if not report]
        arrays = {name: a for report in (gradient, *faulty) for name, a in report.arrays.items()}
        hints = []
        if passed := [name for name, report in reports.items() if report]:
            hints.append(f"No case told it from the reference in: {', '.join(passed)}.")
        if case := next((report.case for report in faulty if report.case), None):
            hints.append(f"Replay the smallest failure with twinprop.testing.{case}.arguments()")
        wording = gradient.wording
        if gradient.verdict != overall(report.verdict for report in reports.values()):
            words = {
                v: f"The submission is {v}. Its gradient is {gradient.verdict}." for v in VERDICTS
            }
            wording = wording._replace(headlines=words)
        return Grade(
            arrays,
            (*gradient.hints, *hints),
            next((report.lines for report in faulty if report.lines), ()),
            case=case,
            wording=wording,
            sketch=gradient.sketch,
            functions={name: report.verdict for name, report in reports.items()},
        )

    def _search(self, name: str) -> Report:
        def failure(case: Case) -> Report | None:
            report = self._compare(name, case)
            arrays = report.arrays.values()
            if bad := [a for a in arrays if a.verdict == "wrong" or a.cause == Cause.RANDOM]:
                array = replace(bad[0], name=name, verdict="wrong", reason=_reason(bad[0]))
                return Report({name: array}, lines=report.lines, case=case, wording=COMPARED)
            return None

        is_free = self.settings.widths is None
        count = self.settings.examples or (200 if is_free else 12)
        cases = _cases(self.kind, self.typical, count, is_free)
        if found := smallest_failure(cases, failure, lambda case: _simpler(case, is_free)):
            return found[1]
        return replace(self._compare(name, self.typical), wording=COMPARED)

    def _explained(self, failure: Report) -> Report:
        """Add the checker's causes and lines to a wrong gradient, where it finds any."""
        if failure.arrays["gradient"].cause in (Cause.RAISES, Cause.RANDOM):
            return failure
        case = failure.case
        with suppress(Failed, InputError):
            if (checked := self._check(case, with_lines=False)).verdict == "wrong":
                failure = replace(checked, case=case)
                # The line shows best where no two widths are alike.
                lines = self._check(self.typical).lines or self._check(case).lines
                failure = replace(failure, lines=lines)
        return failure

    def _compare(self, name: str, case: Case) -> Report:
        def expected(*arguments: Any) -> object:
            return (
                over_batch(self.loops, name, *arguments)
                if case.batch
                else getattr(self.loops, name)(*arguments)
            )

        arguments = case.arguments()[: 2 if name == "forward" else 3]
        form = Form(expected(*arguments), "result", self.guard)

        def submitted(*arguments: object) -> dict[str, Array]:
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
        try:
            unused = [submitted(*case.arguments()[: len(arguments)])]
            if case != self.typical and _is_within(tolerance, form.point, unused[0]):
                return Report({})  # Most cases need no closer look, which takes far longer.
            # That result is the first to be compared, in case the submission is flaky.
            return Twins(
                lambda *given: form.read(expected(*given), name),
                lambda *given: unused.pop() if unused else submitted(*given),
                tolerance,
                ("the reference", "the submission"),
                printing=self.printing,
            ).compare(Arguments(arguments))
        except Failed as error:
            return replace(_only(name, "wrong", Cause.RAISES, error.reason), lines=error.lines)

    def _call(self, name: str, *arguments: object) -> object:
        try:
            return self.theirs[name](*arguments)
        except KeyboardInterrupt, OutOfTime, NeedsRoom:
            raise
        except ProgramError as error:
            raise Failed(f"is missing: {error}") from None
        except BaseException as error:
            raise Failed(raises(error), line_of(error)) from None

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


def _is_within(tolerance: float, ours: dict[str, Array], theirs: dict[str, Array]) -> bool:
    return all(
        a.shape == theirs[name].shape and abs(a - theirs[name]).max() <= tolerance * abs(a).max()
        for name, a in ours.items()
    )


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
