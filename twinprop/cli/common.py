"""Options, exit statuses and printing that the commands share."""

import re
import sys
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from ..errors import InputError, printable

UNUSABLE = 2
STATUS = {"right": 0, "wrong": 1, "inconclusive": 3}

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead.")]
Plot = Annotated[Path | None, typer.Option(help="Draw a .png, .svg or .pdf (plot extra).")]
Seed = Annotated[int, typer.Option(help="Seed of the random start.")]
Widths = Annotated[
    str | None, typer.Option(help="Hidden widths such as 16,16, or all, as in 784-200-10.")
]
StartRandMax = Annotated[
    float | None,
    typer.Option(help="gamma-theta starts uniform from 0 to this.", show_default="0.05"),
]


def parse_widths(text: str | None) -> list[int] | None:
    if text is None:
        return None
    if not re.fullmatch(r"\d{1,9}([-,x ] ?\d{1,9})*", text):
        raise InputError(f"--widths takes whole numbers, as in 16,16, not {text!r}")
    return [int(width) for width in re.findall(r"\d+", text)]


def say(paragraphs: Iterable[str], err: bool = False) -> None:
    for text in paragraphs:
        lines = textwrap.fill(printable(text), 80, break_long_words=False, break_on_hyphens=False)
        print(lines, file=sys.stderr if err else sys.stdout)
