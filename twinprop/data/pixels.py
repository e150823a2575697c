"""Bring images into MNIST's form: bytes, light ink on black, the right way up."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..files import fault

Bytes = NDArray[np.uint8]
WHITES = (1, 16, 255)  # full ink: as floats, in scikit-learn's digits, and as bytes
BOOK_BLANK = 0.01  # the three-layer recipe's blank pixel, where full ink is 1
PLAIN = 0.9  # this share of a margin lies on one side of mid-grey, if the background is plain
SIDEWAYS = 0.8  # this share of images is wider than tall. In MNIST it is 0.07, and in Fashion 0.3
SAMPLE = 2000  # rows from which a whole file is judged


def as_pixels(
    images: NDArray[Any], source: object, notes: list[str], rows: Sequence[int] | None = None
) -> Bytes:
    """Return one row of bytes an image, and add to `notes` whatever that took."""
    if images.ndim < 2 or not images.size:
        raise fault(source, f"holds no images, only an array of shape {images.shape}")
    if images.dtype.kind not in "fiub":
        raise fault(source, f"has pixels of type {images.dtype}, not numbers")
    pixels = _as_bytes(images.reshape(len(images), -1), source, notes, rows)
    if (light := _on_light_paper(pixels)).any():
        pixels = pixels.copy()
        for block in np.array_split(np.flatnonzero(light), light.sum() // SAMPLE + 1):
            paper = np.median(_margins(pixels[block]), axis=1, keepdims=True)
            pixels[block] = np.rint(255 * np.maximum(1 - pixels[block] / paper, 0))
        notes.append(f"Images in {source} that are dark on a light ground were inverted.")
    return pixels


def _as_bytes(
    table: NDArray[Any], source: object, notes: list[str], rows: Sequence[int] | None
) -> Bytes:
    def refuse(row: int, cause: str) -> Exception:
        return fault(source, cause, row + 1 if rows is None else rows[row])

    lows, tops = table.min(axis=1).astype(float), table.max(axis=1).astype(float)
    if (outside := ~((lows >= 0) & (tops <= 255))).any():
        row = int(outside.argmax())
        value = tops[row] if lows[row] >= 0 else lows[row]
        advice = ": undo any standardising" * bool(value < 0)
        raise refuse(row, f"a pixel of {value:g} is not from 0 to 255{advice}")
    if not tops.any():
        return np.zeros(table.shape, np.uint8)

    white = next(white for white in WHITES if tops.max() <= white)
    usual = next(white for white in WHITES if np.median(tops[tops > 0]) <= white)
    if usual != white:
        cause = f"has a pixel of {tops.max():g}, but most rows stay within 0 to {usual}"
        raise refuse(int(tops.argmax()), f"{cause}: use one scale throughout")
    if white == 255 and table.dtype.kind != "f":
        return table.astype(np.uint8, copy=False)

    blank = BOOK_BLANK if np.allclose(lows, BOOK_BLANK) else 0
    pixels, fractions = np.empty(table.shape, np.uint8), False
    for start in range(0, len(table), SAMPLE):
        levels = (table[start : start + SAMPLE] - np.float32(blank)) * (255 / (white - blank))
        pixels[start : start + SAMPLE] = whole = np.rint(levels)
        fractions = fractions or not np.array_equal(whole, levels)
    if white != 255:
        notes.append(f"The pixels of {source} run from {blank} to {white}: scaled to 0-255.")
    elif fractions:
        notes.append(f"The grey levels of {source} have fractions: rounded to whole numbers.")
    return pixels


def _margins(pixels: Bytes) -> Bytes:
    """The first and last columns of square images, and otherwise the first and last pixels."""
    side = math.isqrt(pixels.shape[1])
    if side**2 != pixels.shape[1]:
        return np.hstack([pixels[:, :side], pixels[:, -side:]])
    return np.hstack([pixels[:, ::side], pixels[:, side - 1 :: side]])


def _on_light_paper(pixels: Bytes) -> NDArray[np.bool_]:
    """Mark the images to invert: none unless the file's backgrounds are plain, unlike photos'."""
    share = (_margins(pixels) > 127).mean(axis=1)
    light = share >= PLAIN
    if pixels.shape[1] < 64:  # too small to have a margin
        return np.zeros(len(pixels), bool)
    if light.mean() > 0.5:
        return np.asarray(share > 0.5)
    return np.asarray(light & ((light | (share <= 1 - PLAIN)).mean() > 0.99))


def upright(pixels: Bytes, labels: Bytes | None, path: Path, notes: list[str]) -> Bytes:
    """Undo EMNIST's transposing. Digits are taller than wide, so their ink shows it."""
    side = math.isqrt(pixels.shape[1])
    if side**2 != pixels.shape[1]:
        return pixels
    images = pixels.reshape(-1, side, side)
    sample = images[:: len(images) // SAMPLE + 1]
    across, down = (_spread(sample.sum(axis=axis, dtype=float)) for axis in (1, 2))
    wide, tall = (across > 1.1 * down).mean(), (down > 1.1 * across).mean()
    named = "emnist" in path.name.lower()
    if not (wide > tall if named else wide > SIDEWAYS and len(images) >= 20):
        return pixels
    if not named and (labels is None or len(np.unique(labels)) < 5):  # shoes are wide too
        notes.append(
            f"The images of {path} are wider than tall. If they are stored transposed, as "
            "EMNIST's are, put 'emnist' in the file's name."
        )
        return pixels
    notes.append(f"The images of {path} are stored transposed, as EMNIST's are: turned upright.")
    return images.swapaxes(1, 2).reshape(len(images), -1)


def _spread(ink: NDArray[np.float64]) -> NDArray[np.float64]:
    """The variance of the ink's position in each row."""
    shares, at = ink / np.maximum(ink.sum(axis=1, keepdims=True), 1), np.arange(ink.shape[1])
    return np.asarray(shares @ at**2 - (shares @ at) ** 2)
