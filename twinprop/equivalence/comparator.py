"""Do two functions give the same results, as far as their own rounding can tell?"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..errors import printable
from ..numerics import Array, differ
from ..objects.signatures import Function
from ..report.report import Report
from ..report.text import Wording
from ..report.values import ArrayReport, Cause, Finding
from ..text import listed
from ..thresholds import HALF_ROUNDINGS, RESOLVED
from . import torch
from .pairs import Arguments, Pair, kept, matched, pair_of
from .patterns import Labels, judge_pair
from .rounding import Allowance, measure

WORDING = Wording(
    {
        "right": "The twins agree.",
        "wrong": "The twins differ.",
        "inconclusive": "The comparison is inconclusive.",
    },
    "first",
    "second",
)
RANDOM = Finding(
    Cause.RANDOM, "changes from call to call: is it random, or is something not reset?"
)
CONSTANTS = Finding(
    Cause.APPROXIMATE, "differs very slightly, in both directions: are some constants rounded?"
)
IDLE = Finding(Cause.UNCHECKED, "shows nothing: neither twin returns a value or changes a number")
GRADIENT = "gradient of "
LONGEST_MESSAGE = 300  # characters that are quoted from the user's own error


class Call(NamedTuple):
    result: object
    used: Arguments  # the twin's own copy, as the call left it
    is_in_place: bool  # whether it returned nothing


class Twins(NamedTuple):
    first: Function
    second: Function
    tolerance: float = 0.0  # a gap to accept, as a share of each array's largest entry
    labels: Labels = ("the first", "the second")
    unit: float = 0.0  # the size of a usual result, where this one may have saturated to nothing
    printing: Callable[[Array], Array] | None = None  # what printing has cost the second's result

    def compare(self, arguments: Arguments) -> Report:
        """Report on each array of the results. Exceptions at the point itself reach the caller."""
        with np.errstate(all="ignore"):
            calls = call(self.first, arguments), call(self.second, arguments)
            pairs, again = self._pairs(arguments, *calls), self._pairs_at(arguments)
            random = [n for n, pair in pairs.items() if not _is_repeated(pair, again.get(n))]
            allowances = {
                name: Allowance(pair, self.unit)
                for name, pair in pairs.items()
                if pair.are_alike() and name not in random
            }
            for allowance in allowances.values():
                allowance.accepted = self.tolerance * allowance.largest if allowance.eps else 0.0
                if self.printing:
                    allowance.accepted += self.printing(allowance.second)
            measure(allowances, arguments, self._pairs_at)
            arrays = {n: self._judge(n, pair, allowances.get(n)) for n, pair in pairs.items()}
        for name in random:
            arrays[name] = ArrayReport(name, arrays[name].shape, "inconclusive", *RANDOM)
        if all(c.is_in_place and not arguments.changed_in(c.used) for c in calls):
            agreeing = (array for array in arrays.values() if array.verdict == "right")
            arrays |= {
                a.name: ArrayReport(a.name, a.shape, "inconclusive", *IDLE) for a in agreeing
            }
        hints = self._changes(arguments, calls)
        if torch.has_graph(arguments.leaves) and not any(n.startswith(GRADIENT) for n in pairs):
            hints.append(f"Gradients were not compared, since {self.labels[0]} gives none.")
        return Report(arrays, tuple(hints), wording=WORDING)

    def _pairs_at(self, arguments: Arguments) -> dict[str, Pair]:
        return self._pairs(arguments, call(self.first, arguments), call(self.second, arguments))

    def _pairs(self, arguments: Arguments, first: Call, second: Call) -> dict[str, Pair]:
        parts = list(matched(first.result, second.result))
        ours = {}
        if torch.has_graph(arguments.leaves) and torch.has_graph(first.result):
            with suppress(RuntimeError):  # Not every operator has a derivative.
                ours = torch.gradients([a for _, a, _ in parts], first.used.leaves)
        if ours:
            theirs = torch.gradients([b for _, _, b in parts], second.used.leaves)
            parts += [(GRADIENT + arguments.label(n, self.first), ours[n], theirs[n]) for n in ours]
        eps = max(map(arguments.eps, arguments.numbers), default=0.0)
        return {name: pair_of(a, b, eps) for name, a, b in parts}

    def _judge(self, name: str, pair: Pair, allowance: Allowance | None) -> ArrayReport:
        if allowance is None:
            return judge_pair(name, pair.first, pair.second, None, False, self.labels)
        unseen, allowed = allowance.bounds()
        size = np.nan_to_num(np.abs(allowance.first), posinf=0).max()
        coarse = max(RESOLVED, HALF_ROUNDINGS * pair.eps) * max(size, self.unit) if pair.eps else 0
        if self.printing:  # Too few digits are rounding, but they could hide a slip.
            unseen = unseen - self.printing(allowance.second)
        # Noise beside an exact zero has nothing to be large against.
        is_lost = bool(size or not pair.eps) and (allowance.gap > np.maximum(unseen, coarse)).any()
        array = judge_pair(name, pair.first, pair.second, allowed, bool(is_lost), self.labels)
        if array.verdict == "wrong" and allowance.may_be_constants():
            cause, reason = CONSTANTS
            return replace(array, verdict="inconclusive", cause=cause, reason=reason)
        return array

    def _changes(self, arguments: Arguments, calls: tuple[Call, Call]) -> list[str]:
        ours, theirs = (arguments.changed_in(c.used) for c in calls)
        hints = []
        for label, own, other in (self.labels[0], ours, theirs), (self.labels[1], theirs, ours):
            if only := [arguments.label(name, self.first) for name in own if name not in other]:
                hints.append(f"Only {label} changes its argument {listed(only)}.")
        return hints


def call(function: Function, arguments: Arguments) -> Call:
    """Each call gets its own arguments. One that returns nothing is judged by them."""
    used = arguments.copy()
    result = used.pass_to(function)
    return Call(used.as_result() if result is None else kept(result), used, result is None)


def raised(label: str, error: BaseException) -> ArrayReport:
    return ArrayReport("result", (), "wrong", Cause.RAISES, f"is missing: {label} {raises(error)}")


def raises(error: BaseException) -> str:
    message = str(error.msg if isinstance(error, SyntaxError) else error)
    start = " ".join(message[:LONGEST_MESSAGE].split())
    return printable(f"raises {type(error).__name__}: {start}".removesuffix(": "))


def _is_repeated(old: Pair, new: Pair | None) -> bool:
    """Threads that add in another order are only more rounding, so half the digits will do."""
    if new is None:
        return False
    for before, after in (old.first, new.first), (old.second, new.second):
        if not isinstance(before, np.ndarray):
            continue
        if not isinstance(after, np.ndarray) or before.shape != after.shape:
            return False
        if before.dtype.kind not in "fc":
            if not np.array_equal(before, after):
                return False
        elif any(differ(part(before), part(after), old.eps**0.5) for part in (np.real, np.imag)):
            return False
    return True
