"""Gradient checkers at their default settings, on the labelled cases and on 784-16-16-1.

python -m benchmarks.checkers NAME STRIDE prints JSON, from every STRIDE-th case.
"""

import functools
import json
import sys
import timeit
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from tests.corpus import classic, families
from tests.corpus.case import Case
from twinprop import check_gradient

Check = Callable[[], bool | None]  # True accepts the gradient, and None is inconclusive


def ours(case: Case) -> Check:
    answers = {"right": True, "wrong": False, "inconclusive": None}
    return lambda: answers[check_gradient(case.loss, case.grad, case.params).verdict]


def with_torch(case: Case, fast: bool) -> Check:
    import torch

    names, dtype = list(case.params), np.result_type(*case.params.values())

    def params(tensors: Any) -> dict[str, Any]:
        return {name: tensor.detach().numpy() for name, tensor in zip(names, tensors, strict=True)}

    class Loss(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *tensors: Any) -> Any:
            ctx.save_for_backward(*tensors)
            return torch.from_numpy(np.array(case.loss(params(tensors)), dtype))

        @staticmethod
        def backward(ctx: Any, upstream: Any) -> Any:
            g = case.grad(params(ctx.saved_tensors))
            return tuple(upstream * torch.tensor(np.array(g[name])) for name in names)

    inputs = [torch.from_numpy(array).requires_grad_() for array in case.params.values()]
    return lambda: torch.autograd.gradcheck(Loss.apply, inputs, fast_mode=fast)


def with_jax(case: Case) -> Check:
    import jax
    from jax.test_util import check_grads

    jax.config.update("jax_enable_x64", True)
    dtype = np.result_type(*case.params.values())

    @jax.custom_vjp
    def loss(p: Any) -> Any:
        return jax.numpy.asarray(case.loss(jax.tree.map(np.array, p)), dtype)

    def backward(p: Any, upstream: Any) -> Any:
        g = case.grad(jax.tree.map(np.array, p))
        return ({name: upstream * jax.numpy.array(g[name]) for name in p},)

    loss.defvjp(lambda p: (loss(p), p), backward)
    return lambda: check_grads(loss, (case.params,), order=1, modes=["rev"]) is None


def with_scipy(case: Case) -> Check:
    """check_grad gives a distance and no verdict, so it is cut at 1e-4 of the gradient's norm."""
    from scipy.optimize import check_grad

    cuts = np.cumsum([array.size for array in case.params.values()])[:-1]

    def flat(arrays: Any) -> Any:
        return np.concatenate([np.ravel(arrays[name]) for name in case.params])

    def loss(x: Any) -> float:
        parts = zip(case.params.items(), np.split(x, cuts), strict=True)
        return case.loss({n: b.reshape(a.shape).astype(a.dtype, copy=False) for (n, a), b in parts})

    def check() -> bool:
        claimed = flat(case.grad(case.params))
        distance = check_grad(loss, lambda _: claimed, flat(case.params))
        return bool(distance <= 1e-4 * np.linalg.norm(claimed))

    return check


def in_torch(case: Case) -> Check:
    """784-16-16-1 as torch's own users write it, with autograd for its gradient."""
    import torch

    x = torch.rand(1, 784, dtype=torch.float64)

    def loss(*tensors: Any) -> Any:
        a = x
        for w, theta in zip(tensors[::2], tensors[1::2], strict=True):
            a = torch.sigmoid(a @ w - theta)
        return (a**2).sum() / 2

    inputs = [torch.from_numpy(array).requires_grad_() for array in case.params.values()]
    return lambda: torch.autograd.gradcheck(loss, inputs, fast_mode=True)


CHECKERS = {
    "twinprop": ours,
    "torch gradcheck": functools.partial(with_torch, fast=False),
    "torch gradcheck, fast mode": functools.partial(with_torch, fast=True),
    "JAX check_grads": with_jax,
    "SciPy check_grad": with_scipy,
}


def best_time(check: Check) -> float:
    assert check()
    timer = timeit.Timer(check)
    return min(timer.repeat(number=1, repeat=2 if timer.timeit(1) > 0.2 else 100))


def main(name: str, stride: str) -> None:
    warnings.simplefilter("ignore")  # steps past a domain's edge, and torch's notice on float32
    prepare, outcomes = CHECKERS[name], []
    for case in (classic.cases() + families.cases())[:: int(stride)]:
        check = prepare(case)
        try:
            accepted = check()
        except AssertionError, RuntimeError, ValueError:  # how the peers say no
            accepted = False
        outcomes.append({"name": case.name, "fault": bool(case.wrong), "accepted": accepted})

    first = classic.cases()[0]
    forms = [prepare, in_torch] if "fast" in name else [prepare]  # it is credited with the better
    seconds = min(best_time(form(first)) for form in forms)
    print(json.dumps({"seconds": seconds, "outcomes": outcomes}))


if __name__ == "__main__":
    main(*sys.argv[1:])
