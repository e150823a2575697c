"""A class's grades as a table, for the terminal and for a spreadsheet."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path

from ..errors import printable
from ..files import PathName, check_writable, expanded, fault, first_bytes, reading, replace
from ..text import sentences
from .grade import Grade

HEADER = "\ufefffile,verdict,"  # The first character tells Excel that the file is UTF-8.
FORMULA_MARKS = ("=", "+", "-", "@")


def table(grades: Mapping[Path, Grade]) -> list[list[str]]:
    functions = list(dict.fromkeys(name for grade in grades.values() for name in grade.functions))
    rows = [["file", "verdict", *functions, "line", "reason"]]
    for file, grade in grades.items():
        verdicts = [grade.functions.get(name, "") for name in functions]
        culprits = {name: grade.arrays[name].reason for name in grade.named(grade.verdict)}
        reason = "" if grade else " ".join(sentences(culprits))
        rows.append([str(file), grade.verdict, *verdicts, _line(file, grade), reason])
    return [[printable(cell) for cell in row] for row in rows]


def _line(file: Path, grade: Grade) -> str:
    if not grade.lines:
        return ""
    found, number = Path(grade.lines[0].file), grade.lines[0].number
    return str(number) if found == file.absolute() else f"{found.name}:{number}"


def check_csv(path: PathName) -> None:
    """Fail before the work, if the marks cannot be saved or would replace something else."""
    check_writable(path)
    if expanded(path).exists():
        with reading(expanded(path)) as file:
            if first_bytes(file, len(HEADER.encode())) not in (b"", HEADER.encode()):
                raise fault(path, "exists and is not a table of marks: choose another --csv")


def save_csv(rows: list[list[str]], path: PathName) -> None:
    text = io.StringIO()
    # A spreadsheet would run a cell that begins like a formula. An apostrophe keeps it text.
    csv.writer(text).writerows(
        [f"'{cell}" if cell.lstrip().startswith(FORMULA_MARKS) else cell for cell in row]
        for row in rows
    )
    replace(path, lambda file: file.write(text.getvalue().encode("utf-8-sig")))
