"""twinprop trace"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer
lazy import numpy as np
lazy from numpy.typing import ArrayLike

from ..choices import NetworkName
from ..errors import InputError
from ..shadowing import load_ours
from ..text import columns
from .common import Json, parse_widths
lazy from ..networks import trace as tracing
lazy from ..networks.recipe import dashed
lazy from ..networks.replay import read_given


def trace(
    network: Annotated[NetworkName | None, typer.Option(show_default="by the widths")] = None,
    widths: Annotated[str | None, typer.Option(help="All widths.", show_default="3-2-2-1")] = None,
    seed: Annotated[int | None, typer.Option(help="Seed of the numbers.", show_default="0")] = None,
    replay: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Your own parameters, x and y, as --json writes them."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Print one sample's forward pass, backward pass and step, to follow or to test a port."""
    load_ours("vectorized")
    if replay is None:
        sizes = parse_widths(widths)
        usual = "three-layer" if sizes and len(sizes) % 2 else "gamma-theta"
        given = tracing.draw(network or usual, sizes, seed or 0)
    elif (network, widths, seed) == (None, None, None):
        given = read_given(replay)
    else:
        raise InputError("with --replay, leave out --network, --widths and --seed")

    if max(given.widths) > tracing.WIDEST and not as_json:
        raise InputError(f"widths above {tracing.WIDEST} are too many to read: add --json")
    found = tracing.trace(given)
    if as_json:
        print(json.dumps(vars(found), default=lambda array: array.tolist()))
    else:
        _show(found)


def _show(found: tracing.Trace) -> None:
    assert found.measured  # A network that is narrow enough to print has been measured.
    print(
        f"{found.network} {dashed(found.widths)}. Formulas are numbered as in docs/derivation.md."
    )
    print("A matrix has its first index down and its second across.")
    print("Beside each derivative is the slope measured by (33), (E(p + h) - E(p - h)) / 2h.")
    target = "y" if isinstance(found.y, float) else "t"
    _block("The sample and the parameters", {"x": found.x, target: found.y, **found.parameters})
    print("\n(1)  sigmoid(z) = 1 / (1 + exp(-z))")

    inside = tracing.sigmoid_arguments(found)
    others: dict[str, ArrayLike] = {"E": found.loss, **tracing.inner_values(found)}
    for name, (number, formula) in tracing.FORMULAS[found.network].items():
        title, array = f"({number})".ljust(5) + formula, name.removeprefix("d")
        if name in found.activations:
            _block(title, {"inside": inside[name], name: found.activations[name]})
        elif name in others:
            _block(title, {name: others[name]})
        else:
            _beside(title, name, found.gradient[array], found.measured[array])
    _block(f"(14) p <- p - rate dp, with rate = {found.rate:g}", found.stepped)

    if found.book_direction and found.book_stepped:
        print("\nThe book's rule keeps dwho, but sends the error back without o_k (1 - o_k).")
        _block("(21) b_j = sum_k who_kj (o_k - t_k)", {"b": others["book's b"]})
        title = "(20) with this b, which no longer gives the slope of E"
        _beside(title, "dwih", found.book_direction["wih"], found.measured["wih"])
        _block("(14) by the book's rule", found.book_stepped)


def _block(title: str, values: Mapping[str, ArrayLike]) -> None:
    rows = [
        ["   ", name if n == 0 else "", *(f"{value:.6g}" for value in row)]
        for name, array in values.items()
        for n, row in enumerate(np.atleast_2d(array))
    ]
    width = max(map(len, rows))
    print(f"\n{title}")
    print(columns([row + [""] * (width - len(row)) for row in rows], "<<" + ">" * (width - 2)))


def _beside(title: str, name: str, derived: ArrayLike, measured: ArrayLike) -> None:
    rows = [["   ", "", "formula", "measured"]]
    for (index, value), slope in zip(np.ndenumerate(derived), np.ravel(measured), strict=True):
        rows.append(["", f"{name}{list(index)}", f"{value:.6g}", f"{slope:.6g}"])
    print(f"\n{title}\n{columns(rows, '<<>>')}")
