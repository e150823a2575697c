"""The command line. Each command imports what it needs as it runs, so that --help is quick."""

import sys

import typer

from ..errors import InputError
from .check import check
from .common import UNUSABLE
from .compare import compare
from .predict import predict
from .train import train

app = typer.Typer(
    help="Is this backpropagation right, and what does it cost?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (compare, check, train, predict):
    app.command()(command)


def main() -> None:
    try:
        app()
    except InputError as error:
        print(f"twinprop: {error}", file=sys.stderr)
        sys.exit(UNUSABLE)
