"""The ways in which a layer's backward pass may want to be called."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from ..forms.conventions import UNKNOWN, Role, likeness_to_targets, role_of
from ..objects.signatures import Function, positional, required, takes

RATE = 0.25  # A backward pass that learns is given this rate. It is not 1, so leaving it out shows.
MOST_CALLS = 200
# A parameter whose name says nothing is tried in each of these roles, the likeliest first.
DATA: tuple[Role, ...] = ("kept output", "input", "upstream", "output", "cache")
SETTINGS: tuple[Role, ...] = ("rate", "gradients", "0", "1")


class Call(NamedTuple):
    """One interpretation of a layer: what backward's parameters and forward's results are."""

    roles: dict[str, Role]
    outputs: tuple[int, ...] | None = None  # the places of the outputs, if forward returns more
    is_partial: bool = False  # whether those further results are more than one cache at the end
    total: Literal["mean", "sum"] | None = None  # of a loss that forward gives sample by sample

    def __str__(self) -> str:
        text = f"backward({', '.join(self.roles.values())})"
        if self.total:
            return f"{text} for the {self.total} of the outputs"
        if self.outputs and self.is_partial:
            return f"{text} for outputs[{self.outputs[0]}] alone"
        return text

    def count(self, role: Role) -> int:
        return list(self.roles.values()).count(role)


class Offer(NamedTuple):
    """What the forward pass has to offer to the backward pass."""

    known: Mapping[str, Role]  # the roles of the names that forward uses too
    inputs: int
    results: int  # in the tuple or list that forward returns, or else 1
    may_have_cache: bool
    has_kept_output: bool
    is_loss: bool
    is_per_sample: bool  # whether a loss gives a value for each sample


def calls(backward: Function, offer: Offer, trust_names: bool, partial: bool) -> list[Call]:
    """Return the calls to try, those with the most upstream gradients first.

    `partial` asks for those in which only one of forward's results is an output. The others may
    be caches, or have no gradient, as attention weights and running means have none.
    """
    named = {p.name: offer.known.get(p.name) or role_of(p.name) for p in positional(backward)}
    needed = ["a", "b"] if not named and takes(backward, 2) else required(backward)
    optional = _optional_roles(named, needed)
    if not trust_names:
        named = {name: offer.known.get(name) for name in named}
    has_upstream = "upstream" in [*map(named.get, needed), *optional.values()]

    found = []
    choices = [_choices(name, named.get(name), offer, has_upstream) for name in needed]
    for roles in itertools.islice(itertools.product(*choices), MOST_CALLS**2):
        for outputs in _splits(offer, roles.count("cache"), partial):
            call = Call(dict(zip(needed, roles, strict=True)) | optional, outputs, partial)
            if _is_possible(call, offer) and (call.count("upstream") or not has_upstream):
                found.append(call)
    found.sort(key=lambda call: -call.count("upstream"))
    if offer.is_per_sample:
        slopes = [call for call in found if not call.count("upstream")]
        found += [call._replace(total="mean") for call in slopes]
        found += [call._replace(total="sum") for call in slopes]
    return found[:MOST_CALLS]


def _optional_roles(named: Mapping[str, Role | None], needed: list[str]) -> dict[str, Role]:
    """Return those parameters with a default that are given a value all the same."""
    given: dict[str, Role] = {}
    for name, role in named.items():
        lacks_upstream = "upstream" not in [*map(named.get, needed), *given.values()]
        is_wanted = role in ("rate", "training") or (role == "upstream" and lacks_upstream)
        if role and is_wanted and name not in needed:
            given[name] = role
    return given


def _choices(name: str, role: Role | None, offer: Offer, has_upstream: bool) -> tuple[Role, ...]:
    """Return the roles that a parameter may have, given the one that its name suggests."""
    if offer.is_loss and role != "upstream" and likeness_to_targets(name) != UNKNOWN:
        return ("input", "kept output")
    if role is None:
        return DATA + SETTINGS
    if role == "upstream":
        return ("upstream", "cache", "gradients")
    if role == "input" and role_of(name) == "cache":  # Forward takes one cache and makes another.
        return ("cache", "input")
    if has_upstream or role in ("cache", "training") or (name in offer.known and offer.inputs > 1):
        return (role,)
    # No name speaks of an upstream gradient, so any may hold it. Or backward gives only a slope,
    # and some write that in terms of the output, whatever they call it.
    return ("input", "upstream", "output") if role == "input" else (role, "upstream")


def _splits(offer: Offer, caches: int, partial: bool) -> Iterator[tuple[int, ...] | None]:
    if partial:
        if offer.may_have_cache and caches < offer.results:
            yield from ((n,) for n in range(offer.results))
    elif caches == 0:
        yield None
    elif caches == 1 and offer.may_have_cache:
        yield tuple(range(offer.results - 1))


def _is_possible(call: Call, offer: Offer) -> bool:
    count = Counter(call.roles.values())
    outputs = offer.results if call.outputs is None else len(call.outputs)
    if count["upstream"] not in (0, 1, outputs) or count["input"] > offer.inputs:
        return False
    if not count["upstream"] and outputs > 1:  # A slope belongs to one output.
        return False
    if max(count["output"], count["kept output"], count["rate"], count["gradients"]) > 1:
        return False
    if count["kept output"] and not offer.has_kept_output:
        return False
    for name, role in call.roles.items():
        # A fixed number in the place of an upstream gradient could hide how that is misused.
        is_made_up = role in SETTINGS and role != role_of(name)
        if is_made_up and (not count["upstream"] or (call.is_partial and role != "gradients")):
            return False
        if role == "output" and count["upstream"] and is_input_by_name(name, offer):
            return False
    return True


def is_input_by_name(name: str, offer: Offer) -> bool:
    return (offer.known.get(name) or role_of(name)) == "input"
