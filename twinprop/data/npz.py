"""NumPy archives: Keras's mnist.npz, and the container of our models."""

import math
import tokenize
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from ..errors import InputError
from ..files import fault, first_bytes, refuse_if_large
from .digits import Digits, make_digits
from .pixels import Numbers


def read_arrays(
    path: Path, file: IO[bytes], names: Container[str] | None = None
) -> dict[str, Numbers]:
    """Read all arrays or the named ones, never a pickle, and only once their sizes are known."""
    if not first_bytes(file).startswith(b"PK"):
        raise fault(path, "is not an .npz file")
    with _archive(path, file) as archive:
        members = {
            name: m for name, m in _members(archive).items() if names is None or name in names
        }
        refuse_if_large(path, sum(_claimed_size(archive, m) for m in members.values()))
        return {name: npy.read_array(archive.open(m)) for name, m in members.items()}


def _members(archive: ZipFile) -> dict[str, str]:
    """Map each array's name to its file. X_train counts as x_train, unless there are both."""
    files = sorted(m for m in archive.namelist() if m.endswith(".npy"))
    return {m.removesuffix(".npy").lower(): m for m in files}


@contextmanager
def _archive(path: Path, file: IO[bytes]) -> Iterator[ZipFile]:
    try:
        with ZipFile(file) as archive:
            yield archive
    except InputError:
        raise
    except (ValueError, RuntimeError, SyntaxError, TypeError, tokenize.TokenError) as error:
        raise fault(path, f"holds an array that cannot be read ({error})") from None


def _claimed_size(archive: ZipFile, member: str) -> int:
    with archive.open(member) as file:
        is_old = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(file)
    return max(math.prod(shape) * np.dtype(dtype).itemsize, archive.getinfo(member).file_size)


def parts(path: Path, file: IO[bytes]) -> set[str]:
    with _archive(path, file) as archive:
        return {part for part in ("train", "test") if f"x_{part}" in _members(archive)}


def read_part(path: Path, file: IO[bytes], part: str) -> Digits:
    """Read the "train" or "test" digits, under the names that Keras gives them."""
    arrays = read_arrays(path, file, (f"x_{part}", f"y_{part}"))
    return make_digits(arrays[f"x_{part}"], arrays.get(f"y_{part}"), path, f"(x_{part})")
