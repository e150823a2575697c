"""A report as plain ASCII text, for terminals and notebooks."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..errors import printable
from ..text import columns, listed, sentences
from .values import ArrayReport, SourceLine, Training, Verdict

WIDTH = 80


class Wording(NamedTuple):
    headlines: dict[Verdict, str]
    claimed: str
    measured: str


VERDICTS: tuple[Verdict, ...] = ("right", "wrong", "inconclusive")
GRADIENT = Wording({v: f"The gradient is {v}." for v in VERDICTS}, "claimed", "measured")


def whole(
    wording: Wording,
    verdict: Verdict,
    arrays: Sequence[ArrayReport],
    hints: Sequence[str],
    lines: Sequence[SourceLine],
) -> str:
    notes = [*sentences({array.name: array.reason for array in arrays}), *hints]
    parts = (
        wording.headlines[verdict],
        _table(wording, arrays),
        "\n".join(map(wrapped, notes)),
        "\n".join(_suspects(lines)),
    )
    return "\n\n".join(part for part in parts if part)


def opening(training: Training) -> str:
    """Say what was found in a training program."""
    place = f"The loop at {_place(training.file, training.line)}" if training.line else "Each call"
    constants = [f"{name} {value:.4g}" for name, value in training.constants.items()]
    details = [*constants, *training.extras]
    rule = f"{training.rule} at rate {training.rate:.3g}"
    if details:
        rule += f" with {listed(details)}"
    return f"{place} trains {listed(training.parameters)} by {rule}, on {training.loss}."


def _place(file: str, line: int) -> str:
    return f"line {line} of {'its notebook cell' if 'ipykernel_' in file else file}"


def wrapped(note: str, indent: str = "") -> str:
    return textwrap.fill(printable(note), WIDTH, initial_indent=indent, subsequent_indent="  ")


def _suspects(lines: Sequence[SourceLine]) -> Iterator[str]:
    for n, line in enumerate(lines):
        yield printable(f"{'Or' if n else 'Look'} at {_place(line.file, line.number)}:")
        yield f"    {printable(line.text)}"
        if line.reason:
            yield wrapped(line.reason, "  ")


def _table(wording: Wording, arrays: Sequence[ArrayReport]) -> str:
    rows = [["array", "shape", "verdict", "detects", "worst at", *wording[1:], "+/-"]]
    wrong = sum(array.verdict == "wrong" for array in arrays)
    each = 3 if len(arrays) + 2 * wrong <= 9 else 1
    for array in arrays:
        shape = "x".join(map(str, array.shape)) or "scalar"
        head = [array.name, shape, array.verdict, _number(array.detectable, 1)]
        shown = array.worst[: each if array.verdict == "wrong" else 1]
        for at, claimed, measured, bar in shown:
            digits = 5
            while array.verdict == "wrong" and digits < 17:  # enough to tell them apart
                if f"{claimed:.{digits - 1}g}" != f"{measured:.{digits - 1}g}":
                    break
                digits += 1
            numbers = f"{claimed:.{digits}g}", _number(measured, digits), _number(bar, 1)
            rows.append([*head, str(list(at)), *numbers])
            head = [""] * 4
        if not shown:
            rows.append(head + ["-"] * 4)
    return columns(rows, "<<<><>>>")


def _number(value: float, digits: int) -> str:
    return f"{value:.{digits}g}" if math.isfinite(value) else "-"
