"""The result of every check."""

import json
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ..files import PathName
from . import text
from .values import ArrayReport, Sketch, SourceLine, Training, Verdict, overall
lazy from ..figures import Figure
lazy from .plots import plot_arrays


@dataclass(frozen=True, repr=False)
class Report:
    """The verdict on a whole gradient, or on twins. It is true only when that is "right"."""

    arrays: dict[str, ArrayReport]
    hints: tuple[str, ...] = ()
    lines: tuple[SourceLine, ...] = ()  # the suspects, best first
    calls: int = 0  # of the user's functions
    seconds: tuple[float, ...] = ()  # for one call of each twin
    case: Any = None  # the smallest failure, where cases were drawn
    wording: text.Wording = text.GRADIENT
    sketch: Callable[[str], Sketch] | None = field(default=None, compare=False)
    training: Training | None = None  # what check_training found

    @property
    def verdict(self) -> Verdict:
        return overall(array.verdict for array in self.arrays.values())

    def __bool__(self) -> bool:
        return self.verdict == "right"

    def require(self) -> Self:
        """Raise AssertionError with the whole report, unless it says "right"."""
        __tracebackhide__ = True  # pytest then shows the caller's line
        if not self:
            raise AssertionError(self)
        return self

    def named(self, verdict: Verdict) -> list[str]:
        """The names of the arrays with this verdict."""
        return [name for name, array in self.arrays.items() if array.verdict == verdict]

    def noting(self, *hints: str) -> Self:
        return replace(self, hints=(*self.hints, *hints))

    def __str__(self) -> str:
        arrays = list(self.arrays.values())
        body = text.whole(self.wording, self.verdict, arrays, self.hints, self.lines)
        return f"{text.wrapped(text.opening(self.training))}\n\n{body}" if self.training else body

    def __repr__(self) -> str:
        """One line, short enough for pytest to show after a bare assert."""
        culprits = [self.arrays[name] for name in self.named(self.verdict) if not self]
        first = "".join(f" {array.name} {array.reason}" for array in culprits[:1])
        summary = textwrap.shorten(self.wording.headlines[self.verdict] + first, 200)
        return f"<{summary} (print it for more)>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Notebooks show the whole report."""
        printer.text(str(self))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"sketch": None}  # it holds the user's functions

    def to_dict(self) -> dict[str, Any]:
        """Return plain data, with None for a number that is not finite."""
        data: dict[str, Any] = {
            "verdict": self.verdict,
            "arrays": {name: array.to_dict() for name, array in self.arrays.items()},
            "hints": list(self.hints),
            "lines": [line._asdict() for line in self.lines],
            "calls": self.calls,
        }
        if self.seconds:
            data["seconds"] = list(self.seconds)
        if self.training:
            data["training"] = {"summary": text.opening(self.training), **self.training._asdict()}
        return data

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    def plot(self, path: PathName | None = None) -> Figure:
        """Draw error against step size, and where the error lies. Needs the plot extra."""

        title = self.wording.headlines[self.verdict]
        return plot_arrays(title, list(self.arrays.values()), self.sketch, path)
