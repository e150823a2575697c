"""A submission in any language: a program that reads one case as numbers and prints a gradient."""

import signal
import subprocess
import tempfile
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from pathlib import Path

import numpy as np

from ..numerics import Array

BYTES_EACH = 64  # Output beyond this much for each number is not read.


class ProgramError(Exception):
    """The program failed, or printed something other than its gradient."""


class Program:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.decimals = self.digits = 1  # the most that any number had in its last output

    def gradient(self, p: Sequence[Array], x: Array, y: Array | float) -> list[Array]:
        count = sum(array.size for array in p)
        words = self._run(case_text(p, x, y), BYTES_EACH * count + 4096).replace(",", " ").split()
        numbers = [_number(word) for word in words]
        if len(numbers) != count:
            raise ProgramError(f"it printed {len(numbers)} numbers for {count} parameters")
        finite = [number.as_tuple() for number in numbers if number.is_finite()]
        self.decimals = max([1, *(-int(number.exponent) for number in finite)])
        self.digits = max([1, *(len(number.digits) for number in finite)])
        parts = np.split(np.array(numbers, float), np.cumsum([array.size for array in p])[:-1])
        return [part.reshape(array.shape) for part, array in zip(parts, p, strict=True)]

    def printing(self, values: Array) -> Array:
        """Return half a unit of each number's last digit, whether it was printed by %f or %g."""
        last_place = np.floor(np.log10(np.abs(values))) - self.digits + 1
        return np.asarray(
            0.5 * 10.0 ** np.fmax(np.nan_to_num(last_place, posinf=0), -self.decimals)
        )

    def _run(self, text: str, most: int) -> str:
        with tempfile.TemporaryFile("w+") as case:
            case.write(text)
            case.seek(0)
            with subprocess.Popen([self.file], stdin=case, stdout=subprocess.PIPE) as process:
                assert process.stdout
                output = process.stdout.read(most)
                if len(output) == most:
                    process.kill()
                    raise ProgramError("it printed far more than its gradient")
        if process.returncode < 0:
            raise ProgramError(f"it crashed ({signal.strsignal(-process.returncode)})")
        if process.returncode:
            raise ProgramError(f"it ended with exit status {process.returncode}")
        return output.decode(errors="replace")


def case_text(p: Sequence[Array], x: Array, y: Array | float) -> str:
    """A line has the widths and any batch size. Then each array has a line, row after row."""
    inputs = x.shape[-1]
    if p[-1].ndim == 1:  # In gamma-theta, every second array holds a layer's thresholds.
        widths = [inputs, *(len(thresholds) for thresholds in p[1::2])]
    else:
        widths = [inputs, *(len(weights) for weights in p)]
    lines = [[*widths, *x.shape[:-1]], *(np.ravel(array).tolist() for array in (*p, x, y))]
    return "".join(" ".join(map(repr, line)) + "\n" for line in lines)


def _number(word: str) -> Decimal:
    try:
        return Decimal(word)
    except InvalidOperation:
        raise ProgramError(f"it printed {word[:20]!r}, which is no number") from None
