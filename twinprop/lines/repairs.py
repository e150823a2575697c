"""Try small changes to the suspect lines. One that makes the gradient right settles the matter."""

import ast
import copy
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..numerics import Array
from ..report.report import Report
from ..report.values import ArrayReport, Entry
from ..thresholds import TOLERANCE
from .recorder import COPY, Event
from .suspects import Rank, Suspect
from .trace import Trace, changed

MOST_LINES, MOST_TRIES = 5, 300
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
    suspect: Suspect
    text: str  # the new expression


def find_repair(
    trace: Trace, report: Report, suspects: Sequence[Suspect], unused: Sequence[Event]
) -> Repair | None:
    """Try the likeliest changes to every line before the less likely ones to any."""
    tries = (
        (suspect, target, swap)
        for edits in (_operators, _insertions, _names, _omissions)
        for suspect in suspects[:MOST_LINES]
        if suspect.rank != Rank.HANDED_ON or edits is not _operators
        for target in [_expression(trace, suspect.event)]
        for swap in _distinct(target.site.node, edits(trace, target, unused))
    )
    for suspect, target, (old, new) in itertools.islice(tries, MOST_TRIES):
        # If `d = p` became `d = y`, a later `d -= y` would zero the user's labels. So what we put
        # into their code is always a copy.
        copied = ast.Call(ast.Name(COPY), [new])
        text = _swapped(target.site.node, old, copied)
        code = compile(
            PRIVATE.sub(rf"_{target.site.class_name.lstrip('_')}\g<0>", text), "<repair>", "eval"
        )
        try:
            claimed = trace.recorder.run(trace.evaluator.evaluate, {}, {target.key[0]: code})[1]
            mended = all(_mends(claimed[n], report.arrays[n]) for n in report.named("wrong"))
        except Exception:  # Most trial changes do not even run.
            continue
        differing = changed(trace.claimed, claimed)
        if (
            mended
            and differing >= {*report.named("wrong")}
            and not differing & {*report.named("right")}
        ):
            return Repair(suspect, _swapped(target.site.node, old, new))
    return None


def _mends(claim: Array, array: ArrayReport) -> bool:
    """Does a new claim agree with the slopes that were measured in the array's worst entries?"""
    for at, _, measured, error_bar in array.worst:
        entry = Entry(at, float(claim.reshape(array.shape)[at]), measured, 2 * error_bar)
        if math.isnan(entry.claimed - measured) or entry.is_off(TOLERANCE):
            return False
    return True


def _expression(trace: Trace, event: Event) -> Event:
    """The value that a line computes: for x += y, that is y."""
    operands = [part for part in trace.parts[event] if part.site.role != "whole"]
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


def _operators(trace: Trace, target: Event, unused: Sequence[Event]) -> Iterator[Swap]:
    """Another sign, order, operator or reduction, a transpose, or += for =."""
    site = target.site
    for node in ast.walk(site.node):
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


def _omissions(trace: Trace, target: Event, unused: Sequence[Event]) -> Iterator[Swap]:
    """A factor or a term that other lines do use."""
    whole = target.site.node
    for name in _variables(trace, target):
        for operator in (ast.Mult, ast.Add, ast.Sub):
            yield whole, ast.BinOp(whole, operator(), _parsed(name))


def _variables(trace: Trace, target: Event) -> dict[str, tuple[int, ...]]:
    """The shape of each variable that the target's function writes or reads."""
    return {
        event.site.label: event.value.shape
        for event in trace.events
        if event.site.scope is target.site.scope and (event.site.name or event.site.is_load)
    }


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
