"""twinprop check"""

import ast
import json
import runpy
import stat
import sys
from contextlib import redirect_stdout, suppress
from dataclasses import asdict
from pathlib import Path
from types import LazyImportType
from typing import Annotated

import typer

from ..errors import InputError
from .common import STATUS, Json, Plot
from .outputs import check_plot
lazy from ..checker.options import Options
lazy from ..files import expanded, fault
lazy from ..forms.gradient import check_gradient
lazy from ..objects.signatures import required
lazy from ..programs.check import NoLoop, check_file
lazy from ..programs.scratch import scratch_files
lazy from ..programs.source import failure, parsed, read_cells
lazy from ..report.report import Report


def check(
    file: Annotated[
        Path,
        typer.Argument(
            help="A script or notebook that trains, or a file that defines params, loss and grad."
        ),
    ],
    arguments: Annotated[
        list[str] | None, typer.Argument(help="The script's own arguments, after --.")
    ] = None,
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
    """Check hand-written backpropagation. The file is run, so it must be one that you trust.

    Exits with 0 for right, 1 for wrong, 2 for unusable and 3 for inconclusive.
    """
    try:
        if plot:
            check_plot(plot)
        with redirect_stdout(sys.stderr):  # the file's own prints must not mix with the report
            report = _run(file, arguments or [], Options(every_entry, tolerance, seconds))
            if plot:
                report.plot(plot)
    except InputError as error:
        if as_json:
            print(json.dumps({"verdict": "unusable", "error": str(error)}))
        raise
    print(report.to_json() if as_json else str(report))
    raise typer.Exit(STATUS[report.verdict])


def _run(file: Path, arguments: list[str], options: Options) -> Report:
    try:
        mode = (file := expanded(file)).stat().st_mode
    except OSError as error:
        raise fault(file, f"cannot be read: {error.strerror}") from None
    if not stat.S_ISREG(mode):
        raise fault(file, "is not a file")
    names = set() if file.suffix == ".ipynb" else _top_names(file)
    is_posed = "*" in names or ("params" in names and not names.isdisjoint({"loss", "both"}))
    if is_posed and not names.isdisjoint({"grad", "both"}):
        try:
            return _check_posed(file, arguments, options)
        except InputError as error:  # A training script may use these names in its own way.
            with suppress(InputError):
                return check_file(file, arguments, options)
            raise error from None
    try:
        return check_file(file, arguments, options)
    except NoLoop:
        if not is_posed and names.isdisjoint({"params", "loss", "grad"}):
            raise
    return _check_posed(file, arguments, options)


def _top_names(file: Path) -> set[str]:
    """Return the names that a script defines outside its functions, loops and main block."""
    try:
        waiting: list[ast.AST] = [parsed(read_cells(file)[str(file)])]
    except SyntaxError:
        return set()
    names = set()
    for node in waiting:
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.FunctionDef(name=name):
                names.add(name)
            case ast.alias():
                names.add(node.asname or node.name)
            case ast.For() | ast.While() | ast.ClassDef():
                pass
            case ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):
                pass
            case _:
                waiting += ast.iter_child_nodes(node)
    return names


def _check_posed(file: Path, arguments: list[str], options: Options) -> Report:
    """Check a file's params, loss and grad."""
    sys.path.insert(0, str(file.resolve().parent))  # as python FILE would
    sys.argv = [str(file), *arguments]
    try:
        with scratch_files():
            space = runpy.run_path(str(file))
        # A name that the file imported with `lazy` is only a promise until something uses it.
        found = {
            name: value.resolve() if isinstance(value, LazyImportType) else value
            for name, value in space.items()
            if name in ("loss", "both", "grad", "params", "args")
        }
        loss = found.get("loss", found.get("both"))
        missing = [] if loss is not None else ["loss"]
        if "params" not in found:
            missing.append("params")
        if missing:
            raise fault(
                file,
                f"has no training loop, and defines no {' or '.join(missing)}: it needs "
                "params, loss and grad, or one loss that returns both, "
                'outside any `if __name__ == "__main__"`',
            )
        grad = found.get("grad", loss)
        if not (callable(loss) and callable(grad)):
            raise fault(file, "loss and grad must be functions of params, not values")
        args = (
            found["args"]
            if isinstance(found.get("args"), tuple) and len(required(loss)) != 1
            else ()
        )
        return check_gradient(loss, grad, found["params"], args, **asdict(options))
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise failure(file, error) from None
