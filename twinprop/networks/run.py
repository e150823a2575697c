"""Run a recipe on data, and say so when the data or the run has gone wrong."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import vectorized

from ..choices import Engine
from ..data.digits import Data, Digits
from ..data.pixels import Bytes
from ..data.sources import read_data
from ..errors import InputError
from ..files import fault
from .engines import ENGINES
from .model import ROWS, Model, in_blocks
from .recipe import make_recipe

WATCHED = 5000  # The training loss is taken on this many rows, drawn at random.
SATURATED = 1e-4  # Below this slope a sigmoid is flat. Its steepest is 0.25.


class Epoch(NamedTuple):
    epoch: int
    train_loss: float
    train_accuracy: float
    test_accuracy: float | None  # It is None without test digits.


@dataclass(frozen=True)
class Run:
    model: Model
    epochs: list[Epoch]
    confusion: NDArray[np.intp]  # It counts the test digits, or failing those, training digits.
    notes: list[str]

    def __repr__(self) -> str:
        last = self.epochs[-1]
        accuracy = f"training accuracy {last.train_accuracy:.2%}"
        if last.test_accuracy is not None:
            accuracy = f"test accuracy {last.test_accuracy:.2%}"
        return " ".join([f"{self.model} after {last.epoch} epochs: {accuracy}.", *self.notes])

    @property
    def test_accuracy(self) -> float | None:
        return self.epochs[-1].test_accuracy

    @property
    def confusion_title(self) -> str:
        part = "training" if self.test_accuracy is None else "test"
        return f"Confusion on {self.confusion.sum():,} {part} digits"


def train(
    network: str,
    data: Data | None = None,
    *,
    engine: Engine = "blocked",
    on_progress: Callable[[float], object] = lambda share: None,
    on_epoch: Callable[[Epoch], object] = lambda epoch: None,
    **settings: object,
) -> Run:
    """Train "gamma-theta" or "three-layer" one sample at a time, by default on the bundled digits.

    The settings are widths, rule, rate, epochs and seed, and for gamma-theta also
    start_rand_max and positive. Those left out take their published values.
    """
    if engine not in ENGINES:
        raise InputError(f"the engine must be one of {', '.join(ENGINES)}, not {engine!r}")
    digits, test = data or read_data()
    recipe = make_recipe(network, digits.pixels.shape[1], **settings)
    model, labels = Model.start(recipe), digits.required_labels()
    classes, count = model.classes(labels), len(labels)
    if classes.min() == classes.max():
        raise fault(digits.source, "gives every row the same target, so there is nothing to learn")

    notes = [*digits.notes, *(test.notes if test else ())]
    order = np.arange(count)
    if _is_grouped(labels) or _is_grouped(classes):
        np.random.default_rng(recipe.seed).shuffle(order)
        notes.append(
            "The training rows are grouped or sorted by label, which ruins in-order training, "
            "so they were shuffled."
        )
    test = _unseen(test, digits, notes)
    # Evenly spaced rows could all have one label, if the labels take turns.
    watched = digits.rows(np.sort(np.random.default_rng(0).permutation(count)[:WATCHED]))
    saturated_start = _slopes(model, watched)[0] < SATURATED

    epochs = []
    for n in range(recipe.epochs):
        layers = model.layers
        with np.errstate(over="ignore", invalid="ignore"):  # An overflow is reported below.
            for rows in in_blocks(count):
                x = model.inputs(digits.pixels[order[rows]])
                y = model.kind.targets(classes[order[rows]])
                layers = ENGINES[engine](model.kind, layers, x, y, recipe.rate, recipe.rule)
                on_progress((n + min(rows.stop / count, 1)) / recipe.epochs)
        model = replace(model, layers=layers)
        if not all((np.abs(array) < 1e100).all() for array in model.arrays.values()):
            culprit = "the rate or start_rand_max" if saturated_start else "the rate"
            raise InputError(
                f"the run diverged in epoch {n + 1}: the weights overflowed. Lower {culprit}"
            )
        seen, unseen = model.score(watched), test and model.score(test)
        epochs.append(Epoch(n + 1, seen.loss, seen.accuracy, unseen.accuracy if unseen else None))
        on_epoch(epochs[-1])

    if trouble := _trouble(model, watched, seen.loss, saturated_start):
        notes.append(trouble)
    return Run(model, epochs, (unseen or seen).confusion, notes)


def _is_grouped(labels: Bytes) -> bool:
    """Does some stretch of rows hold far more or far fewer of a label than a shuffle would give?

    By Chernoff's bound, n shuffled rows show a share q of a label whose true share is p with a
    chance below exp(-n KL(q, p)). We ask for one in a million, over all stretches of one length.
    """
    for label in np.unique(labels):
        counts, n = (labels == label).astype(float), 1
        p = counts.mean()
        while len(counts) >= 4:
            counts, n = counts[:-1:2] + counts[1::2], 2 * n  # The stretches join in pairs.
            for q in np.clip([counts.min() / n, counts.max() / n], 1e-12, 1 - 1e-12):
                divergence = q * math.log(q / p) + (1 - q) * math.log((1 - q) / (1 - p))
                # A long file can show a slight drift beyond doubt, but that does no harm.
                if not p / 2 < q < 2 * p and len(counts) * math.exp(-n * divergence) < 1e-6:
                    return True
    return False


def _unseen(test: Digits | None, trained: Digits, notes: list[str]) -> Digits | None:
    """Keep the test rows that are not also training rows."""
    if test is None:
        notes.append("There are no test digits, so there is no test accuracy.")
        return None
    test.required_labels()
    if (width := test.pixels.shape[1]) != trained.pixels.shape[1]:
        raise fault(test.source, f"has {width} pixels a row, unlike the training digits")
    known = {hash(row.tobytes()) for row in trained.pixels}
    fresh = np.array([hash(row.tobytes()) not in known for row in test.pixels])
    if fresh.all():
        return test
    outcome = "they were left out of the test" if fresh.any() else "there is no test accuracy"
    notes.append(f"{(~fresh).sum():,} of {len(fresh):,} test rows are training rows, so {outcome}.")
    return test.rows(fresh) if fresh.any() else None


def _slopes(model: Model, digits: Digits) -> list[float]:
    """The typical slope of each layer's sigmoids."""
    activations = vectorized.forward(model.layers, model.inputs(digits.pixels[:ROWS]))
    return [float(np.median(a * (1 - a))) for a in activations]


def _trouble(model: Model, digits: Digits, loss: float, saturated_start: bool) -> str | None:
    kind, recipe = model.kind, model.recipe
    if saturated_start:
        return (
            "The start is saturated: the first layer's sigmoids are flat, so it can hardly learn. "
            f"Lower {'start_rand_max' if recipe.start_rand_max else 'the widths'}."
        )
    targets = kind.targets(model.classes(digits.required_labels()))
    best_constant_loss = targets.var(axis=0).sum() / 2
    if loss < 0.95 * best_constant_loss:
        return None
    usual = kind.defaults["rate"]
    if recipe.rate > usual:
        return (
            f"The run diverged: it does no better than a constant. Lower the rate toward {usual}."
        )
    if min(_slopes(model, digits)) < SATURATED:
        return "The run ended saturated, no better than a constant. Lower the rate or the widths."
    return "The run has not yet beaten a constant answer: give it more epochs, data or rate."
