"""CSV files: parse the rows, and decide which column holds the labels."""

import io
import itertools
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ..files import MOST_TEXT, fault, refuse_if_large
from .digits import Digits, are_digits, make_digits
from .header import Layout, Line, find_layout, is_image, number, split

LONGEST_LINE = 2**22
HEAD = 30  # lines from which the layout is worked out
CELLS = 2**20  # parsed at a time


def read_csv(path: Path, file: IO[bytes], pixels: int | None) -> Digits:
    """Read a table of digits. `pixels` is the size of an image, where that is known."""
    lines = _lines(path, file)
    head = list(itertools.islice(lines, HEAD))
    layout = find_layout(path, head, pixels)
    body = itertools.chain(head[layout.first :], lines)
    data, rows, dtype = bytearray(), array("q"), np.dtype(np.uint8)
    while batch := list(itertools.islice(body, CELLS // layout.width + 1)):
        cells = _parse(path, batch, layout)
        if cells.itemsize > dtype.itemsize:  # the first fractions
            data, dtype = (
                bytearray(np.frombuffer(data, dtype).astype(cells.dtype).data),
                cells.dtype,
            )
        data += cells.astype(dtype, copy=False).tobytes()
        rows.extend(line.row for line in batch)
        refuse_if_large(path, len(data) // dtype.itemsize)

    table, notes = np.frombuffer(data, dtype).reshape(len(rows), -1), list(layout.notes)
    label = 0 if layout.names_label else _label_column(path, table, pixels)
    if label is None:
        return make_digits(table, None, path, rows=rows, notes=notes)
    if label:
        notes.append(f"The labels were taken from the last column of {path}.")
    images = table[:, :-1] if label else table[:, 1:]
    return make_digits(images, table[:, label], path, rows=rows, notes=notes)


def _lines(path: Path, file: IO[bytes]) -> Iterator[Line]:
    """Yield the lines that hold anything."""
    total = 0
    with io.TextIOWrapper(file, "utf-8-sig", errors="replace") as text:
        for row, line in enumerate(iter(lambda: text.readline(LONGEST_LINE), ""), start=1):
            refuse_if_large(path, total := total + len(line), MOST_TEXT)
            if "\0" in line:
                raise fault(path, "is not plain text: save it as CSV in UTF-8", row)
            if len(line) == LONGEST_LINE:
                raise fault(path, "is past the size limit of 4 MiB for one row", row)
            if line.strip(' \t\n,;"'):
                yield Line(row, line.rstrip(" \t\n,;"))


def _parse(path: Path, batch: Sequence[Line], layout: Layout) -> NDArray[Any]:
    delimiter, width = layout.delimiter, layout.width
    texts = [line.text if delimiter == "," else line.text.replace(",", ".") for line in batch]
    ignored = set(range(width)) - set(layout.columns)
    # Bytes parse fastest. Anything else, such as 2.55e+02 or 300, needs floats.
    for dtype in (np.uint8, np.float32):
        try:
            table = np.loadtxt(
                texts,
                dtype,
                delimiter=delimiter,
                comments=None,
                quotechar='"',
                ndmin=2,
                converters=dict.fromkeys(ignored, lambda _: 0),
            )
        except ValueError:
            continue
        if table.shape == (len(batch), width):
            return table.take(layout.columns, axis=1)

    for line in batch:
        cells = split(path, line, delimiter)
        if len(cells) != width:
            cause = f"is too {'short' if len(cells) < width else 'long'}: it has {len(cells)}"
            raise fault(path, f"{cause} of {width} columns", line.row)
        for column in layout.columns:
            cell = cells[column]
            if number(cell) is None or not cell.isascii() or (delimiter == "," and "," in cell):
                cause = f"holds {cell[:20]!r}, which is not a number" if cell else "is empty"
                raise fault(path, f"column {column + 1} {cause}", line.row)
    raise fault(path, "has a stray quotation mark here or below", batch[0].row)


def _label_column(path: Path, table: NDArray[Any], pixels: int | None) -> int | None:
    """With no name to go by: labels are digits, and a corner is mostly like the pixel beside it."""
    first, last = ((table[:, end] != table[:, beside]).mean() for end, beside in ((0, 1), (-1, -2)))
    front, back = first * are_digits(table[:, 0]).all(), last * are_digits(table[:, -1]).all()
    if is_image(table.shape[1], pixels):
        if len(table) > 3 and max(front, back) > 0.5:
            raise fault(path, "seems to hold labels, but then it is one pixel column short")
        return None
    if back > 0.5 and front < 0.25:
        return -1
    if (front > 0.5 and back < 0.25) or (not back and (first or last < 0.5)):
        return 0
    raise fault(path, "the label could be the first or the last column: add a header that names it")
