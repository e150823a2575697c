"""Grade one file. This runs in a process of its own, which the submission may crash or hang."""

import faulthandler
import importlib
import os
import pickle
import re
import signal
import sys
import time
from importlib import util
from pathlib import Path
from types import ModuleType

from ..equivalence.comparator import raises
from ..report.values import Cause
from .grade import Grade, Settings, line_of, own_line, ungraded
from .program import Program
lazy from ..networks.grading import check_network

GRACE = 3.0  # seconds in which a check that has run out of time may still report
# The first bytes of a script, and of a program for Linux, Windows and macOS.
PROGRAM_MARKS = (b"#!", b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


def is_program(file: Path) -> bool:
    """Some disks mark every file as executable, so we look inside."""
    if file.suffix == ".py" or not os.access(file, os.R_OK):
        return False
    with file.open("rb") as opened:
        return opened.read(4).startswith(PROGRAM_MARKS) and file.suffix not in (".o", ".so")


def work(file: Path, settings: Settings, folder: Path) -> None:
    """Leave the grade in `folder`, or else the stack at the moment when this process ended."""
    if os.name == "posix":
        os.setsid()
    for stream in 0, 1, 2:
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    importlib.import_module(".warm", __package__)
    (folder / "work").mkdir()
    os.chdir(folder / "work")  # Whatever the submission writes is thrown away.
    sys.dont_write_bytecode = True
    with (folder / "stack").open("w") as stack:
        faulthandler.enable(stack)
        if settings.seconds:  # This timer also ends compiled code, and sleep.
            faulthandler.dump_traceback_later(settings.seconds + GRACE, exit=True, file=stack)
        (folder / "grade").write_bytes(pickle.dumps(_grade(file, settings)))
        os._exit(0)  # The submission's threads must not keep us waiting.


def _grade(file: Path, settings: Settings) -> Grade:
    begun = time.monotonic()
    if file.suffix != ".py" and not is_program(file):
        return ungraded("inconclusive", Cause.UNREAD, "is neither a .py file nor a program")
    if file.suffix != ".py" and not os.access(file, os.X_OK):
        return ungraded("inconclusive", Cause.UNREAD, "may not be run: try chmod +x")
    try:
        submission = _load(file) if file.suffix == ".py" else Program(file)
    except BaseException as error:
        return ungraded(
            "wrong", Cause.RAISES, f"cannot be loaded: it {raises(error)}", line_of(error)
        )
    options = settings._asdict()
    if settings.seconds:
        options["seconds"] = max(settings.seconds - (time.monotonic() - begun), 1e-3)
    return check_network(submission=submission, **options)


def _load(file: Path) -> ModuleType:
    sys.argv = [str(file)]
    sys.path.append(
        str(file.parent)
    )  # It comes last, so that a classmate's random.py hides nothing.
    spec = util.spec_from_file_location("submission", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def ended_early(folder: Path, status: int | None, is_late: bool) -> Grade:
    """Say why a worker left no grade, from the stack that it left."""
    stack = folder / "stack"
    text = stack.read_text(errors="replace") if stack.exists() else ""
    # faulthandler escapes what is not ASCII in a file's name.
    places = re.findall(r'File "(.*)", line (\d+)', text)
    lines = own_line((re.sub(r"\\[xuU][0-9a-f]+", _unescaped, f), int(n)) for f, n in places)
    if is_late or text.startswith("Timeout"):
        return ungraded("inconclusive", Cause.TIME, "was stopped when its time was up", lines)
    how = signal.strsignal(-status) if status and status < 0 else f"exit status {status}"
    return ungraded("wrong", Cause.RAISES, f"ended its process ({how})", lines)


def _unescaped(escape: re.Match[str]) -> str:
    return escape[0].encode().decode("unicode_escape")
