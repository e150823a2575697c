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


def layer_hint(arrays: Sequence[ArrayReport], layered: bool) -> str | None:
    """Point at the stage of the backward pass that holds the fault.

    Only `layered` arrays can pass an error back: the inputs of one layer cannot.
    """
    before, after = split_at_fault(arrays)
    if not before:
        return _other_hint(arrays)
    if not layered or (len(before) == 1 and before[0].cause in ("partial", "zero")):
        return None
    if _numbered(arrays) and "[" not in after[0].name:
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


def _other_hint(arrays: Sequence[ArrayReport]) -> str | None:
    wrong = [a for a in arrays if a.verdict == "wrong"]
    right = [a for a in arrays if a.verdict == "right"]
    if not wrong or any(a.cause for a in wrong) or len(wrong + right) != len(arrays):
        return None
    if not right:
        start = "Every array is wrong: start with the derivative of the loss itself."
        return start if len(wrong) > 1 else None
    if len(wrong) == 1:
        return (
            f"Only {wrong[0].name} is wrong: look at the lines that serve it alone, "
            "such as the input that its error is multiplied by."
        )
    return (
        f"{listed([a.name for a in wrong])} are wrong and the rest right: look at a term that "
        "only they share, such as the error sent to them."
    )


def _is_matrix(array: ArrayReport) -> bool:
    return len(array.shape) > 1


def _numbered(arrays: Sequence[ArrayReport]) -> bool:
    """Do the names give layers? Positions in one flat list do not."""
    flat = all(re.fullmatch(r"\w+\[\d+\]", a.name) for a in arrays)
    if flat and len({a.name.partition("[")[0] for a in arrays}) == 1:
        return False
    return all(_layer(a) >= 0 for a in arrays) and len({_layer(a) for a in arrays}) > 1


def _layer(array: ArrayReport) -> int:
    """The number in a name such as W2, fc2.bias or weights[2], or -1 if it has none."""
    match = re.search(r"\d+", array.name)
    return int(match[0]) if match else -1
