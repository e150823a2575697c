"""Keep a submission that runs in this process from waiting, or looping, for ever."""

import io
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType

from ..checker.budget import OutOfTime
from ..objects.origin import is_users


@contextmanager
def watchdog(seconds: float | None) -> Iterator[None]:
    """Give no input. Once the time is up, every line of the user's code raises OutOfTime.

    That includes a bare `except:`, so no loop can swallow it.
    """
    thread, monitoring = threading.get_ident(), sys.monitoring
    events = monitoring.events.LINE, monitoring.events.JUMP

    def stop(code: CodeType, *_: int) -> None:
        if threading.get_ident() == thread and is_users(code.co_filename):
            raise OutOfTime

    tool = next(number for number in (3, 4, 5, 2, 1, 0) if not monitoring.get_tool(number))
    monitoring.use_tool_id(tool, "twinprop watchdog")
    for event in events:
        monitoring.register_callback(tool, event, stop)
    wait = min(seconds or threading.TIMEOUT_MAX, threading.TIMEOUT_MAX)
    timer = threading.Timer(wait, monitoring.set_events, (tool, sum(events)))
    timer.start()
    keyboard, sys.stdin = sys.stdin, io.StringIO()
    try:
        yield
    finally:
        sys.stdin = keyboard
        timer.cancel()
        timer.join()
        monitoring.free_tool_id(tool)
