"""Grade one file for a caller in Python, whose script multiprocessing would run a second time."""

import pickle
import subprocess
import sys
from pathlib import Path

from ..errors import InputError
from ..files import expanded, fault
from ..shadowing import ROOT
from .grade import Grade, Settings

SERVE = f"""
import pickle, sys
sys.path.append({str(ROOT)!r})
from twinprop.classroom.pool import grade_files
[(_, grade)] = grade_files(*pickle.load(sys.stdin.buffer))
pickle.dump(grade, sys.stdout.buffer)
"""


def grade_apart(file: Path, settings: Settings) -> Grade:
    if not (file := expanded(file)).is_file():
        raise fault(file, "is not a file. For a folder, run twinprop grade")
    request = pickle.dumps(([file], settings))
    done = subprocess.run([sys.executable, "-Pc", SERVE], input=request, capture_output=True)
    if done.returncode:
        raise InputError(f"grading could not start: {done.stderr.decode(errors='replace')}")
    grade: Grade = pickle.loads(done.stdout)
    return grade
