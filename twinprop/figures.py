"""What every plot shares: matplotlib, if it is there, and saving."""

import io
import warnings
from pathlib import Path
from typing import Any

from .errors import InputError
from .files import PathName, check_writable, fault, replace

try:
    import matplotlib.figure
    from matplotlib.ticker import MaxNLocator, PercentFormatter
except ImportError:
    raise InputError('plots need matplotlib: pip install ".[plot]" in the checkout') from None

__all__ = ["LITERAL", "Figure", "MaxNLocator", "PercentFormatter", "check_plot", "saved"]

FORMATS = (".png", ".svg", ".pdf")
MARK = "Drawn by twinprop"  # Every saved plot has this in its metadata, so --plot knows its own.
LITERAL: Any = {"parse_math": False}  # A $ in a user's name is not a formula.


class Figure(matplotlib.figure.Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png", dpi=90)
        return picture.getvalue()


def check_plot(path: PathName) -> None:
    """Fail now, and not after the work, if no picture can be saved there."""
    if Path(path).suffix.lower() not in FORMATS:
        raise fault(path, f"a plot's name must end in {', '.join(FORMATS)}")
    check_writable(path)


def saved(figure: Figure, path: PathName | None) -> Figure:
    if path is not None:
        check_plot(path)
        form = Path(path).suffix[1:].lower()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # The font may lack a user's letters.
            marked = {"Creator": MARK}
            replace(path, lambda file: figure.savefig(file, format=form, dpi=110, metadata=marked))
    return figure
