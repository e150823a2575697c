"""The tables of pandas. Whoever holds one has imported pandas, so we never load it."""

import sys
from collections.abc import Callable
from typing import Any


def owns(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, (pandas.DataFrame, pandas.Series))


def columns(value: object) -> str:
    """Return the names of a table's columns, or nothing if it is no table or only numbers them."""
    names = list(getattr(value, "columns", ())) if owns(value) else []
    return ", ".join(map(str, names)) if names != list(range(len(names))) else ""


def saved(table: Any) -> Callable[[], object]:
    """Return a function that restores a table. No numbers are copied unless one is written."""
    kept = table.copy(deep=False)
    return lambda: vars(table).update(vars(kept.copy(deep=False)))
