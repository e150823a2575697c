"""The two published recipes: their settings, engines, runs and model files."""

from importlib.util import find_spec
from pathlib import Path

from ..errors import InputError, printable

_found = find_spec("vectorized")
if _found and _found.origin and not Path(_found.origin).with_name("blocked.py").exists():
    raise InputError(
        f"{printable(_found.origin)} hides twinprop's own package of that name, which training "
        "and grading need: rename it. The checker and the commands work beside it"
    )
