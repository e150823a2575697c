"""check_twins: do two implementations compute the same thing, and what does each cost?"""

import functools
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..checker.budget import OutOfTime
from ..checker.options import Options
from ..errors import InputError
from ..forms.guard import Guard
from ..numerics import EPS
from ..objects import tree
from ..objects.arrays import as_array
from ..objects.signatures import Function
from ..report.report import Report
from ..report.values import Cause
from .comparator import WORDING, Twins, call, raised
from .drawn import Drawn, Space
from .pairs import Arguments
from .shrink import smallest_failure
from .stopwatch import duration, ratio, time_of


def check_twins(
    first: Function,
    second: Function,
    *args: object,
    shapes: Sequence[str] | str | None = None,
    tolerance: float | None = None,
    seconds: float | None = None,
    **kwargs: object,
) -> Report:
    """Compare `first(*args, **kwargs)` with `second`, allowing for the rounding measured in them.

    `shapes=("n i", "i j")` draws arrays of many sizes, passes them before `args`, and shrinks a
    failure to `report.case`. `tolerance` accepts a further gap, as a share of an array's largest
    entry. `report.seconds` has the time of one call of each.
    """
    options = Options(tolerance=tolerance, seconds=seconds)
    guard = Guard(first, second, args, kwargs, options=options)
    twins = Twins(counted(first, guard), counted(second, guard), tolerance or 0.0)

    def check() -> Report:
        given = Arguments(args, kwargs)
        if shapes is None:
            report = twins.compare(given)
        else:
            space = Space((shapes,) if isinstance(shapes, str) else tuple(shapes))
            report, given = _search(twins, space, given)
        with suppress(OutOfTime):
            if all(array.cause != Cause.RAISES for array in report.arrays.values()):
                times = tuple(time_of(f, given, guard.budget.spend) for f in (first, second))
                return replace(report, seconds=times).noting(_race(*times))
        return report

    return replace(guard.run(check), wording=WORDING)


def counted(function: Function, guard: Guard) -> Function:
    """Count a twin's calls, and keep the names of its parameters."""
    if not callable(function):
        raise InputError(f"a twin must be a function, not a {type(function).__name__}")
    return functools.update_wrapper(guard.counted(function), function, assigned=(), updated=())


def _race(first: float, second: float) -> str:
    each = f"The first takes {duration(first)} and the second {duration(second)}"
    faster = "second" if second < first else "first"
    return f"{each}: the {faster} is {ratio(max(first / second, second / first))} times as fast."


def _search(twins: Twins, space: Space, rest: Arguments) -> tuple[Report, Arguments]:
    """Return the report on the smallest failure or else on a large case, with its arguments."""
    judged: list[tuple[Drawn, Report]] = []

    def given(case: Drawn, factor: float = 1) -> Arguments:
        return Arguments((*case.arguments(factor), *rest.args), rest.kwargs)

    def failure(case: Drawn) -> Report | None:
        # The first twin is the reference, so it decides which unusual values are meant. Close to
        # where it overflows it has few digits left. Ties are small, so a huge result is a pole.
        limit = EPS**-0.5 if case.values == "ties" else math.inf
        factors = {"usual": (), "ties": (1,)}.get(case.values, (1, 2))
        if not all(_is_defined(twins.first, given(case, factor), limit) for factor in factors):
            return None
        try:
            report = twins._replace(unit=0 if case.values == "usual" else 1).compare(given(case))
        except Exception as error:
            errors = [_error(function, given(case)) for function in (twins.first, twins.second)]
            if all(errors):  # The case lies outside the domain of both.
                return None
            label = twins.labels[0] if errors[0] else twins.labels[1]
            report = Report({"result": raised(label, errors[0] or errors[1] or error)})
        judged.append((case, report))
        return report if report.verdict == "wrong" else None

    cases = list(space.cases())
    if found := smallest_failure(cases, failure, space.simpler):
        case, report = found
        sizes = ", ".join(f"{axis} = {size}" for axis, size in case.sizes.items()) or "these shapes"
        values = {"usual": "", "ties": ", with ties and zeros"}.get(
            case.values, ", with large values"
        )
        hint = f"The smallest failure has {sizes}{values}: see report.case.arguments()."
        return replace(report, case=case).noting(hint), given(case)
    usual = [(case, report) for case, report in judged if case.values == "usual"]
    if not usual:
        return twins.compare(given(cases[0])), given(cases[0])  # This raises the exception.
    case, report = max(usual, key=lambda pair: (bool(pair[1]), math.prod(pair[0].sizes.values())))
    agreed = sum(bool(report) for _, report in judged)
    hint = f"They agree on {agreed} of {len(cases)} drawn cases, and differ on none."
    return report.noting(hint), given(case)


def _is_defined(function: Function, arguments: Arguments, limit: float) -> bool:
    try:
        results = tree.leaves(call(function, arguments).result, "result").values()
    except Exception:
        return False
    return all(a is None or (np.abs(a) < limit).all() for a in map(as_array, results))


def _error(function: Function, arguments: Arguments) -> Exception | None:
    """Return how a function fails, if it does. Where math.log raises, np.log gives NaN."""
    try:
        with np.errstate(divide="raise", invalid="raise", over="raise"):
            call(function, arguments)
    except Exception as error:
        return error
    return None
