"""CSV files: parse the rows, and decide which column holds the labels."""

import io
import itertools
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from .digits import Bytes, Digits, as_bytes, make_digits
from .files import MOST_BYTES, fault, reading, refuse_if_large
from .header import Layout, Line, find_layout, is_image, number, split

MOST_TEXT = 4 * MOST_BYTES
LONGEST_LINE = 2**22
HEAD = 30  # lines from which the layout is worked out
CELLS = 2**20  # parsed at a time


def read_csv(path: Path, pixels: int | None = None) -> Digits:
    """Read a table of digits. `pixels` is the size of an image, where that is known."""
    with reading(path) as file:
        refuse_if_large(path, path.stat().st_size, MOST_TEXT)
        lines = _lines(path, file)
        head = list(itertools.islice(lines, HEAD))
        layout = find_layout(path, head, pixels)
        body = itertools.chain(head[layout.first :], lines)
        data, rows = bytearray(), array("q")
        while batch := list(itertools.islice(body, CELLS // layout.width + 1)):
            data += _parse(path, batch, layout).tobytes()
            rows.extend(line.row for line in batch)
            refuse_if_large(path, len(data))

    table, notes = np.frombuffer(data, np.uint8).reshape(len(rows), -1), []
    if layout.first and not layout.has_header:
        notes.append(f"The text above row {rows[0]} of {path} was skipped as a title.")
    label = 0 if layout.names_label else _label_column(path, table, pixels)
    if label is None:
        return make_digits(table, None, path, notes=notes)
    if label:
        notes.append(f"The labels were taken from the last column of {path}.")
    return make_digits(table[:, :-1] if label else table[:, 1:], table[:, label], path, rows, notes)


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


def _parse(path: Path, batch: Sequence[Line], layout: Layout) -> Bytes:
    delimiter, width = layout.delimiter, layout.width
    texts = [line.text if delimiter == "," else line.text.replace(",", ".") for line in batch]
    ignored = set(range(width)) - set(layout.columns)
    # Bytes parse fastest. Anything else, such as 2.55e+02 or 300, needs floats.
    for dtype in (np.uint8, np.float64):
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
            rows = [line.row for line in batch]
            return as_bytes(table.take(layout.columns, axis=1), 255, "pixel or label", path, rows)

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


def _label_column(path: Path, table: Bytes, pixels: int | None) -> int | None:
    """With no name to go by: labels are digits and mostly above 0, and a corner is mostly blank."""
    first, last = table[:, 0], table[:, -1]
    front, back = ((end > 0).mean() * (end.max() <= 9) for end in (first, last))
    if is_image(table.shape[1], pixels):
        if len(table) > 3 and max(front, back) > 0.5:
            raise fault(path, "seems to hold labels, but then it is one pixel column short")
        return None
    if back > 0.5 and front < 0.25:
        return -1
    if (front > 0.5 and back < 0.25) or (not back and (first.any() or (last > 0).mean() < 0.5)):
        return 0
    raise fault(path, "the label could be the first or the last column: add a header that names it")
