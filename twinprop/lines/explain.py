"""Say what is known of a suspect line."""

import ast
from collections.abc import Callable, Iterator

import numpy as np

from ..numerics import Array
from ..text import ended, listed
from .suspects import Rank, Suspect
from .trace import Trace

# The slopes of the usual functions, in terms of their input or their output.
FACTORS: dict[str, Callable[[Array], Array]] = {
    "1 - {0}**2": lambda h: 1 - h**2,
    "{0} * (1 - {0})": lambda h: h * (1 - h),
    "1 - {0}": lambda h: 1 - h,
    "{0} > 0": lambda h: h > 0,
    "{0}": lambda h: h,
    "1 / {0}": lambda h: 1 / h,
    "cos({0})": np.cos,
}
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
    elif lacking := next(_lacking_factors(suspect, trace), None):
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


def _lacking_factors(suspect: Suspect, trace: Trace) -> Iterator[str]:
    """Look for a factor that would make the value a true gradient that no line computes."""
    value = suspect.event.value
    reached = [
        m.adjoint.event for event in trace.parts for m in trace.adjoints.matches(event.value)
    ]
    named = [
        event
        for event in trace.forward
        if event.value.shape == value.shape
        and (event.site.name or isinstance(event.site.node, ast.Name))
    ]
    for pattern, factor in FACTORS.items():
        for event in named[-MOST_TRIED:]:
            found = [
                m
                for m in trace.adjoints.matches(value * factor(event.value))
                # Among so many tries, some would fit an odd multiple by chance.
                if m.adjoint.event not in reached and m.factor in trace.multiples
            ]
            for match in sorted(
                found, key=lambda m: (not m.adjoint.event.site.name, m.factor != 1)
            )[:1]:
                # A plain factor often turns a value into the gradient of some nameless part.
                if match.adjoint.event.site.name or "1 -" in pattern:
                    yield (
                        f"is not the gradient of `{match.adjoint.event.site.label}`: it lacks a "
                        f"factor that looks like `{pattern.format(event.site.label)}`"
                    )
