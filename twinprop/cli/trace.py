"""twinprop trace"""

import json
from typing import Annotated, Any

import typer
lazy import numpy as np

from ..errors import InputError
from ..text import columns
from .common import Json, NetworkName, Seed, parse_widths, prefer_our_twins
lazy from ..networks.recipe import dashed
lazy from ..networks.trace import Trace, steps
lazy from ..networks.trace import trace as trace_step

WIDEST = 8  # that can be printed


def trace(
    network: Annotated[NetworkName | None, typer.Option(show_default="by the widths")] = None,
    widths: Annotated[str | None, typer.Option(help="All widths.", show_default="3-2-2-1")] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Print one sample's forward pass, backward pass and step, to follow or to test a port."""
    prefer_our_twins()

    sizes = parse_widths(widths)
    if sizes and max(sizes) > WIDEST and not as_json:
        raise InputError(f"widths above {WIDEST} are too many to read: add --json")
    usual = NetworkName.THREE_LAYER if sizes and len(sizes) % 2 else NetworkName.GAMMA_THETA
    found = trace_step((network or usual).value, sizes, seed)
    if as_json:
        print(json.dumps(vars(found), default=lambda array: array.tolist()))
    else:
        _show(found)


def _show(found: Trace) -> None:

    print(
        f"{found.network} {dashed(found.widths)}. Formulas are numbered as in docs/derivation.md."
    )
    print("A matrix has its first index down and its second across.")
    target = "y" if isinstance(found.y, float) else "t"
    _block("The sample and the parameters", {"x": found.x, target: found.y} | found.parameters)
    _block("(1)  sigmoid(z) = 1 / (1 + exp(-z))", {})
    for number, formula, values in steps(found):
        _block(f"{f'({number})':4} {formula}", values)
    _block(f"(14) p <- p - rate dp, with rate = {found.rate:g}", found.stepped)


def _block(title: str, values: dict[str, Any]) -> None:

    print(f"\n{title}")
    rows = [
        ["    ", "" if n else name, *(f"{value:.6g}" for value in row)]
        for name, array in values.items()
        for n, row in enumerate(np.atleast_2d(array))
    ]
    if width := max(map(len, rows), default=0):
        print(columns([row + [""] * (width - len(row)) for row in rows], "<<" + ">" * (width - 2)))
