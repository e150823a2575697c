"""Name the lines that most likely hold the fault.

The rule: a line comes first if a small edit to it mends the wrong arrays and spoils no right one.
Among such lines, one that mends more arrays comes first, and then one that now does nothing, as
dz = dh does. Next is the one after whose edit the most values are true gradients, and then the one
with the smallest edit. Lines that no edit mends follow, in the order of `suspects`.
"""

import itertools
import linecache
import warnings
from contextlib import suppress
from dataclasses import replace

from ..checker.budget import Budget, OutOfTime
from ..checker.evaluator import Evaluator
from ..checker.problem import Problem
from ..objects.origin import is_users
from ..objects.snapshot import ROOM, Snapshot
from ..report.report import Report
from ..report.values import Cause, SourceLine
from .explain import explain
from .instrument import functions_behind, instrumented
from .recorder import Recorder, TooLarge
from .repairs import Repair, can_edit, find_repair, find_repair_of_loss
from .sites import Site
from .suspects import Rank, Ranking, Suspect
from .trace import Trace

NO_SOURCE = (
    "No line is named, because none was seen to compute the gradient. Code that is compiled or has "
    "no source cannot be followed: for a jitclass, set NUMBA_DISABLE_JIT=1."
)
NO_EVIDENCE = "No line is named, because the evidence points at none."
TOO_LARGE = "No line is named, because the run is too large to follow: try smaller arrays."
NO_TIME = "No line is named, because the time ran out."
MOST_NAMED = 3
# Edits are tried on this many suspects, and if none works, on index lines and on further suspects.
MOST_LINES, MOST_INDEX_LINES, MOST_FURTHER = 6, 10, 18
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
            with (
                instrumented([*functions, *problem.watched], recorder, recorder.sites),
                warnings.catch_warnings(action="ignore"),  # They would be about our own edits.
            ):
                trace = Trace(evaluator, recorder, {array.cause for array in wrong})
                lines = _lines(trace, report)
        finally:
            snapshot.restore()
    except OutOfTime:
        return report.noting(NO_TIME)
    except TooLarge:
        return report.noting(TOO_LARGE)
    except Exception as error:  # The verdict stands, whoever is at fault here.
        return report.noting(f"No line is named, because the search for it raised {error!r}.")
    if lines:
        return replace(report, lines=lines)
    return report.noting(NO_EVIDENCE if trace.results else NO_SOURCE)


def _lines(trace: Trace, report: Report) -> tuple[SourceLine, ...]:
    ranking = Ranking(trace, report)
    groups: list[list[SourceLine]] = []
    left = ranking.wrong
    while left and len(groups) < MOST_NAMED:
        lines, explained = _group_lines(left, ranking, report)
        groups.append(lines)
        left -= explained
    # Each group of wrong arrays has a fault of its own, so its first line comes before any second.
    unique: dict[tuple[str, int], SourceLine] = {}
    for line in (line for row in itertools.zip_longest(*groups) for line in row if line):
        unique.setdefault((line.file, line.number), line)
    return tuple(unique.values())[:MOST_NAMED]


def _group_lines(
    wrong: frozenset[str], ranking: Ranking, report: Report
) -> tuple[list[SourceLine], frozenset[str]]:
    """Return the lines that could explain most of these arrays, and which arrays those are."""
    trace = ranking.trace
    suspects = {s.event.site: s for s in ranking.suspects(wrong) if is_users(s.event.site.file)}
    first = next(iter(suspects.values()), None)
    repairs, in_loss = list[Repair](), None
    # An early update, or the first value that is not finite, needs no trial.
    if can_edit(trace) and not (first and first.rank < Rank.MISMATCHED):
        with suppress(OutOfTime):  # The ranking stands without the edits.
            repairs = _repairs(list(suspects.values()), wrong, ranking, report)
            in_loss = find_repair_of_loss(trace, wrong) if wrong == ranking.wrong else None

    lines = [_source(repair.line) for repair in repairs]
    lines += [_source(line) for line, suspect in suspects.items() if suspect.rank < Rank.CLEARED]
    if repairs:
        first = suspects.get(repairs[0].line)
    explained = first.fed if first and (repairs or not in_loss) else wrong
    if repairs:
        mended = "the gradient" if explained == ranking.wrong else "that"
        known = explain(first, trace) if first else "This line picks entries, or sets a size."
        reason = f"{known} With `{repairs[0].text}` in its place, {mended} comes out right."
        lines[0] = lines[0]._replace(reason=reason)
    elif first and lines:
        doubt = "The evidence is weak. " if first.rank > Rank.MISMATCHED else ""
        lines[0] = lines[0]._replace(reason=doubt + explain(first, trace))
    if in_loss:
        reason = f"The slip may be in the loss: with `{in_loss.text}` here, the two agree."
        lines.insert(1 if repairs else 0, _source(in_loss.line, reason))
    return lines, explained


def _repairs(
    suspects: list[Suspect], wrong: frozenset[str], ranking: Ranking, report: Report
) -> list[Repair]:
    """Return a repair for each line that has one, the likeliest first."""
    trace, repairs = ranking.trace, []
    idle = [s.event.site for s in suspects[:MOST_LINES] if trace.changes_nothing(s.event)]
    for suspect in suspects[:MOST_LINES]:
        if repair := find_repair(trace, report, suspect.event.site, suspect.fed):
            repairs.append(repair)
            is_first_mismatch = suspect is suspects[0] and suspect.rank == Rank.MISMATCHED
            if is_first_mismatch and not repair.growth and not idle:
                break  # No other line could have a better case.
    if not repairs:
        lines = ranking.index_lines()[:MOST_INDEX_LINES]
        repairs = [repair for line in lines if (repair := find_repair(trace, report, line, wrong))]
    fed = {suspect.event.site: suspect.fed for suspect in suspects}
    mended = max((len(fed.get(repair.line, wrong)) for repair in repairs), default=0)
    further = [suspect for suspect in suspects[MOST_LINES:] if len(suspect.fed) > mended]
    for suspect in further[:MOST_FURTHER]:
        if repair := find_repair(trace, report, suspect.event.site, suspect.fed):
            repairs.append(repair)
            break

    def likelihood(repair: Repair) -> tuple[int, ...]:
        line = repair.line
        arrays = len(fed.get(line, wrong))
        return -arrays, line not in idle, line.only_passes_on, -repair.truth, repair.growth

    return sorted(repairs, key=likelihood)


def _source(site: Site, reason: str = "") -> SourceLine:
    return SourceLine(site.file, site.line, linecache.getline(site.file, site.line).strip(), reason)
