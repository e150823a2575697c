"""Run one measurement in a process of its own."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / ".benchmarks"
KEPT = 2**20  # Keeping more output than this would raise the peak memory that children inherit.


class Finished(NamedTuple):
    output: str
    seconds: float
    megabytes: float


def run(*args: object, **environment: str) -> Finished:
    """Run Python with these arguments. Peak memory needs a Unix."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, args)]
    with subprocess.Popen(
        command, cwd=ROOT, env=os.environ | environment, stdout=subprocess.PIPE, text=True
    ) as child:
        output = child.stdout.read(KEPT)
        while child.stdout.read(KEPT):
            pass
        if not hasattr(os, "wait4"):
            return Finished(output, time.perf_counter() - start, float("nan"))
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    unit = 1e6 if sys.platform == "darwin" else 1e6 / 1024
    return Finished(output, time.perf_counter() - start, usage.ru_maxrss / unit)


def save(name: str, results: Any) -> None:
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps(results, indent=1))
