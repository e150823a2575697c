"""See the values that a pass computes, and change some of them on the way."""

import ast
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..lines.instrument import functions_behind, instrumented
from ..lines.sites import Site, span
from ..numerics import EPS, Array, Arrays, Vector, differ
from ..objects.arrays import as_array
from ..thresholds import ROUNDINGS_OF_A_PASS
from .replay import Pass

BUSY = 2000  # A site that runs more often than this in one pass is in the thick of a product.
LARGEST = 10**7  # entries of a value that is still worth a copy

type Values = Mapping[int, list[Array]]  # all that each site gave, by the site's number
type Edits = Mapping[int, Callable[[Any], object]]


class Seen(BaseException):
    """Ends a pass once the last value that is wanted has come."""


@dataclass(frozen=True)
class Sum:
    """The sites of a + b, a - b or a -= b. An operand such as a constant has none."""

    result: int
    left: int | None
    right: int | None
    sign: int

    @property
    def sites(self) -> set[int]:
        return {site for site in (self.result, self.left, self.right) if site is not None}

    def entries(self, values: Values) -> tuple[Vector, Vector, Vector]:
        """Return every entry of the left operands, of the right ones, and of the results."""
        results = values[self.result]

        def flat(site: int) -> Vector:
            pairs = zip(values[site], results, strict=True)
            return np.concatenate([np.broadcast_to(a, r.shape).ravel() for a, r in pairs])

        result = flat(self.result)
        if self.left is None:
            right = flat(self.right or 0)
            return result - self.sign * right, right, result
        left = flat(self.left)
        return left, self.sign * (result - left) if self.right is None else flat(self.right), result


class Watcher:
    """The hook in the code of one loop. Entering it puts the hook in, and leaving takes it out."""

    def __init__(self, passes: list[Pass]) -> None:
        self.sites: list[Site] = []
        self.counts: Counter[int] = Counter()  # of the sites wanted in the last run
        self.held: dict[int, object] = {}  # each array that was seen, by its id
        self._passes, self._stack = passes, ExitStack()
        self._busy: set[int] = set()
        self._values: dict[int, list[Array]] = {}
        self._wanted: Collection[int] = ()
        self._edits: Edits = {}
        self._last: tuple[int, int] | None = None

    def __enter__(self) -> Watcher:
        def run_all() -> None:
            for step in self._passes:
                step.run()

        self.functions = functions_behind(run_all, math.inf)
        self._hook_all_but(set())
        self._plain = {n for n, site in enumerate(self.sites) if _is_plain(site)}
        self.sums = list(_sums(self.sites))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _hook_all_but(self, skipped: Collection[int]) -> None:
        self._stack.close()
        self.sites.clear()
        self._stack.enter_context(instrumented(self.functions, self, self.sites, skipped))

    def survey(self, step: Pass, values: Arrays, edits: Edits = frozendict()) -> Values:
        """Record all that could be a loss or an update. Busy sites are left out from then on."""
        wanted = set(range(len(self.sites))) - self._plain
        found = self.record(step, values, wanted.union(*(s.sites for s in self.sums)), edits)
        # One busy site shows that its whole line is busy.
        lines = {self._line(n) for n, count in self.counts.items() if count > BUSY}
        self._busy |= {n for n in range(len(self.sites)) if self._line(n) in lines}
        return found

    def unhook_busy(self, but: Collection[int]) -> None:
        if self._busy:
            self._hook_all_but(self._busy.difference(but))

    def is_busy(self, site: int) -> bool:
        return site in self._busy

    def record(
        self,
        step: Pass,
        values: Arrays,
        wanted: Collection[int] = (),
        edits: Edits = frozendict(),
        last: tuple[int, int] | None = None,
    ) -> Values:
        """Run a pass, at most until the site `last[0]` has run `last[1]` times."""
        self._values, self.counts, self.held = {}, Counter(), {}
        self._wanted, self._edits, self._last = wanted, edits, last
        try:
            with suppress(Seen):
                step.run(values)
            return self._values
        finally:
            self._wanted, self._edits, self._last = (), {}, None

    def see(self, number: int, value: object) -> object:
        if number in self._edits:
            value = self._edits[number](value)
        if number in self._wanted:
            self.counts[number] += 1
            if self.counts[number] <= BUSY and (array := _numbers(value)) is not None:
                # A site takes its place among the others when it last runs.
                self._values[number] = earlier = self._values.pop(number, [])
                earlier.append(array)
                if self.sites[number].role == "term" and self.sites[number].is_update:
                    self.held[id(value)] = value
            if (number, self.counts[number]) == self._last:
                raise Seen
        return value

    def packs(self, function: object) -> bool:
        return False

    def _line(self, number: int) -> tuple[str, int]:
        return self.sites[number].file, self.sites[number].line


def are_equal(first: Iterable[Array], second: Iterable[Array], size: float = EPS) -> bool:
    """A program may add in another order each time, as it does when it loops over a set."""
    pairs = zip(first, second, strict=False)
    return not any(differ(a, b, ROUNDINGS_OF_A_PASS * size) for a, b in pairs)


def called(site: Site) -> str:
    """Return the last name of the function that a site calls, if it is a call."""
    is_call = isinstance(site.node, ast.Call)
    return ast.unparse(site.node.func).rpartition(".")[2] if is_call else ""  # type: ignore[attr-defined]


def _is_plain(site: Site) -> bool:
    return site.role != "result" and not isinstance(site.node, ast.Call)


def _numbers(value: object) -> Array | None:
    if isinstance(value, list | tuple) and len(value) > BUSY:
        return None
    array = as_array(value)
    if array is None:  # A small autograd wraps each number in an object of its own.
        array = as_array(getattr(value, "__dict__", {}).get("data"))
    is_real = array is not None and array.dtype.kind != "c" and 0 < array.size < LARGEST
    return np.array(array, float) if is_real else None


def _sums(sites: list[Site]) -> Iterator[Sum]:
    parts: dict[Site | None, dict[object, int]] = defaultdict(dict)
    for number, site in enumerate(sites):
        parts[site.result][span(site.node)] = number
    for number, site in enumerate(sites):
        node = site.statement if site.is_update and site.role == "result" else site.node
        match node:
            case ast.BinOp(left, op, right) | ast.AugAssign(left, op, right):
                sign = {ast.Add: 1, ast.Sub: -1}.get(type(op))
            case ast.Call(args=[left, right]):
                sign = {"add": 1, "subtract": -1}.get(called(site))
            case _:
                continue
        own = parts[site.line_site]
        operands = own.get(span(left)), own.get(span(right))
        if sign == 1 and isinstance(left, ast.UnaryOp) and span(left.operand) in own:
            yield Sum(number, operands[1], own[span(left.operand)], -1)  # This is -t + y.
        elif sign and operands != (None, None) and not isinstance(left, ast.Constant):
            yield Sum(number, *operands, sign)


def evaluated(sums: list[Sum], values: Values) -> dict[Sum, tuple[Vector, Vector, Vector]]:
    """Return the entries of those sums that ran, and were of numbers."""
    found = {}
    for one in sums:
        with suppress(LookupError, ValueError):
            found[one] = one.entries(values)
    return found
