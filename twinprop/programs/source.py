"""Read a script or a notebook, and run it as Python or Jupyter would."""

import ast
import json
import linecache
import re
import sys
import tokenize
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from unittest import mock

from ..errors import InputError, printable
from ..files import fault
from ..objects.origin import is_users, module_origin

TIMER = re.compile(r"^([ \t]*)%%?(time|timeit|capture)\b[ \t]*", re.MULTILINE)
MAGIC = re.compile(r"^([ \t]*)([%!?]|\w+ *= *[%!]|pip |[\w.]+\?+$).*", re.MULTILINE)
PYTHON_2 = re.compile(r"Missing parentheses in call to|name '(xrange|raw_input)' is not defined")


def read_cells(file: Path) -> dict[str, str]:
    """Return the source of each cell under the name that reports give it. A script is one cell."""
    try:
        if file.suffix != ".ipynb":
            with tokenize.open(file) as script:
                return {str(file): script.read()}
        cells = json.loads(file.read_bytes())["cells"]
        return {
            f"{file}, cell {number}": _without_magics("".join(cell["source"]))
            for number, cell in enumerate(cells, 1)
            if cell["cell_type"] == "code"
        }
    except OSError as error:
        raise fault(file, f"cannot be read: {error.strerror}") from None
    except ValueError, LookupError, TypeError, SyntaxError, RecursionError:
        kind = "a Jupyter notebook of format 4" if file.suffix == ".ipynb" else "Python source"
        raise fault(file, f"is not {kind}") from None


def parsed(source: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # Python gives its own when it runs the code.
        return ast.parse(source)


def _without_magics(cell: str) -> str:
    """Blank out what only Jupyter understands. Every line keeps its number."""
    try:
        parsed(cell)
    except SyntaxError:
        if re.match(r"\s*%%(?!time)", cell):  # Only a timer leaves its cell as Python.
            return cell.partition("\n")[2] if cell.startswith("%%capture") else ""
        return MAGIC.sub(r"\1pass", TIMER.sub(r"\1", cell))
    return cell


def run_cells(file: Path, cells: dict[str, str], arguments: Sequence[str]) -> None:
    main = ModuleType("__main__")
    main.__file__ = str(file)
    if file.suffix == ".ipynb":
        vars(main).update(display=print, get_ipython=mock.Mock())
    with _as_main(main, file, arguments):
        for name, source in cells.items():
            # An entry with no date is never read from the disk again.
            linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
            exec(compile(source, name, "exec", dont_inherit=True), vars(main))


@contextmanager
def _as_main(main: ModuleType, file: Path, arguments: Sequence[str]) -> Iterator[None]:
    modules = dict(sys.modules)
    folders = [str(file.resolve().parent), *([""] if file.suffix == ".ipynb" else [])]
    sys.modules["__main__"] = main
    try:
        with mock.patch.multiple(sys, argv=[str(file), *arguments], path=[*folders, *sys.path]):
            yield
    finally:
        sys.modules["__main__"] = modules["__main__"]
        # The next program may have a model.py of its own.
        for name in sys.modules.keys() - modules.keys():
            file_name = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            if file_name and module_origin(sys.modules[name]) == "user":
                del sys.modules[name]


def failure(file: object, error: BaseException) -> InputError:
    """Show the user's own lines: not ours, and not those of any library."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if is_users(frame.filename) and frame.filename[0] != "<"]
    text = "".join(traceback.format_list(theirs[-5:]) + traceback.format_exception_only(error))
    if PYTHON_2.search(str(error)):
        return fault(file, f"is Python 2, which cannot run here: {error}")
    return InputError("\n".join(map(printable, [f"{file} failed:", *text.splitlines()])))
