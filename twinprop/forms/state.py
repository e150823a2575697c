"""Find what a user's objects hold, and put it back as it was."""

import functools
import random
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from . import tree
from .arrays import FRAMEWORKS, framework_of

Undo = Callable[[], object]
DEEPEST = 12


class Slot(NamedTuple):
    """One place that holds a value: an attribute, or an item of a list or dict."""

    path: tuple[Any, ...]
    holder: Any
    value: Any


def slots(root: Any) -> Iterator[Slot]:
    """Yield every place that can be reached from an object, the nearest first."""
    seen = {id(root)}
    level: list[tuple[tuple[Any, ...], Any]] = [((), root)]
    for _ in range(DEEPEST):
        level, above = [], level
        for path, node in above:
            holder = _holder(node)
            for key, value in list(
                holder.items() if isinstance(holder, dict) else enumerate(holder)
            ):
                yield Slot((*path, key), holder, value)
                if id(value) not in seen and not tree.is_table(value) and _holder(value):
                    seen.add(id(value))
                    level.append(((*path, key), value))


def _holder(node: Any) -> Any:
    """The dict or sequence in which an object keeps its parts."""
    if isinstance(node, dict | list | tuple):
        return node
    library = type(node).__module__.partition(".")[0]
    foreign = library in sys.stdlib_module_names and not isinstance(node, types.SimpleNamespace)
    if foreign or isinstance(node, type | np.ndarray) or framework_of(node):
        return ()
    return getattr(node, "__dict__", ())


def referenced(function: Any) -> list[Any]:
    """Return the objects that a function is bound to, closes over, or names as globals."""
    if isinstance(function, functools.partial):
        return [*referenced(function.func), *function.args, *function.keywords.values()]
    if isinstance(function, types.MethodType):
        return [function.__self__]
    if not isinstance(function, types.FunctionType):
        return [function]
    found = [
        function.__globals__[n] for n in function.__code__.co_names if n in function.__globals__
    ]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet filled
            found.append(cell.cell_contents)
    return found


def owners(*functions: Any) -> list[Any]:
    """Return the models behind these functions: objects that they belong to or refer to."""
    found = (value for function in functions for value in referenced(function))
    return list(
        {
            id(v): v for v in found if not isinstance(v, dict) and isinstance(_holder(v), dict)
        }.values()
    )


def model_state(*functions: Any) -> Undo:
    """Record the arrays that a training step could change, such as its momentum.

    Whatever holds no float array is no model, and is left alone.
    """
    found = {id(v): v for function in functions for v in referenced(function)}.values()
    models = [v for v in found if holds_floats(v)]
    undos = [snapshot(models)]
    for function in functions:
        if isinstance(function, types.FunctionType):  # it may also replace an array
            space, names = function.__globals__, function.__code__.co_names
            undos.append(
                functools.partial(
                    space.update, {n: space[n] for n in names if _is_floats(space.get(n))}
                )
            )
            for cell in function.__closure__ or ():
                with suppress(ValueError):
                    if _is_floats(cell.cell_contents):
                        undos.append(
                            functools.partial(setattr, cell, "cell_contents", cell.cell_contents)
                        )
    return _together(undos)


def holds_floats(value: Any) -> bool:
    return any(_is_floats(slot.value) for slot in slots([value]))


def _is_floats(value: Any) -> bool:
    return value.dtype.kind == "f" if isinstance(value, np.ndarray) else bool(framework_of(value))


def snapshot(roots: Iterable[Any]) -> Undo:
    """Record all that these objects hold. The result puts it back, as often as it is called."""
    values = {
        id(value): value for root in roots for value in (root, *(s.value for s in slots(root)))
    }
    undos = [undo for value in values.values() if (undo := _saved(value))]
    return _together(undos)


def _saved(value: Any) -> Undo | None:
    if isinstance(value, np.ndarray):
        return functools.partial(np.copyto, value, value.copy()) if value.flags.writeable else None
    if framework := framework_of(value):
        undo: Undo | None = framework.saved(value)
        return undo
    if isinstance(value, np.random.Generator):
        return functools.partial(setattr, value.bit_generator, "state", value.bit_generator.state)
    if isinstance(value, np.random.RandomState):
        return functools.partial(value.set_state, value.get_state())
    if isinstance(value, random.Random):
        return functools.partial(value.setstate, value.getstate())
    holder = _holder(value)
    if isinstance(holder, list):
        rows = (
            [_saved(row) for row in holder if isinstance(row, list)]
            if tree.is_table(holder)
            else []
        )
        rows.append(functools.partial(holder.__setitem__, slice(None), holder.copy()))
        return _together(rows)
    if isinstance(holder, dict):
        return functools.partial(_refill, holder, dict(holder))
    return None


def _together(undos: Sequence[Undo | None]) -> Undo:
    return lambda: [undo() for undo in undos if undo]


def _refill(holder: dict[Any, Any], items: dict[Any, Any]) -> None:
    holder.clear()
    holder.update(items)


def generators(*functions: Any) -> Undo:
    """Record the global random generators, and those that these functions refer to."""
    kinds = (np.random.Generator, np.random.RandomState, random.Random)
    own = [value for f in functions for value in referenced(f) if isinstance(value, kinds)]
    undos = [
        functools.partial(np.random.set_state, np.random.get_state()),  # noqa: NPY002
        functools.partial(random.setstate, random.getstate()),
        *(framework.saved_generators() for framework in FRAMEWORKS),
        *map(_saved, own),
    ]
    return _together(undos)


@contextmanager
def undoing(*undos: Undo) -> Iterator[None]:
    try:
        yield
    finally:
        for undo in undos:
            undo()
