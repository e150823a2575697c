"""Open and replace files, with errors that name the file and the cause."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast
from zipfile import BadZipFile

from ..errors import InputError, printable

PathName = str | os.PathLike[str]
MOST_BYTES = 2**31  # of pixels in one file: 2.7 million digits, or 45 times MNIST


def fault(source: object, cause: str, row: int | None = None) -> InputError:
    return InputError(printable(f"{source}{'' if row is None else f', row {row}'}: {cause}"))


def refuse_if_large(source: object, size: int, limit: int = MOST_BYTES) -> None:
    if size > limit:
        raise fault(source, f"needs {size:,} bytes, past the size limit of {limit // 2**30} GiB")


@contextmanager
def reading(path: Path) -> Iterator[IO[bytes]]:
    """Open a file, gzipped or not."""
    try:
        with path.open("rb") as file:
            zipped = file.peek(2)[:2] == b"\x1f\x8b"
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if zipped else file
    except (EOFError, zlib.error, gzip.BadGzipFile, BadZipFile) as error:
        raise fault(path, f"the archive is cut off or damaged ({error})") from None
    except OSError as error:
        raise fault(path, f"cannot be read: {error.strerror or error}") from None


@contextmanager
def atomic(path: PathName, keep: bool = True) -> Iterator[IO[bytes]]:
    """Write beside `path`, and replace it only once the writing is complete."""
    target = Path(os.path.realpath(path))
    if (os.path.exists(target) and not os.path.isfile(target)) or os.fspath(path).endswith(os.sep):
        raise fault(path, "is a folder or a device: name a file")
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}")
    try:
        with draft.open("xb") as file:
            try:
                yield file
                file.flush()
                os.fsync(file.fileno())
                file.close()
                if keep:
                    draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise fault(path, f"cannot be written: {error.strerror or error}") from None


def check_writable(path: PathName) -> None:
    """Fail now, and not after the work, if `path` cannot be written."""
    with atomic(path, keep=False):
        pass
