"""Swap the code of the user's functions for code with hooks, and swap it back."""

import ast
import gc
import inspect
import itertools
import linecache
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from types import CodeType, FunctionType
from typing import Protocol

from ..objects.origin import is_users
from .bodies import BODY, as_function, nested
from .recorder import TooLarge
from .sites import HOOK, Rewriter, Site, span

MOST_JUMPS = 2_000_000  # Loops that numba usually compiles could take hours in Python.


_listeners: list[tuple[Hook, list[Site]]] = []  # the hooks that are in the user's code now


class Hook(Protocol):
    def see(self, number: int, value: object) -> object: ...

    def packs(self, function: object) -> bool: ...


class Relay:
    """A hook that also serves the one whose place it takes, which numbers the sites otherwise."""

    def __init__(self, hook: Hook, earlier: Hook) -> None:
        self.hook, self.earlier, self.packs = hook, earlier, hook.packs
        self.numbers: dict[int, int] = {}

    def see(self, number: int, value: object) -> object:
        value = self.hook.see(number, value)
        return self.earlier.see(self.numbers[number], value) if number in self.numbers else value


@contextmanager
def monitoring(callbacks: Mapping[int, Callable[..., object]], events: int) -> Iterator[int]:
    """Have Python report these events, and yield the number under which it does."""
    # Debuggers and coverage tools have numbers of their own, so they go on undisturbed.
    tool = next(number for number in (4, 3, 5, 2, 1, 0) if not sys.monitoring.get_tool(number))
    sys.monitoring.use_tool_id(tool, "twinprop")
    try:
        for event, callback in callbacks.items():
            sys.monitoring.register_callback(tool, event, callback)
        sys.monitoring.set_events(tool, events)
        yield tool
    finally:
        sys.monitoring.free_tool_id(tool)


def functions_behind(run: Callable[[], object], most: float = MOST_JUMPS) -> list[FunctionType]:
    """Run some code, and return the user's functions that it entered."""
    entered: dict[int, CodeType] = {}

    thread, events, jumps = threading.get_ident(), sys.monitoring.events, itertools.count()

    def note(code: CodeType, offset: int) -> None:
        if threading.get_ident() == thread:
            entered[id(code)] = code

    def count(code: CodeType, offset: int, destination: int) -> None:
        if threading.get_ident() == thread and next(jumps) > most:
            raise TooLarge

    with monitoring({events.PY_START: note, events.JUMP: count}, events.PY_START | events.JUMP):
        run()
    codes = {key: code for key, code in entered.items() if is_users(code.co_filename)}
    found = gc.get_referrers(*codes.values()) if codes else []
    return [f for f in found if type(f) is FunctionType and id(f.__code__) in codes]


@contextmanager
def instrumented(
    functions: list[FunctionType], hook: Hook, sites: list[Site], skipped: Collection[int] = ()
) -> Iterator[None]:
    """Let these functions call `hook.see(n, value)` for each of the `sites`, which this fills."""
    originals = [(function, function.__code__) for function in functions]
    codes = {id(function.__code__): function for function in functions}  # Closures share code.
    relay = Relay(hook, _listeners[-1][0]) if _listeners else None
    hooked: dict[int, CodeType] = {}
    for file in sorted({code.co_filename for _, code in originals}):
        own = [f.__code__ for f in codes.values() if f.__code__.co_filename == file]
        pairs = _recompiled(file, own, relay or hook, Rewriter(file, sites, skipped))
        hooked |= {id(code): _counterpart(code, pairs) for code in own}
    if relay:
        earlier = _numbered(_listeners[-1][1])
        relay.numbers = {n: earlier[key] for key, n in _numbered(sites).items() if key in earlier}
    _listeners.append((hook, sites))
    try:
        for function, code in originals:
            function.__code__ = hooked[id(code)]
        yield
    finally:
        _listeners.pop()
        for function, code in originals:
            function.__code__ = code


def _numbered(sites: list[Site]) -> dict[object, int]:
    """Know each site by its place in the source, and by how many came there before it."""
    counts: Counter[object] = Counter()
    numbers: dict[object, int] = {}
    for number, site in enumerate(sites):
        place = site.file, span(site.node), site.role, site.scope and site.scope.name
        counts[place] += 1
        numbers[place, counts[place]] = number
    return numbers


def _recompiled(
    file: str, used: list[CodeType], hook: object, rewriter: Rewriter
) -> list[tuple[CodeType, CodeType]]:
    """Compile a file as it is and with hooks, and pair the functions of the two."""
    bodies = {(code.co_firstlineno, code.co_freevars) for code in used if code.co_name == BODY}
    functions = [code for code in used if code.co_name != BODY]
    lines = {line for code in functions for *_, line in code.co_lines() if line}

    def compiled(rewrite: bool) -> list[CodeType]:
        tree = ast.parse("".join(linecache.getlines(file)))
        added = [as_function(tree, *body) for body in sorted(bodies)]
        # A large file's other functions would only cost time.
        tree.body = [
            node
            for node in tree.body
            if not isinstance(node, ast.FunctionDef | ast.ClassDef)
            or not lines.isdisjoint(range(node.lineno, (node.end_lineno or 0) + 1))
        ]
        # They go near the top, since Python drops whatever follows an endless loop.
        tree.body = sorted([*added, *tree.body], key=lambda node: not _is_future(node))
        tree = ast.fix_missing_locations(rewriter.visit(tree)) if rewrite else tree
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        return list(nested(_bound(compile(tree, file, "exec", flags, dont_inherit=True), hook)))

    linecache.checkcache(file)
    try:
        with warnings.catch_warnings(action="ignore"):
            plain, hooked = compiled(False), compiled(True)
    except SyntaxError:
        return []
    ranks = {id(code): _rank(code, plain) for code in plain}
    by_rank = {_rank(code, hooked): code for code in hooked}
    return [(code, by_rank[ranks[id(code)]]) for code in plain if ranks[id(code)] in by_rank]


def _is_future(node: ast.stmt) -> bool:
    return isinstance(node, ast.ImportFrom) and node.module == "__future__"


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
