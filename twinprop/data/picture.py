"""A drawn or photographed digit, made to look like one of MNIST's.

We even out the light, and refuse whatever is not one figure on a plain background. As in MNIST,
the figure is then fitted into 20 by 20 pixels, with its centre of mass in the middle of 28 by 28.
"""

import gzip
import io
import math
import struct
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter, ImageOps

from ..errors import InputError
from ..files import fault
from .digits import Digits

type Grey = NDArray[np.float32]

MOST_PIXELS = 80_000_000
PAGE = 1024  # A larger picture is first reduced to this many pixels a side.
CELLS = 48  # Strokes are grouped into marks on a grid with this many cells along the longer side.
FAINTEST = 20  # A stroke differs from the background by at least this many grey levels.
VIVID = 100  # Colours this far from the background are no shadow, and no ruled line.
FRINGE = 0.25  # A vivid edge that is too faint to be read is at most this share of the strokes.
SPECK = 0.15  # A mark with less than this share of the largest one's mass is dirt.
STROKE = 0.11  # This is the width of MNIST's strokes over the height of its digits.
CROP = "crop it to one digit, with a margin of plain background"

# These limits are shares of a figure's longer side. Nearly all of MNIST keeps within them.
LEAST_HEIGHT = 0.55  # The tallest mark is at least this tall.
SECOND_HEIGHT = 0.25  # Any other mark, such as the loose top of a 5, is at most this tall.
WIDEST_STROKE = 0.27
LONGEST_OUTLINE = 8.0  # A square frame alone measures this, counting both sides of its line.
FULLEST = 0.53  # The strokes cover at most this share of a square on that side.


def read_picture(path: Path, file: IO[bytes], pixels: int) -> Digits:
    side = math.isqrt(pixels)
    if side**2 != pixels:
        raise fault(path, f"is a picture, but the model's {pixels} inputs are not a square")
    picture = _decoded(path, file)
    strokes = _strokes(path, _grey(picture))
    if _is_in_false_colours(picture, strokes):
        raise fault(
            path, "has colours that hide its strokes, as a rainbow scale has: save it in grey"
        )
    figure = _cropped(strokes)
    if flaw := _flaw(figure):
        raise fault(path, f"{flaw}: {CROP}")
    return Digits(_framed(figure, side).reshape(1, -1), None, str(path), is_picture=True)


def _decoded(path: Path, file: IO[bytes]) -> Image.Image:
    """Return the picture the right way up, and no larger than a page."""
    too_large = fault(path, f"is past the size limit of {MOST_PIXELS // 10**6} megapixels")
    if isinstance(file, gzip.GzipFile):  # Pillow would look past it, at the packed file.
        file = io.BytesIO(file.read(4 * MOST_PIXELS))
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file) as stored:
            if math.prod(stored.size) > MOST_PIXELS:
                raise too_large
            stored.draft("RGB", (PAGE, PAGE))
            picture = ImageOps.exif_transpose(stored)
            if picture.mode[0] in "IF":  # convert() would clip these 16-bit or float levels.
                deep = np.asarray(picture, np.float32)
                deep = deep - deep.min(initial=0)
                picture = Image.fromarray(deep * (255 / (deep.max() or 1)))
            picture = picture.convert("RGBA")
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise too_large from None
    except OSError, SyntaxError, ValueError, TypeError, LookupError, struct.error:
        raise fault(path, "is a picture that is cut off or damaged") from None
    picture.thumbnail((PAGE, PAGE), Image.Resampling.BOX)
    if min(picture.size) < 3:
        raise fault(path, "is too thin to hold a digit")
    return picture


def _grey(picture: Image.Image) -> Grey:
    """Return levels from 0 to 255."""
    grey, alpha = (np.asarray(band, np.float32) / 255 for band in picture.convert("LA").split())
    shown = np.median(grey[alpha >= alpha.max() / 2])
    # If most of the picture is clear, the rest is the figure, and needs a contrasting background.
    behind = shown if np.median(alpha) >= 0.5 else 1 - round(shown)
    return np.asarray(255 * (alpha * grey + (1 - alpha) * behind), np.float32)


def _strokes(path: Path, grey: Grey) -> Grey:
    """Return 1 on a stroke and 0 on the background, with levels between at a stroke's edge."""
    size, smooth, is_blank = max(grey.shape), _blurred(grey), True
    for background in _backgrounds(smooth):
        contrast = np.abs(smooth - background).max()
        steps = _dilated(background, size // 100 + 1) - _eroded(background, size // 100 + 1)
        is_blank = is_blank and float(max(contrast, steps.max())) < FAINTEST
        # Light changes gently, so a sharp step is part of a stroke, or the edge of some object.
        if contrast >= FAINTEST and steps.max() < contrast / 3:
            break
    else:
        if is_blank:
            raise fault(path, "is blank: no stroke stands out from the background")
        raise fault(path, f"has an edge, a border or a hard shadow: {CROP}")

    # A dark pen takes away a share of the light, so it stands out less in a shadow.
    is_dark = background.mean() > smooth.mean()
    gain = -1 / (background + FAINTEST) if is_dark else 1
    strongest = (gain * (smooth - background)).max()
    # The faintest third is the paper's grain, and the strongest third is all simply stroke.
    return np.asarray(np.clip(3 * gain * (grey - background) / strongest - 1, 0, 1))


def _is_in_false_colours(picture: Image.Image, strokes: Grey) -> bool:
    """A rainbow scale is darkest at both ends, so the middle of a stroke looks like background."""
    _, *hues = (np.asarray(band, np.float32) for band in picture.convert("YCbCr").split())
    is_vivid = np.hypot(*(hue - np.median(hue) for hue in hues)) > VIVID
    is_missed = is_vivid & (strokes == 0) & (np.asarray(picture.getchannel("A")) == 255)
    return bool(is_missed.sum() > FRINGE * strokes.sum())


def _backgrounds(grey: Grey) -> Iterator[Grey]:
    """Yield the picture without its strokes, for ever wider strokes, both dark and light."""
    for part in 32, 16, 8, 4:
        radius = max(grey.shape) // part + 1
        padded, inside = np.pad(grey, radius, "edge"), slice(radius, -radius)
        yield _eroded(_dilated(padded, radius), radius)[inside, inside]  # This is a closing.
        yield _dilated(_eroded(padded, radius), radius)[inside, inside]  # This is an opening.


def _marks(strokes: Grey, cells: int = CELLS) -> NDArray[np.intp]:
    """Number the pixels, so that strokes which touch or nearly touch have the same number."""
    shape = [math.ceil(n * cells / max(strokes.shape)) for n in strokes.shape]
    near = _dilated(_resized(strokes, shape, Image.Resampling.BOX), 1) > 0
    marks = np.where(near, np.arange(1, near.size + 1, dtype=np.float32).reshape(shape), 0)
    # Each number spreads through its mark, until only the highest is left.
    while ((spread := np.where(near, _dilated(marks, 1), 0)) != marks).any():
        marks = spread
    marks = _resized(marks, strokes.shape, Image.Resampling.NEAREST)
    return np.where(strokes > 0, marks, 0).astype(np.intp)


def _cropped(strokes: Grey) -> Grey:
    """Cut out the marks that make up the figure, leaving specks behind."""
    marks = _marks(strokes)
    masses = np.bincount(marks.ravel(), strokes.ravel())
    strokes = np.where(masses[marks] >= SPECK * masses.max(), strokes, 0)
    rows, columns = np.nonzero(strokes)
    return strokes[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]


def _flaw(figure: Grey) -> str | None:
    """Say why a figure, cropped to its strokes, cannot be one digit."""
    size, marks = max(figure.shape), _marks(figure)
    heights = [(marks == mark).any(axis=1).sum() for mark in np.unique(marks[marks > 0])]
    tallest, *others = sorted(heights, reverse=True)
    is_scattered = len(np.unique(_marks(figure, CELLS // 3)[figure > 0])) > 1
    if is_scattered or max(others, default=0) > SECOND_HEIGHT * size:
        return "holds several marks"
    if tallest < LEAST_HEIGHT * size:
        return "holds a figure that is too wide for a digit"
    if _outline(figure) > LONGEST_OUTLINE * size:
        return "has more lines than a digit, as a frame or ruled paper has"
    if figure.sum() > FULLEST * size**2 or _stroke_width(figure) > WIDEST_STROKE * size:
        return "holds a solid patch, such as a sheet on a table"
    return None


def _framed(figure: Grey, side: int) -> NDArray[np.uint8]:
    """Thicken a thin pen to MNIST's, then scale and centre."""
    radius = max(int((STROKE * max(figure.shape) - _stroke_width(figure)) / 2), 0)
    figure = _dilated(np.pad(figure, radius), radius)

    shape = [max(round(n * side * 20 / 28 / max(figure.shape)), 1) for n in figure.shape]
    figure = np.maximum(_resized(figure, shape, Image.Resampling.LANCZOS), 0)
    centre = (np.average(at, weights=figure) for at in np.indices(figure.shape))
    top, left = (
        min(max(round(side / 2 - c), 0), side - n) for c, n in zip(centre, shape, strict=True)
    )
    frame = np.zeros((side, side), np.uint8)
    levels = np.minimum(figure / min(float(figure.max()), 1), 1)
    frame[top : top + shape[0], left : left + shape[1]] = 255 * levels
    return frame


def _stroke_width(figure: Grey) -> float:
    """A stroke's area is its width times its length, and its outline is twice its length."""
    return 2 * float(figure.sum()) / _outline(figure)


def _outline(figure: Grey) -> float:
    return float(np.hypot(*np.gradient(np.pad(figure, 2))).sum())


def _dilated(grey: Grey, radius: int) -> Grey:
    """Give each pixel the highest level within `radius` rows and columns."""
    grey, window = np.pad(grey, radius, "edge"), 2 * radius + 1
    for _ in range(2):  # The transpose at the end makes the second round work across.
        covered = 1
        while covered < window:  # Each pass doubles the rows that an entry stands for.
            step = min(covered, window - covered)
            grey, covered = np.maximum(grey[step:], grey[:-step]), covered + step
        grey = grey.T
    return grey


def _eroded(grey: Grey, radius: int) -> Grey:
    return -_dilated(-grey, radius)


def _blurred(grey: Grey) -> Grey:
    """Even out a camera's grain. A small picture is blurred less, or it would lose its strokes."""
    blur = ImageFilter.BoxBlur(min(max(grey.shape) / 200, 1))
    return np.asarray(Image.fromarray(grey.round().astype(np.uint8)).filter(blur), np.float32)


def _resized(grey: Grey, shape: Sequence[int], how: Image.Resampling) -> Grey:
    return np.asarray(Image.fromarray(grey.astype(np.float32)).resize((shape[1], shape[0]), how))
