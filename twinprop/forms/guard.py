"""The one way in. Every public check runs inside a guard, which leaves no trace of it."""

import functools
import re
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from ..checker.budget import Budget, OutOfTime
from ..checker.options import Options
from ..checker.verdict import UNFINISHED
from ..numerics import Array
from ..objects.arrays import half_eps, like
from ..objects.snapshot import ROOM, Snapshot, is_plain_memory
from ..objects.tree import Path
from ..objects.walk import can_put, get, put
from ..report.report import Report
from ..report.values import ArrayReport, Sketch

READ_ONLY = re.compile(r"read-?only|write?able")  # how NumPy, numba and Cython refuse to write

# Checks share the global random generators, and perhaps functions and models, so they take turns.
_turn = threading.RLock()


class NeedsRoom(BaseException):
    """An array that was locked has to be written. The user's code must not catch this."""


@dataclass
class Precision:
    """Half precision is too coarse for differences, so the code is tried with wider numbers."""

    half_eps: float = 0.0  # the size of one rounding, if any array is in half precision
    keep_half: bool = False  # whether the code is now given its own precision

    def notice(self, value: object) -> None:
        self.half_eps = max(self.half_eps, half_eps(value))

    @property
    def is_widened(self) -> bool:
        return self.half_eps > 0 and not self.keep_half


class Guard:
    """Owns a check's options, its budget and its count of calls, and restores the user's state."""

    def __init__(self, *roots: object, options: Options) -> None:
        self.options = options
        self.budget = Budget()
        self.precision = Precision()
        self.restore: Callable[[], None] = lambda: None  # puts the state back before the check ends
        self._roots = roots
        self._room = ROOM
        self.reached: list[object] = []  # every object that the roots lead to
        self._locked: list[Array] = []

    def run(self, check: Callable[[], Report]) -> Report:
        """Run a check, and then put back all that the roots can reach, whatever happened."""
        try:
            report = self._protected(check, self.options.seconds)
        except OutOfTime:
            report = Report({"result": ArrayReport("result", (), "inconclusive", *UNFINISHED)})
        sketch = report.sketch and functools.partial(self._sketch, report.sketch)
        return replace(report, calls=self.budget.calls, sketch=sketch)

    def counted[**P, T](self, function: Callable[P, T]) -> Callable[P, T]:
        """Wrap one of the user's functions, so that each call is counted and keeps to the time."""

        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            self.budget.spend()
            try:
                return function(*args, **kwargs)
            except Exception as error:
                if self._locked and READ_ONLY.search(str(error)):
                    raise NeedsRoom from None
                raise

        return call

    @contextmanager
    def accepting(self, tolerance: float) -> Iterator[None]:
        """Use another tolerance for a while."""
        options, self.options = self.options, replace(self.options, tolerance=tolerance)
        try:
            yield
        finally:
            self.options = options

    def is_writable(self, value: object) -> bool:
        """May we write numbers into this array? If we locked it, the check begins again."""
        if any(value is array for array in self._locked):
            raise NeedsRoom
        if not isinstance(value, np.ndarray) or not is_plain_memory(value):
            return False
        return value.flags.writeable and value.dtype in (np.float32, np.float64)

    def move(self, root: object, paths: Sequence[Path], old: object, values: Array) -> None:
        """Give one of the user's own arrays or numbers new values, wherever they hold it."""
        new = old
        if self.is_writable(old):
            np.copyto(cast(Array, old), values)  # Every view of the array then follows.
        else:
            new = like(old, self.precision.keep_half)(values)
        for path in paths:
            if get(root, path) is not new and can_put(root, path):
                put(root, path, new)

    def _sketch(self, sketch: Callable[[str], Sketch], name: str) -> Sketch:
        """A plot calls the user's code again, perhaps after training has gone on."""
        # The check may write to objects that the model has let go of since, so those count too.
        self._roots = tuple(self.reached)
        return self._protected(lambda: sketch(name), None)

    def _protected[T](self, work: Callable[[], T], seconds: float | None) -> T:
        with _turn, Budget(seconds) as self.budget, np.errstate(all="ignore"):
            while True:
                try:
                    with self._restoring():
                        return work()
                except NeedsRoom:
                    self._room *= 4
                except Exception:
                    if not self.precision.is_widened:
                        raise
                    self.precision.keep_half = True  # The code runs only in its own precision.

    @contextmanager
    def _restoring(self) -> Iterator[None]:
        snapshot = Snapshot(*self._roots, room=self._room)
        self.reached, self._locked = snapshot.objects, snapshot.locked
        self.restore = snapshot.restore
        try:
            snapshot.lock()
            if snapshot.locked:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "The given NumPy array is not writable")
                    yield
            else:
                yield
        finally:
            _put_back(snapshot)
            self.restore = lambda: None  # A report must not keep the copies alive.


def _put_back(snapshot: Snapshot) -> None:
    try:
        snapshot.release()
        snapshot.restore()
    except KeyboardInterrupt:  # A second Ctrl-C has to wait until the user's state is whole.
        _put_back(snapshot)
        raise
