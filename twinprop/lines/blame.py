"""Find the first line of a backward pass that leaves the truth."""

import linecache
from dataclasses import replace

from ..checker.budget import Budget, OutOfTime
from ..checker.evaluator import Evaluator
from ..checker.problem import Problem
from ..objects.origin import is_users
from ..objects.snapshot import ROOM, Snapshot
from ..report.report import Report
from ..report.values import Cause, SourceLine
from .explain import explain, lacking_factors
from .instrument import functions_behind, instrumented
from .recorder import Recorder, TooLarge
from .repairs import find_repair
from .suspects import Rank, Ranking
from .trace import Trace

NO_SOURCE = (
    "No line is named, because the code is compiled or has no source. Run it as plain Python from "
    "a file or a notebook: for a jitclass, with NUMBA_DISABLE_JIT=1."
)
TOO_LARGE = "No line is named, because the run is too large to follow: try smaller arrays."
NO_TIME = "No line is named, because the time ran out."
UNREPEATABLE = (Cause.STALE, Cause.RANDOM, Cause.VALUE)


def name_lines(problem: Problem, report: Report, budget: Budget) -> Report:
    """Add up to three suspect lines to a report that says "wrong". Verdicts stay as they are."""
    wrong = [report.arrays[name] for name in report.named("wrong")]
    if not wrong or any(array.cause in UNREPEATABLE for array in wrong):
        return report
    budget.stage = "finding the line"
    evaluator, recorder = Evaluator(problem), Recorder()
    try:
        functions = functions_behind(evaluator.evaluate)
        # A function that only a library leads to must not be left holding a nudged value either.
        snapshot = Snapshot(*functions, room=ROOM)
        try:
            with instrumented([*functions, *problem.watched], recorder, recorder.sites):
                lines = _lines(Trace(evaluator, recorder), report)
        finally:
            snapshot.restore()
    except OutOfTime:
        return report.noting(NO_TIME)
    except TooLarge:
        return report.noting(TOO_LARGE)
    except Exception as error:  # The verdict stands, whoever is at fault here.
        return report.noting(f"No line is named, because the search for it raised {error!r}.")
    return report.noting(NO_SOURCE) if lines is None else replace(report, lines=lines)


def _lines(trace: Trace, report: Report) -> tuple[SourceLine, ...] | None:
    if trace.is_opaque:
        if trace.adjoints.unmeasured:  # Then every line was taken for part of the loss.
            raise TooLarge
        return None
    ranking = Ranking(trace, report)
    if not (suspects := [s for s in ranking.suspects() if is_users(s.event.site.file)]):
        return ()
    first, repair = suspects[0], None
    # A lone suspect needs no trial, and nor does one that lacks an activation's slope.
    rivals = [suspect for suspect in suspects if suspect.rank <= Rank.MISMATCHED]
    is_plain = first.rank < Rank.MISMATCHED or (
        len(rivals) == 1 and any(lacking_factors(first, trace))
    )
    if not is_plain and all(report.arrays[name].worst for name in ranking.wrong):
        repair = find_repair(trace, report, suspects, ranking.unused())
    if repair:
        first = repair.suspect
    elif first.rank == Rank.CLEARED:  # Every line feeds something that is right.
        return ()
    reason = explain(first, trace)
    if repair:
        reason += f" With `{repair.text}` in its place, the worst entries come out right."

    lines: dict[tuple[str, int], SourceLine] = {}
    # A line that also feeds a right array is not worth showing beside the first.
    others = [
        s
        for s in suspects
        if s.rank < Rank.CLEARED or not ranking.fed[s.event.site] & ranking.right
    ]
    for suspect in (first, *others):
        file, number = place = suspect.event.site.file, suspect.event.site.line
        text = linecache.getline(file, number).strip()
        lines.setdefault(place, SourceLine(file, number, text, "" if lines else reason))
    return tuple(lines.values())[:3]
