"""What a check found, as data, text and JSON."""

import json
import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from ..text import columns, sentences
from .problem import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Verdict = Literal["right", "wrong", "inconclusive"]
WIDTH = 80


class Finding(NamedTuple):
    cause: str | None
    reason: str  # completes a sentence that begins with the array's name


class Entry(NamedTuple):
    """One derivative, as claimed and as measured."""

    at: tuple[int, ...]
    claimed: float
    measured: float
    error_bar: float


def position(flat: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Turn an index into the flattened array into one that the user can type."""
    return tuple(map(int, np.unravel_index(flat, shape)))


@dataclass(frozen=True)
class ArrayReport:
    """The verdict on one array's gradient."""

    name: str
    shape: tuple[int, ...]
    verdict: Verdict
    cause: str | None = None
    reason: str = ""
    detectable: float = math.inf  # an error this large in any one entry would have been caught
    worst: tuple[Entry, ...] = ()
    curve: Array | None = field(default=None, repr=False, compare=False)  # steps, errors
    error_map: Array | None = field(default=None, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        return {
            "shape": list(self.shape),
            "verdict": self.verdict,
            "cause": self.cause,
            "reason": self.reason and f"{self.name} {self.reason}",
            "detectable": _finite(self.detectable),
            "worst": [
                dict(zip(Entry._fields, [list(at), *map(_finite, numbers)], strict=True))
                for at, *numbers in self.worst
            ],
        }


def overall(verdicts: Sequence[Verdict]) -> Verdict:
    """One wrong part makes the whole wrong, and the whole is right only if every part is."""
    if "wrong" in verdicts:
        return "wrong"
    return "right" if set(verdicts) == {"right"} else "inconclusive"


@dataclass(frozen=True, repr=False)
class Report:
    """The verdict on a whole gradient. It is true only when that is "right"."""

    arrays: dict[str, ArrayReport]
    hints: tuple[str, ...] = ()

    @property
    def verdict(self) -> Verdict:
        return overall([array.verdict for array in self.arrays.values()])

    def __bool__(self) -> bool:
        return self.verdict == "right"

    def __repr__(self) -> str:
        notes = sentences({name: array.reason for name, array in self.arrays.items()})
        notes = [textwrap.fill(n, WIDTH, subsequent_indent="  ") for n in (*notes, *self.hints)]
        parts = f"The gradient is {self.verdict}.", self._table(), "\n".join(notes)
        return "\n\n".join(part for part in parts if part)

    def to_dict(self) -> dict[str, Any]:
        """Return plain data, with None for a number that is not finite."""
        return {
            "verdict": self.verdict,
            "arrays": {name: array.to_dict() for name, array in self.arrays.items()},
            "hints": list(self.hints),
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    def plot(self, path: str | PathLike[str] | None = None) -> "Figure":
        """Draw error against step size, and where the error lies. Needs the plot extra."""
        from ..plots import plot_report

        return plot_report(self, path)

    def _table(self) -> str:
        rows = [["array", "shape", "verdict", "detects", "worst at", "claimed", "measured", "+/-"]]
        wrong = sum(array.verdict == "wrong" for array in self.arrays.values())
        each = 3 if len(self.arrays) + 2 * wrong <= 12 else 1
        for array in self.arrays.values():
            shape = "x".join(map(str, array.shape)) or "scalar"
            head = [array.name, shape, array.verdict, _number(array.detectable, 1)]
            shown = array.worst[: each if array.verdict == "wrong" else 1]
            for at, claimed, measured, bar in shown:
                digits = (
                    5
                    if abs(claimed - measured) > 1e-4 * abs(measured) or array.verdict != "wrong"
                    else 9
                )
                numbers = f"{claimed:.{digits}g}", _number(measured, digits), _number(bar, 1)
                rows.append([*head, str(list(at)), *numbers])
                head = [""] * 4
            if not shown:
                rows.append(head + ["-"] * 4)
        return columns(rows, "<<<><>>>")


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _number(value: float, digits: int) -> str:
    return f"{value:.{digits}g}" if math.isfinite(value) else "-"
