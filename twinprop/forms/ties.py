"""Entries that are meant to move together: a symmetric matrix's, or those that share memory."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..checker.budget import OutOfTime
from ..checker.evaluator import Evaluator
from ..checker.problem import Problem
from ..numerics import Array, Arrays, differ, rms, signed
from ..text import listed
from .guard import Guard
from .readings import Reading

type Projection = Callable[[Arrays], Arrays]


def read(problem: Problem, guard: Guard) -> Reading:
    """Examine a problem, and if that fails, again with symmetric matrices kept symmetric."""
    reading = Reading.of(problem, guard)
    doubted = [name for name, a in reading.report.arrays.items() if a.verdict != "right"]
    if square := [name for name in doubted if _is_symmetric(problem.point[name])]:
        with suppress(OutOfTime):
            return _read_as_symmetric(reading, square, guard)
    return reading


def _read_as_symmetric(plain: Reading, square: list[str], guard: Guard) -> Reading:
    evaluator = Evaluator(plain.problem)
    loss, claimed = evaluator.evaluate()
    by_triangle = [name for name in square if _reads_one_triangle(evaluator, name, loss)]
    # Otherwise only a symmetric claim says that it is meant so: a transposed one must not pass.
    names = [name for name in square if name in by_triangle or _is_symmetric(claimed[name])]
    if not names:
        return plain

    def symmetric(arrays: Arrays) -> Arrays:
        fitting = (n for n in names if arrays[n].shape == plain.problem.point[n].shape)
        return {**arrays, **{n: (arrays[n] + arrays[n].mT) / 2 for n in fitting}}

    reading = Reading.of(_projected(plain.problem, symmetric, symmetric), guard)
    if by_triangle or all(reading.report.arrays[name].verdict == "right" for name in names):
        return reading.noting(
            f"Moved as a symmetric matrix, both triangles together: {listed(names)}."
        )
    return plain


def _is_symmetric(a: Array) -> bool:
    is_square = a.ndim >= 2 and a.shape[-1] == a.shape[-2] > 1
    return is_square and bool(np.isfinite(a).all() and a.any()) and not differ(a, a.mT)


def _reads_one_triangle(evaluator: Evaluator, name: str, loss: float) -> bool:
    a, span = evaluator.problem.point[name], evaluator.spans[name]
    nudge = 1e-3 * rms(a) * signed(np.random.default_rng(0), a.shape)
    upper = evaluator.loss_near(evaluator.move(span, np.triu(nudge, 1).ravel()))
    lower = evaluator.loss_near(evaluator.move(span, np.tril(nudge, -1).ravel()))
    return (upper == loss) != (lower == loss)


def sharing_memory(problem: Problem, originals: Arrays) -> Iterator[Problem]:
    """If some arrays overlap, yield the problem with their shared entries moving together.

    The code may give each array the whole gradient of a shared entry, or only its own share.
    """
    bounds = sorted(map(np.lib.array_utils.byte_bounds, originals.values()))
    ends = itertools.accumulate((stop for _, stop in bounds), max)
    if not any(start < end for (start, _), end in zip(bounds[1:], ends, strict=False)):
        return
    addresses = [
        (a.ctypes.data + np.tensordot(np.array(a.strides, int), np.indices(a.shape), 1)).ravel()
        for a in originals.values()
    ]
    _, group, counts = np.unique(np.concatenate(addresses), return_inverse=True, return_counts=True)
    cuts = np.cumsum([a.size for a in originals.values()])[:-1]

    def shared(combine: Callable[[Array], Array]) -> Projection:
        def apply(arrays: Arrays) -> Arrays:
            if any(arrays[name].shape != a.shape for name, a in originals.items()):
                return arrays
            flat = combine(np.concatenate([arrays[name].ravel() for name in originals]))
            pairs = zip(originals.items(), np.split(flat / counts[group], cuts), strict=True)
            return {**arrays, **{n: v.reshape(a.shape).astype(a.dtype) for (n, a), v in pairs}}

        return apply

    mean = shared(lambda flat: np.bincount(group, flat)[group])
    if counts.max() > 1:
        yield _projected(problem, mean, shared(np.asarray))
        yield _projected(problem, mean, mean)


def _projected(problem: Problem, point: Projection, claim: Projection) -> Problem:
    return replace(
        problem,
        loss=lambda arrays: problem.loss(point(arrays)),
        gradient=lambda arrays: claim(problem.gradient(point(arrays))),
    )
