"""Look behind the rule of a step whose loss and parameters are known, for check_step."""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from ..forms.guard import Guard
from ..forms.readings import Reading, best
from ..numerics import Array, Arrays
from ..text import listed
from .loops import PASSES
from .proof import SEVERAL
from .replay import Pass
from .roles import Trial
from .rules import Update, recognise
from .study import Writes
from .values import Watcher


def behind_rule(
    plain: Reading,
    advance: Callable[[Arrays], Arrays],
    held: object,
    memory: Collection[str],
    rate: float,
    guard: Guard,
) -> Reading:
    """Read a step again, which is wrong as plain descent.

    What the rule remembers can be reached from `held`, or is among the arrays named in `memory`.
    """
    given = plain.problem.point
    point = {name: array for name, array in given.items() if name not in memory}
    root: dict[str, object] = {name: array.copy() for name, array in given.items()}
    root["step"] = root.get("step", held)

    def train() -> None:
        after = advance({name: np.array(root[name]) for name in given})
        root.update({name: np.array(array) for name, array in after.items()})

    passes = []
    for _ in range(PASSES):
        passes.append(Pass(train, root))
        train()
    counts = [name for name in memory if np.all(root[name] == given[name] + PASSES)]
    with Watcher(passes) as watcher:
        updates = [
            Update(step, Trial(step).roles(watcher)._replace(parameters=list(point)))
            for step in passes
        ]
        rule = recognise(updates)
        update = max(updates, key=lambda update: len(update.squares))
        if Writes(update, watcher, point).repeated:
            return plain.doubting(dict.fromkeys(plain.report.named("wrong"), SEVERAL))
    # What has no effect, and is neither memory nor a count of steps, is a forgotten weight.
    is_explained = all(name in update.roles.states or name in counts for name in memory)
    if rule.uncleared or not (rule.constants or update.squares) or not is_explained:
        return plain

    def loss(arrays: Arrays) -> float | np.floating:
        return plain.problem.loss({n: arrays[n] if n in point else given[n].copy() for n in given})

    def read(scale: float) -> Reading:
        def scaled(arrays: Arrays) -> dict[str, Array]:
            return {name: np.asarray(array / scale) for name, array in arrays.items()}

        problem = replace(
            plain.problem,
            point=point,
            loss=loss,
            gradient=lambda arrays: scaled(update.claim(arrays)),
            rounding=lambda arrays: scaled(update.rounding(arrays)),
        )
        return Reading.of(problem, guard)

    # A velocity may be a sum of the gradients or their average, and Nesterov's looks ahead.
    beta = rule.constants.get("momentum", 0.0)
    scales = [1.0] if update.squares else [rate, rate * (1 - beta), rate * (1 + beta)]
    reading = best(map(read, scales))
    if rule.departure and reading.report:
        return reading.doubting(dict.fromkeys(point, rule.objection))
    constants = [f"a {name} of {value:.4g}" for name, value in rule.constants.items()]
    named = f"{rule.name} with {listed(constants)}" if constants else rule.name
    return reading.noting(f"The step is {named}, and the gradient behind it was judged.")
