"""A verdict of right leaves no array without a gradient, and no gradient unchecked."""

from collections.abc import Iterator

import numpy as np

from ..forms import conventions
from ..forms.readings import Reading, unchecked, without_gradient
from ..numerics import Array, differ
from ..report.values import ArrayReport, Cause
from ..text import listed
from ..thresholds import APPROXIMATE
from .held import named_as_gradient
from .matching import Matching


def with_omissions(reading: Reading, matching: Matching) -> Reading:
    """Add a row for whatever was left out, and a note on what is taken for a constant."""
    missing = [
        name for name in (*matching.inputs, *matching.weights) if _lacks_gradient(name, matching)
    ]
    expected = [name for name in missing if _is_expected(name, matching)]
    rows = [without_gradient(name, matching.shapes[name]) for name in expected]
    reading = reading.changing(
        [
            *rows,
            *_overwritten(matching),
            *_spare_results(matching),
            *_rivals(matching),
            *_updates(matching),
        ]
    )
    if constants := [name for name in missing if name not in expected and matching.shapes[name]]:
        return reading.noting(f"Held constant, having no gradient: {listed(constants)}.")
    return reading


def _lacks_gradient(name: str, matching: Matching) -> bool:
    if name in matching.bound or name in matching.passes.overwritten:
        return False
    if name in matching.inputs:
        return True
    weights = matching.passes.weights
    others = (weights[other].array for other in matching.bound if other in weights)
    return not any(np.may_share_memory(weights[name].array, other) for other in others)


def _is_expected(name: str, matching: Matching) -> bool:
    """An array should have a gradient if its neighbours learn, or if it is called a weight."""
    passes = matching.passes
    if name in matching.inputs:
        if matching.is_optional(name) or not any(n in matching.bound for n in matching.inputs):
            return False  # A first layer need not pass a gradient back.
        is_other_side = passes.offer.is_loss and len(passes.names) == 2
        return not is_other_side and passes.moves_output(name)
    held = passes.weights[name]
    learners = [passes.weights[n] for n in matching.bound if n in passes.weights]
    is_named = conventions.is_called(conventions.WEIGHT, held.path[-1])
    if not held.array.ndim:
        # Beside learning numbers or as a bias it is a weight. Most other numbers are settings.
        is_bias = conventions.plain(held.path[-1]) in ("b", "bias")
        return held.is_own and (is_bias or (is_named and any(not h.array.ndim for h in learners)))
    if not held.is_own:
        return len(held.path) > 2 and any(h.path[:-1] == held.path[:-1] for h in learners)
    return not matching.is_optional(name) and (bool(learners) or is_named)


def _overwritten(matching: Matching) -> Iterator[ArrayReport]:
    """What the forward pass changes is taken for a state, unless it is plainly called a weight."""
    passes = matching.passes
    for name in sorted(passes.overwritten.difference(matching.constant)):
        held = passes.weights[name]
        if conventions.is_called(conventions.PLAIN_WEIGHT, held.path[-1]):
            reason = (
                "is changed by the forward pass: is a copy missing? If not, name it in constant="
            )
            yield unchecked(name, held.array.shape, reason)


def _spare_results(matching: Matching) -> Iterator[ArrayReport]:
    """Whatever backward returns that is linear in the upstream gradient could be a gradient."""
    claims = [binding.candidate.value for binding in matching.bound.values()]
    for spare in matching.free("returned"):
        could_be = spare.is_linear and spare.is_whole and spare.value.any()
        is_copy = any(_ratio(spare.value, claim) == 1 for claim in claims)
        if could_be and not is_copy and spare.place.name not in matching.constant:
            reason = (
                "could be a gradient, but of no input or weight that is left. If it is none, name "
                "it in constant="
            )
            yield unchecked(spare.place.name, spare.value.shape, reason)


def _rivals(matching: Matching) -> Iterator[ArrayReport]:
    """A right temporary value may lie beside a wrong gradient, and only one of them was checked."""
    stored = {
        c.held: c for c in matching.free("stored") if c.held and matching.could_be_gradient(c)
    }
    for name in (name for name in matching.weights if name in matching.bound):
        claim = matching.bound[name].candidate
        held = named_as_gradient(matching.passes.weights[name], list(stored))
        # An inner layer keeps only one step's share of the total that its owner adds up.
        is_inner = held and claim.held and len(held.path) > len(claim.held.path)
        rivals = []
        if held and not is_inner and _ratio(stored[held].value, claim.value) is None:
            rivals = [stored[held]]
        elif not held and name in matching.found_by_behaviour and not matching.free("update"):
            alike = matching.fitting(name, stored.values())
            rivals = [other for other in alike if _ratio(other.value, claim.value) != 1]
        for rival in rivals:
            reason = (
                f"could be the gradient of {name} too, but differs from the one that was checked"
            )
            yield unchecked(rival.place.name, rival.value.shape, reason)


def _updates(matching: Matching) -> Iterator[ArrayReport]:
    """Where the stored gradients were checked, the updates must follow them at one rate."""
    rates = {
        name: _ratio(update.value, matching.bound[name].candidate.value)
        for name in matching.weights
        for update in matching.free("update")
        if name in matching.bound
        and update.is_linear
        and update.place.path[1:] in matching.passes.weights[name].paths
    }
    usual = next((rate for rate in rates.values() if rate and rate > 0), None)
    for name, rate in rates.items():
        row, shape = f"{name} (update)", matching.shapes[name]
        if usual and rate and rate < 0:
            yield ArrayReport(
                row, shape, "wrong", Cause.SIGN, "climbs where the other weights descend"
            )
        elif not (usual and rate and abs(rate / usual - 1) < APPROXIMATE):
            yield unchecked(
                row, shape, "does not follow its gradient downhill at one rate for all weights"
            )


def _ratio(first: Array, second: Array) -> float | None:
    """Return the factor that turns the second array into the first, if there is one."""
    if first.size != second.size:
        return None
    first, second = first.ravel(), second.ravel()
    if not differ(first, second):
        return 1.0
    ratio = float(np.vdot(first, second) / np.vdot(second, second))
    return ratio if np.isfinite(ratio) and not differ(first, ratio * second, APPROXIMATE) else None
