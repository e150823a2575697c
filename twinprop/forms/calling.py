"""Call a function of the parameters and some data, in the way that its signature asks for."""

from collections.abc import Callable, Mapping
from typing import Any

from ..errors import InputError, printable
from ..objects import jax, tree
from ..objects.arrays import as_array
from ..objects.signatures import Function, required, spread, takes
from ..objects.snapshot import ROOM
from .guard import Guard

# An ODE or a curve takes its time or its data first, and what is varied after that.
BEFORE_THE_PARAMETERS = ("t", "time", "x", "xdata")


def as_tuple(args: object) -> tuple[object, ...]:
    return args if isinstance(args, tuple) else (args,)


def calling(
    function: Function, params: object, data: tuple[object, ...], guard: Guard
) -> Callable[[Any], object]:
    """Return the function as one of the parameters alone. Its calls are counted."""
    counted = guard.counted(function)
    # A jitted step may take over the memory of its arguments, which must not be the user's own.
    may_be_donated = jax.is_loaded() and any(map(jax.owns, guard.reached))

    def call(*first: object) -> object:
        return counted(*first, *(jax.copied(data, ROOM) if may_be_donated else data))

    code = getattr(function, "__code__", None)
    if code and code.co_argcount == 1 + len(data) and not hasattr(function, "__self__"):
        return call  # This is the usual case, and reading the signature takes much longer.
    names = required(function)
    if isinstance(params, Mapping | list | tuple) and 1 < len(params) == len(names) - len(data):
        return lambda p: call(*spread(p, names))
    if takes(function, 1 + len(data)):
        return call
    if takes(function, len(data)):
        return lambda _: call()  # It reads its model's own arrays.
    raise misfit(function, params, len(data))


def misfit(function: Function, params: object, data_count: int) -> InputError:
    """Say which lambda would make the function fit."""
    names, label = required(function), getattr(function, "__name__", "f").strip("<>")
    array = None if tree.contents(params) else as_array(params)
    count = len(tree.contents(params) or ()) if array is None else array.size
    if len(names) > count > 1 and len(names) - count == max(data_count, 1):
        arguments = [*names[:-count], "*p"]
    else:
        place = int(len(names) > 1 and names[0] in BEFORE_THE_PARAMETERS)
        arguments = [*names[:place], "p", *names[place + 1 :]]
    given = "the parameters" + (f" and {data_count} more from args" if data_count else " alone")
    return InputError(
        printable(
            f"{label}({', '.join(names)}) cannot be called with {given}: pass "
            f"lambda p: {label}({', '.join(arguments)}) in its place, with your values filled in"
        )
    )
