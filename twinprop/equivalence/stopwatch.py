"""Time one function fairly: with no copying, no garbage collection, and no work left undone."""

import functools
import math
import operator
import time
import timeit
from collections.abc import Callable

import numpy as np

from ..objects import jax, tree
from ..objects.signatures import Function
from . import torch
from .pairs import Arguments

LAP = 0.004  # Quick calls are repeated for this many seconds, so that the clock resolves them.
LAPS, FEWEST_LAPS, ENOUGH = 15, 3, 0.3  # A slow function stops once it has used ENOUGH seconds.


class Stopwatch:
    """Making one calls the function once, which compiles it and shows how it must be timed."""

    def __init__(self, function: Function, arguments: Arguments) -> None:
        self._function, self._arguments, self._used = function, arguments, arguments.copy()
        begun = time.perf_counter()
        result = self._used.pass_to(function)
        self._wait = _waiter(result, self._used)
        if self._wait:
            self._wait(result)
        self.first_call = time.perf_counter() - begun
        self._is_spoiling = bool(arguments.changed_in(self._used))
        self.times: list[float] = []

    def is_done(self) -> bool:
        laps = len(self.times)
        return laps >= LAPS or (laps >= FEWEST_LAPS and sum(self.times) > ENOUGH)

    def lap(self) -> None:
        """Add one measurement to `times`."""
        calls = math.ceil(LAP / min(self.times, default=LAP))
        if self._is_spoiling:  # It changes its arguments, so each call needs fresh ones.
            calls, self._used = 1, self._arguments.copy()
        call = functools.partial(self._function, *self._used.args, **self._used.kwargs)
        wait = self._wait
        timer = timeit.Timer((lambda: wait(call())) if wait else call)
        self.times.append(max(timer.timeit(calls) / calls, 1e-9))


def time_of(
    function: Function, arguments: Arguments, before_lap: Callable[[], object] = lambda: None
) -> float:
    """Return the best time of one call, from a few laps."""
    with np.errstate(all="ignore"):
        before_lap()
        watch = Stopwatch(function, arguments)
        for _ in range(FEWEST_LAPS):
            before_lap()
            watch.lap()
            if sum(watch.times) > ENOUGH:
                break
    return min(watch.times)


def duration(seconds: float) -> str:
    for unit, size in ("s", 1), ("ms", 1e-3), ("us", 1e-6):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"


def ratio(times: float) -> str:
    return f"{times:,.0f}" if times >= 10 else f"{times:.2g}" if times < 1 else f"{times:.1f}"


def _waiter(result: object, used: Arguments) -> Callable[[object], object] | None:
    """JAX, and torch on a GPU, return while they are still computing."""
    leaves = [*tree.leaves(result, "result").values(), *used.leaves.values()]
    if any(map(torch.is_on_device, leaves)):
        return lambda _: torch.synchronize()
    if jax.owns(result):
        return operator.methodcaller("block_until_ready")
    if any(map(jax.owns, leaves)):
        return lambda found: [
            leaf.block_until_ready() for leaf in tree.leaves(found, "it").values() if jax.owns(leaf)
        ]
    return None
