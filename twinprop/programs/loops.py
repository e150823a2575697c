"""Watch a program run, unchanged, and catch the first passes of each of its loops."""

import ast
import dis
import linecache
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from types import CellType, CodeType, FrameType, FunctionType

from ..lines.bodies import Loop, body_code, own_loops
from ..lines.instrument import monitoring
from ..objects.origin import is_users
from .replay import Pass, Tape

PASSES = 3  # These are enough to show a momentum, and Adam's correction of its bias.
EVENTS, DISABLE = sys.monitoring.events, sys.monitoring.DISABLE


class Finished(BaseException):
    """Ends the program. It is not an Exception, so that the program does not catch it."""


class TooLate(Exception):
    pass


@dataclass
class Watched:
    node: Loop
    owner: CodeType  # This is kept so that no other code takes over its id.
    code: CodeType | None = None  # of its body
    passes: list[Pass] = field(default_factory=list)
    is_done: bool = False


class Watch:
    """Offers each loop's first passes to `attempt`, until that returns true.

    An inner loop gets through its passes before the loop around it, so it is tried first.
    """

    def __init__(self, attempt: Callable[[list[Pass]], bool]) -> None:
        self.attempt = attempt
        self.heads: dict[tuple[int, int], Watched] = {}
        self._ending: BaseException | None = None
        self._is_late = self._is_busy = False
        self._thread = threading.get_ident()
        self._trees: dict[str, ast.Module] = {}

    def run(self, program: Callable[[], object], seconds: float) -> None:
        timer = threading.Timer(seconds, self._time_is_up)
        callbacks = {EVENTS.PY_START: self._on_start, EVENTS.INSTRUCTION: self._on_instruction}
        try:
            with monitoring(callbacks, EVENTS.PY_START) as self._tool:
                timer.start()
                program()
        except BaseException:
            if not self._ending:
                raise
        finally:
            timer.cancel()
            sys.monitoring.restart_events()
        if self._ending and not isinstance(self._ending, Finished):
            raise self._ending

    def short_loops(self) -> list[list[Pass]]:
        """Return the passes of the loops that ended too soon to be tried, inner loops first."""
        loops = [loop.passes for loop in self.heads.values() if loop.passes]
        return sorted(loops, key=lambda passes: -passes[0].number)

    def _time_is_up(self) -> None:
        self._is_late = True
        sys.monitoring.restart_events()  # Loops that were let alone now report again.

    def _on_start(self, code: CodeType, offset: int) -> object:
        if is_users(file := code.co_filename) and not self._is_busy:
            if file not in self._trees:
                linecache.checkcache(file)
                self._trees[file] = ast.Module([])
                with suppress(SyntaxError):
                    self._trees[file] = ast.parse("".join(linecache.getlines(file)))
            for loop in own_loops(self._trees[file], code):
                if (head := _head(code, loop)) is not None:
                    self.heads.setdefault((id(code), head), Watched(loop, code))
                    sys.monitoring.set_local_events(self._tool, code, EVENTS.INSTRUCTION)
        return DISABLE

    def _on_instruction(self, code: CodeType, offset: int) -> object:
        loop = self.heads.get((id(code), offset))
        if not loop or self._is_busy:
            return DISABLE
        if threading.get_ident() != self._thread:
            return None
        if self._is_late:
            self._ending = self._ending or TooLate()
        if not loop.is_done and not self._ending:
            self._is_busy = True
            try:
                # Python reports nothing from inside a callback, unless it is asked to.
                sys.call_tracing(self._on_pass, (loop, sys._getframe(1)))
            except BaseException as ending:
                self._ending = ending
            self._is_busy = False
            if loop.is_done or self._ending:  # Other loops fell silent during the attempt.
                sys.monitoring.restart_events()
        if self._ending:  # This is raised again and again, in case of a bare except.
            raise Finished
        return DISABLE if loop.is_done else None

    def _on_pass(self, loop: Watched, frame: FrameType) -> None:
        loop.code = loop.code or body_code(self._trees[frame.f_code.co_filename], loop.node, frame)
        if loop.code:
            Tape.insert_into(frame.f_locals, loop.code.co_freevars)
            body = FunctionType(loop.code, frame.f_globals, closure=_cells(frame, loop.code))
            loop.passes.append(Pass(body, body))
        if not loop.code or len(loop.passes) == PASSES:
            passes, loop.passes, loop.is_done = loop.passes, [], True
            if passes and self.attempt(passes):
                raise Finished


def _head(code: CodeType, loop: Loop) -> int | None:
    """Return the offset of the first instruction of a loop's body."""
    first, last = loop.body[0], loop.body[-1]
    start, end = (first.lineno, first.col_offset), (last.end_lineno or 0, last.end_col_offset or 0)
    for instruction in dis.get_instructions(code):
        at = instruction.positions
        if at and start <= (at.lineno or 0, at.col_offset or 0) < end:
            return instruction.offset
    return None


def _cells(frame: FrameType, body: CodeType) -> tuple[CellType, ...]:
    """Copy a frame's variables, but share those that its inner functions read too."""
    variables = dict(frame.f_locals) if body.co_freevars else {}
    cells = {name: CellType(value) for name, value in variables.items()}
    for function in variables.values():
        if isinstance(function, FunctionType) and function.__code__ in frame.f_code.co_consts:
            cells.update(
                zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
            )
    return tuple(cells.get(name, CellType()) for name in body.co_freevars)
