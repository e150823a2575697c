"""time_twins: validate each twin at each size, and then time them in turns."""

import math
import numbers
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from ..checker.options import Options
from ..equivalence.check import counted
from ..equivalence.comparator import Twins, raised
from ..equivalence.pairs import Arguments
from ..equivalence.stopwatch import Stopwatch
from ..errors import InputError, printable
from ..forms.calling import as_tuple
from ..forms.guard import Guard
from ..objects.signatures import Function
from ..report.report import Report
from .report import Cell, Timings, order_of_growth

CALLS = 6  # A slow twin is called about this often at one size, besides two for each rival.


def time_twins(
    twins: Mapping[str, Function] | Iterable[Function],
    make: Callable[[Any], object],
    sizes: Iterable[float],
    *,
    tolerance: float | None = None,
    seconds: float | None = 60.0,
) -> Timings:
    """Time each twin on the arguments `make(size)`, at each size where it agrees with the first.

    A twin that would not fit into `seconds` is dropped from the larger sizes.
    """
    named, ordered = _named(twins), _ordered(sizes)
    guard = Guard(named, make, options=Options(tolerance=tolerance, seconds=seconds))
    race = Race(named, make, ordered, guard)
    guard.run(race.run)  # When the time is up, what has been measured stays.
    return Timings(ordered, {name: tuple(cells) for name, cells in race.cells.items()})


class Race:
    def __init__(
        self,
        twins: dict[str, Function],
        make: Callable[[Any], object],
        sizes: tuple[float, ...],
        guard: Guard,
    ) -> None:
        self.twins, self.sizes, self.guard = twins, sizes, guard
        self.counted = {name: counted(twin, guard) for name, twin in twins.items()}
        self.make = guard.counted(make)
        self.cells = {name: [Cell("slow")] * len(sizes) for name in twins}
        self.deadline = time.monotonic() + (guard.options.seconds or math.inf)

    def run(self) -> Report:
        running = list(self.twins)
        for n, size in enumerate(self.sizes):
            self.guard.budget.stage, self.guard.budget.done = f"size {size}", n / len(self.sizes)
            running = self._affordable(running, n)
            # If the first twin was dropped, only one that has always agreed may take its place.
            trusted = [
                name for name in running if all(c.status == "timed" for c in self.cells[name][:n])
            ]
            if not trusted:
                break
            self._at(n, trusted[0], running)
        return Report({})

    def _affordable(self, running: list[str], n: int) -> list[str]:
        """Drop the slowest until this size would take at most half of the time that is left."""
        costs = {name: CALLS * self._expected(name, n) for name in running}
        while costs:
            as_reference = 2 * (len(costs) - 1) * self._expected(next(iter(costs)), n)
            if sum(costs.values()) + as_reference <= (self.deadline - time.monotonic()) / 2:
                break
            del costs[max(costs, key=costs.__getitem__)]
        return list(costs)

    def _expected(self, name: str, n: int) -> float:
        cells = zip(self.sizes, self.cells[name][:n], strict=False)
        known = {size: cell.seconds for size, cell in cells if cell.seconds}
        if not known:
            return 0.0
        order = max(order_of_growth(dict(list(known.items())[-2:])) or 1.0, 1.0)
        return float(known[max(known)] * (self.sizes[n] / max(known)) ** order)

    def _at(self, n: int, reference: str, running: list[str]) -> None:
        arguments = Arguments(as_tuple(self.make(self.sizes[n])))
        watches, checks = {}, {}
        for name in running:
            self.guard.budget.spend()
            try:
                watches[name] = Stopwatch(self.twins[name], arguments)
            except MemoryError:
                self.cells[name][n] = Cell("no memory")
            except Exception as error:
                if name == reference:
                    raise
                failure = Report({"result": raised(name, error)})
                self.cells[name][n] = Cell("wrong", against=reference, check=failure)
        rivals = [name for name in watches if name != reference and reference in watches]
        for name in rivals:
            functions = self.counted[reference], self.counted[name]
            twins = Twins(*functions, self.guard.options.tolerance or 0.0, (reference, name))
            checks[name] = twins.compare(arguments)
            if checks[name].verdict == "wrong":
                self.cells[name][n] = Cell("wrong", against=reference, check=checks[name])
                del watches[name]

        # Taking turns spreads any other load on the machine over all of them alike.
        while waiting := [name for name, watch in watches.items() if not watch.is_done()]:
            for name in waiting:
                self.guard.budget.spend()
                watches[name].lap()
                cell = Cell("timed", tuple(watches[name].times), watches[name].first_call)
                if name in checks:
                    cell = replace(cell, against=reference, check=checks[name])
                self.cells[name][n] = cell


def _named(twins: Mapping[str, Function] | Iterable[Function]) -> dict[str, Function]:
    if isinstance(twins, Mapping):
        pairs = list(twins.items())
    elif isinstance(twins, Iterable):
        pairs = [(getattr(twin, "__name__", type(twin).__name__), twin) for twin in twins]
    else:
        pairs = []
    named = {printable(name): twin for name, twin in pairs}
    if not named or len(named) < len(pairs):
        raise InputError('twins need a name each, as in {"loops": f, "matrices": g}')
    return named


def _ordered(sizes: Iterable[float]) -> tuple[float, ...]:
    given = list(sizes) if isinstance(sizes, Iterable) else []
    if not given or not all(isinstance(s, numbers.Real) and 0 < float(s) < math.inf for s in given):
        raise InputError("sizes must be positive numbers, as in [10, 100, 1000]")
    return tuple(sorted({int(s) if s == int(s) else float(s) for s in given}))
