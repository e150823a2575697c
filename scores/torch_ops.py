"""Score a gradient checker on PyTorch's own operator tests, the OpInfo database.

Each sample is checked as it is, with one input's gradient 2% too large ("scaled"), and with one
entry of that gradient zeroed ("dropped"). Needs torch and expecttest.
"""

import argparse
import itertools
import json
import signal
import time
import warnings
import zlib
from collections import Counter, defaultdict
from itertools import islice

import numpy as np
import torch
from torch.autograd.gradcheck import GradcheckError
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import twinprop

EXPECTED = {"as-is": "right", "scaled": "wrong", "dropped": "wrong"}
SEARCHED = 40  # samples of an op to choose from
SMALL = 128  # the most entries in a sample's inputs, and in its outputs
LARGEST = 1024  # for the one sample of an op that has no small ones
# torch's own gradcheck rejects samples of these, though torch does not mark them so.
KNOWN = ("as_strided_scatter", "nn.functional.max_unpool", "normal")
SECONDS = 30  # for one check; a CPU timer would coarsen process_time to the kernel tick


class Timeout(BaseException):
    """Not an Exception, so that no checker swallows it."""


class Fault(torch.autograd.Function):
    """The identity, with a gradient that is multiplied by `factors`."""

    @staticmethod
    def forward(ctx, x, factors):
        ctx.factors = factors
        return x.view_as(x)

    @staticmethod
    def backward(ctx, upstream):
        return upstream.to_dense() * ctx.factors, None


def is_tested(op, dtype):
    """Does the op have a gradient in `dtype`, and does torch expect its test_fn_grad to pass?"""
    marks = op.get_decorators("TestBwdGradients", "test_fn_grad", "cpu", torch.float64, {})
    names = [getattr(mark, "__qualname__", "") for mark in marks]
    excused = any(name.startswith(("skip.", "expectedFailure", "onlyCUDA")) for name in names)
    excused |= op.name.rstrip("123d") in KNOWN
    return not excused and {dtype, torch.float64} <= set(op.supported_backward_dtypes("cpu"))


def varying(tree):
    return [x for x in tree_leaves(tree) if torch.is_tensor(x) and x.requires_grad]


def as_function(op, sample):
    """Return the op as a function of the sample's differentiable tensors, and those tensors."""
    leaves, form = tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [n for n, leaf in enumerate(leaves) if torch.is_tensor(leaf) and leaf.requires_grad]

    def fn(*tensors):
        given = list(leaves)
        for n, tensor in zip(places, tensors, strict=True):
            given[n] = tensor
        first, args, kwargs = tree_unflatten(given, form)
        result = op.gradcheck_wrapper(op.get_op(), first, *args, **kwargs)
        return sample.output_process_fn_grad(result)

    return fn, [leaves[n] for n in places]


def small_samples(op, dtype, count):
    """Return (number, fn, tensors) for `count` small samples, evenly spread over the op's."""
    small, larger = [], []
    for n, sample in enumerate(islice(op.sample_inputs("cpu", dtype, True), SEARCHED)):
        fn, tensors = as_function(op, sample)
        if not 0 < (inputs := sum(x.numel() for x in tensors)) <= LARGEST:
            continue
        if 0 < (outputs := sum(y.numel() for y in varying(fn(*tensors)))) <= LARGEST:
            (small if max(inputs, outputs) <= SMALL else larger).append((n, fn, tensors))
    found = small or larger[:1]
    count = min(count, len(found))
    return [found[(2 * k + 1) * len(found) // (2 * count)] for k in range(count)]


def variants(fn, tensors):
    """Yield fn, then its faulty versions if some input has a gradient above rounding."""
    yield "as-is", fn
    outputs, generator = varying(fn(*tensors)), torch.Generator().manual_seed(0)
    upstream = [torch.randn(y.shape, dtype=y.dtype, generator=generator) for y in outputs]
    for n, g in enumerate(torch.autograd.grad(outputs, tensors, upstream, allow_unused=True)):
        if g is None or tensors[n].layout != torch.strided or not g.to_dense().isfinite().all():
            continue
        sizes, order = g.to_dense().abs().flatten().sort(stable=True)
        if not len(live := order[sizes > 100 * torch.finfo(g.dtype).eps]):
            continue
        mask = torch.ones(g.shape, dtype=g.dtype)
        mask.view(-1)[live[len(live) // 2]] = 0
        for name, factors in ("scaled", 1.02), ("dropped", mask):
            yield name, lambda *x, n=n, f=factors: fn(*x[:n], Fault.apply(x[n], f), *x[n + 1 :])
        return


def ask(checker, fn, tensors):
    """Return the checker's verdict and its cause."""
    if checker == "twinprop":
        report = twinprop.check_autodiff(fn, *tensors)
        causes = {a.cause for a in report.arrays.values() if a.verdict == report.verdict}
        return report.verdict, "+".join(sorted(causes - {None}))
    try:
        torch.autograd.gradcheck(fn, tensors, fast_mode=checker == "torch-fast")
    except GradcheckError as error:
        return "wrong" if "mismatch" in str(error) else "refused", str(error).splitlines()[0]
    return "right", ""


def measure(checker, fn, tensors):
    """Run one check under a time limit, and count its cost."""
    calls, start = itertools.count(), time.process_time()  # A check would put a number back.

    def counted(*args):
        next(calls)
        return fn(*args)

    torch.manual_seed(0)
    signal.setitimer(signal.ITIMER_REAL, SECONDS)
    try:
        verdict, cause = ask(checker, counted, tensors)
    except Timeout:
        verdict, cause = "timeout", ""
    except Exception as error:
        verdict = "refused" if isinstance(error, twinprop.InputError) else "raised"
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return {
        "verdict": verdict,
        "cause": cause,
        "calls": next(calls),
        "ms": 1e3 * (time.process_time() - start),
    }


def expire(*_):
    raise Timeout


def summary(rows):
    counts = defaultdict(Counter)
    for row in rows:
        counts[row["variant"]][row["verdict"]] += 1
    plain = [row for row in rows if row["variant"] == "as-is"]
    parts = [f"{len({row['op'] for row in rows})} ops, {len(plain)} samples"]
    for variant, count in counts.items():
        parts.append(f"{variant} " + ", ".join(f"{count[v]} {v}" for v in sorted(count)))
    for cost in ("calls", "ms") if plain else ():
        median, high = np.percentile([row[cost] for row in plain], [50, 90])
        parts.append(f"{cost} median {median:.1f}, p90 {high:.1f}")
    return "; ".join(parts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--dtype", choices=["float64", "float32"], default="float64")
    add("--half", choices=["even", "odd", "all"], default="all", help="by CRC-32 of an op's name")
    add("--checker", choices=["twinprop", "torch", "torch-fast"], default="twinprop")
    add("--samples", type=int, default=3, help="the most for one op")
    add("--ops", nargs="+", help="only these, by name")
    add("--json", type=argparse.FileType("w", 1), help="write a line for every check here")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    signal.signal(signal.SIGALRM, expire)

    dtype, rows = getattr(torch, options.dtype), []
    for op in op_db:
        name = op.full_name
        half = ("even", "odd")[zlib.crc32(name.encode()) % 2]
        wanted = options.half in (half, "all") and name in (options.ops or [name])
        if not wanted or not is_tested(op, dtype):
            continue
        torch.manual_seed(0)
        for n, fn, tensors in small_samples(op, dtype, options.samples):
            for variant, function in variants(fn, tensors):
                row = {"op": name, "half": half, "sample": n, "variant": variant}
                rows.append(row := row | measure(options.checker, function, tensors))
                if row["verdict"] != EXPECTED[variant]:
                    print(f"{name} #{n} {variant}: {row['verdict']} {row['cause'][:90]}".strip())
                if options.json:
                    print(json.dumps(row), file=options.json)
    print(f"{options.checker} {options.dtype} {options.half}: {summary(rows)}")


if __name__ == "__main__":
    main()
