"""Reach the reference twin, even from a folder that has a reference.py of its own."""

import sys
from importlib import import_module, util
from pathlib import Path
from typing import Any

from .networks import Network

OURS = Path(__file__).parents[1] / "reference" / "__init__.py"


def loops_of(network: Network) -> Any:
    """Return the module of reference/ that holds this network."""
    package, found = "reference", util.find_spec("reference")
    if not (found and found.origin and OURS.samefile(found.origin)):
        package = "twinprop_reference"
        if package not in sys.modules and (spec := util.spec_from_file_location(package, OURS)):
            sys.modules[package] = util.module_from_spec(spec)
    return import_module(f"{package}.{network.name.replace('-', '_')}")
