"""Read digits from wherever they are, telling the format by the content."""

import os
import re
from pathlib import Path
from typing import IO

from ..files import PathName, expanded, fault, first_bytes, reading
from . import idx, npz
from .digits import Data, Digits
from .table import read_csv
lazy from .download import fetch_mnist
lazy from .picture import read_picture

BUNDLED = Path(__file__).with_name("mnist_subset.npz")
PICTURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8|BM....\0\0|RIFF|II[*+]\0|MM\0[*+]|P[1-6]\s", re.DOTALL
)
SAVE = "save numpy.savez('digits.npz', x_train=..., y_train=...)"
REFUSED = {
    rb"\x80[\x02-\x05]|\(+(c|[ldi]p\d)": (
        "is a pickle, and loading one runs code. For MNIST use --data mnist. Or, if you trust the "
        f"file, load it yourself and {SAVE}"
    ),
    rb"\x93NUMPY": f"is one bare array: {SAVE}",
    rb"MATLAB \d": f"is a MATLAB file: load it with scipy.io.loadmat, and {SAVE}",
    rb"\x89HDF": f"is an HDF5 file: load it with h5py, and {SAVE}",
    rb"PAR1|ARROW1": f"is a Parquet or Arrow file: load it with pandas, and {SAVE}",
    rb"BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!": "is packed, but not by gzip: unpack it",
    rb"\x1f\x8b": "is gzipped twice: unpack it once",
    rb".{257}ustar": "is a tar archive: unpack it",
    rb"%PDF|....ftyp": "is a PDF, a HEIC or AVIF picture, or a video: save it as JPEG or PNG",
}


def read_data(source: PathName | None = None, test: PathName | None = None) -> Data:
    """Read training digits, and test digits from `test` or else from `source` if it has some.

    A source is a CSV file, an IDX file or folder, Keras's mnist.npz, or "mnist" to download it.
    None is the bundled part of MNIST.
    """
    train, *rest = _read(_locate(source), ["train", "test"] if test is None else ["train"], None)
    if test is not None:
        return Data(train, read_digits(test, pixels=train.pixels.shape[1]))
    return Data(train, rest[0] if rest else None)


def read_digits(source: PathName, *, pixels: int | None = None) -> Digits:
    """Read one set of digits: the test digits where `source` has both kinds, or a picture of one.

    `pixels`, the size of an image, tells a CSV file without labels from one that has them.
    Without it, a square number of columns means no labels, and a picture becomes 28 by 28.
    """
    return _read(_locate(source), [], pixels)[0]


def _locate(source: PathName | None) -> Path:
    if source is None:
        return BUNDLED
    if source == "mnist" and not os.path.exists(source):
        return fetch_mnist()
    return expanded(source)


def _read(path: Path, parts: list[str], pixels: int | None) -> list[Digits]:
    """Read the `parts` that a source has, or its one set. A pipe can be opened only once."""
    if os.path.isdir(path):
        found = idx.find_images(path)
        lack = "holds no train-images-idx3-ubyte: for other formats, name the file"
        return [idx.read_path(found[part]) for part in _chosen(path, parts, set(found), lack)]
    with reading(path) as file:
        if not first_bytes(file).startswith((b"PK\x03\x04", b"PK\x05\x06")):
            return [_read_file(path, file, pixels)]
        lack = "holds no array x_train: unpack a zip file, and save a workbook as CSV"
        parts = _chosen(path, parts, npz.parts(path, file), lack)
        return [npz.read_part(path, file, part) for part in parts]


def _chosen(path: Path, wanted: list[str], found: set[str], lack: str) -> list[str]:
    wanted = wanted or ["test" if "test" in found else "train"]
    if wanted[0] not in found:
        raise fault(path, lack)
    return [part for part in wanted if part in found]


def _read_file(path: Path, file: IO[bytes], pixels: int | None) -> Digits:
    start = first_bytes(file, 1024)
    for pattern, cause in REFUSED.items():
        if re.match(pattern, start, re.DOTALL):
            raise fault(path, cause)
    if PICTURE.match(start):
        return read_picture(path, file, pixels or 28**2)
    if start.startswith(b"\0\0"):
        return idx.read_images(path, file)
    if b"\0" in start:
        raise fault(path, "is not plain text, IDX, .npz or a picture: save it as CSV in UTF-8")
    return read_csv(path, file, pixels)
