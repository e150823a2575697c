"""CSV files: find the header, parse the rows, and decide which column holds the labels."""

import csv
import io
import itertools
import math
import re
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from .digits import Bytes, Digits, as_bytes, make_digits
from .files import MOST_BYTES, fault, reading, refuse_if_large

LABEL_NAMES = {"label", "labels", "class", "target", "digit", "y"}
INDEX_NAME = re.compile(r"|id|index|unnamed: [\d.]+")
MOST_TEXT = 4 * MOST_BYTES
LONGEST_LINE = 2**24
PREAMBLE = 50  # lines that may stand above the first image
CELLS = 2**20  # parsed at a time


class Line(NamedTuple):
    row: int
    text: str


class Layout(NamedTuple):
    delimiter: str | None  # None is any run of spaces
    width: int
    skip: int  # leading index columns
    label: int | None  # among the other columns, if the header names it


def read_csv(path: Path, pixels: int | None = None) -> Digits:
    """Read a table of digits. `pixels` is the size of an image, where that is known."""
    with reading(path) as file:
        refuse_if_large(path, path.stat().st_size, MOST_TEXT)
        lines = _lines(path, file)
        head = list(itertools.islice(lines, PREAMBLE))
        layout, first, notes = _layout(path, head, pixels)
        body = itertools.chain(head[first:], lines)
        data, rows = bytearray(), array("q")
        while batch := list(itertools.islice(body, CELLS // layout.width + 1)):
            data += _parse(path, batch, layout).tobytes()
            rows.extend(line.row for line in batch)
            refuse_if_large(path, len(data))

    table = np.frombuffer(data, np.uint8).reshape(len(rows), -1)
    label = layout.label
    if label is None:
        if _is_image(table.shape[1], pixels):
            return make_digits(table, None, path, notes=notes)
        if label := _label_column(path, table):
            notes.append(f"The labels were taken from the last column of {path}.")
    if 0 < label < table.shape[1] - 1:
        return make_digits(np.delete(table, label, axis=1), table[:, label], path, rows, notes)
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
                raise fault(path, "is past the size limit of 16 MiB for one row", row)
            if line.strip(' \t\n,;"'):
                yield Line(row, line.rstrip(" \t\n,;"))


def _layout(path: Path, head: list[Line], pixels: int | None) -> tuple[Layout, int, list[str]]:
    """Return the layout, the position in `head` of the first image, and notes for the user."""
    if not head:
        raise fault(path, "is empty")
    longest = max((line.text for line in head), key=len)
    delimiter = next((d for d in ";\t,|" if longest.count(d) * 2 > longest.count(",")), None)
    table = [_cells(path, line, delimiter) for line in head]
    first = next((n for n, line in enumerate(head) if _is_data(line, table[n])), None)
    if first is None:
        raise fault(path, "holds no rows of numbers")
    lengths = [len(cells) for cells in table[first:]]
    width = max(lengths, key=lambda length: (lengths.count(length), length))

    names = [cell.lower() for cell in table[first - 1]] if first else []
    names = [""] * (len(names) == width - 1 and bool(LABEL_NAMES & set(names))) * _counts(
        table[first:]
    ) + names
    notes = []
    if len(names) != width:
        if len(names) > max(width / 2, 4):
            cause = f"the header has {len(names)} columns, but the rows have {width}"
            raise fault(path, cause, head[first - 1].row)
        if first:
            notes.append(f"The text above row {head[first].row} of {path} was skipped as a title.")
        names = []

    skip = len(list(itertools.takewhile(INDEX_NAME.fullmatch, names)))
    if not names and _is_image(width - 2, pixels) and _counts(table[first:]):
        skip = 1
    labels = [n - skip for n, name in enumerate(names) if name in LABEL_NAMES]
    if len(labels) > 1:
        raise fault(path, "the header names more than one label column", head[first - 1].row)
    if width - skip < 2:
        raise fault(path, "has one column: separate them by commas, semicolons or tabs")
    return Layout(delimiter, width, skip, labels[0] if labels else None), first, notes


def _cells(path: Path, line: Line, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return line.text.split()
    try:
        return [cell.strip() for cell in next(csv.reader([line.text], delimiter=delimiter))]
    except csv.Error as error:
        raise fault(path, f"cannot be split into cells ({error})", line.row) from None


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".").replace("_", "?"))
    except ValueError:
        return None


def _is_data(line: Line, cells: list[str]) -> bool:
    """A damaged row is still mostly numbers. The numbers in a header count up, if it has any."""
    numbers = [n for cell in cells if (n := _number(cell)) is not None]
    if len(numbers) > 3 and numbers[0] in (0, 1) and (np.diff(numbers) == 1).all():
        return False
    words = re.findall(r"[^\s,;|\"]+", line.text)
    return 2 * sum(_number(word) is not None for word in words) > len(words)


def _counts(table: list[list[str]]) -> bool:
    """Does the first column never repeat, as an index would not?"""
    return len({cells[0] for cells in table}) == len(table)


def _is_image(columns: int, pixels: int | None) -> bool:
    return columns == pixels if pixels else columns > 1 and math.isqrt(columns) ** 2 == columns


def _parse(path: Path, batch: Sequence[Line], layout: Layout) -> Bytes:
    delimiter, width, skip, _ = layout
    texts = [line.text.replace(",", ".") if delimiter != "," else line.text for line in batch]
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
                converters=dict.fromkeys(range(skip), lambda _: 0),
            )
        except ValueError:
            continue
        if table.shape == (len(batch), width):
            return as_bytes(
                table[:, skip:], 255, "pixel or label", path, [line.row for line in batch]
            )

    for line in batch:
        cells = _cells(path, line, delimiter)
        if len(cells) != width:
            raise fault(
                path, f"has {len(cells)} columns, but the other rows have {width}", line.row
            )
        for column, cell in enumerate(cells[skip:], start=skip + 1):
            if _number(cell) is None or not cell.isascii() or (delimiter == "," and "," in cell):
                cause = f"holds {cell[:20]!r}, which is not a number" if cell else "is empty"
                raise fault(path, f"column {column} {cause}", line.row)
    raise fault(path, "has a stray quotation mark here or below", batch[0].row)


def _label_column(path: Path, table: Bytes) -> int:
    """With no header the label comes first, unless it is plainly last: a corner is mostly blank."""
    first, last = table[:, 0], table[:, -1]
    if (
        last.max() > 9
        or not last.any()
        or (first.max() <= 9 and (first > 0).mean() > 0.5 > 2 * (last > 0).mean())
    ):
        return 0
    if (last > 0).mean() > 0.5 and (first.max() > 9 or (first > 0).mean() < 0.25):
        return table.shape[1] - 1
    raise fault(path, "the label could be the first or the last column: add a header that names it")
