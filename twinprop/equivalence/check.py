"""check_twins: do two implementations compute the same thing, and what does each cost?"""

import copy
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..checker.budget import OutOfTime
from ..checker.options import Options
from ..errors import InputError, printable
from ..forms.guard import Guard
from ..objects.signatures import Function
from ..report.report import Report
from ..report.text import Wording
from ..report.values import ArrayReport, Cause
from .comparator import Twins
from .shrink import smaller_sizes, smallest_failure

WORDING = Wording(
    {
        "right": "The twins agree.",
        "wrong": "The twins differ.",
        "inconclusive": "The comparison is inconclusive.",
    },
    "first",
    "second",
)
CASES = 40
TIMING = 0.05  # seconds for which each twin is repeated


@dataclass(frozen=True)
class Drawn:
    """Random arrays of given shapes. Its repr is enough to make them again."""

    shapes: tuple[str, ...]
    sizes: dict[str, int]
    seed: int = 0
    positive: bool = False

    def arguments(self) -> tuple[object, ...]:
        rng = np.random.default_rng(self.seed)
        shapes = [[self.sizes.get(axis) or int(axis) for axis in s.split()] for s in self.shapes]
        draws = (
            rng.uniform(0.05, 0.95, s) if self.positive else rng.normal(size=s) for s in shapes
        )
        return tuple(draw if draw.ndim else float(draw) for draw in draws)


def check_twins(
    first: Function,
    second: Function,
    *args: object,
    shapes: Sequence[str] | str | None = None,
    tolerance: float | None = None,
    seconds: float | None = None,
) -> Report:
    """Compare `first(*args)` with `second(*args)`, allowing for the rounding measured in them.

    `shapes=("n i", "i j")` draws arrays of many sizes, passes them before `args`, and shrinks a
    failure to `report.case`. `tolerance` accepts a further gap, as a share of an array's largest
    entry. `report.seconds` has the time of one call of each.
    """
    guard = Guard(first, second, args, options=Options(tolerance=tolerance, seconds=seconds))
    twins = Twins(guard.counted(first), guard.counted(second), tolerance or 0.0)

    def check() -> Report:
        if shapes is None:
            report, given = Report(twins.compare(args)), args
        else:
            report, given = _search(
                twins, (shapes,) if isinstance(shapes, str) else tuple(shapes), args
            )
        with suppress(OutOfTime):
            if all(array.cause != Cause.RAISES for array in report.arrays.values()):
                times = tuple(
                    time_of(function, given, guard.budget.spend) for function in (first, second)
                )
                return replace(report, seconds=times).noting(_ratio(*times))
        return report

    return replace(guard.run(check), wording=WORDING)


def time_of(
    function: Function,
    args: Sequence[object] = (),
    before_call: Callable[[], object] = lambda: None,
) -> float:
    """Return the best time of a function that has already been called once."""
    times: list[float] = []
    start = time.perf_counter()
    while len(times) < 1000 and time.perf_counter() - start < TIMING:
        before_call()
        given, begun = copy.deepcopy(args), time.perf_counter()
        with np.errstate(all="ignore"):
            result = function(*given)
        getattr(result, "block_until_ready", int)()  # It may still be computing.
        times.append(time.perf_counter() - begun)
    return max(min(times), 1e-9)


def _ratio(first: float, second: float) -> str:
    def shown(seconds: float) -> str:
        unit, size = next(
            (u, s) for u, s in (("s", 1), ("ms", 1e-3), ("us", 1e-6), ("ns", 1e-9)) if seconds >= s
        )
        return f"{seconds / size:.3g} {unit}"

    times = max(first / second, second / first)
    ratio = f"{times:,.0f}" if times >= 10 else f"{times:.1f}"
    faster = "second" if second < first else "first"
    each = f"The first takes {shown(first)} and the second {shown(second)}"
    return f"{each}: the {faster} is {ratio} times as fast."


def _search(
    twins: Twins, shapes: tuple[str, ...], args: tuple[object, ...]
) -> tuple[Report, tuple[object, ...]]:
    """Return the report on the smallest failure or else on a large case, with its arguments."""
    axes = list(
        dict.fromkeys(axis for shape in shapes for axis in shape.split() if not axis.isdigit())
    )
    if bad := [axis for axis in axes if not axis.isidentifier()]:
        raise InputError(f"shapes are names or numbers between spaces, as in 'n i', not {bad[0]!r}")
    judged: list[tuple[Drawn, Report]] = []

    def failure(case: Drawn) -> dict[str, ArrayReport] | None:
        given = (*case.arguments(), *args)
        try:
            report = Report(twins.compare(given))
        except Exception:
            errors = [_error(twins, function, given) for function in twins[:2]]
            if all(errors):  # The case lies outside the domain of both.
                return None
            which = "first" if errors[0] else "second"
            reason = f"is missing: the {which} raises {errors[0] or errors[1]}"
            report = Report({"result": ArrayReport("result", (), "wrong", Cause.RAISES, reason)})
        judged.append((case, report))
        return report.arrays if report.verdict == "wrong" else None

    def cases() -> Iterator[Drawn]:
        rng = np.random.default_rng(0)
        for n in range(CASES):  # Every fourth case is larger, for blocks and tiles.
            sizes = (
                rng.integers(1, 8, len(axes))
                if n % 4
                else rng.integers(8, 8 + 400 ** (1 / max(len(axes), 2)), len(axes))
            )
            yield Drawn(
                shapes, dict(zip(axes, sizes.tolist(), strict=True)), n, positive=n % 3 == 2
            )

    def simpler(case: Drawn) -> Iterator[Drawn]:
        for sizes in smaller_sizes(tuple(case.sizes.values())):
            yield replace(case, sizes=dict(zip(axes, sizes, strict=True)))

    if found := smallest_failure(cases(), failure, simpler):
        case, arrays = found
        sizes = ", ".join(f"{axis} = {size}" for axis, size in case.sizes.items())
        hint = f"The smallest failure has {sizes or 'these shapes'}: see report.case.arguments()."
        return Report(arrays, (hint,), case=case), (*case.arguments(), *args)
    if not judged:
        twins.compare((*next(cases()).arguments(), *args))  # This raises the exception.
    agreed = [pair for pair in judged if pair[1]]
    case, report = max(agreed or judged, key=lambda pair: np.prod([*pair[0].sizes.values()]))
    hint = f"They agree on {len(agreed)} of {CASES} drawn cases, and differ on none."
    return report.noting(hint), (*case.arguments(), *args)


def _error(twins: Twins, function: Function, args: tuple[object, ...]) -> str | None:
    """Say how a function fails, if it does. Where math.log raises, np.log gives NaN."""
    try:
        with np.errstate(divide="raise", invalid="raise"):
            twins.call(function, args)
    except Exception as error:
        return printable(f"{type(error).__name__}: {error}")
    return None
