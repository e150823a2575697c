"""Rewrite a module's syntax tree so that every value in a function passes through a hook.

The line `dz = dh * slope` becomes `dz = hook.see(0, hook.see(1, dh) * hook.see(2, slope))`. Each
number stands for a `Site`. The hook returns the value, so the function works as before.
"""

import ast
import copy
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

HOOK = "<twinprop's hook>"  # a constant that stands for the recorder in compiled code
STORING_METHODS = ("append", "insert", "at", "add_", "sub_", "copy_")
Role = Literal["result", "part", "term"]


@dataclass(frozen=True, eq=False)
class Site:
    """One expression in the user's source.

    A "result" is what a line assigns, returns or appends. A "part" is any expression inside it,
    and a "term" is one that is added or subtracted.
    """

    number: int
    file: str
    line: int
    node: ast.expr
    role: Role
    statement: ast.AST
    scope: ast.FunctionDef | None  # as it was written
    name: str = ""  # what a result is assigned to
    result: Site | None = None  # that a part goes into
    class_name: str = ""  # Inside a class, Python spells a private name such as __x otherwise.

    @property
    def line_site(self) -> Site:
        """The result that this is, or that it goes into."""
        return self.result or self

    @property
    def is_load(self) -> bool:
        """Is this one use of a value that was made elsewhere?"""
        loads = ast.Name | ast.Subscript | ast.Attribute
        return isinstance(self.node, loads) and not (self.is_update and self.role == "result")

    @property
    def only_passes_on(self) -> bool:
        """Is this a line such as `return dx`, or `grads.append(db)`?"""
        return self.is_load and not self.name

    @property
    def is_update(self) -> bool:
        return isinstance(self.statement, ast.AugAssign)

    @property
    def is_in_place(self) -> bool:
        """Is this result written into an array that other variables may hold too?"""
        return self.role == "result" and (self.is_update or _out(self.node) is not None)

    @property
    def is_arithmetic(self) -> bool:
        return self.is_update or isinstance(self.node, ast.BinOp | ast.UnaryOp)

    @property
    def is_lookup(self) -> bool:
        """Is this a line such as n = len(x), or stride = self.stride?"""
        has_arithmetic = any(isinstance(node, ast.BinOp) for node in ast.walk(self.node))
        is_fetch = isinstance(self.node, ast.Call | ast.Attribute | ast.Subscript)
        return bool(self.name) and is_fetch and not has_arithmetic

    @property
    def label(self) -> str:
        return self.name or ast.unparse(self.node)

    def lies_in(self, other: Site) -> bool:
        """Is this the other expression, or a part of it?"""
        if self.line_site is not other.line_site:
            return False
        mine, theirs = span(self.node), span(other.node)
        return theirs[:2] <= mine[:2] and mine[2:] <= theirs[2:]


class Rewriter(ast.NodeTransformer):
    def __init__(self, file: str, sites: list[Site], skipped: Collection[int] = ()) -> None:
        self.file, self.sites, self.skipped = file, sites, skipped
        self._scope: ast.FunctionDef | None = None
        self._class_name = ""

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        outer, self._class_name = self._class_name, node.name
        self.generic_visit(node)
        self._class_name = outer
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        outer, self._scope = self._scope, copy.deepcopy(node)
        node.body = [new for old in node.body for new in _as_list(self.visit(old))]
        self._scope = outer
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        node.body = self._results(node.body, node)
        return node

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign | ast.Return) -> ast.AST:
        if not self._scope or node.value is None:
            return self.generic_visit(node)
        target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
        node.value = self._results(node.value, node, target)
        if isinstance(target, ast.Subscript) and isinstance(target.slice, ast.Compare):
            target.slice = self._hooked(target.slice, self._site(target.slice, "result", target))
        return node

    visit_AnnAssign = visit_Return = visit_Assign

    def visit_For(self, node: ast.For) -> ast.AST:
        """A slip may lie in the range of a loop."""
        self.generic_visit(node)
        if self._scope and isinstance(node.iter, ast.Call):
            node.iter = self._hooked(node.iter, self._site(node.iter, "result", node))
        return node

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.AST:
        if self._scope:
            node.value = self._results(node.value, node, node.target)
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        """A line that assigns nothing may yield a value, write it with out=, or pass it on."""
        value = node.value
        if self._scope and isinstance(value, ast.Yield) and value.value:
            value.value = self._results(value.value, node)
        elif self._scope and (out := _out(value)):
            node.value = self._results(value, node, out)
        elif self._scope and isinstance(value, ast.Call):
            is_storing = getattr(value.func, "attr", "") in STORING_METHODS
            for n, argument in enumerate(value.args):
                is_stored = is_storing and argument is value.args[-1]
                if is_stored or isinstance(argument, ast.BinOp | ast.UnaryOp | ast.Call):
                    value.args[n] = self._results(argument, node)
                for field in getattr(argument, "values", ()):  # An f-string may compute a loss.
                    if isinstance(field, ast.FormattedValue) and isinstance(field.value, ast.Call):
                        field.value = self._results(field.value, node)
        else:
            self.generic_visit(node)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        if not self._scope:
            return [node]
        load = copy.deepcopy(node.target)
        load.ctx = ast.Load()
        result = self._site(load, "result", node, ast.unparse(load))
        is_sum = isinstance(node.op, ast.Add | ast.Sub)
        before = self._hooked(
            load, self._site(load, "term" if is_sum else "part", node, result=result)
        )
        node.value = self._parts(node.value, result, is_sum)
        after = ast.Assign([node.target], self._hooked(load, result))
        return [ast.copy_location(s, node) for s in (ast.Expr(before), node, after)]

    def _results(
        self, node: ast.expr, statement: ast.AST, target: ast.expr | None = None
    ) -> ast.expr:
        """Hook each element of a tuple, list or dict as a result of its own."""
        if isinstance(node, ast.Tuple | ast.List):
            names: list[ast.expr | None] = getattr(target, "elts", [])
            names = names if len(names) == len(node.elts) else [None] * len(node.elts)
            node.elts = [
                self._results(e, statement, n) for e, n in zip(node.elts, names, strict=True)
            ]
        elif isinstance(node, ast.Dict):
            node.values = [self._results(value, statement) for value in node.values]
        elif (
            isinstance(node, ast.Call) and _is_dotted_name(node.func) and node.args + node.keywords
        ):
            return self._container_or_result(node, statement, target)
        elif isinstance(node, ast.DictComp) and node.value is None:  # {**part for part in parts}
            node.key = self._results(node.key, statement)
        elif isinstance(node, ast.DictComp | ast.Starred) and node.value:
            node.value = self._results(node.value, statement)
        elif isinstance(node, ast.Lambda):
            self.visit_Lambda(node)
        else:
            return self._result(node, statement, target)
        return node

    def _result(self, node: ast.expr, statement: ast.AST, target: ast.expr | None) -> ast.expr:
        result = self._site(node, "result", statement, ast.unparse(target) if target else "")
        return self._hooked(self._inside(node, result), result)

    def _container_or_result(
        self, node: ast.Call, statement: ast.AST, target: ast.expr | None
    ) -> ast.expr:
        """Only running f(a, b) shows whether it computes a value, or packs a and b into a class."""
        packing = copy.deepcopy(node)
        for n, argument in enumerate(packing.args):
            if isinstance(argument, ast.GeneratorExp):
                argument.elt = self._results(argument.elt, statement)
            else:
                packing.args[n] = self._results(argument, statement)
        for keyword in packing.keywords:
            keyword.value = self._results(keyword.value, statement)
        test = ast.Call(ast.Attribute(ast.Constant(HOOK), "packs"), [copy.deepcopy(node.func)])
        return ast.copy_location(
            ast.IfExp(test, packing, self._result(node, statement, target)), node
        )

    def _parts(self, node: ast.expr, result: Site, is_term: bool = False) -> ast.expr:
        values = ast.BinOp | ast.UnaryOp | ast.Call | ast.Name | ast.Subscript | ast.Attribute
        if not isinstance(node, values):
            return self._inside(node, result)
        site = self._site(node, "term" if is_term else "part", result.statement, result=result)
        return self._hooked(self._inside(node, result), site)

    def _inside(self, node: ast.expr, result: Site) -> ast.expr:
        """Hook the operands of an expression."""
        if isinstance(node, ast.BinOp):
            is_sum = isinstance(node.op, ast.Add | ast.Sub)
            node.left, node.right = (
                self._parts(n, result, is_sum) for n in (node.left, node.right)
            )
        elif isinstance(node, ast.UnaryOp):
            node.operand = self._parts(node.operand, result)
        elif isinstance(node, ast.Call):
            node.args = [self._parts(argument, result) for argument in node.args]
            for keyword in node.keywords:
                if keyword.arg != "out":
                    keyword.value = self._parts(keyword.value, result)
            if isinstance(node.func, ast.Attribute):
                node.func.value = self._parts(node.func.value, result)
        elif isinstance(node, ast.Subscript | ast.Attribute):
            node.value = self._inside(node.value, result)
        elif isinstance(node, ast.Compare):
            node.left = self._parts(node.left, result)
        elif isinstance(node, ast.NamedExpr):
            self.visit_NamedExpr(node)
        elif isinstance(node, ast.IfExp):
            node.body, node.orelse = (self._parts(n, result) for n in (node.body, node.orelse))
        elif isinstance(node, ast.Tuple | ast.List):
            node.elts = [self._parts(element, result) for element in node.elts]
        elif isinstance(node, ast.ListComp):
            node.elt = self._results(node.elt, result.statement)
        elif isinstance(node, ast.GeneratorExp):
            node.elt = self._parts(node.elt, result, is_term=True)
        elif isinstance(node, ast.Lambda | ast.Dict | ast.DictComp):
            self._results(node, result.statement)
        return node

    def _site(
        self,
        node: ast.expr,
        role: Role,
        statement: ast.AST,
        name: str = "",
        result: Site | None = None,
    ) -> Site:
        self.sites.append(
            Site(
                len(self.sites),
                self.file,
                node.lineno,
                copy.deepcopy(node),
                role,
                statement,
                self._scope,
                name,
                result,
                self._class_name,
            )
        )
        return self.sites[-1]

    def _hooked(self, node: ast.expr, site: Site) -> ast.expr:
        if site.number in self.skipped:
            return node
        see = ast.Attribute(ast.Constant(HOOK), "see", ast.Load())
        return ast.copy_location(ast.Call(see, [ast.Constant(site.number), node], []), node)


def span(node: ast.expr) -> tuple[int | None, ...]:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def _out(node: ast.expr) -> ast.expr | None:
    """Return c, if this is a call such as np.add(a, b, out=c)."""
    keywords = node.keywords if isinstance(node, ast.Call) else []
    return next((keyword.value for keyword in keywords if keyword.arg == "out"), None)


def _is_dotted_name(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) or (
        isinstance(node, ast.Attribute) and _is_dotted_name(node.value)
    )


def _as_list(nodes: ast.stmt | list[ast.stmt]) -> list[ast.stmt]:
    return nodes if isinstance(nodes, list) else [nodes]
