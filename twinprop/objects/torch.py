"""PyTorch's tensors and generators. Whoever holds one has imported torch, so we never load it."""

import functools
import sys
from collections.abc import Callable
from typing import TypeGuard

lazy import torch

from ..numerics import Array


def is_loaded() -> bool:
    return "torch" in sys.modules


def owns(value: object) -> TypeGuard[torch.Tensor]:
    return is_loaded() and isinstance(value, torch.Tensor)


def is_generator(value: object) -> TypeGuard[torch.Generator]:
    return is_loaded() and isinstance(value, torch.Generator)


def is_dense(tensor: torch.Tensor) -> bool:
    """Does it hold its numbers in the usual way, and not sparsely or only in name?"""
    has_numbers = not torch.nn.parameter.is_lazy(tensor) and not tensor.is_meta
    return has_numbers and tensor.layout == torch.strided


def to_numpy(tensor: torch.Tensor) -> Array:
    """Half precision is widened to float32, since NumPy has no bfloat16."""
    tensor = tensor.detach().to_dense()
    return (tensor.float() if half_eps(tensor) else tensor).numpy(force=True)


def half_eps(tensor: torch.Tensor) -> float:
    return torch.finfo(tensor.dtype).eps if tensor.dtype in (torch.half, torch.bfloat16) else 0.0


def from_numpy(array: Array, like: torch.Tensor, as_half: bool) -> torch.Tensor:
    dtype = like.dtype if as_half else None
    return torch.as_tensor(array, dtype=dtype, device=like.device).requires_grad_(
        like.requires_grad
    )


def widen(tensor: torch.Tensor) -> None:
    """Give a tensor float64 numbers in place. Its gradient must have the same type."""
    for part in (tensor, tensor.grad) if tensor.is_leaf else (tensor,):
        if part is not None:
            part.data = part.data.double()


def attributes(tensor: torch.Tensor) -> tuple[str, ...]:
    """Name what a backward pass, or the user's preparation for one, may set on a tensor."""
    return ("grad", "requires_grad") if tensor.is_leaf else ()


def global_generators() -> list[object]:
    return [torch.default_generator] if is_loaded() else []


def saved(value: object) -> Callable[[], object] | None:
    """Return a function that restores a tensor's values, or a generator's state."""
    if is_generator(value):
        return functools.partial(value.set_state, value.get_state())
    if not owns(value) or torch.nn.parameter.is_lazy(value) or value.is_meta:
        return None
    data, values = value.data, value.detach().clone()

    def restore() -> None:
        if value.layout != torch.strided:
            if not _stored(value).equal(_stored(values)):
                value.detach().copy_(values)
            return
        if not data.equal(values):
            data.copy_(values)
        # A step such as p.data = p.data - g replaces the tensor's memory.
        if value.dtype != data.dtype or not value.is_set_to(data):
            value.data = data

    return restore


def _stored(sparse: torch.Tensor) -> torch.Tensor:
    """Return the entries that a sparse tensor holds."""
    return (sparse.detach().coalesce() if sparse.is_sparse else sparse.detach()).values()
