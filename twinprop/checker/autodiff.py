"""Check a custom derivative in torch or JAX. Neither is imported unless the arguments are its."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from . import tree
from .layer import check_pullback, parameters_of
from .report import Report


def check_autodiff(fn: Any, *args: Any, every_entry: bool = False) -> Report:
    """Judge the derivative that torch or JAX gives for `fn(*args)`.

    `fn` is a torch.autograd.Function, a jax.custom_vjp, or any function built on them.
    Floating-point tensors are checked, and all other arguments pass through.
    """
    torch = sys.modules.get("torch")
    if torch and any(torch.is_tensor(leaf) for _, leaf in tree.leaves(args, "args")):
        return _check_torch(torch, fn, args, every_entry)
    if "jax" in sys.modules and not hasattr(fn, "apply"):
        return _check_jax(sys.modules["jax"], fn, args, every_entry)
    raise InputError("check_autodiff needs torch tensors or JAX arrays: for NumPy use check_layer")


def _check_torch(torch: Any, fn: Any, args: tuple[Any, ...], every_entry: bool) -> Report:
    is_function = isinstance(fn, type) and issubclass(fn, torch.autograd.Function)
    owner = fn if is_function else getattr(fn, "__self__", None)
    names = _names(getattr(owner or fn, "forward", fn), len(args))
    leaves = dict(tree.leaves(dict(zip(names, args, strict=True)), "args"))
    build = tree.builder(args)
    floats = [n for n, a in leaves.items() if torch.is_tensor(a) and _inexact(n, a.dtype)]

    def run(p: dict[str, Any]) -> tuple[list[Any], list[Any]]:
        tensors = {
            n: torch.tensor(a, device=leaves[n].device, requires_grad=True) for n, a in p.items()
        }
        # Clones let fn work in place, on constants too.
        given = (a.clone() if torch.is_tensor(a) else a for a in (leaves | tensors).values())
        result = (fn.apply if is_function else fn)(*build(given))
        outputs = [o for _, o in tree.leaves(result, "") if torch.is_tensor(o) and o.requires_grad]
        if not outputs:
            raise InputError("fn returned no tensor that has a gradient: is its result detached?")
        return list(tensors.values()), outputs

    def gradients(p: dict[str, Any], upstream: Sequence[Any] | None) -> dict[str, Any]:
        tensors, outputs = run(p)
        vectors = [
            torch.ones_like(o)
            if upstream is None
            else torch.as_tensor(upstream[n], device=o.device)
            for n, o in enumerate(outputs)
        ]
        found = torch.autograd.grad(outputs, tensors, vectors, allow_unused=True)
        return dict(zip(p, found, strict=True))

    def backward(p: dict[str, Any], upstream: Sequence[Any]) -> dict[str, Any]:
        found = gradients(p, upstream).items()
        return {n: np.zeros_like(p[n]) if g is None else g.numpy(force=True) for n, g in found}

    wanted = [n for n in floats if leaves[n].requires_grad]
    params = _some({n: leaves[n].numpy(force=True) for n in wanted or floats})
    with torch.enable_grad():
        if not wanted:  # nothing says which are constants, except a backward that returns None
            params = _some(
                {n: params[n] for n, g in gradients(params, None).items() if g is not None}
            )
        return check_pullback(
            lambda p: [o.numpy(force=True) for o in run(p)[1]],
            backward,
            params,
            "args",
            every_entry,
        )


def _check_jax(jax: Any, fn: Any, args: tuple[Any, ...], every_entry: bool) -> Report:
    names, fixed = _names(fn, len(args)), getattr(fn, "nondiff_argnums", ())
    paths, structure = jax.tree_util.tree_flatten_with_path(args)
    leaves, params = {}, {}
    for (position, *path), leaf in paths:
        name = names[position.idx] + jax.tree_util.keystr(tuple(path))
        leaves[name] = leaf
        is_array = isinstance(leaf, np.ndarray | jax.Array)
        if is_array and position.idx not in fixed and _inexact(name, leaf.dtype):
            params[name] = np.asarray(jax.numpy.asarray(leaf))  # float32, unless x64 is on

    def forward(p: dict[str, Any]) -> list[Any]:
        given = leaves | {name: jax.numpy.asarray(a) for name, a in p.items()}
        outputs = jax.tree_util.tree_leaves(fn(*structure.unflatten(given.values())))
        return [o for o in map(jax.numpy.asarray, outputs) if _inexact("an output", o.dtype)]

    def backward(p: dict[str, Any], upstream: list[Any]) -> Any:
        return jax.vjp(forward, p)[1]([jax.numpy.asarray(u) for u in upstream])[0]

    return check_pullback(forward, backward, _some(params), "args", every_entry)


def _inexact(name: str, dtype: object) -> bool:
    kind = str(dtype).removeprefix("torch.")
    if kind not in ("float32", "float64") and ("float" in kind or "complex" in kind):
        raise InputError(f"{name} has dtype {kind}: check it in float32 or float64")
    return "float" in kind


def _some(params: dict[str, Any]) -> dict[str, Any]:
    if not params:
        raise InputError("no argument is a floating-point tensor with a gradient")
    return params


def _names(function: Callable[..., Any], count: int) -> list[str]:
    """Call each argument what the function calls it."""
    parameters = parameters_of(function)
    names = [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD and p.name != "ctx"]
    return [names[n] if n < len(names) else f"args[{n}]" for n in range(count)]
