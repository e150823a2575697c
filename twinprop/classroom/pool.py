"""Run one worker for each file, a few at a time, and clear away whatever each leaves behind."""

import multiprocessing
import os
import pickle
import signal
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path

from ..files import expanded, fault
from .grade import Grade, Settings
from .worker import GRACE, ended_early, is_program, work

STARTING = 30.0  # seconds for a worker to load numba, which do not count against the submission


def submissions(paths: Sequence[Path]) -> list[Path]:
    """Return the files that were named, and the Python files and programs in the folders."""
    found = []
    for path in map(expanded, paths):
        if path.is_dir():
            inside = [p for p in sorted(path.iterdir()) if p.is_file() and p.name[0] != "."]
            if not (inside := [p for p in inside if p.suffix == ".py" or is_program(p)]):
                raise fault(path, "holds no Python file and no program. Subfolders are not read")
            found += inside
        elif path.is_file():
            found.append(path)
        else:
            raise fault(path, "is not a file or a folder")
    return list(dict.fromkeys(found))


class Job:
    def __init__(self, file: Path, settings: Settings) -> None:
        self.file, self.settings = file, settings
        self.folder = tempfile.TemporaryDirectory(prefix="twinprop-", ignore_cleanup_errors=True)
        arguments = file.absolute(), settings, Path(self.folder.name)
        self.process = multiprocessing.Process(target=work, args=arguments)
        self.process.start()
        # A worker keeps its own time. This is for one that has been stopped from doing so.
        self.deadline = time.monotonic() + (settings.seconds or float("inf")) + GRACE + STARTING

    def close(self) -> Grade:
        if os.name == "posix" and self.process.pid:  # Its group holds all that it has started.
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.join()
        with self.folder as folder:
            try:
                grade: Grade = pickle.loads(Path(folder, "grade").read_bytes())
            except OSError, EOFError, pickle.UnpicklingError:
                is_late = time.monotonic() > self.deadline
                grade = ended_early(Path(folder), self.process.exitcode, is_late)
        return grade


def grade_files(files: Sequence[Path], settings: Settings) -> Iterator[tuple[Path, Grade]]:
    """Yield each grade once it is ready. This changes the process, so only commands call it."""
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MPLBACKEND": "Agg"}
    multiprocessing.set_forkserver_preload([f"{__package__}.warm"])
    waiting = list(reversed(files))
    jobs: list[Job] = []
    try:
        while waiting or jobs:
            while waiting and len(jobs) < (os.process_cpu_count() or 1):
                jobs.append(Job(waiting.pop(), settings))
            wait([job.process.sentinel for job in jobs], timeout=1)
            for job in jobs.copy():
                if not job.process.is_alive() or time.monotonic() > job.deadline:
                    jobs.remove(job)
                    yield job.file, job.close()
    finally:
        for job in jobs:
            job.close()
