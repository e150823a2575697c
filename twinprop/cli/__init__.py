"""The command line. Whatever is slow to load is imported lazily, so that --help is quick."""

import sys
from typing import Annotated
lazy from importlib import metadata

import typer

from ..errors import InputError, printable
from .check import check
from .common import UNUSABLE
from .compare import compare
from .grade import grade
from .predict import predict
from .terminal import tolerant_terminal
from .trace import trace
from .train import train

app = typer.Typer(
    help="Is this backpropagation right, and what does it cost?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (compare, trace, check, grade, train, predict):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"twinprop {metadata.version('twinprop')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    with tolerant_terminal():
        try:
            app()
        except InputError as error:
            cause = str(error)
        except MemoryError as error:
            cause = f"out of memory: use smaller widths or less data. {error}"
        except OSError as error:
            cause = printable(f"{error.filename or 'a file'}: {error.strerror or error}")
        print(f"twinprop: {cause}", file=sys.stderr)
        sys.exit(UNUSABLE)
