"""Open and replace files, with errors that name the file and the cause."""

import gzip
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, cast
from zipfile import BadZipFile

from .errors import InputError, printable

PathName = str | os.PathLike[str]
MOST_BYTES = 2**31  # A file may hold this many pixels: 2.7 million digits, or 45 times MNIST.
MOST_TEXT = 4 * MOST_BYTES


def fault(source: object, cause: str, row: int | None = None) -> InputError:
    return InputError(printable(f"{source}{'' if row is None else f', row {row}'}: {cause}"))


def refuse_if_large(source: object, size: int, limit: int = MOST_BYTES) -> None:
    if size > limit:
        raise fault(source, f"needs {size:,} bytes, past the size limit of {limit // 2**30} GiB")


def expanded(path: PathName) -> Path:
    """Expand ~, which a shell leaves alone in --data=~/digits."""
    return Path(os.path.expanduser(path))


@contextmanager
def _faults(path: PathName, verb: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile, BadZipFile) as error:
        raise fault(path, f"the archive is cut off or damaged ({error})") from None
    except OSError as error:
        raise fault(path, f"cannot be {verb}: {error.strerror or error}") from None


@contextmanager
def reading(path: Path) -> Iterator[IO[bytes]]:
    """Open a file or a pipe, gzipped or not, so that it can be rewound."""
    with _faults(path, "read"), ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(path.open("rb"))
        refuse_if_large(path, path.stat().st_size, MOST_TEXT)
        if not file.seekable():
            pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
            while file.write(pipe.read(2**20)):
                refuse_if_large(path, file.tell(), MOST_TEXT)
        zipped = first_bytes(file).startswith(b"\x1f\x8b")
        yield cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb")) if zipped else file


def first_bytes(file: IO[bytes], count: int = 16) -> bytes:
    file.seek(0)
    start = file.read(count)
    file.seek(0)
    return start


def replace(path: PathName, write: Callable[[IO[bytes]], object]) -> None:
    """Write a draft beside `path`, and put it in place only once it is complete."""
    target = _target(path)
    prefix = f".twinprop-{zlib.crc32(os.fsencode(target.name)):08x}-"
    draft = target.with_name(prefix + os.urandom(4).hex())
    with _faults(path, "written"):
        for left in target.parent.glob(prefix + "*"):  # A run that was killed leaves its draft.
            with suppress(OSError):
                left.unlink()
        try:
            while not draft.exists():  # A run beside this one may clear the draft away.
                with draft.open("xb") as file:
                    write(file)
                    file.flush()
                    os.fsync(file.fileno())
            with suppress(OSError):
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def check_writable(path: PathName) -> None:
    """Fail now, and not after the work, if `path` cannot be written."""
    with _faults(path, "written"):
        tempfile.TemporaryFile(dir=_target(path).parent).close()


def _target(path: PathName) -> Path:
    with _faults(path, "written"):
        target = Path(os.path.realpath(expanded(path)))
        with suppress(FileNotFoundError):
            target.stat()  # This fails for a name that is too long.
        if (target.exists() and not target.is_file()) or os.fspath(path).endswith(os.sep):
            raise fault(path, "is a folder or a device: name a file")
    return target
