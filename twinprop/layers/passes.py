"""Run a layer's two passes, each time from the same state, and find its weights."""

import functools
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from ..forms import conventions
from ..forms.conventions import PLAIN_Y, PREDICTIONS, TARGETS, UNKNOWN, Role, likeness_to_targets
from ..forms.guard import Guard
from ..forms.parameters import Form
from ..forms.pullback import Outputs
from ..numerics import Array, Arrays, signed, typical_size
from ..objects import tree
from ..objects.arrays import as_array, as_floats, like
from ..objects.signatures import Function, positional, required, spread
from ..objects.snapshot import Snapshot
from ..objects.tree import Path
from ..objects.walk import get, walk
from .calls import RATE, Call, Offer
from .held import Held, held_by, owners_of

LONG = 500  # A list with more items than this may be a data set.
ONE_BY_ONE = 8  # This many arrays are nudged one by one. More are nudged in halves.


class Passes:
    def __init__(
        self, forward: Function, backward: Function, inputs: object, guard: Guard, moves_whole: bool
    ) -> None:
        """Whole numbers among the inputs are taken for indices, unless `moves_whole` is set."""
        self.guard, self.backward_function = guard, backward
        self._forward, self._backward = guard.counted(forward), guard.counted(backward)
        self.owners = owners_of(forward, backward)
        self.names = _argument_names(forward, inputs)
        if (
            isinstance(inputs, tuple)
            and len(self.names) == len(inputs) > 1
            and tree.is_table(inputs)
        ):
            inputs = deque(inputs)  # These numbers are separate arguments, and not one array.
        leaves = tree.leaves(inputs, "inputs")
        whole = [name for name, leaf in leaves.items() if as_floats(leaf) is None]
        self.form = Form(inputs, "inputs", guard, () if moves_whole else whole)

        roles = {p: conventions.role_of(p.name) for p in positional(forward)[len(self.names) :]}
        # A backward pass follows only a forward pass that trains.
        self._training = {p.name: True for p, role in roles.items() if role == "training"}
        self._defaults = {p.name: p.default for p, role in roles.items() if role in (None, "rate")}
        self.weights: dict[str, Held] = {}  # what moves the output
        self.idle: dict[str, Held] = {}  # what forward neither reads nor overwrites
        self.overwritten: set[str] = set()  # those weights that are really a state that it carries
        self._result: object = None

        self._data_sets = self._find_data_sets()
        self.start = self.snapshot()
        self._warm_up()
        self.outputs = [output.copy() for output in self.forward(None, {})]
        self.offer = self._offer()
        self.start.restore()
        self._find_weights(self.held())

    def snapshot(self) -> Snapshot:
        return Snapshot(self.owners, skip=self._data_sets)

    def held(self) -> list[Held]:
        return held_by(self.owners, self._data_sets)

    def forward(self, call: Call | None, arrays: Arrays, cleared: Sequence[Path] = ()) -> Outputs:
        """Run the forward pass with these inputs and weights, after zeroing some totals."""
        self.start.restore()
        for path in cleared:
            with suppress(LookupError):  # The first backward pass may be the one that makes it.
                if (total := as_array(old := get(self.owners, path))) is not None:
                    self.guard.move(self.owners, [path], old, np.zeros(total.shape))
        for name in arrays.keys() - self.form.leaves.keys():
            held = self.weights.get(name) or self.idle[name]
            self.guard.move(self.owners, held.paths, held.value, arrays[name])
        return self._run_forward(call, arrays)

    def _run_forward(self, call: Call | None, arrays: Arrays) -> Outputs:
        given = self.arguments(self._inputs(arrays))
        self._result = self._forward(*given, **self._training)
        if self._result is None:
            self._result = self._kept_output(given)
        leaves = tree.leaves(self._split(call)[0], "outputs").values()
        outputs = [_widened(array) for leaf in leaves if (array := as_floats(leaf)) is not None]
        if call and call.total:
            return [np.asarray(getattr(output, call.total)()) for output in outputs]
        return outputs

    def backward(
        self, call: Call, arrays: Arrays, upstream: Outputs, spoiled: str | None = None
    ) -> dict[str, object]:
        """Run the backward pass, straight after the forward one. One argument may be `spoiled`.

        Return every place that could hold a gradient.
        """
        outputs, caches = self._split(call)
        gradients, keep_half = iter(upstream), self.guard.precision.keep_half
        shaped = tree.builder(outputs)(
            None if as_floats(leaf) is None else like(leaf, keep_half)(next(gradients))
            for leaf in tree.leaves(outputs, "outputs").values()
        )
        filled: dict[str, object] = defaultdict(float)
        wanted = [name for name, role in call.roles.items() if role == "input"]
        # These roles may be shared by several parameters, which get one value each.
        in_turn: dict[Role, Iterator[object]] = {
            "upstream": iter(shaped if call.count("upstream") > 1 else [shaped]),
            "input": iter(self._inputs_for(wanted, self._inputs(arrays))),
            "cache": iter(caches),
            "default": (self._defaults[n] for n, role in call.roles.items() if role == "default"),
        }
        fixed: dict[Role, object] = {
            "output": outputs,
            "kept output": self._kept_output([]) if call.count("kept output") else None,
            "gradients": filled,
            "rate": RATE,
            "training": True,
            "0": 0,
            "1": 1,
        }
        values = {n: next(in_turn[r]) if r in in_turn else fixed[r] for n, r in call.roles.items()}
        if spoiled:
            values[spoiled] = _other_numbers(values[spoiled])
        by_name = {n: values.pop(n) for n in self._optional if n in values}
        result = self._backward(*values.values(), **by_name)
        return {"result": result, "gradients": dict(filled), "layer": self.owners}

    @functools.cached_property
    def _optional(self) -> list[str]:
        return [p.name for p in positional(self.backward_function) if p.default is not p.empty]

    def moves_output(self, name: str) -> bool:
        """Does the output depend on this input?"""
        with suppress(Exception):
            moved = self.forward(None, {name: _nudged(self.form.point[name])})
            return not np.array_equal(moved[0], self.outputs[0], equal_nan=True)
        return False

    def arguments(self, inputs: object) -> list[object]:
        """A forward pass with several parameters takes the inputs one by one."""
        is_several = len(self.names) > 1 and not tree.is_table(inputs)
        if is_several and isinstance(inputs, Mapping | list | tuple | deque):
            return spread(inputs, self.names)
        return [inputs]

    def place_of(self, name: str) -> Path:
        """Return an input's path among forward's arguments."""
        path = self.form.paths[name]
        if len(self.names) > 1 and path and path[0] in self.names:
            return (self.names.index(str(path[0])), *path[1:])
        return path

    def alias(self, name: str) -> str:
        """Return what forward calls an input."""
        place = self.place_of(name)
        if not place and self.names:
            return self.names[0]
        is_argument = len(self.names) > 1 and len(place) == 1
        return dict[object, str](enumerate(self.names)).get(place[0], name) if is_argument else name

    def _inputs(self, arrays: Arrays) -> object:
        return self.form.build({n: arrays.get(n, a).copy("K") for n, a in self.form.point.items()})

    def _inputs_for(self, wanted: list[str], inputs: object) -> list[object]:
        """Give backward the inputs that it wants: by name, as a whole, or else in order."""
        given = dict(zip(self.names, self.arguments(inputs), strict=False))
        if not wanted or (len(given) > 1 and given.keys() >= set(wanted)):
            return [given[name] for name in wanted]
        if (
            self.offer.is_loss
            and len(given) == 2
            and all(likeness_to_targets(n) != UNKNOWN for n in wanted)
        ):
            predictions, targets = (given[n] for n in sorted(given, key=likeness_to_targets))
            if len(wanted) == 1:
                return [predictions if likeness_to_targets(wanted[0]) == PREDICTIONS else targets]
            is_first = likeness_to_targets(wanted[0]) <= likeness_to_targets(wanted[1])
            return [predictions, targets] if is_first else [targets, predictions]
        if len(wanted) > 1 and isinstance(inputs, Mapping | list | tuple | deque):
            return spread(inputs, self.names)
        return [inputs]

    def _split(self, call: Call | None) -> tuple[object, list[object]]:
        """Part the last forward pass's outputs from its other results."""
        if not (call and call.outputs and isinstance(self._result, tuple)):
            return self._result, []
        outputs = tuple(self._result[n] for n in call.outputs)
        caches = [part for n, part in enumerate(self._result) if n not in call.outputs]
        return outputs[0] if len(outputs) == 1 else outputs, caches

    def _kept_output(self, inputs: list[object]) -> object:
        """Return the output that the layer holds, if it holds one."""
        kept = (getattr(self.owners[0], name, None) for name in conventions.OUTPUT_NAMES)
        return next((k for k in kept if not any(k is other for other in (None, *inputs))), None)

    def _offer(self) -> Offer:
        results = len(self._result) if isinstance(self._result, tuple | list) else 1
        is_one_number = [output.size for output in self.outputs] == [1]
        is_loss = len(self.names) > 1 and (is_one_number or self._takes_targets())
        kept = as_floats(self._kept_output([]))
        is_other = kept is not None and not any(np.array_equal(kept, o) for o in self.outputs)
        known: dict[str, Role] = dict.fromkeys(self.names, "input")
        return Offer(
            known | dict.fromkeys(self._defaults, "default"),
            inputs=len(tree.contents(self.form.params) or [None]),
            results=results,
            may_have_cache=isinstance(self._result, tuple) and results > 1,
            has_kept_output=is_loss and is_other,
            is_loss=is_loss,
            is_per_sample=is_loss and len(self.outputs) == 1 and not is_one_number,
        )

    def _takes_targets(self) -> bool:
        """Beside x, y may be a second operand. It is a loss's targets if the output is smaller."""
        least, most = sorted(map(likeness_to_targets, self.names[:2]))
        axes = max((array.ndim for array in self.form.point.values()), default=0)
        is_reduced = all(output.ndim < axes for output in self.outputs)
        return most == TARGETS or (most == PLAIN_Y and (least == PREDICTIONS or is_reduced))

    def _find_data_sets(self) -> set[int]:
        """Return the ids of long lists that forward does not read. They would slow each call."""

        def is_long(node: object) -> bool:
            return type(node) is list and len(node) > LONG

        # A long list's rows may be long too, so it is not looked into.
        found = (visit.node for visit in walk(self.owners, is_long))
        lists = [node for node in found if isinstance(node, list) and is_long(node)]
        if not lists:
            return set()
        outputs = [output.copy() for output in self._run_forward(None, {})]
        self.guard.restore()
        unread = set()
        for node in lists:
            node.clear()
            with suppress(Exception):
                if _are_equal(self._run_forward(None, {}), outputs):
                    unread.add(id(node))
            self.guard.restore()
        return unread

    def _warm_up(self) -> None:
        """Let a layer make its weights on first use, but not keep a record of that use."""
        self.forward(None, {})
        self.start = self.snapshot()
        lists = [(node, len(node)) for node in self.start.objects if type(node) is list]
        self.forward(None, {})
        growths = [max(len(node) - length, 0) for node, length in lists]
        self.start.restore()
        for (node, length), growth in zip(lists, growths, strict=True):
            del node[max(length - growth, 0) :]
        if any(growths):
            self.start = self.snapshot()

    def _find_weights(self, group: list[Held]) -> None:
        """Nudge what the layer holds, and see whether the output moves."""
        if len(group) > ONE_BY_ONE and self._try(group) is not False:
            self._find_weights(group[: len(group) // 2])
            self._find_weights(group[len(group) // 2 :])
        elif len(group) <= ONE_BY_ONE:
            for held in group:
                self._try([held])

    def _try(self, group: list[Held]) -> bool | None:
        """Say whether nudging these moves the output, or None if forward then fails."""
        self.start.restore()
        nudges = [_nudged(held.array) for held in group]
        try:
            for held, nudged in zip(group, nudges, strict=True):
                self.guard.move(
                    self.owners,
                    held.paths,
                    held.value if nudged.flags.writeable else nudged,
                    nudged,
                )
            moves = not _are_equal(self._run_forward(None, {}), self.outputs)
            stays = [self._holds(held, nudged) for held, nudged in zip(group, nudges, strict=True)]
        except Exception:  # Indices and sizes cannot be fractions.
            return None
        finally:
            self.start.restore()
        if not moves:  # Forward overwrites a cache, but not an idle weight.
            self.idle |= {
                self._new_name(h): h for h, kept in zip(group, stays, strict=True) if kept
            }
        elif len(group) == 1:
            self._add_weight(group[0], stays[0])
        return moves

    def _holds(self, held: Held, nudged: Array) -> bool:
        now = get(self.owners, held.path)
        return now is nudged or np.allclose(np.asarray(as_array(now)), nudged, rtol=1e-2, atol=0)

    def _add_weight(self, held: Held, stays: bool) -> None:
        inputs = [
            n for n, leaf in self.form.leaves.items() if leaf is held.value and held.array.ndim
        ]
        if not inputs:
            self.weights[name := self._new_name(held)] = held
            self.guard.precision.notice(held.value)
            if not stays:
                self.overwritten.add(name)
        elif held.is_own:  # It was passed as an input, but the layer reads its own.
            self.form = self.form.moving([*self.form.in_place, *inputs])

    def _new_name(self, held: Held) -> str:
        name = held.name
        while name in self.form.leaves or name in self.weights or name in self.idle:
            name += " (weight)"
        return name


def _argument_names(forward: Function, inputs: object) -> list[str]:
    """A tuple of inputs may fill optional parameters too, unless forward takes it whole."""
    names, every = required(forward), [parameter.name for parameter in positional(forward)]
    count = len(inputs) if isinstance(inputs, tuple | dict) else 1
    if len(names) > count and conventions.role_of(names[-1]) == "training":
        return names[:-1]
    fills = isinstance(inputs, tuple) and len(names) < count <= len(every)
    return every[:count] if fills and conventions.plain(every[0]) != "inputs" else names


def _are_equal(first: Outputs, second: Outputs) -> bool:
    return all(np.array_equal(a, b, equal_nan=True) for a, b in zip(first, second, strict=True))


def _widened(array: Array) -> Array:
    return array.astype(np.float32) if array.dtype == np.float16 else array


def _nudged(array: Array) -> Array:
    """Data that is too large to have been copied is replaced by NaN, which takes no memory."""
    if array.nbytes > 2**20 and not array.flags.writeable:
        return np.broadcast_to(np.nan, array.shape)
    change = typical_size(array.astype(float)) / 10 * signed(np.random.default_rng(0), array.shape)
    return np.asarray(array + change, array.dtype if array.dtype == np.float32 else float)


def _other_numbers(value: object) -> object:
    """Return the same containers, with each float changed in size and sign."""
    return tree.builder(value)(
        leaf if (array := as_floats(leaf)) is None else like(leaf)(np.asarray(0.3 - 0.7 * array))
        for leaf in tree.leaves(value, "").values()
    )
