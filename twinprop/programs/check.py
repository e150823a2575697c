"""check_training: run a program up to its first steps, and judge the first loop that trains."""

import functools
import os
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..checker.options import Options
from ..errors import InputError
from ..files import PathName, expanded, fault
from ..forms.guard import Guard
from ..objects.origin import is_users
from ..report.report import Report
from .judge import judge
from .loops import TooLate, Watch
from .replay import Moment, Pass
from .roles import Trial, reconciled
from .rules import Update
from .scratch import undisturbing
from .source import failure, read_cells, run_cells
from .values import Watcher

PATIENCE = 60.0  # seconds in which a loop must be reached, unless the user sets a limit
NO_LOOP = (
    "has no training loop: no loop moves numbers by an error that they cause. If the steps are "
    "taken inside compiled code, run that as plain Python: for numba, with NUMBA_DISABLE_JIT=1"
)


class NoLoop(InputError):
    pass


def check_training(train: Callable[..., object] | PathName, /, *args: Any, **kwargs: Any) -> Report:
    """Judge the gradient that `train(*args, **kwargs)` follows in its first steps.

    `train` is any callable that trains, or the path of a script or notebook, whose command line
    `args` then is. It is run, so it must be trusted. The model is left as it was.
    """
    if isinstance(train, str | os.PathLike):
        return check_file(expanded(train), [str(arg) for arg in args], Options(**kwargs))
    if not callable(train):
        raise InputError("call check_training(train, *args) with a function, a method or a path")
    program = functools.partial(train, *args, **kwargs)
    name = getattr(train, "__qualname__", "train")
    guard = Guard(program, options=Options())
    return guard.run(lambda: Search(guard).run(program, name, may_be_one_step=True))


def check_file(file: Path, arguments: Sequence[str], options: Options) -> Report:
    program = functools.partial(run_cells, file, read_cells(file), arguments)
    guard = Guard(options=options)

    def check() -> Report:
        try:
            return Search(guard).run(program, file, may_be_one_step=False)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise failure(file, error) from None

    return guard.run(check)


class Search:
    def __init__(self, guard: Guard) -> None:
        self.guard = guard
        self.report: Report | None = None
        self.unlikely: list[list[Pass]] = []  # loops that may train a lone number
        self.failure = ""  # our own, in a loop that seemed to train
        self._may_train = False  # whether the loop in hand does

    def run(self, program: Callable[[], object], name: object, may_be_one_step: bool) -> Report:
        watch, crash = Watch(self.attempt), None
        seconds = self.guard.options.seconds or PATIENCE
        with undisturbing():
            first = Pass(program, program) if may_be_one_step else None
            try:
                watch.run(self.guard.counted(program), seconds)
            except TooLate:
                late = f"reached no training loop in {seconds:g} s: see --seconds"
                raise fault(name, self.failure or late) from None
            except (Exception, SystemExit) as error:
                crash = error if getattr(error, "code", 1) else None
            if self.report is None:
                any(map(self.attempt, watch.short_loops()))
            if self.report is None and first and not crash:
                second = Pass(program, program)
                self.guard.counted(program)()
                self.attempt([first, second, Pass(program, program)])
            if self.report is None:
                any(self.attempt(passes, is_last_resort=True) for passes in self.unlikely[::-1])
        if self.report is not None:
            return self.report
        if self.failure and not crash:
            raise fault(name, self.failure)
        raise crash or NoLoop(str(fault(name, NO_LOOP)))

    def attempt(self, passes: list[Pass], is_last_resort: bool = False) -> bool:
        """Judge a loop if it trains. If not, leave the program just as it was."""
        if self.report is not None or not any(step.slots for step in passes):
            return self.report is not None
        now = Moment(*(node for step in passes for node in step.moment.snapshot.objects))
        try:
            with np.errstate(all="ignore"):
                self.report = self._judged(passes, is_last_resort)
        except Exception as error:
            # A loop that does not train need not stand being run with other numbers.
            frames = traceback.extract_tb(error.__traceback__)
            if self._may_train and not any(is_users(frame.filename) for frame in frames):
                self.failure = f"has a loop that may train, but studying it raised {error!r}"
        finally:
            now.restore()
        return self.report is not None

    def _judged(self, passes: list[Pass], is_last_resort: bool) -> Report | None:
        for step in passes:
            step.spend = self.guard.budget.spend
        self._may_train = False
        trials = [Trial(step) for step in passes]
        self._may_train = any(trial.may_train for trial in trials)
        if not (self._may_train or is_last_resort):
            if all(trial.may_shrink for trial in trials):
                self.unlikely.append(passes)
            return None
        with Watcher(passes) as watcher:
            found = reconciled(trials, [trial.roles(watcher) for trial in trials])
            updates = [
                Update(step, roles)
                for step, roles in zip(passes, found, strict=True)
                if roles.parameters and (roles.steers or is_last_resort)
            ]
            if not updates or _takes_turns(updates):
                return None
            report = judge(updates, watcher, self.guard)
        return report if report or not is_last_resort else None


def _takes_turns(updates: list[Update]) -> bool:
    """A loop that rescales the rows of a data set changes another row in each pass."""
    if len(updates) < 2 or any(len(update.start) > 1 for update in updates):
        return False
    moved = [next(iter(update.claim(update.start).values())) != 0 for update in updates]
    return len({where.shape for where in moved}) > 1 or not (np.sum(moved, axis=0) > 1).any()
