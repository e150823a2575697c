"""twinprop check"""

import json
import runpy
import stat
import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from types import LazyImportType
from typing import Annotated, Any

import typer

from ..errors import InputError, printable
from .common import STATUS, Json, Plot
from .outputs import check_plot
lazy from ..files import expanded, fault
lazy from ..forms.gradient import check_gradient
lazy from ..objects.origin import is_users
lazy from ..objects.signatures import required
lazy from ..report.report import Report


def check(
    file: Annotated[
        Path,
        typer.Argument(help="A Python file that defines params, loss and grad, and perhaps args."),
    ],
    every_entry: Annotated[
        bool, typer.Option("--every-entry", help="Measure each entry on its own.")
    ] = False,
    tolerance: Annotated[
        float | None, typer.Option(help="The relative gap to accept.", show_default="1e-5")
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(help="Stop after this long, with what was found.")
    ] = None,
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
            report = _run(file, every_entry=every_entry, tolerance=tolerance, seconds=seconds)
            if plot:
                report.plot(plot)
    except InputError as error:
        if as_json:
            print(json.dumps({"verdict": "unusable", "error": str(error)}))
        raise
    print(report.to_json() if as_json else str(report))
    raise typer.Exit(STATUS[report.verdict])


def _run(file: Path, **options: Any) -> Report:

    try:
        mode = (file := expanded(file)).stat().st_mode
    except OSError as error:
        raise fault(file, f"cannot be read: {error.strerror}") from None
    if not stat.S_ISREG(mode):
        raise fault(file, "is not a file")
    if file.suffix == ".ipynb":
        raise fault(file, "is a notebook: call twinprop.check_gradient in a cell instead")
    sys.path.insert(0, str(file.resolve().parent))  # as python FILE would
    sys.argv = [str(file)]
    try:
        space = runpy.run_path(str(file))
        # A name that the file imported with `lazy` is only a promise until something uses it.
        found = {
            name: value.resolve() if isinstance(value, LazyImportType) else value
            for name, value in space.items()
            if name in ("loss", "both", "grad", "params", "args")
        }
        loss = found.get("loss", found.get("both"))
        missing = ["loss"] * (loss is None) + ["params"] * ("params" not in found)
        if missing:
            raise fault(
                file,
                f"defines no {' or '.join(missing)}: it needs params, loss and grad, "
                'or one loss that returns both, outside any `if __name__ == "__main__"`',
            )
        grad = found.get("grad", loss)
        if not (callable(loss) and callable(grad)):
            raise fault(file, "loss and grad must be functions of params, not values")
        args = (
            found["args"]
            if isinstance(found.get("args"), tuple) and len(required(loss)) != 1
            else ()
        )
        return check_gradient(loss, grad, found["params"], args, **options)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(_their_traceback(file, error)) from None


def _their_traceback(file: Path, error: BaseException) -> str:
    """Show the user's own lines: not ours, and not those of any library."""

    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if is_users(frame.filename) and frame.filename[0] != "<"]
    text = "".join(traceback.format_list(theirs[-5:]) + traceback.format_exception_only(error))
    return "\n".join(map(printable, [f"{file} failed:", *text.splitlines()]))
