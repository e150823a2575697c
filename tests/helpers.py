import subprocess
import sys
from pathlib import Path

import numpy as np

from reference import gamma_theta, three_layer
from twinprop.objects.tree import leaves

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
LOOPS = {"gamma-theta": gamma_theta, "three-layer": three_layer}


def assert_close(found, expected, tolerance=1e-12):
    """Compare nested arrays, each relative to its own largest entry."""
    for (name, a), (_, b) in zip(
        leaves(found, "it").items(), leaves(expected, "it").items(), strict=True
    ):
        assert np.shape(a) == np.shape(b), name
        assert np.abs(a - b).max() <= tolerance * np.abs(b).max() + 1e-16, name


def python(*args, cwd=None):
    """Run a fresh interpreter, and return the finished process."""
    command = [sys.executable, "-X", "utf8", *map(str, args)]
    return subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", check=False)
