"""Reach our two twins, even where a user's reference.py or vectorized.py is first on the path."""

import sys
from importlib import util
from pathlib import Path

ROOT = Path(__file__).parents[1]


def file_hiding(package: str) -> str | None:
    """Return the user's file that `import package` would load in place of ours."""
    found = util.find_spec(package)
    if found and found.origin and Path(found.origin).parent.resolve() != (ROOT / package).resolve():
        return found.origin
    return None


def load_ours(package: str, alias: str | None = None) -> None:
    """Import our package straight from its folder, under its own name or under `alias`."""
    spec = util.spec_from_file_location(alias or package, ROOT / package / "__init__.py")
    if spec and spec.loader and spec.name not in sys.modules:
        sys.modules[spec.name] = util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])
