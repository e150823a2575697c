"""Run a program quietly and repeatably, with its ordinary writes sent to a scratch folder.

This is no sandbox. It stops accidents, such as a checkpoint of three steps replacing a real one.
"""

import builtins
import io
import os
import random
import shutil
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from ..objects.signatures import Function

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT


class Overlay:
    """A folder that lies over the whole disk. What was written there is also read from there."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.covered: dict[str, str] = {}

    def path(self, path: Any, is_written: bool) -> Any:
        """Return the path to use in place of the program's."""
        if not isinstance(path, str | bytes | os.PathLike):  # It is a file that is open already.
            return path
        real = os.path.abspath(os.fsdecode(path))
        if real.startswith((self.folder, "/dev/")) or (real not in self.covered and not is_written):
            return path
        if real not in self.covered:
            cover = Path(self.folder, *Path(real).parts[1:])
            cover.parent.mkdir(parents=True, exist_ok=True)
            if os.path.isfile(real):
                shutil.copyfile(real, cover)
            elif os.path.isdir(real):
                cover.mkdir(exist_ok=True)
            self.covered[real] = str(cover)
        return self.covered[real]

    def redirected(self, function: Function, writes: Callable[..., object]) -> Function:
        """Wrap a function whose first argument is a path. `writes` is given the others."""

        def call(*args: Any, **kwargs: Any) -> Any:
            if not args:
                args = (kwargs.pop("file" if "file" in kwargs else "path"),)
            if kwargs.get("dir_fd") is not None:  # Only shutil.rmtree does so, inside the cover.
                return function(*args, **kwargs)
            path = self.path(args[0], bool(writes(*args[1:], **kwargs)))
            return function(path, *args[1:], **kwargs)

        return call

    def patches(self) -> Iterator[tuple[object, str, Function]]:
        opened = self.redirected(open, lambda mode="r", *_, **__: set(mode) & set("wax+"))
        yield from [(builtins, "open", opened), (io, "open", opened)]
        yield os, "open", self.redirected(os.open, lambda flags, *_, **__: flags & WRITING)
        yield os, "stat", self.redirected(os.stat, lambda **_: False)
        yield shutil, "rmtree", self.redirected(shutil.rmtree, lambda *_, **__: True)
        for name in "remove", "unlink", "mkdir", "rmdir", "truncate", "chmod", "utime":
            yield os, name, self.redirected(getattr(os, name), lambda *_, **__: True)
        for name in "rename", "replace":
            yield os, name, self._moving(getattr(os, name))

    def _moving(self, move: Function) -> Function:
        return lambda src, dst: move(self.path(src, True), self.path(dst, True))


@contextmanager
def scratch_files() -> Iterator[Overlay]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, ExitStack() as stack:
        overlay = Overlay(folder)
        stack.enter_context(mock.patch.object(sys, "dont_write_bytecode", True))
        stack.enter_context(mock.patch.object(tempfile, "tempdir", folder))
        for patch in list(overlay.patches()):
            stack.enter_context(mock.patch.object(*patch))
        yield overlay


@contextmanager
def undisturbing() -> Iterator[None]:
    """Keep a program from writing, printing, waiting or opening windows, and seed it."""
    with scratch_files() as overlay, ExitStack() as stack:

        def patch(owner: object, name: str, new: object) -> None:
            stack.enter_context(mock.patch.object(owner, name, new))

        def tame_torch(torch: Any) -> None:
            save, load = torch.save, torch.load  # These open their files in C++.
            patch(torch, "save", lambda obj, f, **more: save(obj, overlay.path(f, True), **more))
            patch(torch, "load", overlay.redirected(load, lambda *_, **__: False))
            torch.manual_seed(0)

        def tame_sqlite(sqlite: Any) -> None:
            connect = sqlite.connect  # This opens its file in C.

            def connected(database: Any, *args: Any, **kwargs: Any) -> object:
                is_file = database not in ("", ":memory:") and not kwargs.get("uri")
                return connect(overlay.path(database, is_file), *args, **kwargs)

            patch(sqlite, "connect", connected)

        # Each library is tamed as soon as it is loaded so far that it has the attribute.
        waiting: dict[tuple[str, str], Callable[[Any], object]] = {
            ("torch", "compile"): tame_torch,
            ("sqlite3", "connect"): tame_sqlite,
            ("matplotlib", "use"): lambda module: patch(module, "use", _ignore),
            ("matplotlib.pyplot", "pause"): lambda module: patch(module, "pause", _ignore),
            ("matplotlib.pyplot", "show"): lambda module: patch(module, "show", _ignore),
        }
        plain_import = builtins.__import__

        def tame() -> None:
            for name, attribute in list(waiting):
                module = sys.modules.get(name)
                is_loading = getattr(getattr(module, "__spec__", None), "_initializing", False)
                if (name, attribute) in waiting and hasattr(module, attribute) and not is_loading:
                    waiting.pop((name, attribute))(module)

        def importing(*args: Any, **kwargs: Any) -> object:
            module = plain_import(*args, **kwargs)
            tame()
            return module

        tame()
        patch(builtins, "__import__", importing)
        stack.enter_context(mock.patch.dict(os.environ, MPLBACKEND="Agg"))
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(redirect_stdout(stack.enter_context(open(os.devnull, "w"))))
        patch(sys, "stdin", io.StringIO())
        patch(time, "sleep", _ignore)
        for owner, name in (random, "seed"), (np.random, "seed"), (np.random, "default_rng"):
            patch(owner, name, _seeded(getattr(owner, name)))
            getattr(owner, name)()
        yield


def _seeded(function: Function) -> Function:
    """Give a seed of 0 to a function that would otherwise take one from the clock."""
    return lambda seed=None, a=None: function(next(s for s in (seed, a, 0) if s is not None))


def _ignore(*args: object, **kwargs: object) -> None:
    pass
