"""check_gradient: the order in which a gradient is examined."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from .claim import measure_claims, measure_precision, rms
from .diagnose import diagnose
from .evidence import Evidence
from .hints import layer_hint
from .noise import EPS, EPS32, Noise, measure_noise
from .probes import Prober, signed
from .problem import Arrays, Problem
from .report import ArrayReport, Finding, Report
from .screen import STATEFUL, is_steady, screen_gradient, screen_loss, unread
from .verdict import judge

P = TypeVar("P")


def check_gradient(
    loss: Callable[[P], Any], grad: Callable[[P], Any], params: P, *, every_entry: bool = False
) -> Report:
    """Judge `grad(params)` against finite differences of `loss(params)`.

    `params` is an array, or lists, tuples, NamedTuples and dicts of arrays. Both functions
    receive that form, and `grad` returns it. Large arrays are covered by a few directions;
    `every_entry` measures each entry on its own instead, with a progress bar.
    """
    return examine(Problem(loss, grad, params), every_entry)


def assert_gradient(
    loss: Callable[[P], Any], grad: Callable[[P], Any], params: P, *, every_entry: bool = False
) -> Report:
    """Like check_gradient, but raise AssertionError with the report unless it says "right"."""
    __tracebackhide__ = True  # pytest then shows the caller's line
    report = check_gradient(loss, grad, params, every_entry=every_entry)
    if not report:
        raise AssertionError(report)
    return report


def examine(
    problem: Problem, every_entry: bool, rounding: Arrays | None = None, *, layered: bool = True
) -> Report:
    """Run the whole check. `rounding` is a known uncertainty of the claimed entries."""
    with problem.guarded():
        reports, hints = _examine(problem, every_entry, rounding or {})
    arrays = {name: reports[name] for name, array in problem.point.items() if array.size}
    pattern = layer_hint(list(arrays.values()), layered)
    return Report(arrays, tuple(filter(None, [pattern, *hints])))


def _examine(
    problem: Problem, every_entry: bool, rounding: Arrays
) -> tuple[dict[str, ArrayReport], list[str]]:
    rng = np.random.default_rng(0)
    shake = {
        name: np.where(p != 0, p * signed(rng, p.shape), (rms(p) or 1) * abs(signed(rng, p.shape)))
        for name, p in problem.point.items()
    }
    centre, unusable = screen_loss(problem)
    if not unusable:
        noise = measure_noise(problem.line(shake), centre)
        if noise.constant:
            noise, unusable = _in_place(problem, shake, centre, noise)
    claimed, reports = screen_gradient(problem, steady=not unusable)
    if not unusable and not is_steady([centre, problem.loss({})]):
        unusable, reports = STATEFUL, {}
    if unusable:
        every = {
            name: ArrayReport(name, p.shape, "inconclusive", *unusable)
            for name, p in problem.point.items()
        }
        return every | reports, []

    left = {name: g for name, g in claimed.items() if name not in reports and g.size}
    relative = {name: d * (problem.point[name] != 0) for name, d in shake.items()}
    eps = measure_precision(problem, left, relative)
    noise = noise._replace(single=_is_single(problem, noise, left, eps))
    nudge = {name: d * noise.eps for name, d in relative.items()}
    track = _track if every_entry else None
    evidence = {
        name: Evidence(Prober(problem, name, claim, noise), track)
        for name, claim in measure_claims(problem, left, eps, nudge, rounding).items()
    }
    findings = diagnose({name: e for name, e in evidence.items() if e.wrong}, claimed)
    reports |= {name: judge(e, findings.get(name)) for name, e in evidence.items()}
    hint = "The arithmetic is float32, which hides small errors. float64 would show more."
    return reports, [hint] if noise.single and not findings else []


def _is_single(problem: Problem, noise: Noise, claimed: Arrays, eps: dict[str, float]) -> bool:
    """Is the arithmetic float32: openly, or by the noise of both the loss and the gradient?"""
    if noise.single or any(p.dtype == np.float32 for p in problem.point.values()):
        return True
    size = abs(noise.centre) + sum(rms(g * problem.point[name]) for name, g in claimed.items())
    return noise.deviation > 1e4 * EPS * size and max(eps.values(), default=0) > EPS32 / 20


def _in_place(
    problem: Problem, shake: Arrays, centre: float, noise: Noise
) -> tuple[Noise, Finding | None]:
    """The loss ignored its argument. It may read the caller's own arrays, as a method would."""
    problem.in_place = True
    direct = measure_noise(problem.line(shake), centre)
    if not direct.constant:
        problem.require_writable()
        return direct, None
    problem.in_place = False
    return noise, unread(problem, centre)


def _track(entries: range, name: str) -> Iterable[int]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import track

    console = Console(stderr=True)
    shown = console.is_terminal or console.is_jupyter
    return track(entries, escape(name), console=console, transient=True, disable=not shown)
