"""An update that does not follow its loss is accused only if nothing else could explain it."""

import math

import numpy as np

from ..forms.readings import Reading
from ..numerics import norm
from ..report.values import Cause
from ..thresholds import BOUNDED, PRECISION
from .case import Case
from .study import Study
from .values import called

SEVERAL = (
    "cannot be judged, because it takes several steps at once, one for each sample or batch, and "
    "their sum is no gradient"
)
NO_PROOF = (
    "does not follow this loss, but may descend another. Only a squared error or a cross-entropy "
    "that the loop computes would prove it wrong"
)
SHARED_OUT = "descends another loss than the other arrays do: check each model by itself"
UNKNOWN_RULE = (
    "is moved by a rule that hides its gradient, such as signs, bounds or Newton's method"
)
LITERAL_RATES = "follows its gradient at another rate than the other arrays: is that meant?"
RANDOM = "is updated differently each time from the same state, so it cannot be judged"


def proved(case: Case) -> Reading:
    """Withdraw each accusation that has no proof."""
    reading, choice = case.reading, case.choice
    wrong = [array.name for array in reading.wrong]
    if not wrong:
        return reading
    if doubt := _doubt(case):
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
    if asymmetry := case.study.asymmetry(case.shares):
        return reading.noting(
            "The update is the gradient of no loss at all: its Jacobian is asymmetric by "
            f"{asymmetry:.1g} of its size."
        )
    return reading.doubting(dict.fromkeys(wrong, NO_PROOF))


def _doubt(case: Case) -> str | None:
    """Say how the update could be right, although it is no gradient."""
    study, fit = case.study, case.choice.fit
    may_repeat = not study.writes.sums and study.counts[0][case.choice.loss.site] > 1
    # An array that is right in spite of several steps has only added up its gradient in parts.
    if study.writes.repeated.difference(case.reading.report.named("right")) or may_repeat:
        return SEVERAL
    if case.reading.has_cause(Cause.RANDOM, Cause.STALE):
        return RANDOM
    if case.choice.is_shared_out:
        return SHARED_OUT
    solves = {"solve", "inv", "pinv", "lstsq"}.intersection(map(called, study.watcher.sites))
    if solves or study.update.hides_gradient or _is_bounded(study):
        return UNKNOWN_RULE
    rates = [case.choice.sign * rate for rate in fit.rates.values()]
    literals = study.literals()
    has_literal_rates = len(literals) > 1 and all(literals)
    if len(rates) == len(study.point) and min(rates) > 0 and has_literal_rates:
        return LITERAL_RATES
    return None


def _is_bounded(study: Study) -> bool:
    """Is the longest step of some array, or of all together, the same at two points?"""
    sizes = []
    for point in study.points:
        claim = list(study.claim(point).values())
        norms = [norm(a) for a in claim]
        sizes.append([*(np.abs(a).max() for a in claim), *norms, norm(np.array(norms))])
    ordered = np.sort(sizes, axis=0)
    is_constant = ordered[-1] - ordered[-2] < BOUNDED * ordered[-1]
    # A bound that bites at this point alone is known by being a round number.
    longest = max(np.abs(a).max() for a in study.claim(study.point).values())
    is_round = math.isclose(longest, float(f"{longest:.2g}"), rel_tol=PRECISION)
    return bool(is_constant.any()) or is_round
