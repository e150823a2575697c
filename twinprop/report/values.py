"""The parts of a report."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Verdict = Literal["right", "wrong", "inconclusive"]


class Cause(StrEnum):
    """Why an array has its verdict. Each equals its name in lower case; see docs/checker.md."""

    # Wrong
    SIGN = auto()
    SCALE = auto()
    DECAY = auto()
    L1 = auto()
    OFFSET = auto()
    TRANSPOSED = auto()
    REVERSED = auto()
    SWAPPED = auto()
    ZERO = auto()
    PARTIAL = auto()
    CLIPPED = auto()
    NORMALISED = auto()
    INNER = auto()
    DIAGONAL = auto()
    UPSTREAM = auto()
    STALE = auto()
    SHAPE = auto()
    NONFINITE = auto()
    VALUE = auto()
    RAISES = auto()
    # Wrong of a gradient, and inconclusive of a loss
    RANDOM = auto()
    # Inconclusive
    APPROXIMATE = auto()
    KINK = auto()
    JUMP = auto()
    EDGE = auto()
    FLAT = auto()
    SATURATED = auto()
    FLOAT32 = auto()
    ROUNDING = auto()
    STATEFUL = auto()
    UNREAD = auto()
    CONVENTION = auto()
    UNCHECKED = auto()
    TIME = auto()
    # Right
    STATIONARY = auto()
    UNUSED = auto()

    def __repr__(self) -> str:
        return repr(self.value)


class Finding(NamedTuple):
    cause: Cause | None
    reason: str  # completes a sentence that begins with the array's name


class Entry(NamedTuple):
    """One derivative, as claimed and as measured."""

    at: tuple[int, ...]
    claimed: float
    measured: float
    error_bar: float

    def is_off(self, tolerance: float) -> bool:
        """Is the gap more than the error bar and this relative tolerance explain?"""
        return abs(self.claimed - self.measured) > self.error_bar + tolerance * abs(self.measured)


class SourceLine(NamedTuple):
    """A line of the user's code that may hold the fault."""

    file: str
    number: int
    text: str
    reason: str = ""


class Training(NamedTuple):
    """What a program was seen to do."""

    file: str
    line: int  # of the loop, or 0 if one call takes one step
    parameters: tuple[str, ...]
    rule: str
    constants: dict[str, float]
    rate: float
    extras: tuple[str, ...]  # weight decay and clipping
    loss: str
    is_own_loss: bool  # or else it is the usual one that the update implies


class Sketch(NamedTuple):
    """What is drawn of one array."""

    errors: NDArray[np.float32]  # a matrix: 0 where none shows, NaN where it is not known
    curve: NDArray[np.float64] | None  # steps, and the gaps of central differences there


@dataclass(frozen=True)
class ArrayReport:
    """The verdict on one array."""

    name: str
    shape: tuple[int, ...]
    verdict: Verdict
    cause: Cause | None = None
    reason: str = ""
    detectable: float = math.inf  # twice this error, in any one entry, would have been caught
    worst: tuple[Entry, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return {
            "shape": list(self.shape),
            "verdict": self.verdict,
            "cause": self.cause and self.cause.value,
            "reason": self.reason and f"{self.name} {self.reason}",
            "detectable": _finite(self.detectable),
            "worst": [
                dict(zip(Entry._fields, [list(at), *map(_finite, numbers)], strict=True))
                for at, *numbers in self.worst
            ],
        }


def overall(verdicts: Iterable[Verdict]) -> Verdict:
    """One wrong part makes the whole wrong, and the whole is right only if every part is."""
    found = set(verdicts)
    return "wrong" if "wrong" in found else "right" if found == {"right"} else "inconclusive"


def flat_index(at: tuple[int, ...], shape: tuple[int, ...]) -> int:
    return int(np.ravel_multi_index(at, shape)) if shape else 0


def position(flat: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Turn an index into the flattened array into one that the user can type."""
    return tuple(map(int, np.unravel_index(flat, shape)))


def as_matrix(shape: tuple[int, ...]) -> tuple[int, int]:
    """The rows and columns in which an array of any rank is drawn."""
    return (shape[0], math.prod(shape[1:])) if len(shape) > 1 else (1, math.prod(shape))


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
