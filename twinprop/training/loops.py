"""Reach the reference twin, even beside a user's own reference.py, and run it on batches."""

import sys
from importlib import import_module, util
from pathlib import Path
from typing import Any

import numpy as np

from .networks import Network

OURS = Path(__file__).parents[2] / "reference" / "__init__.py"


def loops_of(network: Network) -> Any:
    """Return the module of reference/ that holds this network."""
    package, found = "reference", util.find_spec("reference")
    if not (found and found.origin and OURS.samefile(found.origin)):
        package = "twinprop_reference"
        if package not in sys.modules and (spec := util.spec_from_file_location(package, OURS)):
            sys.modules[package] = util.module_from_spec(spec)
    return import_module(f"{package}.{network.name.replace('-', '_')}")


def over_batch(loops: Any, name: str, p: Any, *data: Any) -> Any:
    """Call one of the reference's functions on each row. Activations stack; the rest average."""
    each = [getattr(loops, name)(p, *sample) for sample in zip(*data, strict=True)]
    if name == "loss":
        return np.mean(each)
    stacked = [np.array(arrays) for arrays in zip(*each, strict=True)]
    return stacked if name == "forward" else type(p)(*(a.mean(axis=0) for a in stacked))
