"""Try small edits on a line. One that makes the gradient right is strong evidence against it."""

import ast
import functools
import itertools
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..checker.evaluator import Evaluator
from ..differences.slope import central
from ..numerics import Array, Arrays, is_shaped_for, norm, random_signs
from ..objects.origin import is_users
from ..report.report import Report
from ..report.values import ArrayReport, Entry
from ..thresholds import TOLERANCE
from . import edits
from .sites import Site
from .trace import Trace, changed
from .trials import Trial, is_modest, promising

MOST_WORK = 300_000  # values computed in the search on one line: about half a second
MOST_IN_LOSS = 100  # edits to the loss


class Repair(NamedTuple):
    line: Site
    text: str  # the new expression
    growth: int  # how many more, or fewer, operands and operators it has than the old one
    truth: int = 0  # how much of the backward pass is true gradients after it

    @classmethod
    def of(cls, line: Site, trial: Trial, truth: int = 0) -> Repair:
        new = ast.parse(trial.edit.applied_to(trial.site.node))
        return cls(line, ast.unparse(new), abs(_size(new) - _size(trial.site.node)), truth)


def can_edit(trace: Trace) -> bool:
    return all(is_modest(event.value) for event in trace.events)


def find_repair(trace: Trace, report: Report, line: Site, wrong: Collection[str]) -> Repair | None:
    """Find an edit that makes the `wrong` arrays right, and spoils no right one."""

    def works(trial: Trial) -> bool:
        trace.recorder.spend(trace.bulk)
        try:
            claimed = trace.recorder.run(trace.evaluator.claim, {}, trial.replacements)
        except Exception:  # A value that fits its own line may not fit the next.
            return False
        scale = _scale(trace, claimed, wrong)
        is_mended = all(_mends(trace, scale * claimed[n], report.arrays[n]) for n in wrong)
        return is_mended and changed(trace.claimed, claimed).isdisjoint(report.named("right"))

    found = None
    with trace.recorder.allowing(MOST_WORK):
        found = next(filter(works, promising(trace, trace.expression(line))), None)
    return Repair.of(line, found, trace.truth_after(found.replacements)) if found else None


def find_repair_of_loss(trace: Trace, wrong: Collection[str]) -> Repair | None:
    """Find a sign or operator in the loss, with whose opposite the gradient is right as it is."""
    agrees = functools.partial(_agrees, trace.evaluator, wrong)
    if trace.recorder.run(agrees, {}):
        return None  # The fault is too slight for this test, or lies only in a shape.
    # A line that only passes a value on is not its source.
    made = (
        e.site for before, e in itertools.pairwise(trace.forward) if before.content != e.content
    )
    lines = dict.fromkeys(line for line in made if line in trace.live and is_users(line.file))
    trials = (
        (line, Trial(site, edit))
        for line in reversed(lines)
        for site in [trace.expression(line)]
        for edit in edits.opposites(site)
    )
    with trace.recorder.allowing(MOST_WORK):
        for line, trial in itertools.islice(trials, MOST_IN_LOSS):
            trace.recorder.spend(trace.bulk)
            with suppress(Exception):  # Many edits do not even run.
                if trace.recorder.run(agrees, {}, trial.replacements):
                    return Repair.of(line, trial)
    return None


def _size(tree: ast.AST) -> int:
    return sum(isinstance(node, ast.expr) for node in ast.walk(tree))


def _agrees(evaluator: Evaluator, wrong: Collection[str]) -> bool:
    """Hold the claim against plain central differences: in each wrong array, and then in all.

    An edit may saturate one layer, whose faint gradient would then be lost among the others.
    """
    claim, step = evaluator.flatten(evaluator.claim()), evaluator.eps ** (1 / 3)
    direction = step * evaluator.scale * random_signs(len(claim))
    for span in (*(evaluator.spans[name] for name in sorted(wrong)), slice(None)):
        terms = claim[span] * direction[span]
        slope = central(evaluator.line(evaluator.move(span, direction[span])), 1.0)
        if not abs(slope - terms.sum()) < step * norm(terms):
            return False
    return True


def _scale(trace: Trace, claimed: Arrays, wrong: Collection[str]) -> float:
    """A program's rate is measured on a right array. With none, each edit needs its own."""
    problem = trace.evaluator.problem
    # A lone number fits any rate.
    if problem.is_scale_known or sum(problem.point[name].size for name in wrong) <= 1:
        return 1.0
    name = max(sorted(wrong), key=lambda name: problem.point[name].size)
    direction, slope, _ = trace.slope_of(name)
    along = float(np.vdot(claimed[name], direction)) if claimed[name].size == direction.size else 0
    return abs(slope / along) if along else 1.0


def _mends(trace: Trace, claim: Array, array: ArrayReport) -> bool:
    """Does a new claim agree with the array's worst entries, and along a direction through all?"""
    point = trace.evaluator.problem.point[array.name]
    if not is_shaped_for(claim, point) or not np.isfinite(claim).all():
        return False
    claim = claim.reshape(point.shape)
    # A Jacobian's entries are not those of the weighted sum that is traced here.
    for at, _, measured, error_bar in array.worst if array.shape == point.shape else ():
        if Entry(at, float(claim[at]), measured, 2 * error_bar).is_off(TOLERANCE):
            return False
    direction, slope, error_bar = trace.slope_of(array.name)
    terms = claim * direction
    is_telling = error_bar < norm(terms) or not terms.any()
    return is_telling and bool(abs(terms.sum() - slope) <= 2 * error_bar + TOLERANCE * norm(terms))
