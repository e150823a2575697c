"""Judge the gradient behind a loop's update. Only a proof accuses, and never a guessed loss."""

import linecache
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..forms.guard import Guard
from ..forms.readings import Reading
from ..lines.blame import MOST_NAMED
from ..numerics import random_signs
from ..report.report import Report
from ..report.values import Cause, SourceLine
from ..text import listed
from .case import Case
from .losses import is_named
from .omissions import is_weight, omissions, trained
from .proof import proved
from .roles import OFF_ZERO, Roles
from .rules import Rule, Update, recognise
from .study import Study
from .values import Watcher, evaluated

UNSURE_ROLE = "affects the loss but does not descend it: is it a statistic, and not a weight?"
UNCLEARED = "is stepped by a total of all earlier gradients, which is never cleared"


def judge(updates: Sequence[Update], watcher: Watcher, guard: Guard) -> Report | None:
    """Report on a loop from its first passes, or return None if it has nothing like a loss."""
    if not (case := _first_case(updates, watcher, guard)):
        return None
    known = case.study.update.roles
    if (parameters := trained(case.study, case.choice.loss)) != known.parameters:
        updates = [Update(update.step, update.roles.training(parameters)) for update in updates]
        if not (parameters and (case := _first_case(updates, watcher, guard))):
            return None
    case = _without_clipping(case, guard)
    reading = _with_doubts_on_roles(proved(case), known)
    if not (known.steers or reading.report or any(loss.is_named for loss in case.study.losses)):
        return None  # A number that only drifts is no training, unless the program has a loss.
    reading = reading.changing(omissions(case.study, case.choice.loss, updates))

    rule, report = recognise(updates), case.concluded(reading)
    if rule.uncleared and not reading.wrong:
        report = _uncleared(reading, rule, updates[-1], watcher)
    elif rule.departure and report:
        report = reading.doubting(dict.fromkeys(report.arrays, rule.objection)).report
    return replace(report, training=case.summary(rule))


def _first_case(updates: Sequence[Update], watcher: Watcher, guard: Guard) -> Case | None:
    study = Study(max(updates, key=lambda update: _fullness(update, watcher)), watcher)
    study.measure()
    return Case.of(study, guard)


def _fullness(update: Update, watcher: Watcher) -> tuple[int, ...]:
    """Prefer the pass that shows the most, and then the quickest.

    An input of zeros leaves an array untouched, and a loss may be computed in the first pass only.
    """
    point = {
        name: array + OFF_ZERO * random_signs(array.size).reshape(array.shape)
        for name, array in update.start.items()
    }
    ran = watcher.survey(update.step, {**update.wiped, **point})
    moved = sum(bool(claim.any()) for claim in update.read_claim(point).values())
    singles = {site: made[0].item() for site, made in ran.items() if len(made) == made[0].size == 1}
    numbers = {site for site, value in singles.items() if not value.is_integer()}
    losses = sum(is_named(watcher.sites[site]) or site in numbers for site in ran)
    errors = sum(one.sign < 0 and one.result in ran for one in watcher.sums)
    return len(update.squares), len(update.start) + moved, losses + errors, -len(ran)


def _without_clipping(case: Case, guard: Guard) -> Case:
    """Lift the clipping, unless the update is right with it, or fits its loss worse without."""
    if case.choice.fit.is_complete and case.reading.report:
        return case
    lifted = case.study.without_clipping()
    other = Case.of(lifted, guard) if case.study.claims_otherwise(lifted) else None
    return other if other and other.choice.fit.score >= case.choice.fit.score else case


def _with_doubts_on_roles(reading: Reading, known: Roles) -> Reading:
    """An array that only the loss has made a parameter might be a running mean of the data."""
    if not reading.report.named("right"):
        return reading
    unsure = [
        array.name
        for array in reading.wrong
        if array.cause not in (Cause.SIGN, Cause.SCALE)
        and not (array.name in known.sure or is_weight(array.name, known.sure))
    ]
    return reading.doubting(dict.fromkeys(unsure, UNSURE_ROLE))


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
    return replace(report, lines=tuple(lines[:MOST_NAMED]))
