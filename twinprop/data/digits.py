"""Digits in memory, and the checks that every format's numbers pass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..files import fault
from .pixels import Bytes, Numbers, as_pixels, upright


@dataclass(frozen=True, eq=False)
class Digits:
    pixels: Bytes  # Each row is an image.
    labels: Bytes | None
    source: str
    notes: tuple[str, ...] = ()  # These tell the user what the reader decided.
    is_picture: bool = False

    def required_labels(self) -> Bytes:
        if self.labels is None:
            cause = "has no labels, so it serves only for predicting"
            raise fault(self.source, ". ".join([cause, *self.notes]))
        return self.labels

    def rows(self, index: slice | NDArray[np.bool_ | np.intp]) -> Digits:
        labels = None if self.labels is None else self.labels[index]
        return replace(self, pixels=self.pixels[index], labels=labels)


class Data(NamedTuple):
    train: Digits
    test: Digits | None


def make_digits(
    images: Numbers,
    labels: Numbers | None,
    path: Path,
    part: str = "",
    rows: Sequence[int] | None = None,
    notes: Sequence[str] = (),
) -> Digits:
    """Check images and labels. `rows` gives each one's row in the file, if not 1, 2, 3..."""
    source, notes = f"{path} {part}".rstrip(), list(notes)
    pixels = as_pixels(images, source, notes, rows)
    if labels is not None:
        if labels.ndim == 0 or labels.size != len(labels):
            raise fault(source, f"has labels of shape {labels.shape}, not one digit an image")
        if len(labels) != len(pixels):
            raise fault(source, f"has {len(pixels):,} images but {len(labels):,} labels")
        if labels.dtype.kind not in "fiub":
            raise fault(source, f"has labels of type {labels.dtype}, not numbers")
        if not (known := are_digits(labels := labels.ravel())).all():
            row = int(known.argmin())
            cause = f"a label of {labels[row]:g} is not a whole number from 0 to 9"
            raise fault(source, cause, row + 1 if rows is None else rows[row])
        labels = labels.astype(np.uint8)
    pixels = upright(pixels, labels, path, notes)
    return Digits(pixels, labels, source, tuple(notes))


def are_digits(values: Numbers) -> NDArray[np.bool_]:
    return np.isin(values, np.arange(10.0))
