"""Turn the body of a loop into a function, so that one pass can be run and watched by itself."""

import ast
import copy
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType

type Loop = ast.For | ast.While
BODY = "<loop>"  # the name of such a function


def own_loops(tree: ast.Module, code: CodeType) -> list[Loop]:
    """Return the loops that begin on this code's lines."""
    lines = {line for *_, line in code.co_lines()}
    return [loop for loop, _ in _loops(tree, "") if loop.lineno in lines]


def body_code(tree: ast.Module, loop: Loop, frame: FrameType) -> CodeType | None:
    """Compile a loop's body as a closure over its frame's variables. A generator's has none."""
    code = frame.f_code
    if any(isinstance(node, ast.Await | ast.Yield | ast.YieldFrom) for node in ast.walk(loop)):
        return None
    names = () if frame.f_locals is frame.f_globals else code.co_varnames
    variables = {*names, *code.co_cellvars, *code.co_freevars} if names else ()
    module = ast.Module([as_function(tree, loop.lineno, variables)])
    return next(c for c in nested(compile(module, code.co_filename, "exec")) if c.co_name == BODY)


def as_function(tree: ast.Module, line: int, variables: Iterable[str]) -> ast.stmt:
    """Define the body of the loop at a line as a function. Other names than these are global."""
    loop, class_name = next(pair for pair in _loops(tree, "") if pair[0].lineno == line)
    body = copy.deepcopy(loop.body)
    used = {name for statement in body for name in _names(statement)}
    local = sorted(used.intersection(variables))
    shared = sorted(used.difference(local))
    # The class gives private names their spelling, and `break` needs a loop to leave.
    template = f"""class {class_name or "_"}:
        def outer({", ".join(local)}):
            def body():
                {f"nonlocal {', '.join(local)}" if local else ""}
                {f"global {', '.join(shared)}" if shared else ""}
                for () in [()]: pass"""
    definition = ast.parse(template).body[0]
    for node in list(ast.walk(definition)):
        ast.copy_location(node, ast.Pass(lineno=line, end_lineno=line, col_offset=0))
        if isinstance(node, ast.For):
            node.body = [_Plain().visit(statement) for statement in body]
        elif isinstance(node, ast.FunctionDef) and node.name == "body":
            node.name = BODY
    return ast.fix_missing_locations(definition)


def nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from nested(constant)


class _Plain(ast.NodeTransformer):
    """Python refuses to annotate a name that is declared nonlocal or global, or to do it twice."""

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        plain = ast.Assign([node.target], node.value) if node.value else ast.Pass()
        return ast.copy_location(plain, node)

    def visit_Global(self, node: ast.Global) -> ast.AST:
        return ast.copy_location(ast.Pass(), node)


def _loops(node: ast.AST, class_name: str) -> Iterator[tuple[Loop, str]]:
    if isinstance(node, ast.For | ast.While):
        yield node, class_name
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _loops(child, node.name if isinstance(node, ast.ClassDef) else class_name)


def _names(statement: ast.stmt) -> set[str]:
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
