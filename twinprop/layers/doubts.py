"""Withdraw the verdicts that rest on a guess at what the layer's author meant."""

import numpy as np

from ..forms import conventions
from ..forms.conventions import likeness_to_targets, role_of
from ..forms.readings import Reading
from ..report.values import ArrayReport, Cause
from .calls import is_input_by_name
from .scaling import Claims


def with_doubts(reading: Reading, claims: Claims, is_only_call: bool) -> Reading:
    """A guess never accuses."""
    matching, call = claims.matching, claims.matching.trial.call
    wrong = {array.name: array for array in reading.wrong}
    is_linear = any(binding.candidate.is_linear for binding in matching.bound.values())
    # A slope of zero is what comes of handing backward its own output in place of the targets.
    is_void = not call.count("upstream") and reading.has_cause(Cause.ZERO, Cause.SHAPE)
    is_named = any(role == "upstream" == role_of(name) for name, role in call.roles.items())
    # A layer's later result is more often its cache than its output. A loss may come second.
    is_later_result = call.is_partial and call.outputs != (0,) and not matching.passes.offer.is_loss
    if is_later_result or (not is_only_call and (is_void or not (is_linear or is_named))):
        reason = f"does not match when called as {call}, which was only a guess"
        return reading.doubting(dict.fromkeys(wrong, reason))

    reasons = {}
    causes = {wrong[name].cause if name in wrong else None for name in claims.updated}
    for name, array in wrong.items():
        binding = matching.bound[name]
        if binding.is_guess:
            what = "plain descent" if name in claims.updated else binding.candidate.place.name
            reasons[name] = f"does not match {what}, which was only a guess"
        elif name in claims.fitted and (_is_downhill_multiple(array) or causes == {Cause.SIGN}):
            reasons[name] = f"{array.reason} No positive rate explains every update"
        elif name in claims.updated and causes == {Cause.SCALE} and len(claims.updated) > 1:
            reasons[name] = f"{array.reason} So are all the updates, as under a damped momentum"
        elif name in claims.learners and array.cause in (Cause.DECAY, Cause.L1):
            reasons[name] = f"{array.reason} It is right only if your loss has that penalty"
        elif name in claims.learners and array.cause == Cause.SHAPE and not array.shape:
            reasons[name] = (
                "is one number with a gradient of several: right if the first update is to make it "
                "an array, and otherwise a sum left out"
            )
    if len(claims.fitted) == 1 == claims.point[claims.fitted[0]].size and not wrong:
        reasons[claims.fitted[0]] = (
            "is the only number that is updated, so any update fits some rate"
        )
    return reading.doubting(reasons)


def _is_downhill_multiple(array: ArrayReport) -> bool:
    return array.cause == Cause.SCALE and all(e.claimed * e.measured >= 0 for e in array.worst)


def excuse(claims: Claims) -> tuple[str, str] | None:
    """Find a parameter through which this reading could be excusing a bug, and say how."""
    passes, call = claims.matching.passes, claims.matching.trial.call
    for name, role in call.roles.items():
        if role == "output" and is_input_by_name(name, passes.offer):
            return name, f"is right only if `{name}` is the layer's output, and not its input"
        if _could_be_upstream(name, claims) and _is_ignored(name, claims):
            return (
                name,
                f"is right only if backward may ignore `{name}`: is that the upstream gradient?",
            )
    return None


def _could_be_upstream(name: str, claims: Claims) -> bool:
    passes, call = claims.matching.passes, claims.matching.trial.call
    role, is_unclear = call.roles[name], role_of(name) in (None, "upstream")
    if role == "cache":
        return is_unclear
    if call.count("upstream") or role == "training":
        return False
    if passes.offer.is_loss:
        return (
            is_unclear
            and name not in passes.names
            and likeness_to_targets(name) == conventions.UNKNOWN
        )
    # A method that is called a derivative takes a point, though it may have no need of it.
    method = conventions.plain(getattr(passes.backward_function, "__name__", ""))
    return is_unclear or not conventions.is_called(conventions.SLOPE_METHOD, method)


def _is_ignored(name: str, claims: Claims) -> bool:
    passes, trial = claims.matching.passes, claims.matching.trial
    results = []
    for spoiled in (None, name):
        passes.forward(trial.call, {})
        try:
            places = passes.backward(trial.call, {}, [u.copy() for u in trial.upstream], spoiled)
        except Exception:  # It must have read the argument to fail on it.
            return False
        results.append([np.array(place.read(places)) for place in claims.places.values()])
    return all(map(np.array_equal, *results, strict=True))
