"""Find the first line of a backward pass that leaves the truth."""

import itertools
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
from .recorder import Event, Recorder, TooLarge
from .repairs import find_repair, find_repair_of_loss
from .suspects import Rank, Ranking, Suspect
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
    # A true gradient that lacks an activation's slope is one fault, however many arrays it spoils.
    shared = ranking.suspects(ranking.wrong, may_be_two=False)
    is_one = (
        bool(shared) and shared[0].fed == ranking.wrong and any(lacking_factors(shared[0], trace))
    )
    groups = [
        found
        for group in ([shared] if is_one else ranking.groups())
        if (found := _group_lines(group, ranking, report))
    ]
    # Each group of wrong arrays has a fault of its own, so its first line comes before any second.
    ordered = [line for row in itertools.zip_longest(*groups) for line in row if line]
    lines: dict[tuple[str, int], SourceLine] = {}
    for line in ordered:
        lines.setdefault((line.file, line.number), line)
    return tuple(lines.values())[:3]


def _group_lines(group: list[Suspect], ranking: Ranking, report: Report) -> list[SourceLine]:
    """Order the lines that could explain one group of wrong arrays, and explain the first."""
    trace = ranking.trace
    if not (suspects := [s for s in group if is_users(s.event.site.file)]):
        return []
    first, repair, in_loss = suspects[0], None, None
    # An early update needs no trial, and nor does a lone suspect that lacks an activation's slope.
    rivals = [suspect for suspect in suspects if suspect.rank <= Rank.MISMATCHED]
    lacks_slope = len(rivals) == 1 and any(lacking_factors(first, trace))
    if first.rank >= Rank.MISMATCHED and not lacks_slope:
        repair = find_repair(trace, report, suspects, ranking.unused())
        in_loss = find_repair_of_loss(trace)
    if repair:
        first = next(suspect for suspect in suspects if suspect.event is repair.event)
    reason = explain(first, trace)
    if repair:
        reason += f" With `{repair.text}` in its place, the gradient comes out right."
    elif first.rank > Rank.MISMATCHED:
        reason = f"The evidence is weak. {reason}"

    # A line that also feeds a right array is not worth showing without a repair.
    others = [
        s
        for s in suspects
        if s.rank < Rank.CLEARED or not ranking.fed[s.event.site] & ranking.right
    ]
    if in_loss:
        reason += (
            " But the slip may be in the loss, since the two only disagree: they agree with "
            f"`{in_loss.text}` in line {in_loss.event.site.line}."
        )
    elif not repair and first.rank == Rank.CLEARED:
        return []
    rest = [_source(suspect.event) for suspect in others if suspect is not first]
    if in_loss:
        rest.insert(1, _source(in_loss.event))
    return [_source(first.event, reason), *rest]


def _source(event: Event, reason: str = "") -> SourceLine:
    file, number = event.site.file, event.site.line
    return SourceLine(file, number, linecache.getline(file, number).strip(), reason)
