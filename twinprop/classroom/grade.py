"""What a grader is asked, and what it answers."""

import traceback
from collections.abc import Iterable
from dataclasses import dataclass, field
from linecache import getline
from typing import Any, NamedTuple

from ..objects.origin import is_users
from ..report.report import Report
from ..report.text import GRADIENT, VERDICTS
from ..report.values import ArrayReport, Cause, SourceLine, Verdict

SUBMISSION = GRADIENT._replace(headlines={v: f"The submission is {v}." for v in VERDICTS})


class Settings(NamedTuple):
    """The options of check_network."""

    network: str
    widths: tuple[int, ...] | None
    batched: bool
    examples: int | None
    tolerance: float | None
    seconds: float | None


@dataclass(frozen=True, repr=False)
class Grade(Report):
    functions: dict[str, Verdict] = field(default_factory=dict)  # each one that was tested

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"functions": self.functions}


def ungraded(
    verdict: Verdict, cause: Cause | None, reason: str, lines: tuple[SourceLine, ...] = ()
) -> Grade:
    """Report on a file that failed as a whole."""
    array = ArrayReport("The file", (), verdict, cause, reason)
    return Grade({array.name: array}, lines=lines, wording=SUBMISSION)


def line_of(error: BaseException) -> tuple[SourceLine, ...]:
    """Return the submission's own line that was running, if there is one."""
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        return own_line([(error.filename, error.lineno)])
    frames = reversed(traceback.extract_tb(error.__traceback__))
    return own_line((frame.filename, frame.lineno or 0) for frame in frames)


def own_line(places: Iterable[tuple[str, int]]) -> tuple[SourceLine, ...]:
    for file, number in places:
        if is_users(file) and (text := getline(file, number).strip()):
            return (SourceLine(file, number, text),)
    return ()
