"""What time_twins found: the times, and what follows from them."""

import itertools
import json
import math
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from ..equivalence.comparator import WORDING
from ..equivalence.stopwatch import duration, ratio
from ..files import PathName
from ..report.report import Report
from ..report.text import WIDTH
from ..report.values import Verdict, overall
from ..text import columns, ended, listed
lazy from ..figures import Figure
lazy from .plot import plot_timings

FITTED = 3  # Overheads hide the order of growth at small sizes, so only the last few are fitted.
NOTABLE = 0.05  # seconds of compiling that are worth a mention


@dataclass(frozen=True)
class Cell:
    """One twin at one size."""

    status: Literal["timed", "wrong", "slow", "no memory"]
    laps: tuple[float, ...] = ()  # seconds for one call, as often as that was measured
    first_call: float | None = None  # This includes any compiling.
    against: str | None = None  # the twin that it was validated against
    check: Report | None = None

    @property
    def seconds(self) -> float | None:
        return float(np.median(self.laps)) if self.laps else None

    @property
    def quartiles(self) -> tuple[float, float] | None:
        if not self.laps:
            return None
        return float(np.quantile(self.laps, 0.25)), float(np.quantile(self.laps, 0.75))


class Crossing(NamedTuple):
    size: float  # estimated, between two sizes that were timed
    before: str
    after: str


@dataclass(frozen=True, repr=False)
class Timings:
    """It is true only if the twins agreed wherever they were compared."""

    sizes: tuple[float, ...]
    cells: dict[str, tuple[Cell, ...]]

    @property
    def verdict(self) -> Verdict:
        _, *rivals = self.cells.values()
        verdicts = [[c.check.verdict for c in cells if c.check is not None] for cells in rivals]
        return overall(map(overall, verdicts))

    @property
    def seconds(self) -> dict[str, list[float | None]]:
        """The median time of one call at each size. None where the twin was wrong or too slow."""
        return {name: [cell.seconds for cell in cells] for name, cells in self.cells.items()}

    @property
    def speedups(self) -> dict[str, list[float | None]]:
        """How many times as fast as the first twin each one is."""
        first = next(iter(self.seconds.values()))
        return {
            name: [a / b if a and b else None for a, b in zip(first, times, strict=True)]
            for name, times in self.seconds.items()
        }

    @property
    def orders(self) -> dict[str, float | None]:
        """The power of the size with which each twin's time grows."""
        return {
            name: order_of_growth(dict(list(self.timed(name).items())[-FITTED:]))
            for name in self.cells
        }

    @property
    def crossings(self) -> list[Crossing]:
        """Where the lead changes hands. A lead counts if the quartiles do not overlap."""
        leads = [(size, name) for n, size in enumerate(self.sizes) if (name := self._leader(n))]
        crossings = []
        for (low, before), (high, after) in itertools.pairwise(leads):
            old, new = self.timed(before), self.timed(after)
            if before != after and high in old and low in new:
                behind, ahead = math.log(new[low] / old[low]), math.log(old[high] / new[high])
                size = low * (high / low) ** (behind / (behind + ahead))
                crossings.append(Crossing(size, before, after))
        return crossings

    def timed(self, name: str) -> dict[float, float]:
        """Return one twin's times by size, where it has any."""
        return {
            s: c.seconds for s, c in zip(self.sizes, self.cells[name], strict=True) if c.seconds
        }

    def _leader(self, n: int) -> str | None:
        spans = sorted((q, name) for name, cells in self.cells.items() if (q := cells[n].quartiles))
        return spans[0][1] if len(spans) > 1 and spans[0][0][1] < spans[1][0][0] else None

    def __bool__(self) -> bool:
        return self.verdict == "right"

    def require(self) -> Self:
        """Raise AssertionError with the whole report, unless the twins agree."""
        __tracebackhide__ = True
        if not self:
            raise AssertionError(self)
        return self

    def __str__(self) -> str:
        speedups = self.speedups
        rows = [["size", *self.cells]]
        for n, size in enumerate(self.sizes):
            row = [f"{size:,}"]
            for place, (name, cells) in enumerate(self.cells.items()):
                row.append(_shown(cells[n], speedups[name][n] if place else None))
            rows.append(row)
        rows.append(["growth", *("-" if p is None else f"n^{p:.1f}" for p in self.orders.values())])
        notes = (textwrap.fill(note, WIDTH, subsequent_indent="  ") for note in self._notes())
        table = columns(rows, ">" + "<" * len(self.cells))
        return "\n\n".join([WORDING.headlines[self.verdict], table, "\n".join(notes)])

    __repr__ = __str__  # A notebook then shows the whole report.

    def _notes(self) -> Iterator[str]:
        first = next(iter(self.cells))
        yield f"Each cell has the median time, its spread, and the speed-up over {first}."
        for size, before, after in self.crossings:
            yield f"{after} takes the lead from {before} near size {float(f'{size:.2g}'):,.10g}."
        for name, cells in self.cells.items():
            at = dict(zip(self.sizes, cells, strict=True))
            for size, cell in at.items():
                if cell.check is not None and not cell.check:
                    array = cell.check.arrays[cell.check.named(cell.check.verdict)[0]]
                    fault = f"{name} is {array.verdict} at size {size:,}"
                    yield ended(f"{fault}: {array.name} {array.reason}")
                    break
            yield from dict.fromkeys(h for c in cells if c.check is not None for h in c.check.hints)
            # A slow call varies by more than NOTABLE, so the first must take twice as long too.
            starts = [(c.first_call, c.seconds) for c in cells if c.first_call and c.seconds]
            extra = max((once - usual for once, usual in starts if once > 2 * usual), default=0)
            if extra > NOTABLE:
                yield f"{name} took {duration(extra)} more on a first call, which is not counted."
        for n, size in enumerate(self.sizes):
            if self.cells[first][n].status != "timed":
                stand_ins = {c.against for cells in self.cells.values() for c in cells[n:]}
                if names := [name for name in self.cells if name in stand_ins]:
                    yield f"From size {size:,}, the others were held against {listed(names)}."
                break
        for n, size in enumerate(self.sizes):
            cells = tuple(cells[n] for cells in self.cells.values())
            if any(c.laps for c in cells) and all(c.check is None for c in cells):
                yield f"At size {size:,} there was no other twin to compare with."
        if any(cell.status == "slow" for cells in self.cells.values() for cell in cells):
            yield "What is marked slow did not fit into the time: raise seconds= for more."

    def to_dict(self) -> dict[str, Any]:
        speedups, orders = self.speedups, self.orders
        twins = {
            name: {
                "status": [cell.status for cell in cells],
                "seconds": [cell.seconds for cell in cells],
                "quartiles": [cell.quartiles for cell in cells],
                "first_call": [cell.first_call for cell in cells],
                "speedups": speedups[name],
                "order": orders[name],
                "against": [cell.against for cell in cells],
                "checks": [None if c.check is None else c.check.to_dict() for c in cells],
            }
            for name, cells in self.cells.items()
        }
        return {
            "verdict": self.verdict,
            "sizes": list(self.sizes),
            "twins": twins,
            "crossings": [crossing._asdict() for crossing in self.crossings],
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    def plot(self, path: PathName | None = None) -> Figure:
        """Draw the times and the speed-ups against size, on log axes. Needs the plot extra."""
        return plot_timings(self, path)


def order_of_growth(times: Mapping[float, float]) -> float | None:
    """Return the slope of log time against log size."""
    if len(times) < 2:
        return None
    return float(np.polyfit(np.log(list(times)), np.log(list(times.values())), 1)[0])


def _shown(cell: Cell, speedup: float | None) -> str:
    if not (cell.seconds and cell.quartiles):
        return cell.status
    low, high = cell.quartiles
    spread = f" +/-{(high - low) / 2 / cell.seconds:.0%}" if len(cell.laps) > 1 else ""
    return duration(cell.seconds) + spread + (f" {ratio(speedup)}x" if speedup else "")
