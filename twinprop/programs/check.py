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
    "has no training loop: no loop is seen to move numbers by an error that they cause. If one "
    "does, compute what it descends inside it, and call that loss. If the steps are taken inside "
    "compiled code, run that as plain Python: for numba, with NUMBA_DISABLE_JIT=1"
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
        self.unlikely: list[list[Pass]] = []  # loops whose numbers survive, but steer nothing
        self.failure = ""  # our own, in a loop that seemed to train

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
            if self.report is None or self.report.verdict == "inconclusive":
                self._try_the_unlikely()
        if self.report is not None:
            return self.report
        if self.failure and not crash:
            raise fault(name, self.failure)
        raise crash or NoLoop(str(fault(name, NO_LOOP)))

    def attempt(self, passes: list[Pass]) -> bool:
        """Judge a loop if it trains. If not, leave the program just as it was."""
        if self.report is None and any(step.slots for step in passes):
            self.report = self._studied(passes, is_last_resort=False)
        return self.report is not None

    def _try_the_unlikely(self) -> None:
        """A lone number, or the weights of a hinge for one sample, show no feedback."""
        needed = set(self.report.arrays if self.report is not None else ())
        for passes in reversed(self.unlikely):
            if not needed or any(needed & step.arrays.keys() for step in passes):
                report = self._studied(passes, is_last_resort=True)
                if report is not None and needed <= report.arrays.keys():
                    self.report = report
                    return

    def _studied(self, passes: list[Pass], is_last_resort: bool) -> Report | None:
        now = Moment(*(node for step in passes for node in step.moment.snapshot.objects))
        for step in passes:
            step.spend = self.guard.budget.spend
        may_train = False
        try:
            with np.errstate(all="ignore"):
                trials = [Trial(step) for step in passes]
                may_train = any(trial.may_train for trial in trials)
                if may_train or is_last_resort:
                    report = self._judged(trials, is_last_resort)
                    if report is not None or is_last_resort:
                        return report
                if all(trial.keeps_anything for trial in trials):
                    self.unlikely.append(passes)
        except Exception as error:
            # A loop that does not train need not stand being run with other numbers.
            frames = traceback.extract_tb(error.__traceback__)
            if may_train and not any(is_users(frame.filename) for frame in frames):
                self.failure = f"has a loop that may train, but studying it raised {error!r}"
        finally:
            now.restore()
        return None

    def _judged(self, trials: list[Trial], is_last_resort: bool) -> Report | None:
        with Watcher([trial.step for trial in trials]) as watcher:
            found = reconciled(trials, [trial.roles(watcher) for trial in trials])
            updates = [
                Update(trial.step, roles)
                for trial, roles in zip(trials, found, strict=True)
                if roles.parameters and (roles.steers or is_last_resort)
            ]
            if not updates or _takes_turns(updates):
                return None
            return judge(updates, watcher, self.guard)


def _takes_turns(updates: list[Update]) -> bool:
    """A loop that rescales the rows of a data set changes another row in each pass."""
    if len(updates) < 2 or any(len(update.start) > 1 for update in updates):
        return False
    moved = [next(iter(update.claim(update.start).values())) != 0 for update in updates]
    return len({where.shape for where in moved}) > 1 or not (np.sum(moved, axis=0) > 1).any()
