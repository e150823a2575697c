"""A torch function or module, as a function of real tensors that we can move."""

import copy
from collections.abc import Mapping, Sequence
from typing import TypeGuard

import numpy as np
lazy import torch

from ..errors import InputError, printable
from ..numerics import Array, Arrays
from ..objects import tree
from ..objects.signatures import Function, argument_names
from ..objects.snapshot import Snapshot, is_generator
from ..objects.torch import half_eps, is_dense, owns, to_numpy
from ..objects.walk import walk
from .derivatives import as_pairs, require_precision
from .guard import Guard

type Tensors = dict[str, torch.Tensor]


def module_of(fn: object) -> torch.nn.Module | None:
    owner = getattr(fn, "__self__", fn) if getattr(fn, "__name__", "") == "forward" else fn
    return owner if isinstance(owner, torch.nn.Module) else None


def is_inexact(value: object) -> TypeGuard[torch.Tensor]:
    return owns(value) and (value.is_floating_point() or value.is_complex())


def as_real(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.to_dense()
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


class TorchCall:
    """An argument is replaced by a fresh tensor in each call. A tensor that the function holds,
    such as a parameter, is moved in place, so that its hooks and checkpoints work as in training.
    """

    def __init__(
        self, fn: Function, args: Sequence[object], kwargs: Mapping[str, object], guard: Guard
    ) -> None:
        self.guard, self.module = guard, module_of(fn)
        is_function = isinstance(fn, type) and issubclass(fn, torch.autograd.Function)
        owner = fn if is_function else self.module or getattr(fn, "__self__", None)
        names = argument_names(getattr(owner, "forward", fn), len(args))
        if self.module and any(
            map(torch.nn.parameter.is_lazy, self.module.state_dict(keep_vars=True).values())
        ):
            self.module = copy.deepcopy(self.module)  # Its first call cannot be undone.
            self.module(*args, **kwargs)
        self._function = self.module or (getattr(fn, "apply") if is_function else fn)  # noqa: B009

        self.held = self._held_tensors(fn)
        names = [f"{name} (input)" if name in self.held else name for name in names]
        self.arguments = tree.leaves(dict(zip(names, args, strict=True)) | dict(kwargs), "args")
        self.held = {f"{n} (held)" if n in self.arguments else n: t for n, t in self.held.items()}
        self._build = tree.builder((tuple(args), dict(kwargs)))
        self.floats = {n: t for n, t in (self.arguments | self.held).items() if is_inexact(t)}
        self._dtypes = {name: tensor.dtype for name, tensor in self.floats.items()}
        for tensor in self.floats.values():
            guard.precision.notice(tensor)

        # Each call starts with the same running statistics, and draws the same dropout.
        self._modules = [o for o in (self.module, *guard.reached) if isinstance(o, torch.nn.Module)]
        stateful = [m for m in self._modules if next(m.buffers(recurse=False), None) is not None]
        self._start = Snapshot(*stateful, *filter(is_generator, guard.reached))
        self._buffers = [b for m in stateful for b in m.buffers(recurse=False) if half_eps(b)]
        self._half_buffers = [buffer.dtype for buffer in self._buffers]

    def _held_tensors(self, fn: Function) -> Tensors:
        if self.module:
            return {printable(name): tensor for name, tensor in self.module.named_parameters()}
        found: Tensors = {}
        if any(owns(node) and node.requires_grad for node in self.guard.reached):
            for path, node, *_ in walk(fn, is_leaf=owns):
                if owns(node) and node.requires_grad and is_dense(node):
                    words = [str(key) for key in path if not str(key).startswith("_")]
                    found[printable(".".join(words or map(str, path)))] = node
        return found

    def values(self, name: str) -> Array:
        require_precision(name, (tensor := self.floats[name].detach()).dtype)
        if tensor.layout != torch.strided:
            tensor = tensor.to_sparse(layout=torch.sparse_coo).coalesce().values()
        return np.array(as_pairs(to_numpy(tensor)), order="C")

    def variables(self, arrays: Arrays) -> Tensors:
        """Put the state back, and return the tensors by which to differentiate at this point."""
        self._start.restore()
        keep_half = self.guard.precision.keep_half
        for buffer, dtype in zip(self._buffers, self._half_buffers, strict=True):
            buffer.data = buffer.data.to(dtype if keep_half else torch.float32)
        found = {name: torch.from_numpy(np.array(a, order="C")) for name, a in arrays.items()}
        for name, tensor in self.held.items():
            if name in found:
                values = torch.view_as_complex(found[name]) if tensor.is_complex() else found[name]
                _set_values(tensor, self._cast(name, values))
                found[name] = tensor
            elif name in self.floats:
                tensor.data = self._cast(name, tensor.data)
        return {name: tensor.requires_grad_() for name, tensor in found.items()}

    def __call__(self, varying: Tensors) -> list[torch.Tensor]:
        """Return the real outputs that have a gradient."""
        given = []
        for name, leaf in self.arguments.items():
            if name in varying and owns(leaf):
                leaf = self._cast(name, _shaped_like(varying[name], leaf))
            elif owns(leaf):  # A clone lets the function work in place.
                leaf = self._cast(name, leaf.detach().clone())
            given.append(leaf)
        args, kwargs = self._build(iter(given))
        # In forward mode a parameter is replaced by a tensor that carries its tangent.
        duals = {n: t for n, t in varying.items() if n in self.held and t is not self.held[n]}
        if duals and self.module:
            result = self.guard.counted(torch.func.functional_call)(
                self.module, duals, args, kwargs
            )
        else:
            result = self.guard.counted(self._function)(*args, **kwargs)
        outputs = [o for o in tree.leaves(result, "").values() if is_inexact(o) and o.requires_grad]
        if not outputs:
            raise InputError("fn returned no tensor that has a gradient: is its result detached?")
        return [as_real(output) for output in outputs]

    def _cast(self, name: str, tensor: torch.Tensor) -> torch.Tensor:
        """What came in half precision is float32, except while the code is to have its own."""
        if self._dtypes.get(name) not in (torch.half, torch.bfloat16):
            return tensor
        return tensor.to(self._dtypes[name] if self.guard.precision.keep_half else torch.float32)


def _set_values(tensor: torch.Tensor, values: torch.Tensor) -> None:
    """Write into a tensor's own memory if that can hold the values, so that its views follow."""
    if tensor.dtype == values.dtype and 0 not in tensor.stride():
        tensor.data.copy_(values)
    else:
        tensor.data = values.to(tensor.device)


def _shaped_like(real: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """Give values the original's kind, layout and strides, in a tensor that fn may overwrite."""
    values = (torch.view_as_complex(real) if like.is_complex() else real).to(like.device)
    if like.layout != torch.strided:
        indices = like.detach().to_sparse(layout=torch.sparse_coo).coalesce().indices()
        sparse = torch.sparse_coo_tensor(
            indices, values, like.shape, check_invariants=False
        ).coalesce()
        return sparse if like.is_sparse else sparse.to_sparse(layout=like.layout)
    reach = 1
    for stride, size in sorted(zip(like.stride(), like.shape, strict=True)):
        if size > 1 and stride < reach:  # An expanded tensor has no room for every value.
            return values.clone()
        reach += stride * (size - 1)
    stored = like.untyped_storage().nbytes() // like.element_size()
    if like.is_contiguous() and stored == like.numel():
        return values.clone()
    if (
        stored > 16 * like.numel() + 1024
    ):  # Of a small part of something large, only the strides count.
        return values.new_empty_strided(like.shape, like.stride()).copy_(values)
    storage = like.detach().as_strided((stored,), (1,), 0).to(values.dtype, copy=True)
    return storage.as_strided(like.shape, like.stride(), like.storage_offset()).copy_(values)
