"""Try small changes to the suspect lines. One that makes the gradient right settles the matter."""

import ast
import copy
import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from types import CodeType
from typing import NamedTuple

import numpy as np

from ..checker.evaluator import Evaluator
from ..differences.slope import central
from ..numerics import Array, is_shaped_for, norm, random_signs
from ..objects.origin import is_users
from ..report.report import Report
from ..report.values import ArrayReport, Entry
from ..thresholds import TOLERANCE
from .recorder import COPY, Event
from .sites import Site
from .suspects import Rank, Suspect
from .trace import Trace, changed

MOST_LINES, MOST_TRIES = 6, 400
PRIVATE = re.compile(r"\b__\w+\b(?<!__)")  # In class Tanh, __h is short for _Tanh__h.
OPPOSITES: dict[type, type] = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Div,
    ast.Div: ast.Mult,
}
REDUCTIONS = {"sum": "mean", "mean": "sum"}

Swap = tuple[ast.AST, ast.expr]  # a node of an expression, and what to put in its place


class Repair(NamedTuple):
    event: Event
    text: str  # the new expression


def find_repair(
    trace: Trace, report: Report, suspects: Sequence[Suspect], unused: Sequence[Event]
) -> Repair | None:
    """Find a change to a suspect that makes its wrong arrays right, and spoils no right one."""
    # A line that only hands on a value is changed last, since a later line is the likelier fault.
    computing = [s for s in suspects if s.rank != Rank.HANDED_ON][:MOST_LINES]
    handing_on = [s for s in suspects if s.rank == Rank.HANDED_ON][:MOST_LINES]
    tries = (
        (suspect, target, swap)
        for lines in (computing, handing_on)
        for edits in (_operators, _insertions, _names, _indices, _omissions)
        for suspect in lines
        for target in [_expression(trace, suspect.event)]
        for swap in _distinct(target.site.node, edits(trace, target, unused))
    )
    for suspect, target, swap in itertools.islice(tries, MOST_TRIES):
        try:
            claimed = trace.recorder.run(trace.evaluator.evaluate, {}, _edit(target, swap))[1]
            mended = all(_mends(trace, claimed[name], report.arrays[name]) for name in suspect.fed)
        except Exception:  # Most trial changes do not even run.
            continue
        if mended and not changed(trace.claimed, claimed) & {*report.named("right")}:
            return Repair(suspect.event, _swapped(target.site.node, *swap))
    return None


def find_repair_of_loss(trace: Trace) -> Repair | None:
    """Find a sign or operator in the loss, with whose opposite the gradient is right as it is."""
    if trace.recorder.run(lambda: _agrees(trace.evaluator), {}):
        return None  # The fault is too slight for this test, or lies only in a shape.
    lines = {
        event.site: event
        for before, event in itertools.pairwise(trace.forward)
        if event.site.role == "result"
        and is_users(event.site.file)
        and before.content != event.content  # A line that passes a value on is not its source.
    }
    tries = (
        (event, target, swap)
        for event in reversed(lines.values())
        for target in [_expression(trace, event)]
        for node in [target.site.node]
        for swap in (*_opposites(node), (node, ast.UnaryOp(ast.USub(), node)))
    )
    for event, target, swap in itertools.islice(tries, MOST_TRIES // 3):
        with suppress(Exception):  # Most trial changes do not even run.
            if trace.recorder.run(lambda: _agrees(trace.evaluator), {}, _edit(target, swap)):
                return Repair(event, _swapped(target.site.node, *swap))
    return None


def _agrees(evaluator: Evaluator) -> bool:
    """Hold the whole claim against one plain central difference along a random direction."""
    direction = evaluator.eps ** (1 / 3) * evaluator.scale * random_signs(len(evaluator.x))
    terms = evaluator.flatten(evaluator.evaluate()[1]) * direction
    gap = central(evaluator.line(direction), 1.0) - terms.sum()
    return bool(abs(gap) < evaluator.eps ** (1 / 3) * norm(terms))


def _edit(target: Event, swap: Swap) -> dict[int, CodeType]:
    """If `d = p` became `d = y`, a later `d -= y` would zero the user's labels. So what we put
    into their code is always a copy.
    """
    old, new = swap
    text = _swapped(target.site.node, old, ast.Call(ast.Name(COPY), [new]))
    text = PRIVATE.sub(rf"_{target.site.class_name.lstrip('_')}\g<0>", text)
    return {target.key[0]: compile(text, "<repair>", "eval")}


def _mends(trace: Trace, claim: Array, array: ArrayReport) -> bool:
    """Does a new claim agree with the array's worst entries, and along a direction through all?"""
    point = trace.evaluator.problem.point[array.name]
    if not is_shaped_for(claim, point) or not np.isfinite(claim).all():
        return False
    claim = claim.reshape(point.shape)
    # A Jacobian's entries are not those of the weighted sum that is traced here.
    for at, _, measured, error_bar in array.worst if array.shape == point.shape else ():
        if Entry(at, float(claim[at]), measured, 2 * error_bar).is_off(TOLERANCE):
            return False
    direction, slope, error_bar = trace.slope_of(array.name)
    terms = claim * direction
    is_telling = error_bar < norm(terms) or not terms.any()
    return is_telling and bool(abs(terms.sum() - slope) <= 2 * error_bar + TOLERANCE * norm(terms))


def _expression(trace: Trace, event: Event) -> Event:
    """The value that a line computes: for x += y, that is y."""
    operands = [part for part in trace.parts.get(event, ()) if part.site.role != "whole"]
    return operands[-1] if event.site.is_update and len(operands) > 1 else event


def _swapped(tree: ast.expr, old: ast.AST, new: ast.expr) -> str:
    """Return the text of an expression with one of its nodes replaced."""
    return ast.unparse(copy.deepcopy(tree, {id(old): new}))


def _distinct(tree: ast.expr, swaps: Iterator[Swap]) -> Iterator[Swap]:
    seen = {ast.unparse(tree)}
    for old, new in swaps:
        if (text := _swapped(tree, old, new)) not in seen:
            seen.add(text)
            yield old, new


def _opposites(tree: ast.expr) -> Iterator[Swap]:
    for node in ast.walk(tree):
        if isinstance(node, ast.BinOp):
            if type(node.op) in OPPOSITES:
                yield node, ast.BinOp(node.left, OPPOSITES[type(node.op)](), node.right)
            if isinstance(node.op, ast.Sub | ast.MatMult):
                yield node, ast.BinOp(node.right, node.op, node.left)
        elif isinstance(node, ast.Attribute) and node.attr in REDUCTIONS:
            yield node, ast.Attribute(node.value, REDUCTIONS[node.attr])
        elif isinstance(node, ast.Attribute) and node.attr == "T":
            yield node, node.value
        elif isinstance(node, ast.UnaryOp):
            yield node, node.operand


def _operators(trace: Trace, target: Event, unused: Sequence[Event]) -> Iterator[Swap]:
    """Another sign, order, operator or reduction, a transpose, or += for =."""
    site = target.site
    yield from _opposites(site.node)
    if site.name and site.role == "result" and not site.is_update:
        yield site.node, ast.BinOp(_parsed(site.name), ast.Add(), site.node)
    for node, shape in _loads(trace, target):
        if len(shape) == 2 and shape[0] == shape[1] > 1:
            yield node, ast.Attribute(node, "T")


def _insertions(trace: Trace, target: Event, unused: Sequence[Event]) -> Iterator[Swap]:
    """A minus, or a value that is computed and never used, may have been left out."""
    site = target.site
    yield site.node, ast.UnaryOp(ast.USub(), site.node)
    for spare in (_parsed(e.site.name) for e in unused if e.site.scope is site.scope):
        for operator in (ast.Add, ast.Mult, ast.Sub):
            yield site.node, ast.BinOp(site.node, operator(), spare)
        for node, _ in _loads(trace, target):
            yield from ((node, spare), (node, ast.BinOp(node, ast.Mult(), spare)))


def _names(trace: Trace, target: Event, unused: Sequence[Event]) -> Iterator[Swap]:
    """Another variable of the same function and shape."""
    others = _variables(trace, target)
    for node, shape in _loads(trace, target):
        yield from ((node, _parsed(name)) for name, other in others.items() if other == shape)


def _indices(trace: Trace, target: Event, unused: Sequence[Event]) -> Iterator[Swap]:
    """Another index of the loops around the line, or one that is off by one."""
    counters = _counters_around(target.site)
    for subscript in (n for n in ast.walk(target.site.node) if isinstance(n, ast.Subscript)):
        for node in (n for n in ast.walk(subscript.slice) if isinstance(n, ast.Name)):
            yield from ((node, ast.Name(name)) for name in counters)
            yield from (
                (node, ast.BinOp(node, op, ast.Constant(1))) for op in (ast.Add(), ast.Sub())
            )


def _counters_around(site: Site, is_around: bool = True) -> list[str]:
    """Return the variables of the loops that hold a line, or else of its function's other loops."""
    loops = (node for node in ast.walk(site.scope or site.node) if isinstance(node, ast.For))
    chosen = (
        loop for loop in loops if (loop.lineno <= site.line <= (loop.end_lineno or 0)) == is_around
    )
    return [n.id for loop in chosen for n in ast.walk(loop.target) if isinstance(n, ast.Name)]


def _omissions(trace: Trace, target: Event, unused: Sequence[Event]) -> Iterator[Swap]:
    """A factor or a term that other lines do use."""
    whole = target.site.node
    for name in _variables(trace, target):
        for operator in (ast.Mult, ast.Add, ast.Sub):
            yield whole, ast.BinOp(whole, operator(), _parsed(name))


def _variables(trace: Trace, target: Event) -> dict[str, tuple[int, ...]]:
    """Return the shape of each variable that the target's function writes or reads."""
    # Another loop's variable may have the right value left in it, but nobody would write that.
    stale = set(_counters_around(target.site, False)) - set(_counters_around(target.site))
    return {
        event.site.label: event.value.shape
        for event in trace.events
        if (event.site.scope is target.site.scope or _is_attribute_of(event.site, target.site))
        and (event.site.name or event.site.is_load)
        and stale.isdisjoint(re.findall(r"\w+", event.site.label))
    }


def _is_attribute_of(site: Site, other: Site) -> bool:
    """What one method keeps on self, another method of its class can read."""
    return site.name.startswith("self.") and site.class_name == other.class_name


def _loads(trace: Trace, target: Event) -> Iterator[tuple[ast.expr, tuple[int, ...]]]:
    """Yield each variable that an expression reads, with its shape."""
    line = target.site.result or target.site
    shapes = {
        ast.unparse(event.site.node): event.value.shape
        for event in trace.events
        if event.site.is_load and (event.site.result or event.site) is line
    }
    for node in ast.walk(target.site.node):
        if isinstance(node, ast.expr) and (text := ast.unparse(node)) in shapes:
            yield node, shapes[text]


def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body
