"""Find the first line of a backward pass that leaves the truth."""

import linecache
from contextlib import suppress
from dataclasses import replace

from ..checker.budget import Budget, OutOfTime
from ..checker.evaluator import Evaluator
from ..checker.problem import Problem
from ..report.report import Report
from ..report.values import Cause, SourceLine
from .explain import explain, lacking_factors
from .instrument import functions_behind, instrumented, is_users
from .recorder import Kinds, Recorder, TooLarge
from .repairs import find_repair
from .suspects import Lineup, Rank
from .trace import Trace

NO_SOURCE = (
    "No line is named, because the code is compiled or has no source. Run it as plain Python from "
    "a file or a notebook: for numba, with NUMBA_DISABLE_JIT=1."
)
TOO_LARGE = "No line is named, because the run is too large to follow: try smaller arrays."
NO_TIME = "No line is named, because the time ran out."
UNREPEATABLE = (Cause.STALE, Cause.RANDOM, Cause.VALUE)


def name_lines(problem: Problem, report: Report, budget: Budget, kinds: Kinds) -> Report:
    """Add up to three suspect lines to a report that says "wrong". Verdicts stay as they are."""
    wrong = [report.arrays[name] for name in report.named("wrong")]
    if not wrong or any(array.cause in UNREPEATABLE for array in wrong):
        return report
    budget.stage = "finding the line"
    evaluator, recorder = Evaluator(problem, budget), Recorder(kinds)
    try:
        with evaluator.guarded():
            functions = functions_behind(evaluator.evaluate)
            undo = kinds.snapshot(*functions)
            try:
                with instrumented([*functions, *problem.watched], recorder, recorder.sites):
                    lines = _lines(Trace(evaluator, recorder), report)
            finally:
                undo()
                with suppress(OutOfTime):
                    evaluator.evaluate()  # so that no cache is left holding a nudged value
    except OutOfTime:
        return report.noting(NO_TIME)
    except TooLarge:
        return report.noting(TOO_LARGE)
    except Exception:  # the code does not bear watching, which is no fault of its gradient
        return report.noting(NO_SOURCE)
    return report.noting(NO_SOURCE) if lines is None else replace(report, lines=lines)


def _lines(trace: Trace, report: Report) -> tuple[SourceLine, ...] | None:
    if trace.is_opaque:
        if trace.adjoints.unmeasured:  # which leaves every line above suspicion
            raise TooLarge
        return None
    lineup = Lineup(trace, report)
    if not (suspects := [s for s in lineup.suspects() if is_users(s.event.site.file)]):
        return ()
    first, repair = suspects[0], None
    # A lone suspect needs no trial, and nor does one that lacks an activation's slope.
    rivals = [suspect for suspect in suspects if suspect.rank <= Rank.ASTRAY]
    is_plain = first.rank < Rank.ASTRAY or (len(rivals) == 1 and any(lacking_factors(first, trace)))
    if not is_plain and all(report.arrays[name].worst for name in lineup.wrong):
        repair = find_repair(trace, report, suspects, lineup.unused())
    if repair:
        first = repair.suspect
    elif first.rank == Rank.VOUCHED:  # every line has something to speak for it
        return ()
    reason = explain(first, trace)
    if repair:
        reason += f" With `{repair.text}` in its place, the worst entries come out right."

    lines: dict[tuple[str, int], SourceLine] = {}
    for suspect in (
        first,
        *(
            s
            for s in suspects
            if s.rank < Rank.VOUCHED or not lineup.fed[s.event.site] & lineup.right
        ),
    ):
        file, number = place = suspect.event.site.file, suspect.event.site.line
        text = linecache.getline(file, number).strip()
        lines.setdefault(place, SourceLine(file, number, text, "" if lines else reason))
    return tuple(lines.values())[:3]
