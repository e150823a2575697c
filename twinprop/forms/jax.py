"""The derivatives that JAX gives for a function."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
lazy import jax
lazy import jax.numpy as jnp

from ..numerics import Array, Arrays, differ, signed
from ..objects.jax import half_eps, is_loaded
from ..objects.signatures import Function, argument_names
from ..report.values import ArrayReport, Cause
from ..text import listed
from ..thresholds import APPROXIMATE
from .derivatives import Derivatives, as_pairs, named_upstream, require_precision, require_some
from .guard import Guard

type Run = Callable[[dict[str, jax.Array]], list[jax.Array]]  # from real arrays to real arrays


def takes(fn: Function, args: Sequence[object], kwargs: Mapping[str, object]) -> bool:
    return is_loaded() and not hasattr(fn, "apply")


def _is_inexact(value: object) -> bool:
    is_number = isinstance(value, float | complex | np.ndarray | np.generic | jax.Array)
    return is_number and jnp.issubdtype(getattr(value, "dtype", type(value)), jnp.inexact)


def _widened(array: jax.Array) -> jax.Array:
    return array.astype(np.float32) if half_eps(array) else array


def differentiate(
    fn: Function, args: Sequence[object], kwargs: Mapping[str, object], guard: Guard
) -> Derivatives:
    """Find the floats to check: those of `fn`, if it is a pytree, and of its arguments."""
    owner = getattr(fn, "__self__", fn)
    names = ["fn", *argument_names(fn, len(args)), *kwargs]
    fixed = [1 + n for n in getattr(fn, "nondiff_argnums", ())]
    paths, structure = jax.tree.flatten_with_path([owner, *args, *kwargs.values()])
    leaves, point, half = {}, {}, {}
    for (place, *path), leaf in paths:
        name = (names[place.idx] + jax.tree_util.keystr(tuple(path))).removeprefix("fn.")
        leaves[name] = leaf
        if place.idx not in fixed and _is_inexact(leaf):
            array = jnp.asarray(leaf)  # This is float32, unless x64 is on.
            require_precision(name, array.dtype)
            guard.precision.notice(array)
            point[name] = as_pairs(np.asarray(_widened(array)))
            if half_eps(array):
                half[name] = array.dtype

    @guard.counted
    def run(varying: dict[str, jax.Array]) -> list[jax.Array]:
        given = dict(leaves)
        for name, real in varying.items():
            given[name] = (
                real[..., 0] + 1j * real[..., 1] if np.iscomplexobj(leaves[name]) else real
            )
            if name in half and guard.precision.keep_half:
                given[name] = real.astype(half[name])
        model, *values = jax.tree.unflatten(structure, given.values())
        function = model if owner is fn else getattr(model, fn.__name__)
        result = function(
            *values[: len(args)], **dict(zip(kwargs, values[len(args) :], strict=True))
        )
        outputs = [_widened(jnp.asarray(o)) for o in jax.tree.leaves(result) if _is_inexact(o)]
        return [jnp.stack([o.real, o.imag], -1) if jnp.iscomplexobj(o) else o for o in outputs]

    scalars = [name for name in point if isinstance(leaves[name], float | complex)]
    constants = [name for name in scalars if _is_setting(run, {name: point[name]})]
    if len(constants) == len(point):
        constants = []
    point = {name: array for name, array in point.items() if name not in constants}
    require_some(list(point))
    rules = _derivatives(run, point)
    if constants:
        rules.notes.append(f"Not checked, having no gradient: {listed(constants)}.")

    # Under differentiation a custom rule computes the value too, and it may be another.
    for value, true in zip(jax.vjp(run, _given(point))[0], rules.forward(point), strict=True):
        if differ(np.nan_to_num(true), np.nan_to_num(value), APPROXIMATE):
            reason = "that the forward rule returns is not the function's own"
            rules.faults = [ArrayReport("the value", true.shape, "wrong", Cause.VALUE, reason)]
    return rules


def _given(arrays: Arrays) -> dict[str, jax.Array]:
    return {name: jnp.asarray(array) for name, array in arrays.items()}


def _is_setting(run: Run, scalar: Arrays) -> bool:
    """A plain number is a setting if it cannot be traced, or the rule gives it no gradient."""
    try:
        outputs, pull = jax.vjp(run, _given(scalar))
        rng = np.random.default_rng(0)
        [found] = pull([signed(rng, o.shape).astype(o.dtype) for o in outputs])
    except TypeError, ValueError:
        return True
    return not any(g.any() for g in found.values())


def _derivatives(run: Run, point: Arrays) -> Derivatives:
    def forward(arrays: Arrays) -> list[Array]:
        return [np.asarray(output) for output in run(_given(arrays))]

    def backward(arrays: Arrays, upstream: Sequence[Array]) -> Arrays:
        [found] = jax.vjp(run, _given(arrays))[1]([jnp.asarray(u) for u in upstream])
        return {name: np.asarray(g) for name, g in found.items()}

    def second() -> Derivatives:
        upstream = named_upstream(forward(point))

        def pull(given: dict[str, jax.Array]) -> list[jax.Array]:
            own = {name: given[name] for name in point}
            return list(jax.vjp(run, own)[1]([given[name] for name in upstream])[0].values())

        return _derivatives(pull, {**point, **upstream})

    return Derivatives(point, forward, backward, second)
