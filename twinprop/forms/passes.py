"""Run a layer's two passes, each time from the same state."""

from contextlib import AbstractContextManager, suppress
from typing import Any

import numpy as np

from ..checker.budget import Budget
from ..checker.problem import Array, Arrays, signed, typical_size
from . import conventions, state, tree
from .arrays import as_floats, like
from .calls import KEPT, RATE, Call, calls, forward_arguments
from .containers import Form
from .pullback import Outputs
from .signatures import Function, positional, required
from .weights import Held, held_by


class Passes:
    def __init__(
        self,
        forward: Function,
        backward: Function,
        inputs: Any,
        owners: list[Any],
        budget: Budget,
        moves_whole: bool,
    ) -> None:
        self._forward, self._backward, self.owners, self.budget = forward, backward, owners, budget
        leaves = tree.leaves(inputs, "inputs")
        self.form = Form(
            inputs,
            "inputs",
            [n for n in leaves if as_floats(leaves[n]) is None and not moves_whole],
        )
        self.names = _argument_names(forward, inputs)
        # A backward pass follows only a forward pass that trains.
        rest = positional(forward)[len(self.names) :]
        self._training = {p.name: True for p in rest if conventions.role_of(p.name) == "training"}
        self._defaults = {
            p.name: p.default for p in rest if conventions.role_of(p.name) in (None, "rate")
        }
        self.weights: dict[str, Held] = {}  # the floats that forward reads, or leaves alone
        self.live: set[str] = set()  # those of them that change its result
        self._given: list[Any] = []
        self._result: Any = None

        self._undos = [state.generators(forward, backward)]
        self._warm_up()
        self._undos.append(state.snapshot(owners))
        self.outputs = [output.copy() for output in self._try({})]
        self._find_weights()

    @property
    def is_loss(self) -> bool:
        return any(conventions.is_target(name) for name in self.names[1:])

    def calls(self, doubted: str | None = None) -> list[Call]:
        most = self._most()
        found = list(calls(self._backward, self._known(), most, doubted))
        if self.is_loss and [output.size > 1 for output in self.outputs] == [True]:
            whole = [call for call in found if not call.count("upstream")]
            found += [Call(call.roles, total) for total in ("mean", "sum") for call in whole]
        return found

    def partial_calls(self) -> list[Call]:
        """Forward may also return what has no gradient: attention weights, running means."""
        count = len(self._result) if isinstance(self._result, tuple) else 0
        most = self._most() | {"upstream": 1, "cache": count - 1}
        found = list(calls(self._backward, self._known(), most, None))
        return [call._replace(only=n) for n in range(count) for call in found]

    def _known(self) -> dict[str, str]:
        """The roles of the names that forward uses too."""
        return dict.fromkeys(self.names, "input") | dict.fromkeys(self._defaults, "default")

    def _most(self) -> dict[str, int]:
        """How many of backward's parameters each role can fill."""
        outputs = len(self._result) if isinstance(self._result, tuple | list) else 1
        kept = as_floats(self._kept())
        is_other = kept is not None and not any(np.array_equal(kept, o) for o in self.outputs)
        return {
            "input": len(tree.parts(self.form.params) or [None]),
            "upstream": outputs,
            "output": 1,
            "cache": isinstance(self._result, tuple) and outputs > 1,
            KEPT: self.is_loss and is_other,
        }

    def reset(self) -> None:
        for undo in self._undos:
            undo()

    def keep_state(self) -> AbstractContextManager[None]:
        own = [self.form.leaves[name] for name in self.form.movable()]
        return state.undoing(state.snapshot([*self.owners, *own]), state.generators(self._forward))

    def forward(self, call: Call | None, arrays: Arrays) -> Outputs:
        """Run the forward pass with these inputs and weights in place of the first ones."""
        self.reset()
        for name in arrays.keys() & self.weights.keys():
            self.weights[name].set(arrays[name])
        self._given = forward_arguments(self._inputs(arrays), self.names)
        self._result = self._forward(*self._given, **self._training)
        if self._result is None:
            self._result = self._kept()
        leaves = tree.leaves(self._split(call)[0], "outputs").values()
        outputs = [array for leaf in leaves if (array := as_floats(leaf)) is not None]
        if call and call.total:
            return [np.asarray(getattr(output, call.total)()) for output in outputs]
        return outputs

    def backward(self, call: Call, arrays: Arrays, upstream: Outputs) -> Any:
        """Run the backward pass, straight after the forward one."""
        outputs, caches = self._split(call)
        queue, leaves = iter(upstream), tree.leaves(outputs, "outputs").values()
        shaped = (None if as_floats(leaf) is None else like(leaf)(next(queue)) for leaf in leaves)
        roles = {"upstream": tree.builder(outputs)(shaped), "output": outputs, "caches": caches}
        roles |= {KEPT: self._kept(), "rate": RATE, "training": True, "defaults": self._defaults}
        return call.make(self._backward, self._inputs(arrays), self.names, **roles)

    def _kept(self) -> Any:
        """The output that the layer holds, if it holds one."""
        kept = (
            getattr(o, name, None) for o in self.owners[:1] for name in conventions.OUTPUT_NAMES
        )
        return next((k for k in kept if not any(k is no for no in (None, *self._given))), None)

    def _try(self, arrays: Arrays) -> Outputs:
        self.budget.calls += 1
        return self.forward(None, arrays)

    def _warm_up(self) -> None:
        """Let a layer make its weights on first use, but not keep a record of that use."""
        self._try({})
        once = state.snapshot(self.owners)
        lists = [(s.value, len(s.value)) for s in state.slots(self.owners) if type(s.value) is list]
        self._try({})
        growths = [len(items) - length for items, length in lists]
        once()
        for (items, length), growth in zip(lists, growths, strict=True):
            del items[length - max(growth, 0) :]

    def _inputs(self, arrays: Arrays) -> Any:
        return self.form.build({n: arrays.get(n, a).copy("K") for n, a in self.form.point.items()})

    def _split(self, call: Call | None) -> tuple[Any, list[Any]]:
        """Part the last forward pass's outputs from its caches."""
        if call and call.only is not None:
            caches = list(self._result)
            return caches.pop(call.only), caches
        if not (call and call.count("cache")):
            return self._result, []
        *outputs, cache = self._result
        return outputs[0] if len(outputs) == 1 else tuple(outputs), [cache]

    def _find_weights(self) -> None:
        """Nudge each float that the layer holds. Forward overwrites a cache, but not a weight."""
        self.reset()
        inputs = {id(self.form.leaves[name]): name for name in self.form.movable()}
        for held in held_by(self.owners):
            if (array := held.get()).dtype not in (np.float32, np.float64) or not array.size:
                continue
            name = held.name + " (weight)" * (held.name in self.form.leaves)
            self.weights[name], nudged, is_kept = held, _nudged(array), False
            with suppress(Exception), np.errstate(all="ignore"):
                pairs = zip(self._try({name: nudged}), self.outputs, strict=True)
                if not all(np.array_equal(a, b, equal_nan=True) for a, b in pairs):
                    self.live.add(name)
                is_kept = name in self.live or np.array_equal(held.get(), nudged)
            if name in self.live and id(held.original) in inputs:  # it was passed as an input
                self.form.in_place.add(inputs[id(held.original)])
                is_kept = False
            if not is_kept:
                del self.weights[name]
                self.live.discard(name)
            self.reset()


def _argument_names(forward: Function, inputs: Any) -> list[str]:
    """A tuple of inputs may fill optional parameters too, unless forward takes it whole."""
    names, every = required(forward), [parameter.name for parameter in positional(forward)]
    count = len(inputs) if isinstance(inputs, tuple | dict) else 1
    if len(names) > count and conventions.role_of(names[-1]) == "training":
        return names[:-1]
    fills = isinstance(inputs, tuple) and len(names) < count <= len(every)
    return every[:count] if fills and conventions.plain(every[0]) != "inputs" else names


def _nudged(array: Array) -> Array:
    size = typical_size(array)
    return np.asarray(
        array + size / 10 * signed(np.random.default_rng(0), array.shape), array.dtype
    )
