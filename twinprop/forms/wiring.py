"""Call a layer's backward pass in one way, and find each gradient that it returns or leaves."""

import copy
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..checker.problem import Array, Arrays, is_shaped_for
from ..errors import InputError
from . import conventions, tree
from .arrays import as_array
from .calls import RATE, Call, forward_arguments
from .containers import by_name, real_array
from .passes import Passes
from .pullback import Outputs, Pullback, draw_upstream, is_linear
from .step import descent, step_rounding
from .weights import Held, Path, at_path, gradient_path, held_by


class Wiring:
    """Each array's gradient is in one of three places: `returned`, `left` or `rates`."""

    def __init__(self, passes: Passes, call: Call) -> None:
        self.passes, self.call = passes, call
        self.returned: dict[str, Callable[[Any], Any]] = {}  # how to pick it from the result
        self.left: dict[str, Path] = {}  # where the layer keeps it
        self.rates: dict[str, float] = {}  # at which backward stepped along it
        self.guesses: dict[str, str] = {}  # places that no name vouches for
        self.totals: dict[str, Held] = {}  # where a layer may add up an inner layer's gradients

        passes.reset()
        self.arrays = passes.form.point | {
            name: held.get() for name, held in passes.weights.items()
        }
        passes.budget.calls += 6
        with np.errstate(all="ignore"):
            if not (outputs := passes.forward(call, {})):
                raise InputError("forward must return arrays of floats, or (outputs, cache)")
            upstream = draw_upstream(outputs)
            before = {held.path: held.get() for held in held_by(passes.owners)}
            result = passes.backward(call, {}, [u.copy() for u in upstream])
            self._find_left(after := held_by(passes.owners), before, result)
            self._find_returned(result)
            written = [h for h in after if not np.array_equal(before.get(h.path, np.nan), h.get())]
            self._guess(written)
            self._find_totals(written)
            if not self.found:
                raise InputError(
                    "backward gives no gradient that can be checked: it must return one for the "
                    "inputs, which must be floats, or leave one for a weight"
                )
            once, again = (self._claim([factor * u for u in upstream]) for factor in (1, -2))
        linear = {name for name, g in once.items() if is_linear(g, again[name])}
        for name in self.rates.keys() - linear:  # as under Adam, clipping or weight decay
            self.guesses.setdefault(name, "plain descent")
        self.is_linear = bool(linear)
        self.fits = self.is_linear and all(g.size == self.arrays[n].size for n, g in once.items())

    @property
    def found(self) -> set[str]:
        return self.returned.keys() | self.left.keys() | self.rates.keys()

    @property
    def missing(self) -> list[str]:
        """The inputs and weights that the result depends on, but that have no gradient yet."""
        wanted = (self.passes.form.point.keys() | self.passes.live) - self.found
        weights = {name: held.original for name, held in self.passes.weights.items()}
        checked = [weights[name] for name in self.found & weights.keys()]
        views = {
            n
            for n in wanted & weights.keys()
            if any(np.may_share_memory(weights[n], w) for w in checked if isinstance(w, np.ndarray))
        }
        return [name for name, a in self.arrays.items() if name in wanted - views and a.ndim]

    def variants(self) -> list[Wiring]:
        """Return it as it reads the totals, if it has any, and as it does not."""
        if not self.totals:
            return [self]
        outer, inner = copy.copy(self), copy.copy(self)
        outer.left = self.left | {name: held.path for name, held in self.totals.items()}
        inner.totals = {}
        return [outer, inner]

    def pullback(self) -> Pullback:
        point = {name: array for name, array in self.arrays.items() if name in self.found}
        rounding = {n: step_rounding(a, self.rates.get(n, np.inf)) for n, a in point.items()}
        return Pullback(
            point,
            lambda arrays: self.passes.forward(self.call, arrays),
            self._backward,
            self.passes.keep_state,
            rounding if self.rates else None,
        )

    def _claim(self, upstream: Outputs) -> Arrays:
        pullback = self.pullback()
        pullback.forward(pullback.fresh())
        return {n: np.array(g) for n, g in pullback.backward(pullback.fresh(), upstream).items()}

    def _backward(self, arrays: Arrays, upstream: Outputs) -> Arrays:
        owners, weights = self.passes.owners, self.passes.weights
        for path in self.left.values():  # a layer may add to it, and leave clearing to the caller
            with suppress(LookupError, TypeError):
                at_path(owners, path)[...] = 0
        result = self.passes.backward(self.call, arrays, upstream)
        found = {name: pick(result) for name, pick in self.returned.items()}
        found |= {name: at_path(owners, path) for name, path in self.left.items()}
        found |= {n: descent(arrays[n], weights[n].get(), rate) for n, rate in self.rates.items()}
        claimed = {name: real_array(g, "backward", name) for name, g in found.items()}
        if self.call.count("upstream"):
            return claimed
        [u] = upstream
        return {name: _chained(g, u) for name, g in claimed.items()}

    def _find_left(self, held: list[Held], before: dict[Path, Array], result: Any) -> None:
        """Find each gradient that the layer keeps under its name, or else in its update."""
        rates = [
            h
            for h in held
            if isinstance(h.original, float) and conventions.role_of(h.path[-1]) == "rate"
        ]
        for name in list(self.passes.form.point)[:1]:
            own = [
                conventions.gradient_names(n) for n in (self._alias(name), *conventions.INPUT_NAMES)
            ]
            paths = (
                h.path
                for h in held
                if len(h.path) == 2 and any(conventions.plain(h.path[1]) in names for names in own)
            )
            if result is None and (path := next(paths, None)):
                self.left[name] = path
        for name, weight in self.passes.weights.items():
            path = gradient_path(weight, held)
            moved = name in self.passes.live and not np.array_equal(
                weight.get(), before.get(weight.path, np.nan)
            )
            if moved and self.call.count("rate"):
                self.rates[name] = RATE
            elif path:
                self.left[name] = path
            elif moved and rates and rates[0].original:
                self.rates[name] = rates[0].original
                if len(rates[0].path) > 2:  # an optimiser's, which may do more than descend
                    self.guesses[name] = f"plain descent at the rate {rates[0].name}"

    def _find_returned(self, result: Any) -> None:
        """Match the result to the inputs and weights: by form, by name, or by order and shape."""
        if not self._by_form(result):
            if (named := tree.fields(result)) is None:
                self._by_shape(result)
                return
            for name in self.arrays.keys() - self.found:
                if (key := by_name(name, named) or by_name(self._alias(name), named)) is not None:
                    self.returned[name] = _picking(lambda r: tree.fields(r) or {}, key)

    def _alias(self, name: str) -> str:
        """What forward calls an input."""
        form, names = self.passes.form, self.passes.names
        aliases = dict(zip(map(id, forward_arguments(form.params, names)), names, strict=False))
        return aliases.get(id(form.leaves.get(name)), name)

    def _by_form(self, result: Any) -> bool:
        form = self.passes.form
        shapes = [array.shape for array in form.point.values()]
        if tree.parts(form.params) and getattr(result, "shape", None) in shapes:
            return False  # one input's gradient, though its batch may be as long as the inputs
        try:
            matched = form.match(result, "backward")
        except InputError:
            return False
        given = {n: g for n in form.point if (g := as_array(matched.get(n))) is not None}
        is_lone = len(form.point) == 1 and not isinstance(result, tuple)
        if not (
            given and (is_lone or all(is_shaped_for(g, form.point[n]) for n, g in given.items()))
        ):
            return False
        self.returned |= {n: _picking(lambda r: form.match(r, "backward"), n) for n in given}
        return True

    def _by_shape(self, result: Any) -> None:
        spare = {k: g for k, v in tree.leaves(result, "").items() if (g := as_array(v)) is not None}
        scalars = [name for name, array in self.passes.form.point.items() if not array.ndim]
        for fits in is_shaped_for, lambda g, array: g.size == array.size, None:
            # A gradient of the wrong size can be placed only if nothing else is in doubt.
            if fits is None and len(self.missing) != len(spare):
                break
            wanted = sorted(
                self.missing,
                key=lambda n: len(spare) == 1 and conventions.is_target(self._alias(n)),
            )
            for name in (*wanted, *(n for n in scalars if n not in self.found)):
                array = self.arrays[name]
                keys = [k for k, g in spare.items() if not fits or fits(g, array)]
                if keys := [k for k in keys if spare[k].shape == array.shape] or keys:
                    del spare[keys[0]]
                    self.returned[name] = _picking(lambda r: tree.leaves(r, ""), keys[0])
                    if name in self.passes.weights and keys[1:]:
                        self.guesses[name] = f"backward's result{keys[0]}"
        # Self-attention may return a share of its input's gradient for each of q, k and v.
        for name in self.returned.keys() & self.passes.form.point.keys():
            if any(g.shape == self.arrays[name].shape for g in spare.values()):
                self.guesses[name] = "the first result of its shape"

    def _guess(self, written: list[Held]) -> None:
        """An array that backward wrote may be the gradient of the one weight of its shape."""
        weights = self.passes.weights
        taken = {weights[name].path for name in self.passes.live} | set(self.left.values())
        for name in set(self.missing) & weights.keys():
            alike = [
                h
                for h in written
                if h.path not in taken and h.get().shape == self.arrays[name].shape
            ]
            if len(alike) == 1:
                self.left[name], self.guesses[name] = alike[0].path, alike[0].name

    def _find_totals(self, written: list[Held]) -> None:
        """A layer that is used at every step of an RNN keeps only the last step's gradient."""
        spare = [
            h
            for h in written
            if h.path not in self.left.values() and conventions.role_of(h.path[-1]) == "upstream"
        ]
        for name in [name for name in self.left if name in self.passes.weights]:
            shaped = [h for h in spare if h.get().shape == self.arrays[name].shape]
            alike = [h for h in shaped if len(h.path) <= self._depth(self.left[name])]
            if free := [h for h in alike if h.name not in (t.name for t in self.totals.values())]:
                self.totals[name] = free[0]
                if len(alike) > 1:
                    self.guesses[name] = free[0].name

    def _depth(self, path: Path) -> int:
        """The length of the path to the innermost layer on the way."""
        nodes = {n: at_path(self.passes.owners, path[:n]) for n in range(1, len(path))}
        layers = (
            n for n, o in nodes.items() if conventions.method(o, conventions.BACKWARD_METHODS)
        )
        return max(layers, default=0)


def _chained(slope: Array, upstream: Array) -> Array:
    """Apply an upstream gradient to a local slope: a scalar's, each row's or each entry's."""
    if upstream.size == 1:
        return np.asarray(slope * upstream.item())
    is_by_row = upstream.shape == slope.shape[:1]
    return (slope.T * upstream).T if is_by_row else slope * upstream


def _picking(parts: Callable[[Any], dict[Any, Any]], key: Any) -> Callable[[Any], Any]:
    return lambda result: parts(result)[key]
