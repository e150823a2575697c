"""The ways in which a layer's backward pass may want to be called."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from . import conventions, tree
from .signatures import Function, positional, required, spread, takes

RATE = 0.25  # for a backward pass that learns; not 1, so that leaving it out shows
KEPT = "kept output"  # what a loss holds beside its result, such as the softmax of its inputs
SETTINGS = ("rate", "training")
ROLES = (KEPT, "input", "upstream", "output", "cache")  # the likeliest first


class Call(NamedTuple):
    """What each of backward's parameters is taken to be."""

    roles: dict[str, str]
    total: Literal["mean", "sum"] | None = None  # of a loss that forward gives sample by sample
    only: int | None = None  # the one result of forward that is its output; the rest may be caches

    def __str__(self) -> str:
        whole = f" for the {self.total} of the outputs" * bool(self.total)
        whole += f" for outputs[{self.only}] alone" * (self.only is not None)
        return f"backward({', '.join(self.roles.values())}){whole}"

    def count(self, role: str) -> int:
        return list(self.roles.values()).count(role)

    def make(self, backward: Function, inputs: Any, names: list[str], **single: Any) -> Any:
        """Call backward. `names` are forward's parameters, and `single` has the other roles."""
        given = dict(zip(names, forward_arguments(inputs, names), strict=False))
        wanted = [name for name, role in self.roles.items() if role == "input"]
        if len(wanted) == 1 and (wanted[0] not in given or len(given) == 1):
            given = {wanted[0]: inputs}
        queues = {
            "input": iter(
                [given[n] for n in wanted] if set(wanted) <= set(given) else spread(inputs, names)
            ),
            "upstream": iter(
                single["upstream"] if self.count("upstream") > 1 else [single["upstream"]]
            ),
            "cache": iter(single["caches"]),
            "default": (single["defaults"][n] for n, r in self.roles.items() if r == "default"),
        }
        values = {
            name: next(queues[role]) if role in queues else single[role]
            for name, role in self.roles.items()
        }
        count = len(required(backward)) if positional(backward) else len(values)
        return backward(*list(values.values())[:count], **dict(list(values.items())[count:]))


def forward_arguments(inputs: Any, names: list[str]) -> list[Any]:
    """A forward pass with several parameters takes the inputs one by one."""
    is_spread = len(names) > 1 and isinstance(inputs, Mapping | list | tuple)
    return spread(inputs, names) if is_spread and not tree.is_table(inputs) else [inputs]


def calls(
    backward: Function, known: dict[str, str], most: dict[str, int], doubted: str | None
) -> Iterator[Call]:
    """Yield each reading that the names of backward's parameters allow, the usual ones first.

    `most` says how often each role can be filled. A name that suggests the role `doubted` is taken
    to say nothing.
    """
    roles = {p.name: known.get(p.name) or conventions.role_of(p.name) for p in positional(backward)}
    roles = {name: None if role == doubted else role for name, role in roles.items()}
    needed = ["a", "b"] if not roles and takes(backward, 2) else required(backward)
    has_upstream = "upstream" in (roles.get(name) for name in needed)
    optional = {
        name: role
        for name, role in roles.items()
        if name not in needed and (role in SETTINGS or (role == "upstream" and not has_upstream))
    }
    has_upstream = has_upstream or "upstream" in optional.values()

    def choices(name: str) -> tuple[str, ...]:
        role = roles.get(name)
        if role is None or (role == "upstream" and len(needed) > 1):
            return ROLES if role is None else (role, "cache")
        if role == "input" and conventions.role_of(name) == "cache":  # it makes a new one
            return ("cache", role)
        is_sure = role not in ("input", "output") and name not in conventions.RATE_OR_UPSTREAM
        return (role,) if has_upstream or is_sure else (role, "upstream")

    found = [
        Call(dict(zip(needed, chosen, strict=True)) | optional)
        for chosen in itertools.islice(itertools.product(*map(choices, needed)), 4096)
    ]
    for call in sorted(found, key=lambda call: not call.count("upstream")):
        upstreams = (*(() if has_upstream else (0,)), 1, most["upstream"] - call.count("cache"))
        if call.count("upstream") in upstreams and all(call.count(r) <= n for r, n in most.items()):
            yield call
