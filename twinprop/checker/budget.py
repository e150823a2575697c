"""Count a check's calls, keep its time, and show that it is alive."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Self

lazy from rich.console import Console
lazy from rich.markup import escape
lazy from rich.progress import Progress

from ..errors import printable

PATIENCE = 2.0  # seconds before the progress bar appears
Show = Callable[[float, str], object]


class OutOfTime(BaseException):
    """Not an Exception, so that it is never taken for a failure of the user's code."""


class Budget:
    def __init__(self, seconds: float | None = None) -> None:
        self.calls = 0
        self.stage, self.done = "checking", 0.0  # for the progress bar
        self._deadline = time.monotonic() + (seconds or math.inf)
        self._next_show = time.monotonic() + PATIENCE
        self._show: Show | None = None
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def spend(self) -> None:
        """Announce a call of the user's code, unless the time is up."""
        now = time.monotonic()
        if now > self._deadline:
            raise OutOfTime
        self.calls += 1
        if now > self._next_show:
            self._show = self._show or self._stack.enter_context(_progress())
            self._show(self.done, printable(f"{self.stage}, {self.calls:,} calls"))
            self._next_show = now + 0.2


@contextmanager
def _progress() -> Iterator[Show]:

    console = Console(stderr=True)
    if console.is_jupyter:  # There, rich's own bar would need a further package.
        handle = sys.modules["IPython.display"].display({}, raw=True, display_id=True)
        try:
            yield lambda done, words: handle.update(
                {"text/plain": f"[{'#' * round(20 * done):-<20}] {done:.0%} {words}"}, raw=True
            )
        finally:
            handle.update({"text/plain": ""}, raw=True)
        return
    quiet = not console.is_terminal
    with Progress(console=console, transient=True, disable=quiet, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1)
        yield lambda done, words: bar.update(
            task, completed=done, description=escape(words), refresh=True
        )
