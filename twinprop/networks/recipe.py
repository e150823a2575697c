"""The settings of a training run, checked and filled in with the published values."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..choices import Rule
from ..errors import InputError
from .networks import DIGITS, Network, network_named

MOST_PARAMETERS = 50_000_000


@dataclass(frozen=True)
class Recipe:
    network: str
    widths: tuple[int, ...]  # They run from the inputs to the outputs.
    rule: Rule
    rate: float
    epochs: int
    seed: int
    start_rand_max: float | None = None  # Only gamma-theta has this setting and the next.
    positive: tuple[int, ...] | None = None  # These digits have the target 1.


def make_recipe(network: str, inputs: int, **settings: object) -> Recipe:
    """Fill in each setting that is missing or None. `widths` may be the hidden ones alone."""
    kind = network_named(network)
    chosen: dict[str, Any] = {"rule": kind.rules[0], "epochs": 5, "seed": 0} | kind.defaults
    for name, value in settings.items():
        if value is not None:
            if name not in chosen:
                raise InputError(f"{network} has no setting {name}: it has {', '.join(chosen)}")
            chosen[name] = value

    if chosen["rule"] not in kind.rules:
        raise InputError(f"{network}'s rule is {' or '.join(kind.rules)}, not {chosen['rule']!r}")
    for name in {"rate", "start_rand_max"} & set(chosen):
        chosen[name] = float(chosen[name])
        if not 0 < chosen[name] < math.inf:
            raise InputError(f"{name} must be a positive number, not {chosen[name]:g}")
    for name, least in ("epochs", 1), ("seed", 0):
        chosen[name] = operator.index(chosen[name])
        if chosen[name] < least:
            raise InputError(f"{name} must be at least {least}, not {chosen[name]}")
    if "positive" in chosen:
        chosen["positive"] = tuple(sorted(set(map(operator.index, chosen["positive"]))))
        if not set() < set(chosen["positive"]) < set(range(DIGITS)):
            raise InputError("positive must be some of the digits 0 to 9, and not all of them")
    chosen["widths"] = all_widths(kind, chosen["widths"], inputs)
    return Recipe(network, **chosen)


def all_widths(
    kind: Network, given: Sequence[int], inputs: int, is_free: bool = False
) -> tuple[int, ...]:
    """Complete the hidden widths. Without data to fit, the inputs and outputs are free."""
    usual, widths = kind.defaults["widths"], tuple(map(operator.index, given))
    if len(widths) == len(usual):
        widths = (inputs, *widths, kind.outputs)
    if is_free:
        fits = kind.outputs > 1 or widths[-1:] == (1,)
    else:
        fits = widths[:1] == (inputs,) and widths[-1:] == (kind.outputs,)
    if len(widths) != len(usual) + 2 or not fits:
        raise InputError(
            f"{kind.name} takes widths such as {dashed(usual)}, or in full "
            f"{dashed((inputs, *usual, kind.outputs))}, not {dashed(given)}"
        )
    if min(widths) < 1:
        raise InputError(f"every width must be at least 1, not {dashed(given)}")
    if (count := sum(map(math.prod, kind.shapes(widths)))) > MOST_PARAMETERS:
        raise InputError(
            f"widths {dashed(widths)} make {count:,} parameters; the limit is {MOST_PARAMETERS:,}"
        )
    return widths


def dashed(widths: Sequence[int]) -> str:
    return "-".join(map(str, widths))
