"""Pose an update and the loss that was chosen for it as a problem for the checker."""

import functools
import math
import time

import numpy as np

from ..checker.budget import OutOfTime
from ..checker.check import measure_along
from ..checker.problem import Problem
from ..forms.guard import Guard
from ..forms.readings import Reading, conclude
from ..numerics import Arrays, norm
from ..report.report import Report
from ..report.values import Training
from ..thresholds import PRECISION, TOLERANCE, UNSURE_RATE
from .choice import Choice, choose
from .rules import Rule
from .study import Study

DETAIL = 30.0  # seconds to find the wrong entries in, and half as many again for the line
LOOSEST = 0.5  # A tolerance of 1 would accept a gradient of zero, so none is taken.


class Case:
    """An update set against one loss."""

    @classmethod
    def of(cls, study: Study, guard: Guard) -> Case | None:
        settings = study.settings()
        # Layers may each have a rate of their own.
        usual = next(iter(settings.values()), 1.0)
        is_scaled = not study.update.squares and len(settings) == len(study.point)
        shares = {name: settings[name] / usual if is_scaled else 1.0 for name in study.point}
        claims = study.along([study.claim(point) for point in study.points])
        claims = {name: slopes / shares[name] for name, slopes in claims.items()}
        choice = choose(study, claims) if np.isfinite(list(claims.values())).all() else None
        if not choice:
            return None
        rate = abs(choice.fit.rate) or min(
            (
                norm(claims[n]) / norm(s)
                for n, s in choice.loss.slopes.items()
                if s.any() and claims[n].any()
            ),
            default=1.0,
        )
        if not choice.fit.is_complete:  # A fault may be slight at one point, and plain at another.
            gaps = [
                np.abs(claims[name] - choice.sign * rate * slopes) / (norm(claims[name]) or 1)
                for name, slopes in choice.loss.slopes.items()
            ]
            study.point = study.points[int(np.sum(gaps, axis=0).argmax())]
        return cls(study, choice, rate, shares, usual if settings else None, guard)

    def __init__(
        self,
        study: Study,
        choice: Choice,
        rate: float,
        shares: dict[str, float],
        setting: float | None,
        guard: Guard,
    ) -> None:
        self.study, self.choice, self.shares = study, choice, shares
        self.rate, self.setting = rate, setting
        self.is_unclipped = study.unclipped is not None
        # Once the update is seen to be off, the rest is detail, which may not take for ever.
        self._patience = math.inf if choice.fit.is_complete or guard.options.seconds else DETAIL
        self._deadline, self._guard = math.inf, guard

    @functools.cached_property
    def reading(self) -> Reading:
        """The checker's verdict. It takes many runs, so it waits until this case is the one."""
        study, choice, guard = self.study, self.choice, self._guard
        self._deadline = time.monotonic() + self._patience
        problem = Problem(
            study.point,
            self._loss,
            self._gradient,
            lambda point: self._scaled(study.update.rounding(point)),
            is_float32=study.step.is_float32,
            may_be_unread=False,
            needs_loss_first=False,
            is_scale_known=bool(choice.fit.rate),
        )
        if choice.fit.is_complete:
            self._refine_rate(problem)
        # The rate was measured too, and a gap that its own error explains is none.
        tolerance = max(guard.options.tolerance or TOLERANCE, UNSURE_RATE * choice.fit.leftover)
        with guard.accepting(min(tolerance, LOOSEST)):
            return Reading.of(problem, guard)

    def concluded(self, reading: Reading) -> Report:
        self._deadline = time.monotonic() + self._patience / 2
        # A repair may make the gradient large enough to be clipped, and must pass all the same.
        self.study.unclipped = self.study.unclipped or {}
        return conclude(reading, self._guard)

    def _keep_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise OutOfTime

    def _loss(self, point: Arrays) -> float:
        self._keep_time()
        return self.choice.sign * self.study.loss(self.choice.loss, point)

    def _scaled(self, arrays: Arrays) -> Arrays:
        return {n: np.asarray(a / (self.rate * self.shares[n])) for n, a in arrays.items()}

    def _refine_rate(self, problem: Problem) -> None:
        """Measure the rate as finely as the checker will, or it would search for a slight gap."""
        name = next(iter(self.choice.fit.decays))
        claim = self._gradient(problem.point)[name]
        if claim.any():
            slope, error_bar = measure_along(problem, name, np.sign(claim))
            claimed = float(np.abs(claim).sum())
            if error_bar + abs(claimed - slope) < PRECISION * claimed:
                self.rate *= claimed / slope

    def _gradient(self, point: Arrays) -> Arrays:
        self._keep_time()
        claim, decays = self.study.claim(point), self.choice.fit.decays
        return self._scaled(
            {n: claim[n] - decays.get(n, 0) * self.shares[n] * point[n] for n in point}
        )

    def summary(self, rule: Rule) -> Training:
        code = getattr(self.study.step.function, "__code__", None)
        extras = ["weight decay"] if self.choice.fit.has_decay else []
        extras += ["clipping"] if self.is_unclipped else []
        literals = frozenset[float]().union(*self.study.literals())
        literal = min(literals) if len(literals) == 1 else None
        return Training(
            code.co_filename if code else "",
            code.co_firstlineno if code else 0,
            tuple(self.study.point),
            rule.name,
            rule.constants,
            self.setting or rule.rate or literal or self.rate,
            tuple(extras),
            self.choice.loss.words,
            self.choice.is_own,
        )
