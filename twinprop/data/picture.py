"""A drawn or photographed digit, made to look like one of MNIST's.

MNIST fits each digit into 20 by 20 pixels, and puts its centre of mass in the middle of 28 by 28.
"""

import math
import warnings
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image, ImageFilter, ImageOps

from ..files import fault
from .digits import Digits

Grey = NDArray[np.float32]

MOST_PIXELS = 80_000_000
PAGE = 1024  # larger pictures are first reduced to this many pixels a side
COARSE = 48  # cells a side, on which the lighting is found and marks are grouped
FAINTEST = 20  # grey levels between paper and ink, below which a page is blank
SPECK = 0.15  # a mark with less than this share of the largest one's ink is dirt
STROKE = 0.11  # the width of MNIST's strokes over the height of its digits


def read_picture(path: Path, file: IO[bytes], pixels: int) -> Digits:
    side = math.isqrt(pixels)
    if side**2 != pixels:
        raise fault(path, f"is a picture, but the model's {pixels} inputs are not a square")
    ink = _ink(_grey(path, file))
    if (strongest := _blurred(ink).max()) < FAINTEST:
        raise fault(path, "is blank: no ink stands out from the background")
    # The faintest quarter is the paper's grain, and the darkest is all simply ink.
    digit = _cropped(np.clip(2 * ink / strongest - 0.5, 0, 1))
    return Digits(_framed(digit, side).reshape(1, -1), None, str(path), is_picture=True)


def _grey(path: Path, file: IO[bytes]) -> Grey:
    """Decode the picture the right way up, as levels from 0 to 255."""
    too_large = fault(path, f"is past the size limit of {MOST_PIXELS // 10**6} megapixels")
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file) as stored:
            if math.prod(stored.size) > MOST_PIXELS:
                raise too_large
            stored.draft("L", (PAGE, PAGE))
            picture = ImageOps.exif_transpose(stored) or stored
            if picture.mode[0] in "IF":  # 16 bits or floats, which convert() would clip
                deep = np.asarray(picture, np.float32)
                picture = Image.fromarray(deep * (255 / (deep.max() or 1)))
            picture = picture.convert("RGBA").convert("LA")
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, SyntaxError, ValueError) as error:
        if error is too_large:
            raise
        raise fault(path, "is a picture that is cut off or damaged") from None
    picture.thumbnail((PAGE, PAGE), Image.Resampling.BOX)
    grey, alpha = (np.asarray(band, np.float32) for band in picture.split())
    if np.median(alpha) < 128:  # on a clear background, whatever shows is ink
        return alpha
    return np.asarray(np.where(alpha < 128, np.median(grey[alpha >= 128]), grey))


def _ink(grey: Grey) -> Grey:
    """Return how far each pixel stands out from the paper around it, in grey levels."""
    smooth, paper = _blurred(grey), np.median(np.r_[grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    if paper - smooth.min() > smooth.max() - paper:
        grey = 255 - grey
    # A morphological opening removes strokes, and keeps shadows and the table around a page.
    reach = COARSE // 4
    coarse = np.pad(_resized(grey, (COARSE, COARSE), Image.Resampling.BOX), reach, "edge")
    lighting = _spread(-_spread(-coarse, reach), reach + 1)[reach:-reach, reach:-reach]
    ink: Grey = grey - _resized(lighting, grey.shape, Image.Resampling.BILINEAR)
    return ink.clip(0)


def _cropped(ink: Grey) -> Grey:
    """Cut out the marks that make up the digit, leaving specks behind."""
    cells = _resized(ink, (COARSE, COARSE), Image.Resampling.BOX)
    near = _spread(cells, 1) > 0
    marks, before = np.arange(1, cells.size + 1, dtype=np.float32).reshape(cells.shape) * near, None
    while before is None or (marks != before).any():  # each mark takes its highest number
        marks, before = _spread(marks, 1) * near, marks
    masses = np.bincount(marks.astype(int).ravel(), cells.ravel())
    kept = (masses >= SPECK * masses.max())[marks.astype(int)].astype(np.float32)
    ink = ink * _resized(kept, ink.shape, Image.Resampling.NEAREST)
    rows, columns = np.nonzero(ink)
    return ink[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]


def _framed(ink: Grey, side: int) -> NDArray[np.uint8]:
    """Thicken a thin pen to MNIST's, then scale and centre."""
    outline = np.hypot(*np.gradient(np.pad(ink, 2))).sum()
    lacking = STROKE * max(ink.shape) - 2 * ink.sum() / outline
    radius = max(int(lacking / 2), 0)
    ink = _spread(np.pad(ink, radius), radius)

    shape = [max(round(n * side * 20 / 28 / max(ink.shape)), 1) for n in ink.shape]
    ink = np.maximum(_resized(ink, (shape[0], shape[1]), Image.Resampling.LANCZOS), 0)
    centre = (np.average(at, weights=ink) for at in np.indices(ink.shape))
    top, left = (
        min(max(round(side / 2 - c), 0), side - n) for c, n in zip(centre, shape, strict=True)
    )
    frame = np.zeros((side, side), np.uint8)
    frame[top : top + shape[0], left : left + shape[1]] = 255 * np.minimum(
        ink / min(float(ink.max()), 1), 1
    )
    return frame


def _spread(grey: Grey, radius: int) -> Grey:
    """Give each pixel the highest level within `radius`: a morphological dilation."""
    grey = np.pad(grey, radius, "edge")
    for axis in (0, 1):
        grey = sliding_window_view(grey, 2 * radius + 1, axis).max(axis=-1)
    return grey


def _blurred(grey: Grey) -> Grey:
    """Even out a camera's grain, which a small picture does not have room for."""
    blur = ImageFilter.BoxBlur(min(max(grey.shape) / 200, 1))
    return np.asarray(Image.fromarray(grey.astype(np.uint8)).filter(blur), np.float32)


def _resized(grey: Grey, shape: tuple[int, ...], how: Image.Resampling) -> Grey:
    return np.asarray(Image.fromarray(grey.astype(np.float32)).resize((shape[1], shape[0]), how))
