"""Run the user's numba functions as plain Python for a while, so that their lines can be seen."""

import functools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FunctionType

from ..objects.origin import is_users


@contextmanager
def interpreted(objects: Iterable[object]) -> Iterator[None]:
    """Each compiled function gets a class that calls its source, so every reference follows."""
    compiled: list[tuple[object, type]] = [
        (node, type(node)) for node in objects if _is_users_compiled_function(node)
    ]
    try:
        for function, cls in compiled:
            function.__class__ = _calling_source(cls)
        yield
    finally:
        for function, cls in compiled:
            function.__class__ = cls


def _is_users_compiled_function(node: object) -> bool:
    source = getattr(node, "py_func", None) if type(node).__module__.startswith("numba.") else None
    return isinstance(source, FunctionType) and is_users(source.__code__.co_filename)


@functools.cache
def _calling_source(cls: type) -> type:
    return type(cls.__name__, (cls,), {"__call__": property(lambda function: function.py_func)})
