"""Hold the arrays that were not taken for parameters against the loss, so that none is left out.

Most parameters are known by steering the others' updates. A bias over centred data steers none,
and a layer that the program forgets is not updated at all. But the loss depends on both.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from ..forms.conventions import PLAIN_WEIGHT, is_called
from ..forms.readings import unchecked
from ..numerics import Array, differ, random_signs, typical_size
from ..report.values import ArrayReport
from .losses import Loss
from .rules import Update
from .slots import Slot, Stack
from .study import SMALL, Study

MOST_IDLE = 32  # Only this many arrays that are never updated are tried, at two runs each.

NEVER_UPDATED = "affects the loss but is never updated, though its namesakes are: forgotten?"
NO_EFFECT = (
    "is updated, but this loss does not depend on it: is it left out of the forward pass, or is "
    "another loss meant?"
)


def trained(study: Study, loss: Loss) -> list[str]:
    """Return the parameters, now that the loss can speak for or against those that steer none."""
    roles = study.update.roles
    sure = roles.sure
    unsure = [name for name in (*roles.parameters, *roles.others) if name not in sure]
    found = [n for n in unsure if is_weight(n, sure) or not _follows_schedule(study, n)]
    return sure + [name for name in found if _bends(study, loss, name)]


def omissions(study: Study, loss: Loss, updates: Sequence[Update]) -> Iterator[ArrayReport]:
    """Report the weights that get an update but have no effect, and those with the opposite."""
    step, parameters = study.step, list(study.point)
    for name in study.update.roles.others:
        if is_weight(name, parameters):
            yield unchecked(name, step.arrays[name].start.shape, NO_EFFECT)

    stacks = (stack for update in updates for stack in update.step.arrays.values())
    changing = {slot.name for stack in stacks for slot in stack.slots}
    idle = [s for s in step.slots if s.name not in changing and _has_namesake(s.name, parameters)]
    if idle:  # Some may be updated at this point, though they are not at the start.
        changing = {slot.name for slot in step.changed({**study.update.wiped, **study.point})}
        idle = [slot for slot in idle if slot.name not in changing]
    for slot in idle[:MOST_IDLE]:
        if _affects(study, loss, slot):
            yield unchecked(slot.name, slot.start.shape, NEVER_UPDATED)


def is_weight(name: str, parameters: Sequence[str]) -> bool:
    """A name cannot make a parameter, but it can say which array was meant to be one."""
    words = re.findall(r"[^\W\d]\w*", name)  # The last word of p['W'][0] is W.
    is_named = any(is_called(PLAIN_WEIGHT, word) for word in words[-1:])
    return is_named or _has_namesake(name, parameters)


def _has_namesake(name: str, parameters: Sequence[str]) -> bool:
    """Do only numbers tell it from a parameter, as they tell W1 from W2, or W[0] from W[1]?"""
    pattern = re.sub(r"\d+", "#", name)
    return any(pattern == re.sub(r"\d+", "#", other) for other in parameters)


def _follows_schedule(study: Study, name: str) -> bool:
    """A counter or a temperature changes by a fixed amount or a fixed share, whatever happens."""
    value, wiped = _away(study.step.arrays[name].start), study.update.wiped
    with suppress(Exception):  # The program need not run with such values.
        once, twice = (
            study.step.after({**wiped, **point, name: k * value}, [name])[name] - k * value
            for k, point in zip((1, 2), study.points, strict=False)
        )
        return not differ(once, twice) or not differ(2 * once, twice)
    return True


def _bends(study: Study, loss: Loss, name: str) -> bool:
    """The loss may be a running total. It then depends on its old value, but in a straight line."""
    value = _away(study.step.arrays[name].start)
    with suppress(Exception):
        low, middle, high = _losses(study, loss, name, [-2 * value, value, 4 * value])
        return differ(np.asarray(low + high), np.asarray(2 * middle), study.step.eps**0.5)
    return False


def _affects(study: Study, loss: Loss, slot: Slot) -> bool:
    nudge = SMALL * typical_size(slot.start) * random_signs(slot.start.size)
    values = [slot.start, slot.start + nudge.reshape(slot.start.shape)]
    with suppress(Exception), study.step.also(Stack([slot])) as name:
        plain, nudged = _losses(study, loss, name, values)
        return differ(plain, nudged, study.step.eps**0.75)
    return False


def _losses(study: Study, loss: Loss, name: str, values: list[Array]) -> list[Array]:
    return [np.array(study.loss(loss, {**study.point, name: value})) for value in values]


def _away(start: Array) -> Array:
    """Return values of about the usual size, even if the array starts at zero."""
    size = max(typical_size(start), 1.0)
    return np.asarray(size * np.abs(random_signs(start.size)).reshape(start.shape))
