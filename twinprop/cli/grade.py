"""twinprop grade"""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer
lazy from rich.console import Console
lazy from rich.progress import track

from ..choices import NetworkName
from ..shadowing import load_ours
from ..text import columns
from .common import STATUS, Json, Widths, parse_widths
lazy from ..classroom.marks import check_csv, save_csv, table
lazy from ..classroom.pool import grade_files, submissions
lazy from ..networks.grading import settings_for
lazy from ..report.values import overall


def grade(
    paths: Annotated[
        list[Path], typer.Argument(help="Python files or programs, or folders of them.")
    ],
    network: Annotated[NetworkName, typer.Option(help="The network that was set.")],
    widths: Widths = None,
    batched: Annotated[
        bool, typer.Option("--batched", help="x and y have a row a sample.")
    ] = False,
    examples: Annotated[
        int | None, typer.Option(help="Cases to try.", show_default="200, or 12 with --widths")
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(help="The gap to accept beyond rounding.", show_default="1e-9")
    ] = None,
    seconds: Annotated[float, typer.Option(help="The time limit for each submission.")] = 60,
    csv: Annotated[Path | None, typer.Option(help="Save the table for a spreadsheet.")] = None,
    as_json: Json = False,
) -> None:
    """Grade submissions against the reference. They are run with your rights, in no sandbox.

    Exits with 0 if all are right, 1 if any is wrong, 2 for unusable and 3 for inconclusive.
    """
    load_ours("vectorized")
    files = submissions(paths)
    settings = settings_for(network, parse_widths(widths), batched, examples, tolerance, seconds)
    if csv:
        check_csv(csv)

    console = Console(stderr=True)
    quiet, running = not console.is_terminal, grade_files(files, settings)
    done = dict(
        track(running, "Grading", len(files), console=console, transient=True, disable=quiet)
    )
    grades = {file: done[file] for file in files}
    verdict = overall(g.verdict for g in grades.values())
    rows = table(grades)
    if as_json:
        each = [{"file": str(file)} | g.to_dict() for file, g in grades.items()]
        print(json.dumps({"verdict": verdict, "submissions": each}))
    else:
        print(columns(rows, "<" * len(rows[0])), end="\n\n")
        counts = Counter[str](g.verdict for g in grades.values())
        print(", ".join(f"{counts[v]} {v}" for v in STATUS if counts[v]))
    if csv:
        save_csv(rows, csv)
    raise typer.Exit(STATUS[verdict])
