"""check_gradient: a loss and its gradient, as two functions or as one."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Any, NamedTuple

import numpy as np

from ..checker.options import Options
from ..checker.problem import Problem
from ..errors import InputError
from ..numerics import Arrays
from ..objects import tree
from ..objects.arrays import as_floats
from ..objects.signatures import Function
from ..report.report import Report
from ..report.values import Cause
from ..text import listed
from .calling import as_tuple, calling
from .conventions import SETTING, WEIGHT, is_called
from .guard import Guard
from .half import also_in_half
from .parameters import Form, known_names
from .points import also_livelier
from .readings import Reading, best, conclude, unchecked, without_gradient
from .results import GradientReader, gradient_places, read_loss
from .ties import read, sharing_memory

type Bound = Callable[[Any], object]  # a function of the parameters alone


def check_gradient(
    loss: Function,
    grad: object,
    params: object = None,
    args: object = (),
    *,
    constant: Collection[str] = (),
    every_entry: bool = False,
    tolerance: float | None = None,
    seconds: float | None = None,
) -> Report:
    """Judge `grad(params, *args)` against finite differences of `loss(params, *args)`.

    `check_gradient(both, params)` takes one function that returns (loss, gradient). `params` is
    an array, or any nesting of lists, tuples, dicts and dataclasses. The functions receive that
    form, and the gradient comes in it. `constant` names the parts that are meant to have none.
    `tolerance` is the relative gap to accept, `seconds` is a budget, and `every_entry` measures
    each entry on its own instead of along directions.
    """
    if params is None:
        grad, params = loss, grad
    grad = loss if grad is True else grad
    if not (callable(loss) and callable(grad)) or (callable(params) and not tree.contents(params)):
        raise InputError("call check_gradient(loss, grad, params) or check_gradient(both, params)")
    guard = Guard(loss, grad, params, args, options=Options(every_entry, tolerance, seconds))

    def check() -> Report:
        call_loss = calling(loss, params, as_tuple(args), guard)
        call_grad = None if grad == loss else calling(grad, params, as_tuple(args), guard)
        named = known_names(constant, tree.leaves(params, "params")) if constant else []
        numbers = _numbers_without_gradient(params, named, call_loss, call_grad, guard)
        readers: list[GradientReader] = []

        def pose(form: Form) -> Problem:
            readers.append(GradientReader(form, has_loss=call_grad is None))
            return pose_gradient(readers[-1], call_loss, call_grad)

        reading = read_params(Form(params, "params", guard, [*named, *numbers.names]), pose, guard)
        if readers[-1].is_order_guessed:
            reason = "seems to come in another place: return the gradients under their names"
            swapped = [array.name for array in reading.wrong if array.cause == Cause.SWAPPED]
            reading = reading.doubting(dict.fromkeys(swapped, reason))
        if readers[-1].note:
            reading = reading.noting(readers[-1].note)
        return conclude(numbers.added_to(reading), guard)

    return guard.run(check)


def assert_gradient(
    loss: Function, grad: object, params: object = None, *args: object, **options: Any
) -> Report:
    """Like check_gradient, but raise AssertionError with the report unless it says "right"."""
    __tracebackhide__ = True  # pytest then shows the caller's line.
    return check_gradient(loss, grad, params, *args, **options).require()


def pose_gradient(reader: GradientReader, loss: Bound, grad: Bound | None) -> Problem:
    """Without `grad`, the gradient is what `loss` returns beside its value."""
    form, last = reader.form, None

    def value(arrays: Arrays) -> float | np.floating:
        nonlocal last
        last = loss(form.build(arrays))
        return read_loss(last)

    def gradient(arrays: Arrays) -> Arrays:
        return reader.read(grad(form.build(arrays)) if grad else last)

    return Problem(form.point, value, gradient)


def read_params(form: Form, pose: Callable[[Form], Problem], guard: Guard) -> Reading:
    """Examine the problem that `pose` makes, in each way that the parameters may be meant."""
    if not any(array.size for array in form.point.values()):
        raise InputError(f"{form.root} holds no numbers to check")

    def readings() -> Iterator[Reading]:
        first = _read_lists(form, pose, guard)
        if first.is_unread:  # The code may read the caller's own arrays, as a method does.
            movable = form.movable()
            first = read(pose(form.moving(movable)), guard)
            if not first.is_unread and (fixed := [n for n in form.point if n not in movable]):
                raise InputError(
                    f"loss ignores its argument, and {fixed[0]} cannot be moved in place: "
                    "make it a writable array, or compute the loss from the argument"
                )
        yield first
        own = {n: a for n in sorted(form.point) if isinstance(a := form.leaves[n], np.ndarray)}
        for problem in sharing_memory(first.problem, own):
            yield read(problem, guard).noting("Arrays that share memory were moved together.")

    return also_in_half(also_livelier(best(readings()), guard, may_be_precomputed=True), guard)


def _read_lists(form: Form, pose: Callable[[Form], Problem], guard: Guard) -> Reading:
    """Pass lists of numbers as lists, unless the code was written for arrays."""
    if not any(tree.is_table(form.leaves[name]) for name in form.point):
        return read(pose(form), guard)
    readings, errors = [], []
    for variant in (form, form.with_lists_as_arrays()):
        try:
            readings.append(read(pose(variant), guard))
        except (TypeError, AttributeError, ValueError) as error:
            errors.append(error)
        else:
            if not readings[-1].has_cause(Cause.SHAPE):  # 2 * list is twice as long.
                break
    if not readings:
        raise errors[0]
    return readings[-1]


class Numbers(NamedTuple):
    """The plain numbers among the parameters that are given no gradient."""

    settings: list[str]
    forgotten: list[str]  # those that nothing marks as settings
    spare: list[str]  # numbers in the result that belong to no parameter, and could be theirs

    @property
    def names(self) -> list[str]:
        return self.settings + self.forgotten

    def added_to(self, reading: Reading) -> Reading:
        reason = f"could be the gradient of {' or '.join(self.names)}: name it after that number"
        reading = reading.changing(unchecked(name, (), reason) for name in self.spare)
        reading = reading.changing(without_gradient(name, ()) for name in self.forgotten)
        if self.settings:
            return reading.noting(f"Held constant, having no gradient: {listed(self.settings)}.")
        return reading


def _numbers_without_gradient(
    params: object, constant: list[str], loss: Bound, grad: Bound | None, guard: Guard
) -> Numbers:
    none = Numbers([], [], [])
    if all(isinstance(part, np.ndarray) for part in (tree.fields(params) or {}).values()):
        return none
    leaves = tree.leaves(params, "params")
    numbers = {n: v for n, v in leaves.items() if type(v) in (int, float) and n not in constant}
    if not numbers:
        return none
    form = Form(params, "params", guard, [*constant, *numbers])
    value = result = loss(form.build({name: a.copy() for name, a in form.point.items()}))
    if grad:
        result = grad(form.build({name: a.copy() for name, a in form.point.items()}))

    for part in gradient_places(result, has_loss=False):
        with suppress(InputError):
            found = form.match(part, "grad")
            break
    else:
        return none
    # A dataclass of gradients has the same settings as that of the parameters.
    copied = [
        name
        for name, number in numbers.items()
        if number and found.get(name) is number and (type(number) is int or is_dataclass(params))
    ]
    names = [name for name in numbers if found.get(name) is None or name in copied]
    if not names or len(names) == len(form.point) + len(numbers):
        return none

    def is_setting(name: str) -> bool:
        key = form.paths[name][-1]
        is_count = type(numbers[name]) is int and not is_called(WEIGHT, key)
        return name in found or is_count or is_called(SETTING, key)

    spare = [
        name
        for name, leaf in tree.leaves(part, "result").items()
        if not any(leaf is other for other in found.values())
        and (array := as_floats(leaf)) is not None
        and array.size == 1
        and array.item() != read_loss(value)
    ]
    return Numbers(
        [n for n in names if is_setting(n)], [n for n in names if not is_setting(n)], spare
    )
