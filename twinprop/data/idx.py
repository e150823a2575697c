"""IDX, the format that MNIST is published in."""

import math
import re
import struct
from pathlib import Path

import numpy as np

from .digits import Bytes, Digits, make_digits
from .files import fault, reading, refuse_if_large

NAME = re.compile(r"(.*)(images|labels)[-._]idx\d[-._]ubyte(\.gz)?", re.IGNORECASE)
PARTS = {"train": ("train",), "test": ("t10k", "test")}


def read_idx(path: Path) -> Bytes:
    with reading(path) as file:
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
        data = bytearray()  # grows with what is really there, not with what the header claims
        while len(data) <= size and (piece := file.read(2**20)):
            data += piece
    if len(data) < size:
        raise fault(path, f"is cut off, of {shape[0]:,} rows", len(data) * shape[0] // size + 1)
    if len(data) > size:
        raise fault(path, f"holds more than the {shape[0]:,} rows that its header gives")
    return np.frombuffer(data, np.uint8).reshape(shape)


def read_images(path: Path) -> Digits:
    """Read a file of images, with the labels that lie beside it under the matching name."""
    images, name = read_idx(path), NAME.fullmatch(path.name)
    if images.ndim == 1:
        raise fault(path, "holds labels: name the file of images, or the folder")
    labels = _files(path.parent, "labels").get(name[1].lower()) if name else None
    if labels is None:
        return make_digits(images, None, path)
    return make_digits(images, read_idx(labels), f"{path} with {labels.name}")


def find_images(folder: Path, part: str) -> Path | None:
    """Return the folder's file of "train" or "test" images."""
    files = _files(folder, "images").items()
    found = [path for prefix, path in files if any(word in prefix for word in PARTS[part])]
    if len(found) > 1:
        raise fault(folder, f"holds both {found[0].name} and {found[1].name}: name one file")
    return found[0] if found else None


def _files(folder: Path, kind: str) -> dict[str, Path]:
    """Map each prefix, such as "train-", to one file. Copies differ only in their packing."""
    names = ((NAME.fullmatch(path.name), path) for path in sorted(folder.glob("[!.]*")))
    return {
        m[1].lower(): path for m, path in names if m and m[2].lower() == kind and path.is_file()
    }
