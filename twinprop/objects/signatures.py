"""How a user's function wants to be called."""

import annotationlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

type Function = Callable[..., Any]


def _signature(function: Function) -> inspect.Signature:
    # An annotation may name something that only a type checker imports, so none is evaluated.
    return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)


def positional(function: Function) -> list[inspect.Parameter]:
    try:
        parameters = _signature(function).parameters.values()
    except ValueError:  # Some built-in functions have no signature.
        return []
    return [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def takes(function: Function, count: int) -> bool:
    """Can it be called with this many arguments? One with no signature is taken on trust."""
    try:
        _signature(function).bind(*range(count))
    except (TypeError, ValueError) as error:
        return isinstance(error, ValueError)
    return True


def required(function: Function) -> list[str]:
    return [p.name for p in positional(function) if p.default is p.empty]


def argument_names(function: Function, count: int) -> list[str]:
    """Call each argument what the function calls it."""
    names = [p.name for p in positional(function) if p.name != "ctx"]
    return [names[n] if n < len(names) else f"args[{n}]" for n in range(count)]


def spread(inputs: Mapping[object, object] | Sequence[object], names: list[str]) -> list[object]:
    """Return the parts of a container as arguments: by `names` if they are its keys."""
    if isinstance(inputs, Mapping):
        known = [name for name in names if name in inputs]
        return [inputs[name] for name in (known if len(known) == len(inputs) else inputs)]
    return list(inputs)
