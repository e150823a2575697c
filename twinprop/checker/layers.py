"""Read the pattern of right and wrong arrays for where a backward pass goes astray."""

import re
from collections.abc import Sequence

from .report import ArrayReport, listed

# A fault in the error passed back cannot cause anything else.
INHERITED = (None, "sign", "scale", "partial", "zero")


def split_at_fault(arrays: Sequence[ArrayReport]) -> tuple[list[ArrayReport], list[ArrayReport]]:
    """Return the wrong layers and the right ones after them, if that is the whole pattern."""
    if all(_layer(a) is not None for a in arrays):
        arrays = sorted(arrays, key=lambda a: _layer(a) or 0)
    cut = sum(a.verdict == "wrong" for a in arrays)
    before, after = list(arrays[:cut]), list(arrays[cut:])
    if not before or any(a.verdict != "right" for a in after):
        return [], []
    if not after or any(a.cause not in INHERITED for a in before):
        return [], []
    last, first = before[-1], after[0]
    if _layer(last) is not None and _layer(first) is not None:
        same_layer = _layer(last) == _layer(first)
    else:  # a matrix and then its bias, or no layers at all
        is_bias = len(last.shape) > 1 and len(first.shape) < 2
        same_layer = is_bias or all(len(a.shape) < 2 for a in before)
    return ([], []) if same_layer else (before, after)


def layer_hint(arrays: Sequence[ArrayReport]) -> str | None:
    """Point at the layer whose error is passed back wrongly."""
    before, after = split_at_fault(arrays)
    if not before or (len(before) == 1 and before[0].cause in ("partial", "zero")):
        return None
    number = _layer(after[0])
    if all(_layer(a) is not None for a in arrays):
        origin = f"layer {number}"
    elif all(len(a.shape) < 2 for a in after[1:]):
        origin = "the output layer"
    else:
        origin = f"the layer of {after[0].name}"
    are, them = ("are", "them") if len(after) > 1 else ("is", "it")
    return (
        f"{listed([a.name for a in after])} {are} right and everything before {them} is wrong: "
        f"look at the error passed back from {origin}."
    )


def _layer(array: ArrayReport) -> int | None:
    """The number in a name such as W2, fc2.bias or params[2].weights, but not a bare position."""
    match = re.search(r"\d+", array.name)
    return int(match[0]) if match and not re.fullmatch(r"\w+\[\d+\]", array.name) else None
