"""NumPy archives: Keras's mnist.npz, and the container of our models."""

import math
import tokenize
from collections.abc import Container
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ..errors import InputError
from .digits import Digits, make_digits
from .files import fault, reading, refuse_if_large


def read_arrays(path: Path, names: Container[str] | None = None) -> dict[str, NDArray[Any]]:
    """Read all arrays or the named ones, never a pickle, and only once their sizes are known."""
    with reading(path) as file:
        if file.read(2) != b"PK":
            raise fault(path, "is not an .npz file")
        try:
            with ZipFile(file) as archive:
                members = {
                    m.removesuffix(".npy"): m for m in archive.namelist() if m.endswith(".npy")
                }
                members = {name: m for name, m in members.items() if names is None or name in names}
                refuse_if_large(path, sum(_claimed_size(archive, m) for m in members.values()))
                return {name: npy.read_array(archive.open(m)) for name, m in members.items()}
        except InputError:
            raise
        except (ValueError, RuntimeError, SyntaxError, TypeError, tokenize.TokenError) as error:
            raise fault(path, f"holds an array that cannot be read ({error})") from None


def _claimed_size(archive: ZipFile, member: str) -> int:
    with archive.open(member) as file:
        is_old = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(file)
    return max(math.prod(shape) * np.dtype(dtype).itemsize, archive.getinfo(member).file_size)


def read_part(path: Path, part: str) -> Digits | None:
    """Read the "train" or "test" digits, under the names that Keras gives them."""
    arrays = read_arrays(path, (f"x_{part}", f"y_{part}"))
    if f"x_{part}" not in arrays:
        return None
    return make_digits(arrays[f"x_{part}"], arrays.get(f"y_{part}"), f"{path} (x_{part})")
