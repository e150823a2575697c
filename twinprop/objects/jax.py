"""JAX's arrays. Whoever holds one has imported JAX, so we never load it."""

import sys
from collections.abc import Hashable, Iterable
from typing import TypeGuard, cast

import numpy as np
lazy import jax

from ..numerics import Array


def is_loaded() -> bool:
    return "jax" in sys.modules


def owns(value: object) -> TypeGuard[jax.Array]:
    return is_loaded() and isinstance(value, jax.Array)


def to_numpy(array: jax.Array) -> Array | None:
    """A random key, a tracer, and an array that was donated to a jitted call have no numbers."""
    is_key = jax.numpy.issubdtype(array.dtype, jax.dtypes.prng_key)
    if is_key or isinstance(array, jax.core.Tracer) or array.is_deleted():
        return None
    return np.asarray(array, np.float32 if half_eps(array) else None)


def half_eps(array: jax.Array) -> float:
    is_half = array.dtype in (jax.numpy.float16, jax.numpy.bfloat16)
    return float(jax.numpy.spacing(jax.numpy.ones((), array.dtype))) if is_half else 0.0


def from_numpy(array: Array, like: jax.Array, as_half: bool) -> jax.Array:
    return jax.numpy.array(array, like.dtype if as_half else None)


def copied[T](tree: T, largest: int) -> T:
    """Copy the arrays of up to so many bytes, which a jitted step may take over and delete."""

    def copy(leaf: object) -> object:
        return leaf.copy() if owns(leaf) and leaf.nbytes <= largest else leaf

    return cast(T, jax.tree.map(copy, tree))


def children(node: object) -> dict[Hashable, object] | None:
    """Return the parts of an object whose class has been registered as a pytree."""
    if not is_loaded() or jax.tree_util.all_leaves([node]) or node is None:
        return None
    pairs, _ = jax.tree.flatten_with_path(node, is_leaf=lambda part: part is not node)
    return {jax.tree_util.keystr(path, simple=True): part for path, part in pairs}


def with_children(node: object, new: Iterable[object]) -> object:
    return jax.tree.unflatten(jax.tree.structure(node, lambda part: part is not node), new)
