"""Judge the gradient behind a loop's update. Only a proof accuses, and never a guessed loss."""

import linecache
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from unittest import mock

import numpy as np

from ..checker.budget import OutOfTime
from ..checker.problem import Problem
from ..forms.guard import Guard
from ..forms.readings import Reading, best, conclude
from ..numerics import Arrays, norm, random_signs
from ..report.report import Report
from ..report.values import Cause, SourceLine, Training
from ..text import listed
from ..thresholds import PRECISION, TOLERANCE, UNSURE_RATE
from .choice import Choice, choose
from .losses import is_named
from .rules import Rule, Update, recognise
from .study import Study
from .values import Watcher, called, evaluated

DETAIL = 30.0  # seconds to find the wrong entries in, and half as many again for the line

SEVERAL = (
    "cannot be judged, because it takes several steps at once, one for each sample or batch, and "
    "their sum is no gradient"
)
NO_PROOF = (
    "does not follow this loss, but may descend another: compute the loss inside the loop, and "
    "the update is judged by that"
)
SHARED_OUT = "descends another loss than the other arrays do: check each model by itself"
UNKNOWN_RULE = (
    "is moved by a rule that hides its gradient, such as signs, bounds or Newton's method"
)
LITERAL_RATES = "follows its gradient at another rate than the other arrays: is that meant?"
RANDOM = "is updated differently each time from the same state, so it cannot be judged"
UNCLEARED = "is stepped by a total of all earlier gradients, which is never cleared"


def judge(updates: Sequence[Update], watcher: Watcher, guard: Guard) -> Report | None:
    """Report on a loop from its first passes, or return None if it has nothing like a loss."""
    rule = recognise(updates)
    update = max(updates, key=lambda update: _fullness(update, watcher))
    study = Study(update, watcher)
    study.measure()
    if not (case := Case.of(study, guard)):
        return None
    if not case.reading.report and study.lift_clipping():
        unclipped = Case.of(study, guard)
        if unclipped and best([unclipped.reading, case.reading]) is unclipped.reading:
            case = unclipped
        else:
            study.unclipped = None
    reading = case.proved()
    report = case.concluded(reading, guard)
    if rule.uncleared and not reading.wrong:
        report = _uncleared(reading, rule, updates[-1], watcher)
    elif rule.departure and report:
        report = reading.doubting(dict.fromkeys(report.arrays, rule.objection)).report
    return replace(report, training=case.summary(rule))


def _fullness(update: Update, watcher: Watcher) -> tuple[int, ...]:
    """Prefer the pass that shows the most, and then the quickest.

    An input of zeros leaves an array untouched, and a loss may be computed in the first pass only.
    """
    point = {
        name: array + 0.01 * random_signs(array.size).reshape(array.shape)
        for name, array in update.start.items()
    }
    ran = watcher.survey(update.step, {**update.wiped, **point})
    moved = sum(bool(claim.any()) for claim in update.read_claim(point).values())
    singles = {site: made[0].item() for site, made in ran.items() if len(made) == made[0].size == 1}
    numbers = {site for site, value in singles.items() if not value.is_integer()}
    losses = sum(is_named(watcher.sites[site]) or site in numbers for site in ran)
    errors = sum(one.sign < 0 and one.result in ran for one in watcher.sums)
    return len(update.squares), len(update.start) + moved, losses + errors, -len(ran)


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
        # Once the update is seen to be off, the rest is detail, which may not take for ever.
        self._patience = math.inf if choice.fit.is_complete or guard.options.seconds else DETAIL
        self._deadline = time.monotonic() + self._patience
        problem = Problem(
            study.point,
            self._loss,
            self._gradient,
            lambda point: self._scaled(study.update.rounding(point)),
            is_float32=study.step.is_float32,
            may_be_unread=False,
            needs_loss_first=False,
        )
        # The rate was measured too, and a gap that its own error explains is none.
        tolerance = max(guard.options.tolerance or TOLERANCE, UNSURE_RATE * choice.fit.leftover)
        with guard.accepting(min(tolerance, 0.5)):
            self.reading = Reading.of(problem, guard)

    def concluded(self, reading: Reading, guard: Guard) -> Report:
        self._deadline = time.monotonic() + self._patience / 2
        # A repair may make the gradient large enough to be clipped, and must pass all the same.
        with mock.patch.object(self.study, "unclipped", self.study.unclipped or {}):
            return conclude(reading, guard)

    def _keep_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise OutOfTime

    def _loss(self, point: Arrays) -> float:
        self._keep_time()
        return self.choice.sign * self.study.loss(self.choice.loss, point)

    def _scaled(self, arrays: Arrays) -> Arrays:
        return {n: np.asarray(a / (self.rate * self.shares[n])) for n, a in arrays.items()}

    def _gradient(self, point: Arrays) -> Arrays:
        self._keep_time()
        claim, decays = self.study.claim(point), self.choice.fit.decays
        return self._scaled(
            {n: claim[n] - decays.get(n, 0) * self.shares[n] * point[n] for n in point}
        )

    def proved(self) -> Reading:
        """Withdraw each accusation that has no proof."""
        reading, choice = self.reading, self.choice
        wrong = [array.name for array in reading.wrong]
        if not wrong:
            return reading
        if doubt := self._doubt():
            return reading.doubting(dict.fromkeys(wrong, doubt))
        if choice.descended:
            return reading.noting(
                f"The program computes {choice.loss.words}, but its update descends "
                f"{choice.descended.words}."
            )
        if choice.fit.is_complete and choice.sign * choice.fit.rate < 0:
            return reading.noting("The update climbs the loss.")
        if choice.is_own:
            return reading
        if asymmetry := self.study.asymmetry(self.shares):
            return reading.noting(
                "The update is the gradient of no loss at all: its Jacobian is asymmetric by "
                f"{asymmetry:.1g} of its size."
            )
        return reading.doubting(dict.fromkeys(wrong, NO_PROOF))

    def _doubt(self) -> str | None:
        """Say how the update could be right, although it is no gradient."""
        study, fit = self.study, self.choice.fit
        may_repeat = not study.writes.sums and study.counts[0][self.choice.loss.site] > 1
        if study.writes.are_repeated or may_repeat:
            return SEVERAL
        if self.reading.has_cause(Cause.RANDOM, Cause.STALE):
            return RANDOM
        if self.choice.is_shared_out:
            return SHARED_OUT
        solves = {"solve", "inv", "pinv", "lstsq"}.intersection(map(called, study.watcher.sites))
        if solves or study.update.hides_gradient or self._is_bounded():
            return UNKNOWN_RULE
        rates = [self.choice.sign * rate for rate in fit.rates.values()]
        if len(rates) == len(study.point) and min(rates) > 0 and study.has_literal_rates():
            return LITERAL_RATES
        return None

    def _is_bounded(self) -> bool:
        """Is the longest step of some array, or of all together, the same at two points?"""
        sizes = []
        for point in self.study.points:
            claim = list(self.study.claim(point).values())
            norms = [norm(a) for a in claim]
            sizes.append([*(np.abs(a).max() for a in claim), *norms, norm(np.array(norms))])
        ordered = np.sort(sizes, axis=0)
        is_constant = ordered[-1] - ordered[-2] < 1e-6 * ordered[-1]
        # A bound that bites at this point alone is known by being a round number.
        longest = max(np.abs(a).max() for a in self.study.claim(self.study.point).values())
        is_round = math.isclose(longest, float(f"{longest:.2g}"), rel_tol=PRECISION)
        return bool(is_constant.any()) or is_round

    def summary(self, rule: Rule) -> Training:
        code = getattr(self.study.step.function, "__code__", None)
        extras = ["weight decay"] if self.choice.fit.has_decay else []
        extras += ["clipping"] if self.study.unclipped is not None else []
        return Training(
            code.co_filename if code else "",
            code.co_firstlineno if code else 0,
            tuple(self.study.point),
            rule.name,
            rule.constants,
            self.setting or rule.rate or self.rate,
            tuple(extras),
            self.choice.loss.words,
            self.choice.is_own,
        )


def _uncleared(reading: Reading, rule: Rule, update: Update, watcher: Watcher) -> Report:
    """Accuse the parameters whose totals are never cleared, and the lines that add to those."""
    names = {update.roles.states[total].parameter for total in rule.uncleared}
    arrays = [array for array in reading.report.arrays.values() if array.name in names]
    report = reading.changing(
        replace(array, verdict="wrong", cause=Cause.STALE, reason=UNCLEARED, worst=())
        for array in arrays or reading.report.arrays.values()
    ).report
    sums = evaluated(watcher.sums, watcher.survey(update.step, {}))
    totals = np.concatenate([update.step.arrays[name].read() for name in rule.uncleared], axis=None)
    lines: list[SourceLine] = []
    for one, (left, _, result) in sums.items():
        if (np.isin(result, totals) & (result != left)).any():
            site = watcher.sites[one.result]
            text = linecache.getline(site.file, site.line).strip()
            reason = f"Set {listed(rule.uncleared)} to zero before each step."
            lines.append(SourceLine(site.file, site.line, text, "" if lines else reason))
    return replace(report, lines=tuple(lines[:3]))
