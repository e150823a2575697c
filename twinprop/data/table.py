"""CSV files: parse the rows, and decide which column holds the labels."""

import io
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from ..files import MOST_TEXT, fault, refuse_if_large
from .digits import Digits, are_digits, make_digits
from .header import Layout, Line, find_layout, is_image, number, split
from .pixels import Bytes, Numbers

LONGEST_LINE = 2**22
HEAD = 30  # The layout is worked out from this many lines.
BLOCK = 2**18  # This many characters are parsed at a time, which keeps them in the cache.


def read_csv(path: Path, file: IO[bytes], pixels: int | None) -> Digits:
    """Read a table of digits. `pixels` is the size of an image, where that is known."""
    # Until glibc has seen a large array freed, it hands each block's small ones back to the system.
    # Fetching that memory again takes longer than the parsing does.
    np.empty(32 * BLOCK, np.uint8)

    blocks = _blocks(path, file)
    head: list[Line] = []
    while len(head) < HEAD and (block := next(blocks, None)):
        head += _lines(block)
    layout = find_layout(path, head[:HEAD], pixels)
    data, rows = bytearray(), array("q")
    dtype: np.dtype[np.number] = np.dtype(np.uint8)
    for cells, their_rows in _tables(path, head[layout.first :], blocks, layout):
        if cells.itemsize > dtype.itemsize:  # These are the first cells that are not bytes.
            data, dtype = (
                bytearray(np.frombuffer(data, dtype).astype(cells.dtype).data),
                cells.dtype,
            )
        data += cells.astype(dtype, copy=False).tobytes()
        rows.extend(their_rows)
        refuse_if_large(path, len(data) // dtype.itemsize)

    table, notes = np.frombuffer(data, dtype).reshape(len(rows), -1), list(layout.notes)
    label = 0 if layout.names_label else _label_column(path, table, pixels)
    if label is None:
        return make_digits(table, None, path, rows=rows, notes=notes)
    if label:
        notes.append(f"The labels were taken from the last column of {path}.")
    images = table[:, :-1] if label else table[:, 1:]
    return make_digits(images, table[:, label], path, rows=rows, notes=notes)


def _blocks(path: Path, file: IO[bytes]) -> Iterator[Line]:
    """Yield the text many whole lines at a time, with the row of the first."""
    row, total = 1, 0
    with io.TextIOWrapper(file, "utf-8-sig", errors="replace") as text:
        while block := text.read(BLOCK):
            block += text.readline(LONGEST_LINE)
            refuse_if_large(path, total := total + len(block), MOST_TEXT)
            if "\0" in block:
                row += block.count("\n", 0, block.index("\0"))
                raise fault(path, "is not plain text: save it as CSV in UTF-8", row)
            block = block.removesuffix("\n")
            last_row = row + block.count("\n")
            if len(block) - block.rfind("\n") >= LONGEST_LINE:
                raise fault(path, "is past the size limit of 4 MiB for one row", last_row)
            yield Line(row, block)
            row = last_row + 1


def _lines(block: Line) -> list[Line]:
    """Return the lines that hold anything."""
    lines = enumerate(block.text.split("\n"), start=block.row)
    return [Line(row, line.rstrip(" \t,;")) for row, line in lines if line.strip(' \t,;"')]


def _tables(
    path: Path, head: Sequence[Line], blocks: Iterator[Line], layout: Layout
) -> Iterator[tuple[Numbers, Sequence[int]]]:
    """Yield the cells of each block, and their rows. Plain bytes need not be split into lines."""
    if head:
        yield _parse(path, head, layout), [line.row for line in head]
    for block in blocks:
        if (plain := _parse_bytes(block.text, layout)) is not None:
            yield plain, range(block.row, block.row + len(plain))
        elif lines := _lines(block):
            yield _parse(path, lines, layout), [line.row for line in lines]


def _parse(path: Path, batch: Sequence[Line], layout: Layout) -> Numbers:
    delimiter, width = layout.delimiter, layout.width
    if (plain := _parse_bytes("\n".join(line.text for line in batch), layout)) is not None:
        return plain

    texts = [line.text if delimiter == "," else line.text.replace(",", ".") for line in batch]
    ignored = set(range(width)) - set(layout.columns)
    # Bytes take the least memory. Anything else, such as 2.55e+02 or 300, needs floats.
    for dtype in (np.uint8, np.float32):
        try:
            table: Numbers = np.loadtxt(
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


def _parse_bytes(lines: str, layout: Layout) -> Bytes | None:
    """Read rows of bare numbers from 0 to 255, faster than loadtxt. Return None for any others."""
    # With three line ends in front, every cell's end has three characters before it.
    text = np.frombuffer(f"\n\n\n{lines}\n".encode(), np.uint8)
    digits = text - np.uint8(ord("0"))
    is_digit = digits < 10
    is_end, is_line_end = ~is_digit[3:], text[3:] == ord("\n")
    if (is_end ^ (is_line_end | (text[3:] == ord(layout.delimiter or " ")))).any():
        return None
    has_ones, has_tens = is_digit[2:-1], is_digit[1:-2]
    has_hundreds = has_tens & is_digit[:-3]
    is_empty, is_too_long = is_end & ~has_ones, has_hundreds & has_ones & ~is_end
    ends, width = np.flatnonzero(is_end), layout.width
    if is_empty.any() or is_too_long.any() or len(ends) != np.count_nonzero(is_line_end) * width:
        return None
    # Multiplying by a mask zeroes what is not a digit. np.where would take 40 times as long.
    tens, hundreds = (
        digits[1:-2] * has_tens.view(np.uint8),
        digits[:-3] * has_hundreds.view(np.uint8),
    )
    cells = (digits[2:-1] + np.uint8(10) * tens + np.uint16(100) * hundreds).take(ends)
    if cells.max() > 255 or not is_line_end[ends[width - 1 :: width]].all():
        return None
    table = np.asarray(cells, np.uint8).reshape(-1, width)
    is_in_order = layout.columns == list(range(width))
    return table if is_in_order else table.take(layout.columns, axis=1)


def _label_column(path: Path, table: Numbers, pixels: int | None) -> int | None:
    """With no name to go by: labels are digits, and a corner is mostly like the pixel beside it."""
    first, last = ((table[:, end] != table[:, beside]).mean() for end, beside in ((0, 1), (-1, -2)))
    front = first if are_digits(table[:, 0]).all() else 0
    back = last if are_digits(table[:, -1]).all() else 0
    if is_image(table.shape[1], pixels):
        if len(table) > 3 and max(front, back) > 0.5:
            raise fault(path, "seems to hold labels, but then it is one pixel column short")
        return None
    if back > 0.5 and front < 0.25:
        return -1
    if (front > 0.5 and back < 0.25) or (not back and (first or last < 0.5)):
        return 0
    raise fault(path, "the label could be the first or the last column: add a header that names it")
