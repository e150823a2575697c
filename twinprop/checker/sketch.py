"""Measure what a plot shows, when it is drawn and at the point that was checked."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..differences.slope import central
from ..numerics import Vector, norm
from ..report.values import ArrayReport, Sketch, as_matrix, flat_index
from ..thresholds import MODEST, NEIGHBOUR
from .evaluator import Evaluator
from .evidence import Evidence
from .probes import Prober
from .problem import Problem

TILES = 256  # in the map of a large array


def sketch(
    problem: Problem,
    loss: float,
    claim: Vector,
    searched: Mapping[str, Evidence],
    arrays: Mapping[str, ArrayReport],
    name: str,
) -> Sketch:
    """If the loss is no longer the one that was checked, only recorded evidence is drawn."""
    array, evidence = arrays[name], searched.get(name)
    evaluator, curve = Evaluator(problem), None
    span = evaluator.spans[name]
    prober = Prober(evaluator, span, loss, claim[span], evidence.uncertainty if evidence else None)
    if math.isclose(evaluator.loss_near(0 * claim), loss, rel_tol=NEIGHBOUR * evaluator.eps):
        curve = _curve(prober, array)
        if evidence and array.verdict != "right":
            prober.remeasure_noise()
            tiles = [prober.direction(at, may_grow_step=False) for at in _tiles(array.shape)]
            evidence = replace(evidence, probes=tiles + evidence.entries)
    return Sketch(_errors(evidence, array), curve)


def _curve(prober: Prober, array: ArrayReport) -> Vector:
    """How far plain central differences are from the claim, at a range of steps."""
    at, claimed, measured, _ = array.worst[0]
    i = flat_index(at, array.shape)
    line = prober.line(np.array([i]), np.ones(1))
    steps = 0.1 * prober.scale[i] * np.geomspace(1, 100 * prober.evaluator.eps, 12)
    slopes = np.array([central(line, h) for h in steps.tolist()])
    return np.array([steps, np.abs(slopes - claimed) / (np.fmax(abs(claimed), abs(measured)) or 1)])


def _tiles(shape: tuple[int, ...]) -> list[np.ndarray]:
    rows, columns = as_matrix(shape)
    grid = np.arange(rows * columns).reshape(rows, columns)
    if grid.size <= MODEST:
        return list(grid.reshape(-1, 1))
    down = min(rows, max(math.isqrt(TILES), TILES // columns))
    bands = np.array_split(grid, down)
    return [
        t.ravel() for b in bands for t in np.array_split(b, min(columns, TILES // down), axis=1)
    ]


def _errors(evidence: Evidence | None, array: ArrayReport) -> np.ndarray:
    """The error in each entry or tile: zero where none shows, NaN where it is not known."""
    errors = np.full(math.prod(array.shape), 0 if array.verdict == "right" else np.nan, np.float32)
    if evidence and array.verdict != "right":
        failing = {id(probe) for probe in evidence.failing()}
        judged = array.verdict == "wrong" or bool(evidence.flawed)
        for probe in sorted(evidence.probes, key=lambda probe: -len(probe.at)):
            if len(probe.at) <= max(evidence.size / 4, 1):
                error = probe.gap / norm(probe.weights) if id(probe) in failing else 0.0
                errors[probe.at] = error if judged and not probe.slope.flaw else np.nan
        if array.verdict == "wrong":
            errors[list(evidence.nonfinite)] = np.nan_to_num(errors).max() or 1
    return errors.reshape(as_matrix(array.shape))
