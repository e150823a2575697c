"""Say what is known of a suspect line."""

import ast
import itertools

import numpy as np

from ..text import ended, listed
from .edits import SLOPES
from .recorder import Event
from .suspects import Rank, Suspect
from .trace import Trace

MOST_TRIED = 200  # forward values


def explain(suspect: Suspect, trace: Trace) -> str:
    event, site = suspect.event, suspect.event.site
    subject = f"`{site.name}`" if site.name else "this value"
    feeds = listed([name for name in trace.claimed if name in suspect.fed])
    if suspect.rank == Rank.EARLY_UPDATE:
        early = "is updated before the error is passed back through it"
        return f"{subject} {early}, which spoils {feeds}."
    if not np.isfinite(event.value).all():
        return f"{subject} is the first value that is not finite, and it feeds {feeds}."

    named = [part for part in (event, *trace.parts[event]) if part.site.is_load]
    right = [f"`{ast.unparse(part.site.node)}`" for part in named if trace.is_true(part.value)]
    right = [name for name in dict.fromkeys(right) if name != subject]
    known = f"{listed(right)} {'are' if right[1:] else 'is'} right, but " if right else ""
    match = trace.match(event.value)
    if trace.is_handed_on(event):
        fault = "only hands on a value: is it the one that is meant?"
    elif lacking := _lacking_slope(event, trace):
        fault = lacking
    elif match and match.factor != 1:
        fault = f"is {match.factor:.3g} times the gradient of `{match.adjoint.event.site.label}`"
    elif match:
        fault = (
            f"is the gradient of `{match.adjoint.event.site.label}`, and nothing after it is right"
        )
    else:
        fault = "matches the true gradient of no forward value"
    sentence = f"{known}{subject} {ended(fault)} It feeds {feeds}."
    return sentence[0].upper() + sentence[1:]


def _lacking_slope(result: Event, trace: Trace) -> str | None:
    """Look for a slope that would make the value a true gradient which no line computes."""
    reached = {
        m.adjoint.event for event in trace.parts for m in trace.adjoints.matches(event.value)
    }
    named = [
        event
        for event in trace.forward
        if event.value.shape == result.value.shape
        and (event.site.name or isinstance(event.site.node, ast.Name))
    ]
    for slope, event in itertools.product(SLOPES, named[-MOST_TRIED:]):
        mended = result.value * eval(slope.format("h"), {"h": event.value})
        found = [
            match.adjoint.event.site
            for match in trace.adjoints.matches(mended)
            # Among so many tries, some would fit an odd multiple by chance.
            if match.adjoint.event not in reached and match.factor in trace.multiples
        ]
        if found:
            site = next((site for site in found if site.name), found[0])
            factor = slope.format(event.site.label)
            return f"is not the gradient of `{site.label}`: it lacks a factor like `{factor}`"
    return None
