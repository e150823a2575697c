"""JAX. It is never imported here: whoever holds one of its arrays has imported it already."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..checker.budget import Budget
from ..checker.problem import Array, Arrays, rms, signed
from ..report.values import ArrayReport, Cause
from ..text import listed
from ..thresholds import APPROXIMATE
from .derivatives import Derivatives, as_pairs, named_upstream, require_precision, require_some
from .signatures import argument_names

Run = Callable[[dict[str, Any]], list[Any]]  # from real arrays to real arrays


def _jax() -> Any:
    return sys.modules.get("jax")


def owns(value: object) -> bool:
    return (jax := _jax()) is not None and isinstance(value, jax.Array)


def takes(fn: Any, args: Any, kwargs: Any) -> bool:
    return _jax() is not None and not hasattr(fn, "apply")


def to_numpy(array: Any) -> Array:
    return np.asarray(array)


def from_numpy(array: Array, like: Any) -> Any:
    return _jax().numpy.asarray(array)


def saved(array: Any) -> None:
    """Its arrays never change."""


def saved_generators() -> None:
    """Its random keys are arguments."""


def _is_inexact(value: Any) -> bool:
    jnp = _jax().numpy
    is_number = isinstance(value, float | complex | np.ndarray | np.generic | _jax().Array)
    return is_number and jnp.issubdtype(getattr(value, "dtype", type(value)), jnp.inexact)


def differentiate(fn: Any, args: Any, kwargs: Any, budget: Budget) -> Derivatives:
    """Find what to check in `fn(*args, **kwargs)`: its floats, other than `nondiff_argnums`."""
    jax, jnp = _jax(), _jax().numpy
    names, fixed = [*argument_names(fn, len(args)), *kwargs], getattr(fn, "nondiff_argnums", ())
    paths, structure = jax.tree_util.tree_flatten_with_path([*args, *kwargs.values()])
    leaves, point = {}, {}
    for (place, *path), leaf in paths:
        leaves[name := names[place.idx] + jax.tree_util.keystr(tuple(path))] = leaf
        if place.idx not in fixed and _is_inexact(leaf):
            require_precision(name, (array := jnp.asarray(leaf)).dtype)  # float32, unless x64 is on
            point[name] = as_pairs(np.asarray(array))

    def run(varying: dict[str, Any]) -> list[Any]:
        given = dict(leaves)
        for name, real in varying.items():
            given[name] = (
                real[..., 0] + 1j * real[..., 1] if np.iscomplexobj(leaves[name]) else real
            )
        values = structure.unflatten(given.values())
        result = fn(*values[: len(args)], **dict(zip(kwargs, values[len(args) :], strict=True)))
        outputs = [jnp.asarray(o) for o in jax.tree_util.tree_leaves(result) if _is_inexact(o)]
        return [jnp.stack([o.real, o.imag], -1) if jnp.iscomplexobj(o) else o for o in outputs]

    scalars = [name for name in point if isinstance(leaves[name], float | complex)]
    constants = [name for name in scalars if _is_setting(run, {name: point[name]}, budget)]
    if len(constants) == len(point):
        constants = []
    point = {name: array for name, array in point.items() if name not in constants}
    require_some(list(point))
    rules = _derivatives(run, point)
    if constants:
        rules.notes.append(f"Not checked, having no gradient: {listed(constants)}.")

    # Under differentiation a custom rule computes the value too, and it may be another.
    budget.calls += 2
    for value, true in zip(jax.vjp(run, _given(point))[0], rules.forward(point), strict=True):
        value, true = np.nan_to_num(value), np.nan_to_num(true)
        if value.shape != true.shape or rms(value - true) > APPROXIMATE * rms(true):
            reason = "that the forward rule returns is not the function's own"
            rules.faults["the value"] = ArrayReport("", true.shape, "wrong", Cause.VALUE, reason)
    return rules


def _given(arrays: Arrays) -> dict[str, Any]:
    return {name: _jax().numpy.asarray(array) for name, array in arrays.items()}


def _is_setting(run: Run, scalar: Arrays, budget: Budget) -> bool:
    """A plain number is a setting if it cannot be traced, or the rule gives it no gradient."""
    budget.calls += 2
    try:
        outputs, pull = _jax().vjp(run, _given(scalar))
        rng = np.random.default_rng(0)
        [found] = pull([signed(rng, o.shape).astype(o.dtype) for o in outputs])
    except TypeError, ValueError:
        return True
    return not any(g.any() for g in found.values())


def _derivatives(run: Run, point: Arrays) -> Derivatives:
    jax = _jax()

    def forward(arrays: Arrays) -> list[Array]:
        return [np.asarray(output) for output in run(_given(arrays))]

    def backward(arrays: Arrays, upstream: Sequence[Array]) -> Arrays:
        [found] = jax.vjp(run, _given(arrays))[1]([jax.numpy.asarray(u) for u in upstream])
        return {name: np.asarray(g) for name, g in found.items()}

    def second() -> Derivatives:
        upstream = named_upstream(forward(point))

        def pull(given: dict[str, Any]) -> list[Any]:
            own = {name: given[name] for name in point}
            return list(jax.vjp(run, own)[1]([given[name] for name in upstream])[0].values())

        return _derivatives(pull, {**point, **upstream})

    return Derivatives(point, forward, backward, second)
