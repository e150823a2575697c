"""Read digits from wherever they are, telling the format by the content."""

from pathlib import Path

from . import idx, npz
from .digits import Data, Digits
from .files import PathName, fault, reading
from .table import read_csv

BUNDLED = Path(__file__).with_name("mnist_subset.npz")


def read_data(source: PathName | None = None, test: PathName | None = None) -> Data:
    """Read training digits, and test digits from `test` or else from `source` if it has some.

    A source is a CSV file, an IDX file or folder, Keras's mnist.npz, or "mnist" to download it.
    None is the bundled part of MNIST.
    """
    path = _locate(source)
    if not _has_parts(path):
        train = _read_file(path, None)
    elif (part := _read_part(path, "train")) is not None:
        train = part
    else:
        raise _nothing_in(path)
    if test is not None:
        return Data(train, read_digits(test, pixels=train.pixels.shape[1]))
    return Data(train, _read_part(path, "test") if _has_parts(path) else None)


def read_digits(source: PathName, *, pixels: int | None = None) -> Digits:
    """Read one set of digits: the test digits, where `source` has both kinds.

    `pixels`, the size of an image, tells a CSV file without labels from one that has them.
    Without it, a square number of columns means no labels.
    """
    path = _locate(source)
    if not _has_parts(path):
        return _read_file(path, pixels)
    if digits := _read_part(path, "test") or _read_part(path, "train"):
        return digits
    raise _nothing_in(path)


def _locate(source: PathName | None) -> Path:
    if source is None:
        return BUNDLED
    if source == "mnist" and not Path(source).exists():
        from .download import fetch_mnist

        return fetch_mnist()
    return Path(source).expanduser()


def _magic(path: Path) -> bytes:
    with reading(path) as file:
        return file.read(4)


def _has_parts(path: Path) -> bool:
    return path.is_dir() or _magic(path) in (b"PK\x03\x04", b"PK\x05\x06")


def _read_part(path: Path, part: str) -> Digits | None:
    if not path.is_dir():
        return npz.read_part(path, part)
    images = idx.find_images(path, part)
    return idx.read_images(images) if images else None


def _read_file(path: Path, pixels: int | None) -> Digits:
    return idx.read_images(path) if _magic(path).startswith(b"\0\0") else read_csv(path, pixels)


def _nothing_in(path: Path) -> Exception:
    if path.is_dir():
        return fault(path, "holds no train-images-idx3-ubyte: for other formats, name the file")
    return fault(path, "holds no array x_train: unpack a zip file, and save a workbook as CSV")
