"""Read the pattern of right and wrong arrays for where a backward pass goes astray."""

import re
from collections.abc import Sequence

from ..text import listed
from .report import ArrayReport

INHERITED = (None, "sign", "scale", "partial", "zero")  # all that a bad error signal can cause


def split_at_fault(arrays: Sequence[ArrayReport]) -> tuple[list[ArrayReport], list[ArrayReport]]:
    """Return the wrong layers and the right ones after them, if that is the whole pattern."""
    numbered = _numbered(arrays)
    arrays = sorted(arrays, key=_layer) if numbered else list(arrays)
    cut = sum(a.verdict == "wrong" for a in arrays)
    before, after = arrays[:cut], arrays[cut:]
    if not before or not after or any(a.verdict != "right" for a in after):
        return [], []
    if any(a.cause not in INHERITED for a in before) or not any(map(_is_matrix, before)):
        return [], []
    if numbered:
        whole_layers = _layer(before[-1]) != _layer(after[0])
    else:  # where there are biases, a layer ends with one
        whole_layers = not _is_matrix(before[-1]) or all(map(_is_matrix, after))
    return (before, after) if whole_layers else ([], [])


def layer_hint(arrays: Sequence[ArrayReport]) -> str | None:
    """Point at the stage of the backward pass that holds the fault."""
    before, after = split_at_fault(arrays)
    if not before:
        return _within_layer(arrays) if _numbered(arrays) else None
    if len(before) == 1 and before[0].cause in ("partial", "zero"):
        return None
    if _numbered(arrays):
        origin = f"layer {_layer(after[0])}"
    elif any(map(_is_matrix, after[1:])):
        origin = f"the layer of {after[0].name}"
    else:
        origin = "the output layer"
    are, them = ("are", "them") if len(after) > 1 else ("is", "it")
    return (
        f"{listed([a.name for a in after])} {are} right and everything before {them} is wrong: "
        f"look at the error passed back from {origin}."
    )


def _within_layer(arrays: Sequence[ArrayReport]) -> str | None:
    wrong = [a for a in arrays if a.verdict == "wrong"]
    if not wrong or any(a.cause for a in wrong) or not any(map(_is_matrix, arrays)):
        return None
    last = max(wrong, key=_layer)
    if len(wrong) == len(arrays):
        return (
            f"Even layer {_layer(last)}, the last, is wrong: start with the loss's derivative "
            "and the output's activation."
        )
    for sibling in arrays:
        if sibling.verdict == "right" and _layer(sibling) == _layer(last):
            return (
                f"{sibling.name} is right, so the error that reaches layer {_layer(last)} is too: "
                f"look at the line that makes the gradient of {last.name} from it."
            )
    return None


def _is_matrix(array: ArrayReport) -> bool:
    return len(array.shape) > 1


def _numbered(arrays: Sequence[ArrayReport]) -> bool:
    return all(_layer(a) >= 0 for a in arrays) and len({_layer(a) for a in arrays}) > 1


def _layer(array: ArrayReport) -> int:
    """The number in a name such as W2, fc2.bias or params[2].weights, or -1 if it has none."""
    match = re.search(r"\d+", array.name)
    return int(match[0]) if match and not re.fullmatch(r"\w+\[\d+\]", array.name) else -1
