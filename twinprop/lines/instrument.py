"""Swap the code of the user's functions for code with hooks, and swap it back."""

import ast
import gc
import inspect
import itertools
import linecache
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType

from ..objects.origin import is_users
from .recorder import TooLarge
from .sites import HOOK, Rewriter, Site

MOST_JUMPS = 2_000_000  # Loops that numba usually compiles could take hours in Python.


def functions_behind(run: Callable[[], object]) -> list[FunctionType]:
    """Run some code, and return the user's functions that it entered."""
    entered: dict[int, CodeType] = {}

    thread, events, jumps = threading.get_ident(), sys.monitoring.events, itertools.count()

    def note(code: CodeType, offset: int) -> None:
        if threading.get_ident() == thread:
            entered[id(code)] = code

    def count(code: CodeType, offset: int, destination: int) -> None:
        if threading.get_ident() == thread and next(jumps) > MOST_JUMPS:
            raise TooLarge

    # Debuggers and coverage tools have numbers of their own, so they go on undisturbed.
    tool = next(number for number in (4, 3, 5, 2, 1, 0) if not sys.monitoring.get_tool(number))
    sys.monitoring.use_tool_id(tool, "twinprop")
    try:
        sys.monitoring.register_callback(tool, events.PY_START, note)
        sys.monitoring.register_callback(tool, events.JUMP, count)
        sys.monitoring.set_events(tool, events.PY_START | events.JUMP)
        run()
    finally:
        sys.monitoring.free_tool_id(tool)
    codes = {key: code for key, code in entered.items() if is_users(code.co_filename)}
    found = gc.get_referrers(*codes.values()) if codes else []
    return [f for f in found if type(f) is FunctionType and id(f.__code__) in codes]


@contextmanager
def instrumented(functions: list[FunctionType], hook: object, sites: list[Site]) -> Iterator[None]:
    """Let these functions call `hook.see(n, value)` for each of the `sites`, which this fills."""
    originals = [(function, function.__code__) for function in functions]
    codes = {id(function.__code__): function for function in functions}  # Closures share code.
    hooked: dict[int, CodeType] = {}
    for file in sorted({code.co_filename for _, code in originals}):
        own = [f.__code__ for f in codes.values() if f.__code__.co_filename == file]
        pairs = _recompiled(file, own, hook, sites)
        hooked |= {id(code): _counterpart(code, pairs) for code in own}
    try:
        for function, code in originals:
            function.__code__ = hooked[id(code)]
        yield
    finally:
        for function, code in originals:
            function.__code__ = code


def _recompiled(
    file: str, used: list[CodeType], hook: object, sites: list[Site]
) -> list[tuple[CodeType, CodeType]]:
    """Compile a file as it is and with hooks, and pair the functions of the two."""
    lines = {line for code in used for *_, line in code.co_lines() if line}

    def compiled(rewrite: bool) -> list[CodeType]:
        tree = ast.parse("".join(linecache.getlines(file)))
        # A large file's other functions would only cost time.
        tree.body = [
            node
            for node in tree.body
            if not isinstance(node, ast.FunctionDef | ast.ClassDef)
            or not lines.isdisjoint(range(node.lineno, (node.end_lineno or 0) + 1))
        ]
        tree = ast.fix_missing_locations(Rewriter(file, sites).visit(tree)) if rewrite else tree
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        return list(_nested(_bound(compile(tree, file, "exec", flags, dont_inherit=True), hook)))

    linecache.checkcache(file)
    try:
        with warnings.catch_warnings(action="ignore"):
            plain, hooked = compiled(False), compiled(True)
    except SyntaxError:
        return []
    ranks = {id(code): _rank(code, plain) for code in plain}
    by_rank = {_rank(code, hooked): code for code in hooked}
    return [(code, by_rank[ranks[id(code)]]) for code in plain if ranks[id(code)] in by_rank]


def _key(code: CodeType) -> tuple[object, ...]:
    is_generator = code.co_flags & inspect.CO_GENERATOR
    return code.co_name, code.co_firstlineno, code.co_freevars, code.co_argcount, is_generator


def _rank(code: CodeType, among: list[CodeType]) -> tuple[object, ...]:
    """Tell apart several lambdas on one line."""
    alike = [
        id(other)
        for other in among
        if other.co_firstlineno == code.co_firstlineno and _key(other) == _key(code)
    ]
    return *_key(code), alike.index(id(code))


def _counterpart(code: CodeType, pairs: list[tuple[CodeType, CodeType]]) -> CodeType:
    """Return the hooked code for a function, or its own if the source no longer matches."""
    places = set(code.co_positions())
    for plain, hooked in (pair for pair in pairs if _key(pair[0]) == _key(code)):
        ours = {place for place in plain.co_positions() if place[2] or place[3]}
        if 2 * len(ours & places) > len(ours):
            return hooked
    return code


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)


def _bound(code: CodeType, hook: object) -> CodeType:
    """Put the hook itself in place of its constant, so that no global is needed."""
    constants = (
        _bound(c, hook)
        if isinstance(c, CodeType)
        else hook
        if isinstance(c, str) and c == HOOK
        else c
        for c in code.co_consts
    )
    return code.replace(co_consts=tuple(constants))
