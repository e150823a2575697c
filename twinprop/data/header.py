"""Work out the layout of a CSV file from its first lines."""

import csv
import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .files import fault

LABEL_NAMES = {"label", "labels", "class", "target", "digit", "y"}
INDEX_NAME = re.compile(r"|id|index|imageid|unnamed: [\d.]+")


class Line(NamedTuple):
    row: int
    text: str


class Layout(NamedTuple):
    delimiter: str | None  # None is any run of spaces
    first: int  # the number of lines above the first image
    width: int
    columns: list[int]  # those to keep, in order
    has_header: bool
    names_label: bool  # if so, the label is the first of `columns`


def find_layout(path: Path, head: list[Line], pixels: int | None) -> Layout:
    if not head:
        raise fault(path, "is empty")
    longest = max((line.text for line in head), key=len)
    # Beside semicolons or tabs, commas are decimal commas, of which a cell has one at most.
    delimiter = next((d for d in ";\t,|" if longest.count(d) * 2 > longest.count(",")), None)
    table = [split(path, line, delimiter) for line in head]
    first = next((n for n, line in enumerate(head) if _is_data(line, table[n])), None)
    if first is None:
        raise fault(path, "holds no rows of numbers")
    lengths = [len(cells) for cells in table[first:]]
    width = max(lengths, key=lambda length: (lengths.count(length), length))
    if width < 2:
        raise fault(path, "has one column: separate the cells by commas, semicolons or tabs")

    names = [cell.lower().lstrip("# ") for cell in table[first - 1]] if first else []
    if len(names) == width:
        labels, others = _named_columns(names)
        if len(labels) > 1 or not others:
            raise fault(path, "the header needs pixels and at most one label", head[first - 1].row)
        return Layout(delimiter, first, width, labels + others, True, bool(labels))
    if len(names) > max(width / 2, 4):
        cause = f"the header has {len(names)} columns, but the rows have {width}"
        raise fault(path, cause, head[first - 1].row)
    never_repeats = len({cells[0] for cells in table[first:]}) == len(lengths)
    has_index = never_repeats and is_image(width - 2, pixels)
    return Layout(delimiter, first, width, list(range(has_index, width)), False, False)


def _named_columns(names: list[str]) -> tuple[list[int], list[int]]:
    """Return the label columns, and the pixel columns in the order that their names give."""
    labels = [n for n, name in enumerate(names) if name in LABEL_NAMES]
    others = [n for n, name in enumerate(names) if name not in LABEL_NAMES]
    others = [n for n in others if not INDEX_NAME.fullmatch(names[n])]
    keys = {n: [int(part) for part in re.findall(r"\d{1,9}", names[n])] for n in others}
    alike = len({re.sub(r"\d+", "", names[n]) for n in others}) == 1
    # Names such as x3_y0 count the column first, and are in order as they stand.
    if alike and others != sorted(others, key=lambda n: keys[n][::-1]):
        others.sort(key=keys.__getitem__)
    return labels, others


def split(path: Path, line: Line, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return line.text.split()
    try:
        return [cell.strip() for cell in next(csv.reader([line.text], delimiter=delimiter))]
    except csv.Error as error:
        raise fault(path, f"cannot be split into cells ({error})", line.row) from None


def number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".").replace("_", "?"))
    except ValueError:
        return None


def is_image(columns: int, pixels: int | None) -> bool:
    return columns == pixels if pixels else columns > 1 and math.isqrt(columns) ** 2 == columns


def _is_data(line: Line, cells: list[str]) -> bool:
    """A damaged row is still mostly numbers. The numbers in a header count up, if it has any."""
    numbers = [n for cell in cells if (n := number(cell)) is not None]
    if (
        len(numbers) > 3
        and numbers[0] in (0, 1)
        and np.array_equal(numbers, numbers[0] + np.arange(len(numbers)))
    ):
        return False
    words = re.findall(r'[^\s,;|"]+', line.text)
    return 2 * sum(number(word) is not None for word in words) > len(words)
