"""Reach the reference twin, even beside a user's own reference.py, and run it on batches."""

import functools
import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module, util
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
lazy import numba

from .networks import Network

OURS = Path(__file__).parents[2] / "reference"


@functools.cache
def loops_of(network: Network) -> Any:
    """Return the module of reference/ that holds this network."""
    module = reference_module(network.name.replace("-", "_"))
    _cache_on_disk(module)
    return module


def reference_module(name: str) -> ModuleType:
    package, found = "reference", util.find_spec("reference")
    if not (found and found.origin and OURS.samefile(Path(found.origin).parent)):
        package = "twinprop_reference"
        spec = util.spec_from_file_location(package, OURS / "__init__.py")
        if spec and package not in sys.modules:
            sys.modules[package] = util.module_from_spec(spec)
    return import_module(f"{package}.{name}")


@contextmanager
def _numba_setting(name: str, value: object) -> Iterator[None]:

    before = getattr(numba.config, name)
    setattr(numba.config, name, value)
    try:
        yield
    finally:
        setattr(numba.config, name, before)


def _cache_on_disk(module: ModuleType) -> None:
    """Keep compiled code under a digest of every source file, since numba watches only one."""

    config: Any = numba.config
    sources = b"".join(path.read_bytes() for path in sorted(OURS.glob("*.py")))
    digest = hashlib.sha256(module.__name__.encode() + sources).hexdigest()[:16]
    folder = Path(config.CACHE_DIR or OURS / "__pycache__") / digest
    with suppress(OSError, RuntimeError), _numba_setting("CACHE_DIR", str(folder)):
        for file in folder.rglob("*.nb?"):
            if not file.read_bytes().endswith(b"."):  # as every whole pickle does
                file.unlink()
        for function in vars(module).values():
            for layer in (function, getattr(function, "__wrapped__", None)):
                if isinstance(layer, numba.core.dispatcher.Dispatcher):
                    layer.enable_caching()


def copied(module: Any, edit: Callable[[str], str]) -> Any:
    """Run a reference module's source again, as `edit` leaves it, into a module of its own."""
    copy = ModuleType(module.__name__)
    copy.__package__ = module.__package__
    source = edit(Path(module.__file__).read_text("utf-8"))
    exec(compile(source, module.__file__, "exec"), vars(copy))
    return copy


def interpreted(module: Any, edit: Callable[[str], str] = lambda source: source) -> Any:
    """Return a copy of a reference module that runs without numba, callees too."""
    with _numba_setting("DISABLE_JIT", True):
        copy = copied(module, edit)
    copy.sigmoid = getattr(module.sigmoid, "py_func", module.sigmoid)
    return copy


def over_batch(loops: Any, name: str, p: Any, *data: Any) -> Any:
    """Call one of the reference's functions on each row. Activations stack; the rest average."""
    each = [getattr(loops, name)(p, *sample) for sample in zip(*data, strict=True)]
    if name == "loss":
        return np.mean(each)
    stacked = [np.array(arrays) for arrays in zip(*each, strict=True)]
    return stacked if name == "forward" else type(p)(*(a.mean(axis=0) for a in stacked))
