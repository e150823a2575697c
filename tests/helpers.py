import subprocess
import sys
import types
from pathlib import Path
from unittest import mock

import numba
import numpy as np

from reference import gamma_theta, three_layer
from reference.sigmoid import sigmoid
from twinprop.checker.tree import leaves

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
LOOPS = {"gamma-theta": gamma_theta, "three-layer": three_layer}


def interpreted(module, edit=lambda source: source):
    """Return a copy of a reference module that runs without numba, callees too."""
    copy = types.ModuleType(module.__name__)
    copy.__package__ = module.__package__
    with mock.patch.object(numba.config, "DISABLE_JIT", True):
        exec(edit(Path(module.__file__).read_text("utf-8")), vars(copy))
    copy.sigmoid = getattr(sigmoid, "py_func", sigmoid)
    return copy


def assert_close(found, expected, tolerance=1e-12):
    """Compare nested arrays, each relative to its own largest entry."""
    for (name, a), (_, b) in zip(leaves(found, "it"), leaves(expected, "it"), strict=True):
        assert np.shape(a) == np.shape(b), name
        assert np.abs(a - b).max() <= tolerance * np.abs(b).max() + 1e-16, name


def python(*args, cwd=None):
    """Run a fresh interpreter, and return the finished process."""
    command = [sys.executable, "-X", "utf8", *map(str, args)]
    return subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", check=False)
