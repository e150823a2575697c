"""The rungs of the ladder. Each does the same work on real digits, in its own way."""

import functools
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import vectorized
from twinprop import Model, read_data
from twinprop.networks.engines import ENGINES
from twinprop.networks.loops import copied, interpreted, loops_of
from twinprop.networks.recipe import make_recipe
from vectorized import blocked

from .hoisted import BACKWARD

RATE = 0.1
bundled = functools.cache(read_data)


class Work:
    """A network at its published start, and some digits."""

    def __init__(self, network: str, samples: int, widths: list[int] | None = None) -> None:
        model = Model.start(make_recipe(network, 784, widths=widths))
        digits = bundled().train.rows(slice(samples))
        self.kind, self.layers, self.loops = (
            model.kind,
            model.layers,
            unchecked(loops_of(model.kind)),
        )
        self.p = self.loops.Parameters(**model.arrays)
        self.x = model.inputs(digits.pixels)
        self.y = model.kind.targets(model.classes(digits.labels))
        self.samples = [(x, self.kind.loop_target(y)) for x, y in zip(self.x, self.y, strict=True)]


Call = Callable[[], Any]


def loops_call(loops: Any, task: str, work: Work) -> Call:
    def training() -> Any:
        p = work.p._make(array.copy() for array in work.p)
        for sample in work.samples:
            loops.step(p, loops.gradient(p, *sample), RATE)
        return p

    return {
        "forward": lambda: loops.forward(work.p, work.x[0])[-1],
        "gradient": lambda: loops.gradient(work.p, *work.samples[0]),
        "training": training,
    }[task]


@functools.cache
def unchecked(loops: Any) -> Any:
    """A copy of the compiled loops without their shape checks, which are no part of the work."""
    copy = copied(loops, lambda source: re.sub(r"(?m)^@shapes.*\n", "", source))
    copy.Parameters = loops.Parameters
    return copy


def hoisted_call(task: str, work: Work) -> Call:
    forward, backward = work.loops.forward, BACKWARD[work.kind.name]
    loops = SimpleNamespace(
        gradient=lambda p, x, y: backward(p, x, y, *forward(p, x)), step=work.loops.step
    )
    return loops_call(loops, task, work)


def matrix_call(task: str, work: Work) -> Call:
    kind, layers, x, y = work.kind, work.layers, work.x, work.y
    return {
        "forward": lambda: vectorized.forward(layers, x)[-1],
        "gradient": lambda: kind.from_layers(vectorized.gradient(layers, x, y)),
        "training": lambda: kind.from_layers(
            ENGINES["numpy"](kind, layers, x, y, RATE, "gradient")
        ),
    }[task]


def blocked_call(sgd: Callable[..., Any], task: str, work: Work) -> Call:
    return lambda: work.kind.from_layers(sgd(work.layers, work.x, work.y, RATE))


class Rung(NamedTuple):
    prepare: Callable[[str, Work], Call]
    samples: dict[str, int]  # These are its tasks, with the digits that one call takes.


TASKS = ("forward", "gradient", "training")
LITERAL, KERNEL = "compiled loops", "SIMD kernel"
ONE = {"forward": 1, "gradient": 1, "training": 50}
RUNGS = {
    "interpreted loops": Rung(
        lambda task, work: loops_call(interpreted(loops_of(work.kind)), task, work),
        ONE | {"training": 2},
    ),
    LITERAL: Rung(lambda task, work: loops_call(work.loops, task, work), ONE),
    # A forward pass has no shared factor to hoist.
    "hoisted loops": Rung(hoisted_call, {"gradient": 1, "training": 50}),
    "NumPy, one sample": Rung(matrix_call, ONE),
    # Steps on a batch would be other updates, so this rung does not train.
    "NumPy, a batch": Rung(matrix_call, {"forward": 256, "gradient": 256}),
    "NumPy, in blocks": Rung(functools.partial(blocked_call, blocked.sgd), {"training": 256}),
    KERNEL: Rung(functools.partial(blocked_call, vectorized.sgd), {"training": 2000}),
}


def validate(found: Any, rung: str, task: str, work: Work) -> None:
    """Hold a result against the compiled reference, and that itself against NumPy."""
    loops, p = work.loops, work.p
    if rung == LITERAL:
        expected = matrix_call(task, work)()
    elif task == "forward":
        expected = [loops.forward(p, x)[-1] for x in work.x]
    elif task == "gradient":
        expected = [np.zeros_like(array) for array in p]
        for sample in work.samples:
            for total, d in zip(expected, loops.gradient(p, *sample), strict=True):
                total += d / len(work.x)
    else:
        expected = loops_call(loops, task, work)()
    if task == "forward":
        found, expected = [np.ravel(found)], [np.ravel(expected)]
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=1e-10 * np.abs(b).max(), strict=True)
