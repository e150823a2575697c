"""twinprop check"""

import json
import runpy
import sys
import sysconfig
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import InputError, printable
from .common import STATUS, Json, Plot
from .outputs import check_plot

if TYPE_CHECKING:
    from ..checker.report import Report

NEEDED = ("loss", "grad", "params")


def check(
    file: Annotated[Path, typer.Argument(help="A Python file that defines loss, grad and params.")],
    every_entry: Annotated[
        bool, typer.Option("--every-entry", help="Measure each entry on its own.")
    ] = False,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Check a hand-written gradient. The file is run, so it must be one that you trust.

    Exits with 0 for right, 1 for wrong, 2 for unusable and 3 for inconclusive.
    """
    try:
        if plot:
            check_plot(plot)
        with redirect_stdout(sys.stderr):  # the file's own prints must not mix with the report
            report = _run(file, every_entry)
        if plot:
            report.plot(plot)
    except InputError as error:
        if as_json:
            print(json.dumps({"verdict": "unusable", "error": str(error)}))
        raise
    print(report.to_json() if as_json else str(report))
    raise typer.Exit(STATUS[report.verdict])


def _run(file: Path, every_entry: bool) -> "Report":
    from ..checker.check import check_gradient
    from ..files import expanded, fault

    if not (file := expanded(file)).is_file():
        raise fault(file, "is not a file")
    if file.suffix == ".ipynb":
        raise fault(file, "is a notebook: call twinprop.check_gradient in a cell instead")
    sys.path.insert(0, str(file.resolve().parent))  # as python FILE would
    sys.argv = [str(file)]
    try:
        found = runpy.run_path(str(file))
        if missing := [name for name in NEEDED if name not in found]:
            raise fault(
                file,
                f"defines no {' or '.join(missing)}: it needs loss(params), grad(params) and "
                'params, outside any `if __name__ == "__main__"`',
            )
        for name in NEEDED[:2]:
            if not callable(found[name]):
                raise fault(file, f"{name} must be a function of params, not a value")
        return check_gradient(
            found["loss"], found["grad"], found["params"], every_entry=every_entry
        )
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(_their_traceback(file, error)) from None


def _their_traceback(file: Path, error: BaseException) -> str:
    """Show the user's own lines: not ours, and not those of any library."""
    libraries = (sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    foreign = ("<", str(Path(__file__).parents[1] / "checker"), __file__, *libraries)
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith(foreign)]
    text = "".join(traceback.format_list(theirs[-5:]) + traceback.format_exception_only(error))
    return "\n".join(map(printable, [f"{file} failed:", *text.splitlines()]))
