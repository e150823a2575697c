"""Keep the terminal from deciding how a command ends."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import TextIO, cast

from .common import UNUSABLE

# These mean that the reader has left: a closed pipe, a closed terminal, or either on Windows.
GONE = (errno.EPIPE, errno.EIO, errno.EINVAL)


class Tolerant:
    """A stream that falls silent at its first failure, and lets the work go on."""

    def __init__(self, stream: TextIO | None) -> None:
        self.stream = stream or io.StringIO()
        self.failure: OSError | None = None
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")

    def write(self, text: str) -> int:
        try:
            self.stream.write(text)
            self.stream.flush()
        except OSError as error:
            self.failure = error
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())
        return len(text)

    def __getattr__(self, name: str) -> object:
        return getattr(self.stream, name)


@contextmanager
def tolerant_terminal() -> Iterator[None]:
    """Outlive a reader that leaves. Output that a full disk swallowed is still an error."""
    out, err = Tolerant(sys.stdout), Tolerant(sys.stderr)
    with redirect_stdout(cast(TextIO, out)), redirect_stderr(cast(TextIO, err)):
        try:
            yield
        finally:
            if out.failure and out.failure.errno not in GONE:
                print(f"twinprop: the output was lost: {out.failure.strerror}", file=sys.stderr)
                sys.exit(UNUSABLE)
