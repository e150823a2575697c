"""Load the reference twin, compiled or interpreted, and run it on batches."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

lazy from vectorized.simd.internals import cache_on_disk

from ..shadowing import file_hiding, load_ours
from .networks import Array, Network


def reference_module(name: str) -> ModuleType:
    """Return a module of reference/. A user's own reference.py keeps its name."""
    package = "twinprop_reference" if file_hiding("reference") else "reference"
    load_ours("reference", alias=package)
    return import_module(f"{package}.{name}")


@functools.cache
def loops_of(network: Network) -> ModuleType:
    """Return the module that holds this network, with its compiled code kept on disk."""
    module = reference_module(network.name.replace("-", "_"))
    for function in vars(module).values():
        cache_on_disk(function)
        cache_on_disk(getattr(function, "__wrapped__", None))  # @shapes hides a compiled one.
    return module


def copied(module: ModuleType, edit: Callable[[str], str]) -> ModuleType:
    """Run a reference module's source again, as `edit` leaves it, into a module of its own."""
    copy, file = ModuleType(module.__name__), str(module.__file__)
    copy.__package__ = module.__package__
    exec(compile(edit(Path(file).read_text("utf-8")), file, "exec"), vars(copy))
    return copy


def interpreted(module: ModuleType, edit: Callable[[str], str] = str) -> ModuleType:
    """Return a copy of a reference module that runs without numba, and so does its sigmoid."""
    copy = copied(module, lambda source: re.sub(r"(?m)^@njit.*", "", edit(source)))
    vars(copy)["sigmoid"] = getattr(module.sigmoid, "py_func", module.sigmoid)
    return copy


def over_batch(loops: ModuleType, name: str, p: Sequence[Array], *data: Iterable[object]) -> Any:
    """Call one of the reference's functions on each row. Activations stack; the rest average."""
    each = [getattr(loops, name)(p, *sample) for sample in zip(*data, strict=True)]
    if name == "loss":
        return np.mean(each)
    stacked = [np.array(arrays) for arrays in zip(*each, strict=True)]
    return stacked if name == "forward" else type(p)(*(a.mean(axis=0) for a in stacked))
