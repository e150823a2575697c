"""Refuse, before the work starts, an output that would fail or replace something else."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..files import check_writable, expanded, fault, first_bytes, reading
lazy from .. import figures
lazy from ..networks.model import load_model

LARGEST_PLOT = 2**25  # A PDF keeps its metadata at the end, so we search this many bytes.


def check_out(out: str, plot: Path | None) -> None:
    check_writable(out)
    if plot and expanded(plot).resolve() == expanded(out).resolve():
        raise fault(out, "is also named for the plot: choose another --out")
    if _holds_anything(expanded(out)):
        try:
            load_model(out)
        except InputError:
            raise fault(out, "exists and is not a model: choose another --out") from None


def check_plot(plot: Path, inputs: Sequence[str] = ()) -> None:
    figures.check_plot(plot)
    if _holds_anything(path := expanded(plot)):
        with reading(path) as file:
            is_ours = figures.MARK.encode() in first_bytes(file, LARGEST_PLOT)
        is_input = path.resolve() in [expanded(name).resolve() for name in inputs]
        if is_input or not is_ours:
            raise fault(plot, "exists and is not a plot by twinprop: choose another --plot")


def _holds_anything(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0
