"""IDX, the format that MNIST is published in."""

import itertools
import math
import os
import re
import struct
from pathlib import Path
from typing import IO

import numpy as np

from ..files import fault, reading, refuse_if_large
from .digits import Digits, make_digits
from .pixels import Bytes

NAME = re.compile(r"(.*)(images|labels)[-._]idx\d[-._]ubyte(\.gz)?", re.IGNORECASE)
PARTS = {"train": ("train",), "test": ("t10k", "test")}
DEEPEST = 2  # The files may lie this many folders down, as in torchvision's MNIST/raw.


def read_idx(path: Path, file: IO[bytes]) -> Bytes:
    magic = file.read(4)
    if len(magic) < 4 or magic[:3] != b"\0\0\x08" or not 1 <= magic[3] <= 4:
        raise fault(path, "is not an IDX file of bytes" if magic else "is empty")
    header = file.read(4 * magic[3])
    if len(header) < 4 * magic[3]:
        raise fault(path, "is cut off inside its header")
    shape = struct.unpack(f">{magic[3]}I", header)
    size = math.prod(shape)
    refuse_if_large(path, size)
    if not size:
        raise fault(path, f"is empty: its header gives the shape {shape}")
    data = bytearray()  # It grows with what is really there, whatever the header claims.
    while len(data) <= size and (piece := file.read(2**20)):
        data += piece
    if len(data) < size:
        raise fault(path, f"is cut off, of {shape[0]:,} rows", len(data) * shape[0] // size + 1)
    if len(data) > size:
        raise fault(path, f"holds more than the {shape[0]:,} rows that its header gives")
    return np.frombuffer(data, np.uint8).reshape(shape)


def read_images(path: Path, file: IO[bytes]) -> Digits:
    """Read a file of images, with the labels that lie beside it under the matching name."""
    images, name = read_idx(path, file), NAME.fullmatch(path.name)
    if images.ndim == 1:
        raise fault(path, "holds labels: name the file of images, or the folder")
    home = path.parent.parent if NAME.fullmatch(path.parent.name) else path.parent
    beside = _files(home, "labels") | _files(path.parent, "labels") if name else {}
    if not (name and (labels := beside.get(name[1].lower()))):
        return make_digits(images, None, path)
    with reading(labels) as file:
        return make_digits(images, read_idx(labels, file), path, f"with {labels.name}")


def read_path(path: Path) -> Digits:
    with reading(path) as file:
        return read_images(path, file)


def find_images(folder: Path) -> dict[str, Path]:
    """Return the files of "train" and "test" images that lie nearest below `folder`."""
    for depth in range(DEEPEST + 1):
        homes = sorted(folder.glob("[!.]*/" * depth)) if depth else [folder]
        found: dict[str, Path] = {}
        for home, (part, words) in itertools.product(homes, PARTS.items()):
            for prefix, path in _files(home, "images").items():
                if any(word in prefix for word in words) and found.setdefault(part, path) != path:
                    both = " and ".join(str(p.relative_to(folder)) for p in (found[part], path))
                    raise fault(folder, f"holds both {both}: name one file or its folder")
        if found:
            return found
    return {}


def _files(folder: Path, kind: str) -> dict[str, Path]:
    """Map each prefix, such as "train-", to one file. Copies differ only in their packing."""
    # Kaggle puts each file in a folder of its own name.
    paths = [*folder.glob("[!.]*ubyte*/[!.]*"), *folder.glob("[!.]*")]
    names = ((NAME.fullmatch(p.name), p) for p in sorted(paths) if _is_at_home(p, folder))
    return {m[1].lower(): path for m, path in names if m and m[2].lower() == kind}


def _is_at_home(path: Path, folder: Path) -> bool:
    return os.path.isfile(path) and (
        path.parent == folder or bool(NAME.fullmatch(path.parent.name))
    )
