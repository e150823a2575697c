"""The small changes to an expression that would undo a usual slip, the likeliest first."""

import ast
import copy
import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from .sites import Site

OPPOSITES: dict[type, type] = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Div,
    ast.Div: ast.Mult,
    ast.FloorDiv: ast.Mod,
    ast.Mod: ast.FloorDiv,
    ast.Gt: ast.Lt,
    ast.GtE: ast.Lt,
    ast.Lt: ast.Gt,
    ast.LtE: ast.Gt,
}
REDUCTIONS = {"sum": "mean", "mean": "sum"}
# The slopes of the usual functions, in terms of their input or their output.
SLOPES = ("1 - {0} ** 2", "{0} * (1 - {0})", "1 - {0}", "{0} > 0")
GAP = "__twinprop_gap__"
VARIABLE = ast.Name | ast.Attribute | ast.Subscript


class Edit:
    """Put the text `new` in the place of one node of an expression, or of several."""

    def __init__(self, old: ast.AST | tuple[ast.AST, ...], new: str) -> None:
        self.old, self.new = old if isinstance(old, tuple) else (old,), new

    def applied_to(self, tree: ast.expr) -> str:
        return _with_gaps(tree, self.old).replace(GAP, f"({self.new})")


class Kind(NamedTuple):
    shape: tuple[int, ...]
    is_index: bool

    def is_like(self, other: Kind) -> bool:
        """A row or a column may stand in for a whole matrix, since it is broadcast."""
        if self.is_index != other.is_index or len(self.shape) != len(other.shape):
            return False
        return all(m == n or 1 in (m, n) for m, n in zip(self.shape, other.shape, strict=True))


def variables_near(site: Site, others: Sequence[Site]) -> list[str]:
    """List what the line could read: whatever its function does, or `others` in its file."""
    nodes = [node for node in ast.walk(site.scope or site.node) if isinstance(node, VARIABLE)]
    nodes += [ast.Name(argument.arg) for argument in site.scope.args.args] if site.scope else []
    near = [other for other in others if other.file == site.file]
    nodes += [other.node for other in near if isinstance(other.node, VARIABLE)]
    # What is assigned counts too, because the slip may have removed its only use.
    assigned = ", ".join(dict.fromkeys(other.name for other in near if other.name))
    nodes += [n for n in ast.walk(ast.parse(f"[{assigned}]")) if isinstance(n, VARIABLE)]
    # The line may have been meant to look into another list at its own index.
    written = ast.parse(f"{site.line_site.label}, {ast.unparse(site.node)}")
    indices = [node.slice for node in ast.walk(written) if isinstance(node, ast.Subscript)]
    holders = (node.value if isinstance(node, ast.Subscript) else node for node in nodes)
    lists = {ast.unparse(node): node for node in holders}
    nodes += [ast.Subscript(node, index) for node in lists.values() for index in indices]
    # Another loop's counter may have the right value left in it, but nobody would write that.
    stale = _counters(site, is_around=False) - _counters(site, is_around=True)
    by_text = {ast.unparse(node): node for node in nodes}
    return [text for text, node in by_text.items() if _is_plain(node, stale)]


def opposites(site: Site) -> Iterator[Edit]:
    """Change a sign, an operator or an order."""
    for node in ast.walk(site.node):
        yield from (Edit(node, ast.unparse(new)) for new in _opposites(node))
    yield Edit(site.node, f"-({ast.unparse(site.node)})")


def corrections(site: Site) -> Iterator[Edit]:
    """Put += for =, change a constant, or leave something out."""
    if site.name and site.role == "result" and not site.is_update:
        yield Edit(site.node, f"{site.name} + ({ast.unparse(site.node)})")
    for node in ast.walk(site.node):
        match node:
            case ast.BinOp(left, _, right):
                yield from (Edit(node, ast.unparse(left)), Edit(node, ast.unparse(right)))
            case ast.Call(args=[operand]):
                yield Edit(node, ast.unparse(operand))
            case ast.Constant(int() | float() as number):
                yield from (Edit(node, repr(other)) for other in (number + 1, number - 1, -number))


def substitutions(site: Site, kinds: Mapping[str, Kind]) -> Iterator[Edit]:
    """Read another variable of the same kind, its transpose, or an index that is off by one."""
    uses = defaultdict(list)
    for node in _variables(site.node, kinds):
        uses[ast.unparse(node)].append(node)
    for text, nodes in uses.items():
        kind = kinds[text]
        others = [name for name, other in kinds.items() if other.is_like(kind)]
        if kind.is_index and not kind.shape:
            others = [f"{text} - 1", f"{text} + 1", *others]
        elif len(kind.shape) == 2:
            others = [f"{text}.T", *others]
        # In z * (1 - z), the wrong variable stands twice.
        for old in dict.fromkeys([tuple(nodes), *((node,) for node in nodes)]):
            yield from (Edit(old, other) for other in others)


def insertions(site: Site, kinds: Mapping[str, Kind]) -> Iterator[Edit]:
    """Put back a factor or a term that was left out."""
    arrays = [name for name, kind in kinds.items() if kind.shape and not kind.is_index]
    matrices = [name for name in arrays if len(kinds[name].shape) == 2]
    factors = [*kinds, "2", *(f"len({name})" for name in arrays)]
    slopes = [f"({slope.format(name)})" for slope in SLOPES for name in arrays]
    operands = {n: f"({ast.unparse(n)})" for n in (site.node, *_variables(site.node, kinds))}
    for node, text in operands.items():
        yield from (Edit(node, f"{text} ** 2"), Edit(node, f"1 - {text}"))
    for node in _terms(site.node):
        text = f"({ast.unparse(node)})"
        yield from (Edit(node, f"{text} * {factor}") for factor in (*factors, *slopes))
        yield from (Edit(node, f"{text} / {factor}") for factor in factors)
    for node, text in operands.items():
        for name in kinds:
            yield from (Edit(node, f"{text} + {name}"), Edit(node, f"{text} - {name}"))
            yield from (Edit(node, f"{name} - {text}"), Edit(node, f"{text} * {name}"))
        for matrix in (*matrices, *(f"{name}.T" for name in matrices)):
            yield from (Edit(node, f"{text} @ {matrix}"), Edit(node, f"{matrix} @ {text}"))


def namesakes(site: Site, others: Sequence[Site]) -> Iterator[Edit]:
    """A value that is computed a second time should be computed as it was at first."""
    for other in others:
        if site.name and other.name == site.name and not other.is_update:
            yield Edit(site.node, ast.unparse(other.node))


def _opposites(node: ast.AST) -> Iterator[ast.expr]:
    match node:
        case ast.BinOp(left, operator, right):
            if type(operator) in OPPOSITES:
                yield ast.BinOp(left, OPPOSITES[type(operator)](), right)
            if isinstance(operator, ast.Sub | ast.Div | ast.MatMult):
                yield ast.BinOp(right, operator, left)
        case ast.Compare(left, [comparison], others) if type(comparison) in OPPOSITES:
            yield ast.Compare(left, [OPPOSITES[type(comparison)]()], others)
        case ast.Attribute(value, name) if name in REDUCTIONS:
            yield ast.Attribute(value, REDUCTIONS[name])
        case ast.Attribute(operand, "T") | ast.UnaryOp(operand=operand):
            yield operand


def _variables(tree: ast.expr, kinds: Mapping[str, Kind]) -> list[ast.expr]:
    return [n for n in ast.walk(tree) if isinstance(n, VARIABLE) and ast.unparse(n) in kinds]


def _terms(node: ast.expr) -> Iterator[ast.expr]:
    """Yield an expression, and then each term of a sum inside it."""
    yield node
    for part in ast.walk(node):
        if isinstance(part, ast.BinOp) and isinstance(part.op, ast.Add | ast.Sub):
            yield from (part.left, part.right)


def _counters(site: Site, is_around: bool) -> set[str]:
    """Return the variables of the loops that hold a line, or else of its function's other loops."""
    loops = (node for node in ast.walk(site.scope or site.node) if isinstance(node, ast.For))
    chosen = (
        loop for loop in loops if (loop.lineno < site.line <= (loop.end_lineno or 0)) == is_around
    )
    return {n.id for loop in chosen for n in ast.walk(loop.target) if isinstance(n, ast.Name)}


def _is_plain(variable: ast.expr, stale: set[str]) -> bool:
    """Can it be read without calling anything, and without these names?"""
    nodes = ast.walk(variable)
    return not any(isinstance(n, ast.Call) or getattr(n, "id", "") in stale for n in nodes)


@functools.lru_cache(256)
def _with_gaps(tree: ast.expr, nodes: tuple[ast.AST, ...]) -> str:
    return ast.unparse(copy.deepcopy(tree, {id(node): ast.Name(GAP) for node in nodes}))
