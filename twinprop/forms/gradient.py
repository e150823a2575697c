"""check_gradient: a loss and its gradient, as two functions or as one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from ..checker.budget import Budget
from ..checker.check import Options
from ..checker.problem import Arrays, Problem
from ..errors import InputError
from ..report.report import Report
from ..report.values import Cause
from ..text import listed
from . import state, tree
from .arrays import as_array
from .containers import Form
from .readings import Reading, best, conclude, read, sharing_memory
from .signatures import Function, required, spread, takes


def check_gradient(
    loss: Function,
    grad: Any,
    params: Any = None,
    args: Any = (),
    *,
    every_entry: bool = False,
    tolerance: float | None = None,
    seconds: float | None = None,
) -> Report:
    """Judge `grad(params, *args)` against finite differences of `loss(params, *args)`.

    `check_gradient(both, params)` takes one function that returns (loss, gradient). `params` is
    an array, or any nesting of lists, tuples, dicts and dataclasses. The functions receive that
    form, and the gradient comes in it. `tolerance` is the relative gap to accept, `seconds` is a
    budget, and `every_entry` measures each entry on its own instead of along directions.
    """
    if params is None:
        grad, params = loss, grad
    if not (callable(loss) and (callable(grad) or grad is True)) or callable(params):
        raise InputError("call check_gradient(loss, grad, params) or check_gradient(both, params)")
    options, is_one = Options(every_entry, tolerance), grad is True or grad == loss
    call_loss = calling(loss, params, args)
    call_grad = call_loss if is_one else calling(grad, params, args)

    def pose(form: Form) -> Problem:
        return pose_gradient(
            form, call_loss, None if is_one else call_grad, keeping(form, loss, grad)
        )

    models = (owner for owner in state.owners(loss, grad) if state.holds_floats(owner))
    with Budget(seconds) as budget, state.undoing(state.snapshot(models)):
        constants = _settings(params, call_loss, call_grad, budget)
        reading = read_params(form := Form(params, "params", constants), pose, options, budget)
        if form.is_order_guessed:
            reason = "seems to come in another place: return the gradients under their names"
            swapped = {n: a for n, a in reading.report.arrays.items() if a.cause == Cause.SWAPPED}
            reading = reading.doubting(dict.fromkeys(swapped, reason))
        if form.is_reversed:
            reading = reading.noting("The gradients were read last to first, as their shapes say.")
        if constants:
            reading = reading.noting(f"Held constant, having no gradient: {listed(constants)}.")
        return conclude(reading, budget)


def assert_gradient(
    loss: Function, grad: Any, params: Any = None, *args: Any, **options: Any
) -> Report:
    """Like check_gradient, but raise AssertionError with the report unless it says "right"."""
    __tracebackhide__ = True  # pytest then shows the caller's line
    return check_gradient(loss, grad, params, *args, **options).require()


def calling(function: Function, params: Any, args: Any, *more: Any) -> Callable[[Any], Any]:
    """Bind the data, and spread the parameters if the function takes them one by one."""
    data = (*args, *more) if isinstance(args, tuple) else (args, *more)
    code = getattr(function, "__code__", None)
    if isinstance(params, Mapping | list | tuple) and code and code.co_argcount > 1 + len(data):
        names = required(function)
        if len(names) == len(params) + len(data) > 1 + len(data):
            return lambda p: function(*spread(p, names), *data)
    if takes(function, len(data)) and not takes(function, 1 + len(data)):
        return lambda p: function(*data)  # it reads its model's own arrays
    return lambda p: function(p, *data)


def keeping(form: Form, *functions: Any) -> Callable[[], Any]:
    """Return a guard for the caller's arrays and random generators."""

    @contextmanager
    def keep_state() -> Iterator[None]:
        with form.kept(), state.undoing(state.generators(*functions)):
            yield

    return keep_state


def read_params(
    form: Form, pose: Callable[[Form], Problem], options: Options, budget: Budget
) -> Reading:
    """Examine the problem that `pose` makes, in each way that the parameters may be meant."""
    if not any(array.size for array in form.point.values()):
        raise InputError(f"{form.root} holds no numbers to check")

    def readings() -> Iterator[Reading]:
        first = _read_lists(form, pose, options, budget)
        if first.is_unread:  # it may read the caller's own arrays, as a method does
            form.in_place = form.movable()
            first = read(pose(form), options, budget)
            if not first.is_unread and (fixed := sorted(form.point.keys() - form.in_place)):
                raise InputError(
                    f"loss ignores its argument, and {fixed[0]} cannot be moved in place: "
                    "make it a writable array, or compute the loss from the argument"
                )
        yield first
        own = {name: form.leaves[name] for name in sorted(form.movable())}
        for problem in sharing_memory(first.problem, own):
            yield read(problem, options, budget).noting(
                "Arrays that share memory were moved together."
            )

    return best(readings())


def _read_lists(
    form: Form, pose: Callable[[Form], Problem], options: Options, budget: Budget
) -> Reading:
    """Pass lists of numbers as lists. SciPy turns them into arrays, so some code needs that."""
    lists = [name for name in form.point if tree.is_table(form.leaves[name])]
    if not lists:
        return read(pose(form), options, budget)
    readings, errors = [], []
    for kinds in (form.kinds, form.kinds | dict.fromkeys(lists, np.asarray)):
        try:
            form.kinds = kinds
            readings.append(read(pose(form), options, budget))
        except (TypeError, AttributeError, ValueError) as error:
            errors.append(error)
        else:
            if all(array.cause != Cause.SHAPE for array in readings[-1].report.arrays.values()):
                return readings[-1]
    if not readings:
        raise errors[0]
    return readings[-1]


def _settings(params: Any, loss: Function, grad: Function, budget: Budget) -> list[str]:
    """Name the plain numbers among the parameters that are settings: they are given no gradient."""
    if all(isinstance(part, np.ndarray) for part in (tree.fields(params) or {}).values()):
        return []
    numbers = {n: v for n, v in tree.leaves(params, "params").items() if type(v) in (int, float)}
    if not numbers:
        return []
    form = Form(params, "params", numbers)
    with keeping(form, loss, grad)():
        for function in dict.fromkeys([loss, grad]):
            budget.calls += 1
            result = function(form.build({name: a.copy() for name, a in form.point.items()}))
    for candidate in _gradients(result):
        with suppress(InputError):
            found = form.match(candidate, "grad")
            # A dataclass of gradients has the same settings as that of the parameters.
            kept = [
                n
                for n, v in numbers.items()
                if v and found.get(n) is v and (type(v) is int or is_dataclass(params))
            ]
            names = [n for n in numbers if found.get(n) is None or n in kept]
            return names if len(names) < len(form.point) + len(numbers) else []
    return []


def pose_gradient(
    form: Form,
    loss: Callable[[Any], Any],
    grad: Callable[[Any], Any] | None,
    keep: Any = nullcontext,
) -> Problem:
    """Without `grad`, the gradient is what `loss` returns beside its value."""
    last: Any = None

    def value(arrays: Arrays) -> Any:
        nonlocal last
        last = loss(form.build(arrays))
        return read_loss(last)

    def gradient(arrays: Arrays) -> Arrays:
        return _read_gradient(form, grad(form.build(arrays)) if grad else last, paired=not grad)

    return Problem(form.point, value, gradient, int(grad is not None), keep)


def read_loss(result: Any) -> Any:
    """Return the one number that a loss gave, perhaps beside its gradient or a cache."""
    if isinstance(result, float | np.floating):
        return result
    is_several = isinstance(result, tuple) or (
        isinstance(result, list) and not tree.is_table(result)
    )
    if is_several and len(result) > 1:
        result = result[next(_numbers(result), 0)]
    array = as_array(result)
    if array is None or array.dtype.kind not in "fiu":
        kind = getattr(result, "dtype", type(result).__name__)
        raise InputError(f"loss returned {kind}: it must return one real number")
    if array.size != 1:
        raise InputError(
            f"loss returned an array of shape {array.shape}: sum or average it to a scalar, "
            "or use check_layer or check_jacobian"
        )
    return array.flat[0]


def _numbers(result: Sequence[Any]) -> Iterator[int]:
    """Yield the places of the single numbers, any of which may be the loss: the ends first."""
    for n in (0, len(result) - 1, *range(1, len(result) - 1)):
        array = None if isinstance(result[n], list | tuple) else as_array(result[n])
        if array is not None and array.size == 1:
            yield n


def _gradients(result: Any, paired: bool = False) -> Iterator[Any]:
    """Yield where in a result the gradient may be: it may come with the loss, and more."""
    if not paired:
        yield result
    is_several = isinstance(result, tuple | list) and len(result) > 1
    if is_several and (paired or not tree.is_table(result)):
        for rest in ([*result[:n], *result[n + 1 :]] for n in _numbers(result)):
            yield from (rest[0], *(rest[:n] for n in range(len(rest), 1, -1)), *rest[1:])
        if not paired and isinstance(result, tuple):  # beside a cache
            yield from (part for part in result if tree.fields(part))


def _read_gradient(form: Form, result: Any, paired: bool) -> Arrays:
    found, errors = [], []
    for candidate in _gradients(result, paired):
        try:
            found.append(form.read(candidate, "grad"))
        except InputError as error:
            errors.append(error)
        else:
            if form.fits(found[-1]):
                return found[-1]
    for candidate in _gradients(result, paired):  # a backward loop appends the last layer first
        if isinstance(candidate, list) and not tree.is_table(candidate):
            with suppress(InputError):
                if form.fits(backwards := form.read(candidate[::-1], "grad")):
                    form.is_reversed = True
                    return backwards
    if found:
        return found[0]
    errors.append(InputError("there is no grad, so the one function must return (loss, gradient)"))
    raise errors[0]
