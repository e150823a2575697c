"""Read a user's own parameters and sample, from JSON in the form that a trace is written in."""

import json
from dataclasses import fields
from pathlib import Path

import numpy as np

from vectorized.network import Array

from ..files import expanded, fault, reading
from ..text import listed
from .loops import interpreted, loops_of
from .networks import NETWORKS
from .trace import Given, Trace

LARGEST = 1e50  # A step multiplies at most five of the given numbers, so nothing can overflow.


def read_given(path: Path) -> Given:
    """Read `parameters`, `x`, `y` and perhaps `rate`. A trace's other keys are computed afresh."""
    with reading(expanded(path)) as file:
        try:
            stored = json.load(file, parse_int=float)
        except (ValueError, RecursionError) as error:
            raise fault(path, f"is not JSON: {error}") from None
    try:
        return _given(stored)
    except ValueError as error:
        raise fault(path, str(error)) from None


def _given(stored: object) -> Given:
    if not isinstance(stored, dict) or not {"parameters", "x", "y"} <= stored.keys():
        raise ValueError("needs the keys parameters, x and y, as twinprop trace --json writes them")
    if unknown := stored.keys() - {field.name for field in fields(Trace)}:
        raise ValueError(f"has the key {min(unknown)!r}: give only parameters, x, y and rate")
    names = set(stored["parameters"]) if isinstance(stored["parameters"], dict) else None
    kind = next((kind for kind in NETWORKS.values() if set(kind.arrays) == names), None)
    if kind is None:
        wanted = (f"{listed(kind.arrays)} for {kind.name}" for kind in NETWORKS.values())
        raise ValueError(f"parameters must have the keys {', or '.join(wanted)}")

    parameters = {name: _numbers(name, stored["parameters"][name]) for name in kind.arrays}
    x, y = _numbers("x", stored["x"]), _numbers("y", stored["y"])
    rate = _numbers("rate", stored.get("rate", kind.defaults["rate"]))
    if rate.shape != (1,) or rate[0] <= 0:
        raise ValueError("rate must be one positive number")
    if kind.outputs == 1 and y.shape != (1,):
        raise ValueError(f"y must be one number for {kind.name}")
    loops = interpreted(loops_of(kind))
    try:
        loops.loss(loops.Parameters(**parameters), x, kind.loop_target(y))  # This checks shapes.
    except ValueError as error:
        axes = ", ".join(f"{name}[{', '.join(letters)}]" for name, letters in loops.AXES.items())
        raise ValueError(f"{str(error).removeprefix('p.')}. The axes are x[i], {axes}") from None
    return Given(kind, parameters, x, y, float(rate[0]))


def _numbers(name: str, value: object) -> Array:
    entries = np.array(value, dtype=object, ndmin=1)
    if entries.size == 0 or entries.ndim > 2:
        raise ValueError(f"{name} must be a number, a list of numbers or a list of rows")
    for entry in entries.flat:
        if isinstance(entry, list):
            raise ValueError(f"{name} has rows of different lengths")
        if not isinstance(entry, float) or not abs(entry) <= LARGEST:
            shown = json.dumps(entry)[:40]
            raise ValueError(f"{name} holds {shown}, which is not a number within ±{LARGEST:g}")
    return entries.astype(float)
