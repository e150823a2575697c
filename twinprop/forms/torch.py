"""The derivatives that PyTorch gives for a function or module."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
lazy import torch

from ..errors import InputError
from ..numerics import Array, Arrays, differ, signed, typical_size
from ..objects import tree
from ..objects.signatures import Function
from ..objects.torch import is_loaded, owns, to_numpy
from ..text import listed
from ..thresholds import APPROXIMATE
from .derivatives import Derivatives, named_upstream, require_some
from .guard import Guard
from .torch_call import Tensors, TorchCall, as_real, module_of

type Run = Callable[[Tensors], list[torch.Tensor]]  # from real tensors to real tensors


def takes(fn: Function, args: Sequence[object], kwargs: Mapping[str, object]) -> bool:
    if not is_loaded():
        return False
    return module_of(fn) is not None or any(map(owns, tree.leaves((args, kwargs), "").values()))


def differentiate(
    fn: Function, args: Sequence[object], kwargs: Mapping[str, object], guard: Guard
) -> Derivatives:
    """Find what to check in `fn(*args, **kwargs)`: its arguments, and the tensors that it holds."""
    with torch.enable_grad():
        call = TorchCall(fn, args, kwargs, guard)
        values = {name: call.values(name) for name in call.floats}
        inputs = [name for name in call.floats if name in call.arguments]
        marked = [name for name in inputs if call.floats[name].requires_grad]
        held = [name for name in call.held if call.held[name].requires_grad]
        # If no input is marked, only a backward pass that returns None marks a constant.
        wanted = marked or [name for name in inputs if _receives(call, values, name)]
        if held and not call.module:
            start = {name: values[name] for name in (*wanted, *held)}
            held = [name for name in held if _moves_output(call, start, name)]
        require_some(wanted + held)
        rules = _derivatives(call, call, {name: values[name] for name in wanted + held})
        _inspect(rules, call)
    frozen = [name for name in call.held if call.module and name not in held]
    if left_out := [name for name in (*inputs, *frozen) if name not in wanted]:
        rules.notes.append(f"Not checked, having no gradient: {listed(left_out)}.")
    return rules


def _pull(
    call: TorchCall,
    outputs: list[torch.Tensor],
    tensors: Tensors,
    upstream: Sequence[Array | torch.Tensor],
    create_graph: bool = False,
    retain_graph: bool | None = None,
) -> list[torch.Tensor | None]:
    pairs = [
        (o, torch.as_tensor(u).to(o))
        for o, u in zip(outputs, upstream, strict=True)
        if o.requires_grad
    ]
    if not pairs:
        return [None] * len(tensors)
    ends, vectors = zip(*pairs, strict=True)
    try:
        found = call.guard.counted(torch.autograd.grad)(
            ends, list(tensors.values()), vectors, retain_graph, create_graph, allow_unused=True
        )
    except RuntimeError as error:
        if "use_reentrant" in str(error):
            raise InputError(
                "a reentrant checkpoint cannot be checked: set use_reentrant=False"
            ) from None
        raise
    return [None if gradient is None else as_real(gradient) for gradient in found]


def _receives(call: TorchCall, values: Arrays, name: str) -> bool:
    """Does this input get a gradient? Some operators refuse to give one."""
    try:
        outputs = call(tensors := call.variables({name: values[name]}))
        return _pull(call, outputs, tensors, [torch.ones_like(o) for o in outputs])[0] is not None
    except RuntimeError, InputError:
        if len(values) == 1:
            raise
        with suppress(InputError):  # An error that has nothing to do with gradients is the user's.
            call(call.variables({}))
        return False


def _moves_output(call: TorchCall, point: Arrays, name: str) -> bool:
    """A function may refer to tensors that it does not use."""
    array = point[name]
    nudge = typical_size(array) / 100 * signed(np.random.default_rng(0), array.shape)
    nudged = [
        to_numpy(o).copy()
        for o in call(call.variables({**point, name: np.asarray(array + nudge, array.dtype)}))
    ]
    return any(map(differ, nudged, map(to_numpy, call(call.variables(point))), strict=True))


def _derivatives(call: TorchCall, run: Run, point: Arrays) -> Derivatives:
    tensors: Tensors = {}
    outputs: list[torch.Tensor] = []

    def forward(arrays: Arrays) -> list[Array]:
        nonlocal tensors, outputs
        with torch.enable_grad():
            outputs = run(tensors := call.variables(arrays))
        return [to_numpy(output) for output in outputs]

    def backward(arrays: Arrays, upstream: Sequence[Array]) -> Arrays:
        found = zip(arrays.items(), _pull(call, outputs, tensors, upstream), strict=True)
        return {name: np.zeros_like(a) if g is None else to_numpy(g) for (name, a), g in found}

    def second() -> Derivatives:
        upstream = named_upstream(forward(point))

        def pull(given: Tensors) -> list[torch.Tensor]:
            own = {name: given[name] for name in point}
            found = _pull(
                call, run(own), own, [given[name] for name in upstream], create_graph=True
            )
            pairs = zip(own.values(), found, strict=True)
            return [torch.zeros_like(as_real(t)) if g is None else g for t, g in pairs]

        return _derivatives(call, pull, {**point, **upstream})

    return Derivatives(point, forward, backward, second)


def _custom_functions(outputs: list[torch.Tensor]) -> Iterator[type[torch.autograd.Function]]:
    """Yield the class of each step in the graph that has a hand-written backward pass."""
    stack, seen = [output.grad_fn for output in outputs], set()
    while stack:
        if (node := stack.pop()) is not None and node not in seen:
            seen.add(node)
            stack += [earlier for earlier, _ in node.next_functions]
            if function := getattr(node, "_forward_cls", None):
                yield function


def _inspect(rules: Derivatives, call: TorchCall) -> None:
    """Look through the graph for what else the user defined."""
    outputs = call(tensors := call.variables(rules.point))
    if not (custom := set(_custom_functions(outputs))):
        return
    upstream = [signed(np.random.default_rng(0), tuple(output.shape)) for output in outputs]
    passes: list[Array] = []
    with suppress(RuntimeError):  # The second pass may notice a saved tensor's new version.
        for _ in range(2):
            found = _pull(call, outputs, tensors, upstream, retain_graph=True)
            passes.append(
                np.concatenate([[], *(to_numpy(g).ravel() for g in found if g is not None)])
            )
    if len(passes) == 1 or (passes and differ(passes[0], passes[1], APPROXIMATE)):
        rules.notes.append(
            "A second backward pass on the same graph does not repeat the first: does backward "
            "overwrite what it saved? That spoils whatever else uses the tensor."
        )

    def tangent(arrays: Arrays, tangents: Arrays) -> list[Array]:
        forward_ad = torch.autograd.forward_ad
        with forward_ad.dual_level(), torch.enable_grad():
            given = call.variables(arrays)
            given |= {
                n: forward_ad.make_dual(given[n], torch.tensor(t)) for n, t in tangents.items()
            }
            duals = [forward_ad.unpack_dual(output) for output in call(given)]
            return [
                0 * to_numpy(value) if change is None else to_numpy(change)
                for value, change in duals
            ]

    if any(function.jvp is not torch.autograd.Function.jvp for function in custom):
        rules.without_tangent = () if call.module else call.held
        try:
            tangent(
                rules.point,
                {
                    n: np.ones_like(a)
                    for n, a in rules.point.items()
                    if n not in rules.without_tangent
                },
            )
            rules.tangent = tangent
        except NotImplementedError:
            rules.notes.append("Not checked: the forward-mode rule, which another operator lacks.")
