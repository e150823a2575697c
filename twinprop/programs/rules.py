"""Name the update rule, and recover the gradient from behind it.

With its memory wiped, every rule of the momentum family takes a step along the gradient. Adagrad,
RMSprop and Adam step along its signs, but leave its squares in their memory.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..numerics import Array, Arrays, norm
from ..thresholds import APPROXIMATE, SCHEDULE
from .replay import Pass
from .roles import Roles

HUGE = 1e12  # A memory of this size swamps any gradient.
LARGE = 1e4  # A velocity of this size swamps it too, but leaves the step some digits.
DECIMALS = 4  # A rule's constant, such as 0.999, is typed with at most this many.


@dataclass
class Rule:
    name: str = "plain descent"
    constants: dict[str, float] = field(default_factory=dict)
    departure: str = ""  # how it differs from the textbook's, if it does
    uncleared: list[str] = field(default_factory=list)  # totals that should have been cleared
    rate: float | None = None  # if the steps show it whatever the loss

    @property
    def objection(self) -> str:
        return (
            f"has a right gradient, but follows no textbook rule. The nearest is {self.name}, "
            f"but {self.departure}"
        )


class Update:
    """One pass, as a function from the parameters to a multiple of their claimed gradient."""

    def __init__(self, step: Pass, roles: Roles) -> None:
        self.step, self.roles = step, roles
        self.start = {name: step.arrays[name].start for name in roles.parameters}
        self.wiped = {name: np.zeros_like(step.arrays[name].start) for name in roles.states}
        self.squares = {s.parameter: n for n, s in roles.states.items() if self._is_squares(n)}
        self.decay = self.typical([roles.states[name].kept for name in self.squares.values()])

    def typical(self, shares: list[float]) -> float:
        """Return the share that some memories keep, as a round number if it is one."""
        share = float(np.median(shares)) if shares else 0.0
        is_round = abs(round(share, DECIMALS) - share) < self.step.eps**0.35
        return round(share, DECIMALS) if is_round else share

    @property
    def hides_gradient(self) -> bool:
        """Adamax divides by a running maximum, which does not fade by one share as squares do."""
        shares = [self.roles.states[name].kept for name in self.squares.values()]
        return bool(shares) and (min(shares) < APPROXIMATE or float(np.ptp(shares)) > APPROXIMATE)

    def _is_squares(self, name: str) -> bool:
        """A huge velocity makes a huge step, and a huge sum of squares makes a tiny one."""
        parameter = self.roles.states[name].parameter
        sizes = []
        for value in 0, HUGE:
            self.step.run({**self.wiped, name: self.wiped[name] + value})
            sizes.append(norm(self._change(self.start, parameter)))
        return bool(sizes[1] <= sizes[0] and (self.step.arrays[name].read() >= 0).all())

    def _change(self, point: Arrays, name: str) -> Array:
        return np.asarray(point[name] - self.step.arrays[name].read())

    def claim(self, point: Arrays) -> Arrays:
        self.step.run({**self.wiped, **point})
        return self.read_claim(point)

    def read_claim(self, point: Arrays) -> Arrays:
        claim = {name: self._change(point, name) for name in point}
        for name, state in self.squares.items():
            squares = self.step.arrays[state].read() / (1 - self.decay or 1)
            claim[name] = np.sign(claim[name]) * np.sqrt(squares).reshape(claim[name].shape)
        return claim

    def rounding(self, point: Arrays) -> Arrays:
        """Return how much of the claim is lost when a step is rounded into the parameters."""
        eps = 0 if self.squares else 2 * self.step.eps
        return {name: np.asarray(eps * np.abs(array)) for name, array in point.items()}

    def stride(self) -> float:
        """Return how far an adaptive rule moves an entry from a wiped memory."""
        self.step.run(self.wiped)
        moves = np.concatenate([self._change(self.start, name).ravel() for name in self.start])
        return float(np.quantile(np.abs(moves[moves != 0]), 0.75)) if moves.any() else math.nan


def recognise(updates: Sequence[Update]) -> Rule:
    """Name the rule that some steps follow, given in order from the first."""
    last = updates[-1]  # Its memory is sure to exist by then.
    kept = {name: last.typical([state.kept]) for name, state in last.roles.states.items()}
    linear = {name: share for name, share in kept.items() if name not in last.squares.values()}
    # A total that is zero as a later step begins was cleared somewhere outside the pass.
    totals = [name for name, share in linear.items() if share == 1]
    rule = Rule(uncleared=[name for name in totals if last.step.arrays[name].start.any()])
    momenta = {name: share for name, share in linear.items() if share not in (0, 1)}
    beta = last.typical(list(momenta.values()))
    if last.squares:
        _name_adaptive(rule, beta, last.decay, [update.stride() for update in updates])
    elif momenta:
        is_ahead = _looks_ahead(last, next(iter(momenta)), beta)
        rule.name, rule.constants = "Nesterov's rule" if is_ahead else "descent", {"momentum": beta}
    elif any(last.step.arrays[name].start.any() for name in linear if name not in totals):
        rule.name = "descent with a share of the previous gradient"
    if not all(0 <= share <= 1 for share in kept.values()):
        rule.departure = "from step 2 its memory grows or changes sign, where it should fade"
    return rule


def _looks_ahead(update: Update, name: str, beta: float) -> bool:
    """Plain momentum steps by a multiple of the new velocity, whatever the old one was."""
    parameter, ratios = update.roles.states[name].parameter, []
    for value in 0, LARGE:
        after = update.step.after(
            {**update.wiped, name: update.wiped[name] + value}, [name, parameter]
        )
        ratios.append(norm(after[parameter] - update.start[parameter]) / (norm(after[name]) or 1))
    return ratios[0] > ratios[1] * (1 + beta / 2)


def _name_adaptive(rule: Rule, beta: float, decay: float, strides: list[float]) -> None:
    if decay == 1:
        rule.name, rule.rate = "Adagrad", strides[0]
        return
    rule.name = "Adam" if beta else "RMSprop"
    rule.constants = {"beta1": beta, "beta2": decay} if beta else {"decay": decay}
    if not (0 <= beta < 1 and 0 < decay < 1):
        return
    plain = (1 - beta) / math.sqrt(1 - decay)
    rates = [
        stride / plain * ((1 - beta**t) / math.sqrt(1 - decay**t) if beta else 1)
        for t, stride in enumerate(strides, 1)
    ]
    rule.rate = rates[0]
    for t, rate in enumerate(rates[1:], 2):
        if beta and abs(rate / rates[t - 2] - 1) > SCHEDULE:
            rule.departure = (
                f"step {t} is {rate / rates[0]:.3g} times as long as Adam's would be: "
                "are both averages divided by 1 - beta**t, with t counting the steps from 1?"
            )
            return
