"""Digits in memory, and the checks that every format's numbers pass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .files import fault

Bytes = NDArray[np.uint8]
SCALED = "the pixels look already scaled to 0-1; save them as whole numbers from 0 to 255"


@dataclass(frozen=True, eq=False)
class Digits:
    pixels: Bytes  # one row an image
    labels: Bytes | None
    source: str
    notes: tuple[str, ...] = ()  # whatever the reader decided that the user should know

    def required_labels(self) -> Bytes:
        if self.labels is None:
            raise fault(self.source, "has no labels, so it serves only for predicting")
        return self.labels

    def rows(self, index: slice | NDArray[np.bool_]) -> "Digits":
        labels = None if self.labels is None else self.labels[index]
        return replace(self, pixels=self.pixels[index], labels=labels)


class Data(NamedTuple):
    train: Digits
    test: Digits | None


def make_digits(
    images: NDArray[Any],
    labels: NDArray[Any] | None,
    source: object,
    rows: Sequence[int] | None = None,
    notes: Sequence[str] = (),
) -> Digits:
    """Check images and labels. `rows` gives each one's row in the file, if not 1, 2, 3..."""
    pixels = as_pixels(images, source)
    if labels is not None:
        if labels.ndim == 0 or labels.size != len(labels):
            raise fault(source, f"has labels of shape {labels.shape}, not one digit an image")
        if len(labels) != len(pixels):
            raise fault(source, f"has {len(pixels):,} images but {len(labels):,} labels")
        labels = as_bytes(labels.reshape(-1, 1), 9, "label", source, rows)[:, 0]
    return Digits(pixels, labels, str(source), tuple(notes))


def as_pixels(images: NDArray[Any], source: object) -> Bytes:
    """Return one row of bytes an image."""
    if images.ndim < 2 or not images.size:
        raise fault(source, f"holds no images, only an array of shape {images.shape}")
    pixels = as_bytes(images.reshape(len(images), -1), 255, "pixel", source)
    if pixels.max() == 1:
        raise fault(source, f"no pixel is above 1: {SCALED}")
    return pixels


def as_bytes(
    table: NDArray[Any], most: int, noun: str, source: object, rows: Sequence[int] | None = None
) -> Bytes:
    """Convert a table of whole numbers from 0 to `most`, or name the first that is not one."""
    if table.dtype.kind not in "fiub":
        raise fault(source, f"has {noun}s of type {table.dtype}, not numbers")
    with np.errstate(invalid="ignore"):
        whole = table.astype(np.uint8, copy=False)
    if whole.max() <= most and (whole is table or np.array_equal(whole, table)):
        return whole
    row, column = divmod(int(((whole != table) | (whole > most)).argmax()), table.shape[1])
    value = float(table[row, column])
    cause = f"a {noun} of {value:g} is not a whole number from 0 to {most}"
    if most == 255 and math.isfinite(value) and np.median(np.abs(table[row][table[row] != 0])) <= 1:
        cause += f": {SCALED}"
    raise fault(source, cause, row + 1 if rows is None else rows[row])
