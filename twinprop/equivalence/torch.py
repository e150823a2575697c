"""What comparing and timing need to know of PyTorch."""

import copy
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
lazy import torch

from ..numerics import signed
from ..objects import tree
from ..objects.torch import owns

__all__ = ["copies", "gradients", "has_graph", "is_on_device", "owns", "synchronize"]


def has_graph(value: object) -> bool:
    return any(owns(leaf) and leaf.requires_grad for leaf in tree.leaves(value, "it").values())


def copies(values: Iterable[object]) -> dict[int, object]:
    """Copy the tensors that have a history, which deepcopy refuses, and return its memo."""
    inner = [value for value in values if owns(value) and not value.is_leaf]
    return {id(t): copy.deepcopy(t.detach()).requires_grad_() for t in inner}


def gradients(outputs: Sequence[object], inputs: Mapping[str, object]) -> dict[str, object]:
    """Pull random weights back to each input that requires it. They depend only on the sizes."""
    wanted = {name: t for name, t in inputs.items() if owns(t) and t.requires_grad}
    ends, upstreams = [], []
    for n, output in enumerate(outputs):
        if has_graph(output):
            rows = map(torch.as_tensor, tree.leaves(output, "it").values())
            end = torch.cat([row.to_dense().reshape(-1) for row in rows])
            ends.append(torch.view_as_real(end.resolve_conj()) if end.is_complex() else end)
            weights = signed(np.random.default_rng(n), tuple(ends[-1].shape))
            # Even bfloat16 holds these exactly, so both twins get the same weights.
            upstreams.append(torch.as_tensor(np.round(128 * weights) / 128).to(ends[-1]))
    if not ends:
        return {name: torch.zeros_like(t) for name, t in wanted.items()}
    found = torch.autograd.grad(
        ends, list(wanted.values()), upstreams, retain_graph=True, materialize_grads=True
    )
    return dict(zip(wanted, found, strict=True))


def is_on_device(value: object) -> bool:
    return owns(value) and not value.is_cpu


def synchronize() -> None:
    torch.accelerator.synchronize()
