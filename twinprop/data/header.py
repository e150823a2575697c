"""Work out the layout of a CSV file from its first lines."""

import csv
import math
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..files import fault
from ..text import listed

LABEL_NAMES = {"label", "labels", "class", "target", "digit", "y"}
INDEX_NAME = re.compile(r"|id|index|imageid|unnamed: [\d.]+")


class Line(NamedTuple):
    row: int
    text: str


class Layout(NamedTuple):
    delimiter: str | None  # None stands for any run of spaces.
    first: int  # This many lines lie above the first image.
    width: int
    columns: list[int]  # These are kept, in this order.
    names_label: bool  # If it does, the label is the first of `columns`.
    notes: list[str]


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

    names = [cell.lstrip("# ") for cell in table[first - 1]] if first else []
    starts = [cells[0] for cells in table[first:]]
    never_repeats = len(set(starts)) == len(starts)
    if len(names) == width - 1 and never_repeats and len(starts) > 1:
        names.insert(0, "")  # R writes no name above its row names.
    if len(names) == width:
        labels, others, notes = _named_columns(path, head[first - 1].row, names, pixels)
        return Layout(delimiter, first, width, labels + others, bool(labels), notes)
    if len(names) > max(width / 2, 4):
        cause = f"the header has {len(names)} columns, but the rows have {width}"
        raise fault(path, cause, head[first - 1].row)

    notes = []
    if first > 0:
        notes.append(f"The text above row {head[first].row} of {path} was skipped as a title.")
    has_index = never_repeats and (
        is_image(width - 2, pixels) or (is_image(width - 1, pixels) and _is_index(starts))
    )
    if has_index:
        notes.append(
            f"The first column of {path} never repeats: dropped as an index. "
            "If it holds the labels, add a header that calls it 'label'."
        )
    elif width > 200 and not pixels and any(is_image(width - n, None) for n in (2, 3)):
        cause = "has more columns than a label and a square image: add a header that names them"
        raise fault(path, cause)
    return Layout(delimiter, first, width, list(range(1 if has_index else 0, width)), False, notes)


def _is_index(cells: list[str]) -> bool:
    """Tell row names from labels, in a column that never repeats."""
    numbers, count = [number(cell) for cell in cells], len(cells)
    counts_up = numbers in (list(range(count)), list(range(1, count + 1)))
    # Ten digits cannot fill more than ten rows without a repeat.
    return count > 10 or (count > 1 and (counts_up or set(numbers) == {None}))


def _named_columns(
    path: Path, row: int, names: list[str], pixels: int | None
) -> tuple[list[int], list[int], list[str]]:
    """Return the label's column, the others in the order that their names give, and notes."""
    labels = [n for n, name in enumerate(names) if name.lower() in LABEL_NAMES]
    others = [n for n, name in enumerate(names) if not INDEX_NAME.fullmatch(name.lower())]
    others = [n for n in others if n not in labels]
    if len(labels) > 1 or not others:
        raise fault(path, "the header needs pixels and at most one label", row)
    if all(number(names[n]) is not None for n in others) and not labels:
        return [], others, [f"Row {row} of {path} counts up: taken as a header, not an image."]

    # The pixels' names are alike but for their numbers.
    patterns = {n: re.sub(r"\d+", "0", names[n].lower()) for n in others}
    [(usual, count)] = Counter(patterns.values()).most_common(1)
    unlike, notes = [n for n in others if patterns[n] != usual], []
    if unlike and count > len(others) / 2 and not is_image(len(others), pixels):
        shown = listed([repr(names[n][:20]) for n in unlike[:5]])
        if labels:
            notes.append(f"In {path}, {shown} is named unlike the pixels: left out.")
        elif len(unlike) == 1 and is_image(count, pixels):
            notes.append(f"In {path}, {shown} is named unlike the pixels: taken as the label.")
            labels = unlike
        elif len(unlike) > 1:
            raise fault(path, f"{shown} are not pixels: call the label's column 'label'", row)
        others = [n for n in others if n not in unlike] if labels else others
    keys = {n: [int(part) for part in re.findall(r"\d{1,9}", names[n])] for n in others}
    # Names such as x3_y0 count the column first, and are in order as they stand.
    alike = all(patterns[n] == usual for n in others)
    if alike and others != sorted(others, key=lambda n: keys[n][::-1]):
        others.sort(key=keys.__getitem__)
    return labels, others, notes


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
    numbers = [n for cell in cells if (n := number(cell)) is not None and math.isfinite(n)]
    # pandas numbers the label's column and the pixels' apart, so the count may start again.
    if (np.diff(np.floor(numbers)) == 1).sum() >= max(len(numbers) - 3, 3) and min(numbers) <= 1:
        return False
    words = re.findall(r'[^\s,;|"]+', line.text)
    return 2 * sum(number(word) is not None for word in words) > len(words)
