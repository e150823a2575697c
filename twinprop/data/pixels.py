"""Bring images into MNIST's form: bytes, light strokes on black, the right way up."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..files import fault

Bytes = NDArray[np.uint8]
type Numbers = NDArray[np.number]

WHITES = (1, 16, 255)  # Floats, scikit-learn's digits and bytes run up to these.
LEEWAY = 1.5  # An image's brightest pixel is usually within this factor of white.
BOOK_BLACK = 0.01  # The three-layer recipe scales its pixels from this to 1.
NEARLY_BLACK = 4  # A background up to this level is left as it is.
PLAIN = 0.9  # A background is plain if this share of the margin is near one level.
FEWEST_PIXELS = 64  # A smaller image has no margin, and need not reach white.
SIDEWAYS = 0.8  # A file is transposed if this share is wider than tall. In MNIST it is 0.07.
SAMPLE = 2000  # A file is judged from this many rows, and converted this many at a time.


def as_pixels(
    images: Numbers, source: object, notes: list[str], rows: Sequence[int] | None = None
) -> Bytes:
    """Return one row of bytes an image, and add to `notes` whatever that took."""
    if images.ndim < 2 or not images.size:
        raise fault(source, f"holds no images, only an array of shape {images.shape}")
    if images.dtype.kind not in "fiub":
        raise fault(source, f"has pixels of type {images.dtype}, not numbers")
    pixels = _as_bytes(images.reshape(len(images), -1), source, notes, rows)
    if (chosen := _on_plain_grey(pixels)).size:
        pixels = pixels.copy()
        for block in np.array_split(chosen, len(chosen) // SAMPLE + 1):
            pixels[block] = _on_black(pixels[block])
        notes.append(
            f"Images in {source} on a grey or white background were put on black, "
            "and dark digits were inverted."
        )
    return pixels


def _as_bytes(
    table: Numbers, source: object, notes: list[str], rows: Sequence[int] | None
) -> Bytes:
    def refuse(row: int, cause: str) -> Exception:
        return fault(source, cause, row + 1 if rows is None else rows[row])

    lows, tops = table.min(axis=1).astype(float), table.max(axis=1).astype(float)
    if (outside := ~((lows >= 0) & (tops <= 255))).any():
        row = int(outside.argmax())
        if lows[row] < 0:
            cause = f"a pixel of {lows[row]:g} is not from 0 to 255"
            raise refuse(row, f"{cause}: undo any standardising, or clip at 0")
        raise refuse(row, f"a pixel of {tops[row]:g} is not from 0 to 255")
    if not tops.any():
        return np.zeros(table.shape, np.uint8)

    white = _white(float(np.median(tops[tops > 0])), table.shape[1])
    would_vanish = (tops % 1 > 0) & (tops < white / 100)
    if (outlying := (tops > 2 * white) | would_vanish).any():
        row = int(outlying.argmax())
        cause = f"has pixels up to {tops[row]:g}, but most rows run from 0 to {white:g}"
        raise refuse(row, f"{cause}: use one scale throughout")
    if white == 255 and table.dtype.kind != "f":
        return table.astype(np.uint8, copy=False)

    black = BOOK_BLACK if white == 1 and np.allclose(lows, BOOK_BLACK) else 0
    pixels, fractions = np.empty(table.shape, np.uint8), False
    for start in range(0, len(table), SAMPLE):
        levels = (table[start : start + SAMPLE] - np.float32(black)) * (255 / (white - black))
        pixels[start : start + SAMPLE] = whole = np.rint(levels).clip(0, 255)
        fractions = fractions or not np.array_equal(whole, levels)
    if white != 255:
        notes.append(f"The pixels of {source} run from {black} to {white:g}: scaled to 0-255.")
    elif fractions:
        notes.append(f"The grey levels of {source} have fractions: rounded to whole numbers.")
    if tops.max() > white:
        notes.append(f"Pixels of {source} above {white:g}, up to {tops.max():g}, became 255.")
    return pixels


def _white(usual_top: float, pixels: int) -> float:
    """Return the level that stands for 255, given how bright an image's brightest pixel is."""
    white = next(white for white in WHITES if usual_top <= LEEWAY * white)
    is_faint = usual_top < white / LEEWAY and pixels >= FEWEST_PIXELS
    return usual_top if is_faint else white


def _margins(pixels: Bytes) -> Bytes:
    """Return the first and last columns of square images, or else the first and last pixels."""
    side = math.isqrt(pixels.shape[1])
    if side**2 != pixels.shape[1]:
        return np.hstack([pixels[:, :side], pixels[:, -side:]])
    return np.hstack([pixels[:, ::side], pixels[:, side - 1 :: side]])


def _on_plain_grey(pixels: Bytes) -> NDArray[np.intp]:
    """Return the rows whose background is not black. Photographs of objects are left alone."""
    is_grey = (_margins(pixels) > NEARLY_BLACK).mean(axis=1) > 0.5
    sample = pixels[:: len(pixels) // SAMPLE + 1]
    margins = _margins(sample)
    distances = np.abs(margins - np.median(margins, axis=1, keepdims=True))
    is_plain = (distances <= np.ptp(sample, axis=1, keepdims=True) / 4).mean(axis=1) >= PLAIN
    # Among images on black, a grey margin may be an object that fills its image, as a bag does.
    needed = 0.5 if is_grey.mean() > 0.5 else 0.99
    if pixels.shape[1] < FEWEST_PIXELS or is_plain.mean() <= needed:
        return np.empty(0, np.intp)
    return np.flatnonzero(is_grey)


def _on_black(pixels: Bytes) -> Numbers:
    """Map each image's background to 0, and its strokes, whether darker or lighter, to 255."""
    background = np.median(_margins(pixels), axis=1, keepdims=True)
    darker = background - pixels.min(axis=1, keepdims=True)
    lighter = pixels.max(axis=1, keepdims=True) - background
    # Strokes are taken to be black or white, unless they fall far short of that.
    possible = np.where(darker > lighter, -background, 255 - background)
    found = np.where(darker > lighter, -darker, lighter)
    span = np.where(LEEWAY * np.abs(found) < np.abs(possible), found, possible)
    levels: Numbers = np.rint(255 * (pixels - background) / np.where(span == 0, 1, span))
    return levels.clip(0, 255)


def upright(pixels: Bytes, labels: Bytes | None, path: Path, notes: list[str]) -> Bytes:
    """Undo EMNIST's transposing. Digits are taller than wide, so their shapes show it."""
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
    if not named and (labels is None or len(np.unique(labels)) < 5):  # Shoes are wide too.
        notes.append(
            f"The images of {path} are wider than tall. If they are stored transposed, as "
            "EMNIST's are, put 'emnist' in the file's name."
        )
        return pixels
    notes.append(f"The images of {path} are stored transposed, as EMNIST's are: turned upright.")
    return images.swapaxes(1, 2).reshape(len(images), -1)


def _spread(profiles: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the variance of the position along each row, weighted by the row's entries."""
    shares = profiles / np.maximum(profiles.sum(axis=1, keepdims=True), 1)
    at = np.arange(profiles.shape[1])
    return np.asarray(shares @ at**2 - (shares @ at) ** 2)
