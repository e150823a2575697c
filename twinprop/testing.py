"""Hypothesis strategies for both networks, and a test of any implementation of them.

One point hides bugs: square layers hide a transpose, zero thresholds hide their sign, and a
batch of one hides a sum for a mean. Needs the test extra.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import hypothesis
import numpy as np
from hypothesis import strategies as st

from vectorized.network import Array, Layer

from .checker import tree
from .checker.check import check_gradient
from .checker.report import ArrayReport, Report
from .errors import InputError, printable
from .training.loops import loops_of, over_batch
from .training.networks import network_named

FUNCTIONS = ("forward", "loss", "gradient", "book_direction")


@dataclass(frozen=True)
class Case:
    """One point of one network. Its repr is enough to make it again."""

    network: str
    widths: tuple[int, ...]
    batch: int | None = None  # None is one sample, with no batch axis
    seed: int = 0
    scale: float = 1.0

    def arguments(self) -> tuple[Any, Array, Any]:
        """Return fresh (parameters, x, y), as the reference's functions take them."""
        kind, rng = network_named(self.network), np.random.default_rng(self.seed)
        arrays = (rng.uniform(-self.scale, self.scale, shape) for shape in kind.shapes(self.widths))
        p = loops_of(kind).Parameters(*arrays)
        x, y = _samples(rng, self.widths, self.batch or 1)
        targets = [kind.loop_target(row) for row in y]
        return (p, x, np.array(targets)) if self.batch else (p, x[0], targets[0])


def _samples(rng: np.random.Generator, widths: Any, batch: int) -> tuple[Array, Array]:
    x = rng.uniform(-1, 1, (batch, widths[0]))
    x[:, 1:] *= rng.random(x[:, 1:].shape) < 0.8  # blank pixels, but never a blank image
    return x, rng.random((batch, widths[-1]))


WIDTHS = st.integers(1, 7)
BATCHES = st.integers(1, 9)
SEEDS = st.integers(0, 2**32 - 1)
SCALES = st.sampled_from([1.0, 0.3, 2.0])


def cases(network: str, *, batched: bool = False) -> st.SearchStrategy[Case]:
    """Draw "gamma-theta" or "three-layer" at any small widths, 1 included."""
    kind = network_named(network)
    outputs = WIDTHS if kind.outputs > 1 else st.just(1)
    widths = st.tuples(WIDTHS, *[WIDTHS for _ in kind.defaults["widths"]], outputs)
    return st.builds(
        Case, st.just(network), widths, BATCHES if batched else st.none(), SEEDS, SCALES
    )


@st.composite
def layer_stacks(draw: st.DrawFn) -> tuple[tuple[Layer, ...], Array, Array]:
    """Draw (layers, x, y) for the matrix twin: one to four layers, each with thresholds or not."""
    widths, scale = draw(st.lists(WIDTHS, min_size=2, max_size=5)), draw(SCALES)
    rng = np.random.default_rng(draw(SEEDS))
    layers = tuple(
        Layer(
            rng.uniform(-scale, scale, shape),
            rng.uniform(-scale, scale, shape[1]) if draw(st.booleans()) else None,
        )
        for shape in pairwise(widths)
    )
    return layers, *_samples(rng, widths, draw(BATCHES))


@dataclass(frozen=True, repr=False)
class NetworkReport(Report):
    case: Case | None = None  # the smallest that fails


def check_network(
    network: str, implementation: Any, *, batched: bool = False, examples: int = 200
) -> NetworkReport:
    """Hold an implementation against the reference over many shapes, and shrink any failure.

    `implementation` is a function gradient(p, x, y), or a module or object that has one. Its
    forward, loss and book_direction are tested too, where it has them. If `batched`, x and y
    have a row for each sample, and losses and gradients are means.
    """
    kind = network_named(network)
    loops = loops_of(kind)
    theirs: dict[str, Any] = {
        name: getattr(implementation, name, None) for name in FUNCTIONS if hasattr(loops, name)
    }
    if theirs["gradient"] is None and callable(implementation):
        theirs["gradient"] = implementation
    if theirs["gradient"] is None:
        raise InputError("the implementation must be, or have, a function gradient(p, x, y)")

    def faults(case: Case) -> dict[str, str]:
        found = {name: _fault(name, f, loops, case) for name, f in theirs.items() if f}
        return {name: reason for name, reason in found.items() if reason}

    def examine(case: Case) -> Report:
        p, x, y = case.arguments()
        return check_gradient(
            lambda p: _expected("loss", loops, case, p, x, y),
            lambda p: theirs["gradient"](p, x.copy(), np.copy(y) if np.ndim(y) else y),
            p,
        )

    settings = hypothesis.settings(
        max_examples=examples, database=None, derandomize=True, deadline=None
    )
    try:
        case = hypothesis.find(
            cases(network, batched=batched), lambda c: bool(faults(c)), settings=settings
        )
    except hypothesis.errors.NoSuchExample:
        widths = (5, *range(4, 4 - len(kind.defaults["widths"]), -1), min(kind.outputs, 2))
        report = examine(Case(network, widths, 6 if batched else None))
        tested = ", ".join(name for name, function in theirs.items() if function)
        return NetworkReport(
            report.arrays, (*report.hints, f"No case told it from the reference in: {tested}.")
        )

    found = faults(case)
    report = Report({})
    if (
        found.get("gradient", "").startswith("differs")
        and (checked := examine(case)).verdict == "wrong"
    ):
        report = checked
        del found["gradient"]
    arrays = {name: ArrayReport(name, (), "wrong", None, reason) for name, reason in found.items()}
    replay = f"Replay the smallest failure with twinprop.testing.{case}.arguments()"
    return NetworkReport(arrays | report.arrays, (*report.hints, replay), case)


def _expected(name: str, loops: Any, case: Case, p: Any, *data: Any) -> Any:
    return over_batch(loops, name, p, *data) if case.batch else getattr(loops, name)(p, *data)


def _fault(name: str, function: Callable[..., Any], loops: Any, case: Case) -> str | None:
    """Say how one function departs from the reference on one case, if it does."""
    count = 2 if name == "forward" else 3
    expected = _expected(name, loops, case, *case.arguments()[:count])
    for _ in range(2):  # the second call shows an accumulator that is never reset
        try:
            result = function(*case.arguments()[:count])
            found = dict(tree.matching(expected, result, "the result", name))
            for label, value in tree.leaves(expected, "the result"):
                shapes = np.shape(found[label]), np.shape(value)
                if shapes[0] != shapes[1] and not (np.size(value) == 1 and () in shapes):
                    return f"gives {label} the shape {shapes[0]}, not {shapes[1]}"
                if (
                    not (gap := np.abs(found[label] - value).max())
                    <= 1e-9 * np.abs(value).max() + 1e-15
                ):
                    return f"differs from the reference by {gap:.2g} in {label}"
        except Exception as error:
            return printable(f"raises {type(error).__name__}: {error}")
    return None
