"""check_layer: try the ways of calling a layer, and judge the first that gives gradients."""

import itertools
from collections.abc import Collection, Iterator

from ..checker.options import Options
from ..errors import InputError, printable
from ..forms import conventions
from ..forms.guard import Guard
from ..forms.parameters import known_names
from ..forms.pullback import read_thoroughly
from ..forms.readings import Reading, best, conclude
from ..objects.signatures import Function, required
from ..report.report import Report
from ..report.values import Cause
from ..text import listed
from .calls import Call, calls
from .candidates import Trial, watch
from .doubts import excuse, with_doubts
from .matching import Matching
from .omissions import with_omissions
from .passes import Passes
from .repetition import also_second_pass
from .scaling import Claims

USAGE = "call check_layer(layer, x) or check_layer(forward, backward, inputs)"


def check_layer(
    forward: object,
    backward: object,
    inputs: object = None,
    *more: object,
    constant: Collection[str] = (),
    every_entry: bool = False,
    tolerance: float | None = None,
    seconds: float | None = None,
) -> Report:
    """Judge a layer's backward pass under a random upstream gradient, for inputs and weights.

    Call `check_layer(layer, x)` with an object that has `forward` and `backward`, or
    `check_layer(forward, backward, inputs)` with two functions. `constant` names the arrays that
    are meant to have no gradient.
    """
    given = more if inputs is None else (inputs, *more)
    forwards: list[Function]
    back: Function
    if callable(forward) and callable(backward):
        forwards, back = [forward], backward
    else:
        forwards, back = _methods(forward)
        given = (backward, *given)
    if not given:
        raise InputError(USAGE)
    data = given[0] if len(given) == 1 else given
    guard = Guard(forwards, back, data, options=Options(every_entry, tolerance, seconds))

    def check() -> Report:
        errors = []
        # Calling the layer itself may prepare what its backward pass needs. Whole numbers are
        # indices, unless there is nothing else to check.
        for moves_whole, function in itertools.product((False, True), forwards):
            try:
                reading = Trials(Passes(function, back, data, guard, moves_whole), constant).judge()
            except Exception as error:
                errors.append(error)
                guard.restore()
            else:
                return conclude(reading, guard)
        raise errors[0]

    return guard.run(check)


def _methods(layer: object) -> tuple[list[Function], Function]:
    forwards = conventions.methods(layer, conventions.FORWARD_METHODS)[:1]
    backwards = conventions.methods(layer, conventions.BACKWARD_METHODS)
    if not forwards or not backwards:
        raise InputError(
            f"the layer has no method {'backward' if forwards else 'forward'}: {USAGE}"
        )
    return ([*forwards, layer] if callable(layer) else forwards), backwards[0]


class Trials:
    """Tries each interpretation of the backward pass, the likeliest first."""

    def __init__(self, passes: Passes, constant: Collection[str]) -> None:
        self.passes, self.given_constant = passes, constant
        self.ran: list[Trial] = []
        self.failed: dict[str, Exception] = {}
        self.usual = calls(passes.backward_function, passes.offer, trust_names=True, partial=False)

    def judge(self) -> Reading:
        for found in self._calls():
            readings = self._readings(found)
            if (first := next(readings, None)) is not None:
                return best(itertools.chain([first], readings))
        # No call gives anything linear in the upstream gradient, which may be the very fault.
        for trial in self.ran[:1] if not self.failed or self._is_named(self.ran) else ():
            if reading := self._read(trial):
                return self._as_last_layer(reading, trial.call)
        raise self._error()

    def _as_last_layer(self, reading: Reading, call: Call) -> Reading:
        """Nothing comes after a loss, so its backward(dout=1) is free to ignore that 1."""
        needed = required(self.passes.backward_function)
        roles = {n: role for n, role in call.roles.items() if role != "upstream" or n in needed}
        if self.passes.offer.is_loss and roles != call.roles and reading.has_cause(Cause.UPSTREAM):
            last = self._read(watch(self.passes, call._replace(roles=roles))) or reading
            return last.noting("It ignores its upstream gradient, so it must be the last layer.")
        return reading

    def _calls(self) -> Iterator[list[Call]]:
        backward, offer = self.passes.backward_function, self.passes.offer
        yield self.usual
        if offer.is_loss:  # Only a loss gives a gradient's name to its predictions, as dvalues.
            yield calls(backward, offer, trust_names=False, partial=False)
        yield calls(backward, offer, trust_names=True, partial=True)

    def _is_named(self, trials: list[Trial]) -> bool:
        roles = (pair for trial in trials[:1] for pair in trial.call.roles.items())
        return any(role == "upstream" == conventions.role_of(name) for name, role in roles)

    def _readings(self, found: list[Call]) -> Iterator[Reading]:
        """Examine each call that runs and gives something that could be a gradient."""
        weights = self.passes.weights.values()
        sizes = {a.size for a in (*self.passes.form.point.values(), *(h.array for h in weights))}
        seen = set()
        for call in found:
            try:
                self.ran.append(trial := watch(self.passes, call))
            except Exception as error:
                self.failed.setdefault(str(call), error)
                continue
            results = (call.total, *(c.value.tobytes() for c in trial.candidates))
            fits = any(c.is_linear and c.value.size in sizes for c in trial.candidates)
            if fits and results not in seen:
                seen.add(results)
                if reading := self._read(trial):
                    yield reading

    def _read(self, trial: Trial) -> Reading | None:
        passes, guard = self.passes, self.passes.guard
        names = [*passes.form.leaves, *passes.weights, *passes.idle]
        names += [candidate.place.name for candidate in trial.of_kind("returned")]
        matching = Matching(passes, trial, known_names(self.given_constant, names))
        if not matching.bound:
            return None
        claims = Claims(matching)
        pullback = claims.pullback(claims.totals(list(claims.point)))
        reading = read_thoroughly(pullback, guard)
        if reading.is_unread:  # The layer may read the caller's own arrays, as a method does.
            passes.form = passes.form.moving(passes.form.movable())
            reading = read_thoroughly(pullback, guard)

        if reading.report and (found := excuse(claims)):
            name, reason = found
            if conventions.role_of(name) == "upstream":  # The name says that this is no excuse.
                return None
            reading = reading.doubting(dict.fromkeys(reading.report.arrays, reason))
        reading = with_doubts(reading, claims, is_only_call=len(self.usual) == 1)
        reading = with_omissions(reading, matching)
        reading = also_second_pass(reading, claims).noting(*claims.notes)
        return reading.noting(*self._notes(reading, claims))

    def _notes(self, reading: Reading, claims: Claims) -> Iterator[str]:
        call = claims.matching.trial.call
        # A gradient that no usual name points to was found by agreement, so its place is given.
        unusual = [
            f"{name} from {place.name}"
            for name, place in claims.places.items()
            if place.kind == "stored" and name in claims.matching.found_by_behaviour
        ]
        if unusual:
            yield f"Gradients were read for {listed(unusual)}."
        known = self.passes.offer.known
        is_plain = all(r == (known.get(n) or conventions.role_of(n)) for n, r in call.roles.items())
        if call.is_partial or call.total or not (is_plain or reading.report):
            yield f"It was read as {call}."

    def _error(self) -> Exception:
        if not self.ran and len(self.failed) == 1:  # The names leave no doubt.
            return next(iter(self.failed.values()))
        if self.ran and not self.failed:
            return InputError(
                "backward gives no gradient that can be checked: it must return one for the "
                "inputs, which must be floats, or leave one for a weight"
            )
        tried = [f"{trial.call} gave no gradient that fits" for trial in self.ran]
        tried += [f"{call} raised {type(e).__name__}: {e}" for call, e in self.failed.items()]
        tried = tried or ["it takes more than the inputs, the outputs, a cache and their gradient"]
        return InputError(
            printable("; ".join(["no reading of backward fits", *tried[:6]]))
            + ". Wrap it as lambda upstream: backward(upstream, ...), with your values filled in"
        )
