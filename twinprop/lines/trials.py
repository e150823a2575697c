"""Make edits runnable, and sift them in the line's own frame, which is far cheaper than a run."""

import functools
import itertools
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from types import CodeType

from ..numerics import Array
from ..objects.arrays import as_array
from . import edits
from .edits import Edit, Kind
from .recorder import Names, Replacement, copied
from .sites import Site
from .trace import Trace

# Of each kind of edit, this many are sifted, as long as their results have at most this many
# entries in all. Then this many get a whole run.
MOST_SIFTED, MOST_ENTRIES, MOST_RUN = 1000, 10**7, 50
# An edit may broadcast a row against a column, so larger arrays are kept out of all edits.
LONGEST_AXIS, LARGEST = 4096, 2**20
COPY = "__twinprop_copy__"  # the name by which an edited expression calls `copied`
PRIVATE = re.compile(r"\b__\w+\b(?<!__)")  # In class Tanh, __h is short for _Tanh__h.


class Trial:
    """One edit to one expression, which the recorder can run in place of the user's."""

    def __init__(self, site: Site, edit: Edit) -> None:
        self.site, self.edit = site, edit

    @property
    def replacements(self) -> dict[int, Replacement]:
        return {self.site.number: self.value}

    def value(self, names: Names, usual: object) -> object:
        try:
            return eval(self._code, {**names, COPY: copied})
        except NameError:  # In `total = total + x`, total does not exist at first.
            return usual

    @functools.cached_property
    def _code(self) -> CodeType:
        # If `d = p` became `d = y`, a later `d -= y` would zero the user's labels. So what we put
        # into their code is always a copy, and so is an item that another index now picks.
        text = Edit(self.edit.old, f"{COPY}({self.edit.new})").applied_to(self.site.node)
        return _compiled(f"{COPY}({text})" if self.site.is_load else text, self.site)


def is_modest(array: Array) -> bool:
    return array.size <= LARGEST and max(array.shape, default=1) <= LONGEST_AXIS


def promising(trace: Trace, site: Site) -> Iterator[Trial]:
    """Yield the edits that are worth a whole run. Each kind is listed only when it is needed."""
    seen: set[object] = set()
    simple = (*edits.namesakes(site, trace.ran), *edits.opposites(site), *edits.corrections(site))
    yield from _sifted(trace, site, simple, seen)
    kinds = _kinds(trace, site)
    swaps, additions = [*edits.substitutions(site, kinds)], [*edits.insertions(site, kinds)]
    # What the forward pass stores may be the wrong thing, but it hardly lacks a factor.
    if site.is_load and site in trace.in_loss and trace.evaluator.problem.needs_loss_first:
        additions = []
    # A value that is computed and never used was most likely meant to be.
    unused = tuple(line.name for line, fed in trace.fed.items() if line.name in kinds and not fed)
    with_unused = [edit for edit in (*swaps, *additions) if edit.new.endswith(unused)]
    for found in with_unused, swaps, additions:
        yield from _sifted(trace, site, found, seen)


def _sifted(trace: Trace, site: Site, found: Iterable[Edit], seen: set[object]) -> list[Trial]:
    """Drop the edits that fail or give values already `seen`. Put true gradients first."""
    results: dict[Trial, list[object]] = {
        Trial(site, edit): [] for edit in itertools.islice(found, MOST_SIFTED)
    }
    usual: list[object] = []
    true: set[Trial] = set()

    def compute(trial: Trial, names: Names, value: object) -> int:
        """Note an edit's value, and return its size."""
        new = as_array(result := trial.value(names, value))
        results[trial].append(_fingerprint(result))
        if new is None:
            return 0
        if results[trial][-1] != usual[-1] and any(trace.adjoints.matches(new.astype(float))):
            true.add(trial)
        return new.size

    def look(names: Names, value: object) -> None:
        usual.append(_fingerprint(value))
        entries = 0
        for trial in list(results):
            with suppress(Exception):  # Most edits do not fit their operands' shapes.
                entries += compute(trial, names, value) if entries < MOST_ENTRIES else 0
            if len(results[trial]) < len(usual):
                del results[trial]

    if results:
        _visit(trace, site, look)
    seen.add(tuple(usual))
    trials = []
    for trial, values in results.items():
        if tuple(values) not in seen:
            seen.add(tuple(values))
            trials.append(trial)
    return sorted(trials, key=lambda trial: trial not in true)[:MOST_RUN]


def _kinds(trace: Trace, site: Site) -> dict[str, Kind]:
    """Return the variables that hold numbers when the line runs."""
    kinds, texts = {}, edits.variables_near(site, trace.ran)

    def look(names: Names, value: object) -> None:
        for text in texts:
            with suppress(Exception):  # Many belong to other functions.
                variable = eval(_compiled(text, site), names)
                if isinstance(variable, tuple) or operator.length_hint(variable) > LONGEST_AXIS:
                    continue
                if (array := as_array(variable)) is not None and is_modest(array):
                    kinds[text] = Kind(array.shape, array.dtype.kind in "iu")

    _visit(trace, site, look)
    return kinds


def _visit(trace: Trace, site: Site, look: Callable[[Names, object], None]) -> None:
    """Run the code, and `look` at a line's frame in the first, second and last of its rounds."""
    total, rounds = trace.rounds[site.number], itertools.count()

    def visit(names: Names, value: object) -> object:
        if next(rounds) in (0, 1, total - 1):
            look(names, value)
        return value

    with suppress(Exception):  # An edit may call a function that upsets the rest of this run.
        trace.recorder.run(trace.evaluator.claim, {}, {site.number: visit})


def _fingerprint(value: object) -> object:
    array = as_array(value)
    return repr(value) if array is None else (array.shape, hash(array.astype(float).tobytes()))


def _compiled(text: str, site: Site) -> CodeType:
    return compile(PRIVATE.sub(rf"_{site.class_name.lstrip('_')}\g<0>", text), "<repair>", "eval")
