"""PyTorch. It is never imported here: whoever holds a tensor has imported it already."""

import copy
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..checker.budget import Budget
from ..checker.problem import Array, Arrays, signed
from ..errors import InputError, printable
from ..text import listed
from . import tree
from .derivatives import Derivatives, as_pairs, named_upstream, require_precision, require_some
from .signatures import argument_names

Tensors = dict[str, Any]
Run = Callable[[Tensors], list[Any]]  # from real tensors to real tensors


def _torch() -> Any:
    return sys.modules.get("torch")


def owns(value: object) -> bool:
    return (torch := _torch()) is not None and isinstance(value, torch.Tensor)


def takes(fn: Any, args: Any, kwargs: Any) -> bool:
    return bool(_torch() and _module(fn)) or any(
        map(owns, tree.leaves((args, kwargs), "").values())
    )


def to_numpy(tensor: Any) -> Array:
    tensor = tensor.detach().to_dense()
    array: Array = (tensor.float() if tensor.dtype == _torch().bfloat16 else tensor).numpy(
        force=True
    )
    return array


def from_numpy(array: Array, like: Any) -> Any:
    tensor = _torch().as_tensor(array, device=like.device)
    return tensor.requires_grad_(like.requires_grad)


def saved(tensor: Any) -> Callable[[], object] | None:
    if _torch().nn.parameter.is_lazy(tensor) or not tensor.is_leaf or tensor.is_sparse:
        return None
    values, grad = tensor.detach().clone(), tensor.grad

    def restore() -> None:
        if not tensor.equal(values):
            tensor.data.copy_(values)
        tensor.grad = grad

    return restore


def saved_generators() -> Callable[[], object] | None:
    torch = _torch()
    return functools.partial(torch.set_rng_state, torch.get_rng_state()) if torch else None


def _module(fn: Any) -> Any:
    owner = (
        fn.__self__ if getattr(fn, "__name__", "") == "forward" and hasattr(fn, "__self__") else fn
    )
    return owner if isinstance(owner, _torch().nn.Module) else None


def _is_inexact(value: Any) -> bool:
    return owns(value) and (value.is_floating_point() or value.is_complex())


def _real(tensor: Any) -> Any:
    tensor = tensor.to_dense()
    return _torch().view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def differentiate(fn: Any, args: Any, kwargs: Any, budget: Budget) -> Derivatives:
    """Find what to check in `fn(*args, **kwargs)`, and in its parameters if it is a module."""
    with _torch().enable_grad():
        call, tensors, parameters = _as_function(fn, args, kwargs)
        floats = [name for name, tensor in tensors.items() if _is_inexact(tensor)]
        inputs = [name for name in floats if name not in parameters]
        wanted = [name for name in floats if tensors[name].requires_grad]
        if not set(wanted) & set(inputs):  # only a backward that returns None marks a constant
            receiving = [n for n in inputs if _receives(call, tensors, [*wanted, n], budget)]
            wanted = receiving + wanted
        require_some(wanted)
        point = {name: _values(name, tensors[name]) for name in wanted}
        rules = _derivatives(_runner(call, tensors), point)
        _inspect(rules, _runner(call, tensors), budget)
    if left_out := [name for name in floats if name not in wanted and parameters.get(name, True)]:
        rules.notes.append(f"Not checked, having no gradient: {listed(left_out)}.")
    return rules


def _as_function(
    fn: Any, args: Any, kwargs: Any
) -> tuple[Callable[[Tensors], Any], Tensors, dict[str, bool]]:
    """Return fn as a function of its named leaves, those, and which are a module's parameters."""
    torch, module = _torch(), _module(fn)
    is_function = isinstance(fn, type) and issubclass(fn, torch.autograd.Function)
    owner = fn if is_function else module or getattr(fn, "__self__", None)
    names = argument_names(getattr(owner, "forward", fn), len(args))
    if module and any(map(torch.nn.parameter.is_lazy, module.state_dict(keep_vars=True).values())):
        (module := copy.deepcopy(module))(*args, **kwargs)
    held = dict((*module.named_parameters(), *module.named_buffers())) if module else {}
    names = [f"{name} (input)" if name in held else name for name in names]
    given = tree.leaves(dict(zip(names, args, strict=True)) | kwargs, "args")
    build, seed = tree.builder((args, kwargs)), saved_generators()

    def call(leaves: Tensors) -> Any:
        assert seed
        seed()  # the same dropout in every call
        args, kwargs = build(leaves[name] for name in given)
        if module:
            return torch.func.functional_call(
                module, {n: leaves[printable(n)] for n in held}, args, kwargs
            )
        return (fn.apply if is_function else fn)(*args, **kwargs)

    kinds = {printable(name): isinstance(t, torch.nn.Parameter) for name, t in held.items()}
    return call, given | dict(zip(kinds, held.values(), strict=True)), kinds


def _values(name: str, tensor: Any) -> Array:
    require_precision(name, tensor.dtype)
    tensor = tensor.detach()
    if tensor.layout != _torch().strided:
        tensor = tensor.to_sparse_coo().coalesce().values()
    return np.array(as_pairs(to_numpy(tensor)), order="C")


def _shaped_like(real: Any, like: Any) -> Any:
    """Give values the original's dtype, layout and strides, in a tensor that fn may overwrite."""
    torch = _torch()
    values = (torch.view_as_complex(real) if like.is_complex() else real).to(like.device)
    if like.layout != torch.strided:
        indices = like.detach().to_sparse_coo().coalesce().indices()
        sparse = torch.sparse_coo_tensor(
            indices, values, like.shape, check_invariants=False
        ).coalesce()
        return sparse if like.is_sparse else sparse.to_sparse(layout=like.layout)
    reach = 1
    for stride, size in sorted(zip(like.stride(), like.shape, strict=True)):
        if size > 1 and stride < reach:  # expanded or overlapping: it has no room for every value
            return values.clone()
        reach += stride * (size - 1)
    stored = like.untyped_storage().nbytes() // like.element_size()
    if like.is_contiguous() and stored == like.numel():
        return values.clone()
    if stored > 16 * like.numel() + 1024:  # a small part of something large: only its strides count
        return values.new_empty_strided(like.shape, like.stride()).copy_(values)
    storage = like.detach().as_strided((stored,), (1,), 0).clone()
    return storage.as_strided(like.shape, like.stride(), like.storage_offset()).copy_(values)


def _runner(call: Callable[[Tensors], Any], leaves: Tensors) -> Run:
    def run(varying: Tensors) -> list[Any]:
        # Clones let fn work in place, and keep a module's buffers as they are.
        fixed = {
            n: v.detach().clone() if owns(v) else v for n, v in leaves.items() if n not in varying
        }
        result = call(fixed | {n: _shaped_like(real, leaves[n]) for n, real in varying.items()})
        outputs = [
            o for o in tree.leaves(result, "").values() if _is_inexact(o) and o.requires_grad
        ]
        if not outputs:
            raise InputError("fn returned no tensor that has a gradient: is its result detached?")
        return [_real(output) for output in outputs]

    return run


def _tensors(arrays: Arrays) -> Tensors:
    return {
        name: _torch().from_numpy(np.array(a, order="C")).requires_grad_()
        for name, a in arrays.items()
    }


def _pull(
    outputs: list[Any], tensors: Tensors, upstream: Sequence[Any], **options: bool
) -> list[Any]:
    torch = _torch()
    pairs = [
        (o, torch.as_tensor(u).to(o))
        for o, u in zip(outputs, upstream, strict=True)
        if o.requires_grad
    ]
    if not pairs:
        return [None] * len(tensors)
    ends, vectors = zip(*pairs, strict=True)
    return list(
        torch.autograd.grad(ends, list(tensors.values()), vectors, allow_unused=True, **options)
    )


def _receives(
    call: Callable[[Tensors], Any], leaves: Tensors, names: list[str], budget: Budget
) -> bool:
    """Does the last of these tensors get a gradient? Some operators refuse to give one."""
    tensors = _tensors({name: _values(name, leaves[name]) for name in names})
    budget.calls += 2
    try:
        outputs = _runner(call, leaves)(tensors)
        return _pull(outputs, tensors, [_torch().ones_like(o) for o in outputs])[-1] is not None
    except RuntimeError, InputError:
        if sum(map(_is_inexact, leaves.values())) == 1:
            raise
        call({n: v.detach().clone() if owns(v) else v for n, v in leaves.items()})
        return False


def _derivatives(run: Run, point: Arrays) -> Derivatives:
    torch = _torch()
    tensors: Tensors = {}
    outputs: list[Any] = []

    def forward(arrays: Arrays) -> list[Array]:
        nonlocal tensors, outputs
        with torch.enable_grad():
            outputs = run(tensors := _tensors(arrays))
        return [to_numpy(output) for output in outputs]

    def backward(arrays: Arrays, upstream: Sequence[Array]) -> Arrays:
        found = zip(arrays.items(), _pull(outputs, tensors, upstream), strict=True)
        return {name: np.zeros_like(a) if g is None else to_numpy(g) for (name, a), g in found}

    def second() -> Derivatives:
        upstream = named_upstream(forward(point))

        def pull(given: Tensors) -> list[Any]:
            own = {name: given[name] for name in point}
            found = _pull(run(own), own, [given[name] for name in upstream], create_graph=True)
            return [
                torch.zeros_like(t) if g is None else g.to_dense()
                for t, g in zip(own.values(), found, strict=True)
            ]

        return _derivatives(pull, {**point, **upstream})

    return Derivatives(point, forward, backward, second)


def _nodes(outputs: list[Any]) -> Iterator[Any]:
    stack, seen = [output.grad_fn for output in outputs], set()
    while stack:
        if (node := stack.pop()) is not None and node not in seen:
            seen.add(node)
            stack += [earlier for earlier, _ in node.next_functions]
            yield node


def _inspect(rules: Derivatives, run: Run, budget: Budget) -> None:
    """Look through the graph for what else the user defined or holds."""
    torch = _torch()
    budget.calls += 1
    outputs = run(tensors := _tensors(rules.point))
    nodes, ours = list(_nodes(outputs)), set(map(id, tensors.values()))
    if held := [n.variable for n in nodes if hasattr(n, "variable") and id(n.variable) not in ours]:
        shapes = listed([str(tuple(tensor.shape)) for tensor in held[:6]])
        rules.notes.append(
            f"Not checked: the gradients of {len(held)} tensors that fn holds, of shape {shapes}. "
            "Pass the module itself, or make them arguments."
        )
    custom = {node._forward_cls for node in nodes if hasattr(node, "_forward_cls")}
    if not custom:
        return

    upstream = [signed(np.random.default_rng(0), tuple(output.shape)) for output in outputs]
    passes: list[Array] = []
    with suppress(RuntimeError):  # the second may notice a saved tensor's new version
        for _ in range(2):
            budget.calls += 1
            found = _pull(outputs, tensors, upstream, retain_graph=True)
            passes.append(
                np.concatenate([[], *(to_numpy(g).ravel() for g in found if g is not None)])
            )
    if len(passes) == 1 or (
        passes and not np.allclose(passes[0], passes[1], atol=0, rtol=1e-3, equal_nan=True)
    ):
        rules.notes.append(
            "A second backward pass on the same graph does not repeat the first: does backward "
            "overwrite what it saved? That spoils whatever else uses the tensor."
        )

    def tangent(arrays: Arrays, tangents: Arrays) -> list[Array]:
        forward_ad = torch.autograd.forward_ad
        with forward_ad.dual_level(), torch.enable_grad():
            given = _tensors(arrays)
            given |= {
                n: forward_ad.make_dual(given[n], torch.tensor(t)) for n, t in tangents.items()
            }
            duals = [forward_ad.unpack_dual(output) for output in run(given)]
            return [
                0 * to_numpy(value) if change is None else to_numpy(change)
                for value, change in duals
            ]

    if any(function.jvp is not torch.autograd.Function.jvp for function in custom):
        try:
            tangent(rules.point, {name: np.ones_like(array) for name, array in rules.point.items()})
            rules.tangent = tangent
        except NotImplementedError:
            rules.notes.append("Not checked: the forward-mode rule, which another operator lacks.")
