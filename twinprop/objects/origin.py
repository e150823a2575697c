"""Tell the user's code from that of libraries, by where its file lies and not by its name."""

import functools
import os
import site
import sys
import sysconfig
from pathlib import Path
from types import ModuleType
from typing import Literal

type Origin = Literal["user", "library", "python"]

OURS = [Path(__file__).parents[2] / name for name in ("twinprop", "reference", "vectorized")]
INSTALLED = [sysconfig.get_path("purelib"), *site.getsitepackages(), site.getusersitepackages()]
LIBRARIES = tuple(f"{folder}{os.sep}" for folder in (*INSTALLED, *OURS))
PYTHON = (f"{sysconfig.get_path('stdlib')}{os.sep}", f"{sys.base_prefix}{os.sep}DLLs", "<frozen")
COMPILED = 1 << 8  # Python sets this flag on a class that is written in C and cannot be changed.


def file_origin(file: str) -> Origin:
    if file.startswith(LIBRARIES):
        return "library"
    return "python" if file.startswith(PYTHON) else "user"


def is_users(file: str) -> bool:
    return file_origin(file) == "user"


def module_origin(module: ModuleType) -> Origin:
    names = vars(module)
    if file := names.get("__file__") or next(iter(names.get("__path__", ())), None):
        return file_origin(file)
    package = module.__name__.partition(".")[0]
    if package in sys.stdlib_module_names:
        return "python"
    # A compiled library may make submodules that have no file. A notebook has none either.
    parent = sys.modules.get(package, module)
    return "user" if parent is module else module_origin(parent)


@functools.lru_cache(1024)
def class_origin(cls: type) -> Origin:
    if cls.__flags__ & COMPILED:
        return "python" if cls.__module__ in sys.stdlib_module_names else "library"
    module = sys.modules.get(cls.__module__)
    # Under pytest, a debugger or exec, these two names do not lead to the class's real file.
    if module is None or cls.__module__ in ("__main__", "builtins"):
        return "user"
    return module_origin(module)
