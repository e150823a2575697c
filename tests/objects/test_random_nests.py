"""Whatever nest of containers, closures and objects holds the state, every call puts it back."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import random
import types

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import twinprop
from reference import three_layer
from tests.premises import normal

X = normal(3)
Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(slots=True, frozen=True)
class Slotted:
    inner: object


class Plain:
    def __init__(self, inner):
        self.inner = inner

    def get(self):
        return self.inner


def in_global(inner):
    exec("def get(): return inner", space := {"inner": inner})
    return space["get"]


def in_module(inner):
    module = types.ModuleType("settings_of_a_user")
    module.inner = inner
    return module


def in_array(inner):
    array = np.empty(1, object)
    array[0] = inner
    return array


# Each pair wraps a value, and takes it out again.
NESTS = {
    "list": (lambda v: [0, v], lambda n: n[1]),
    "tuple": (lambda v: (v,), lambda n: n[0]),
    "named tuple": (lambda v: Pair(0, v), lambda n: n.second),
    "dict": (lambda v: {(1, 2): v}, lambda n: n[1, 2]),
    "deque": (lambda v: collections.deque([v]), lambda n: n[0]),
    "frozendict": (lambda v: frozendict(k=v), lambda n: n["k"]),
    "proxy": (lambda v: types.MappingProxyType({"k": v}), lambda n: n["k"]),
    "UserDict": (lambda v: collections.UserDict(k=v), lambda n: n["k"]),
    "namespace": (lambda v: types.SimpleNamespace(k=v), lambda n: n.k),
    "slots": (Slotted, lambda n: n.inner),
    "object": (Plain, lambda n: n.inner),
    "set": (lambda v: {Plain(v)}, lambda n: next(iter(n)).inner),
    "method": (lambda v: Plain(v).get, lambda n: n()),
    "class": (lambda v: type("Holder", (), {"inner": [v]})(), lambda n: n.inner[0]),
    "closure": (lambda v: lambda: v, lambda n: n()),
    "default": (lambda v: lambda kept=v: kept, lambda n: n()),
    "partial": (lambda v: functools.partial(lambda kept: kept, v), lambda n: n()),
    "cache": (lambda v: functools.cache(lambda: v), lambda n: n()),
    "global": (in_global, lambda n: n()),
    "module": (in_module, lambda n: n.inner),
    "array of objects": (in_array, lambda n: n[0]),
}


class State:
    """One of each kind of thing that a call may change."""

    def __init__(self):
        self.array, self.number, self.log, self.made, self.gone = np.zeros(2), 0.5, [], {}, 1
        self.seen, self.rows = {0}, [[1.0, 2.0]]
        self.generators = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)

    def change(self):
        self.array += 1
        self.number *= 2
        self.log.append(1)
        self.made["velocity"] = self.new = np.ones(2)
        vars(self).pop("gone", None)
        self.seen.add(len(self.log))
        self.rows[0][1] += 1
        for generator in (*self.generators, random, np.random):
            generator.random()

    def summary(self):
        first, second, third = self.generators
        numpys = second.get_state()[2], np.random.get_state()[2]  # noqa: NPY002
        draws = first.bit_generator.state, numpys, third.getstate(), random.getstate()
        return repr((vars(self), draws)), id(self.array)


def gradient(p, x, y, touch):
    touch()
    return three_layer.gradient(p, x, y)


# Each takes a function that changes the state, and a factor that makes the gradient wrong.
CALLS = {
    "gradient": lambda touch, k: twinprop.check_gradient(
        lambda x: touch() or x @ x, lambda x: k * 2 * x, X
    ),
    "args": lambda touch, k: twinprop.check_gradient(
        lambda x, f: f() or x @ x, lambda x, f: k * 2 * x, X, args=(touch,)
    ),
    "step": lambda touch, k: twinprop.check_step(
        lambda x: x @ x, lambda x: touch() or x - 0.2 * k * x, X, rate=0.1
    ),
    "layer": lambda touch, k: twinprop.check_layer(
        lambda x: touch() or x**2, lambda up, x: touch() or k * 2 * x * up, X
    ),
    "jacobian": lambda touch, k: twinprop.check_jacobian(
        lambda x: touch() or x**2, lambda x: k * 2 * x, X
    ),
    "twins": lambda touch, k: twinprop.check_twins(lambda x: touch() or x, lambda x: k * x, X),
    "network": lambda touch, k: twinprop.check_network(
        "three-layer", lambda *given: [k * g for g in gradient(*given, touch)], examples=2
    ),
}


@pytest.mark.parametrize("call", CALLS)
@settings(max_examples=8)
@given(
    kinds=st.lists(st.sampled_from(sorted(NESTS)), max_size=4),
    factor=st.sampled_from([1, 3]),
    fatal_call=st.sampled_from([None, None, 1, 7]),
)
def test_the_state_comes_back(call, kinds, factor, fatal_call):
    run_on_nest(CALLS[call], kinds, factor, fatal_call)


@pytest.mark.parametrize("kind", NESTS)
def test_each_kind_of_nest_is_looked_into(kind):
    run_on_nest(CALLS["gradient"], [kind], 1, None)


def run_on_nest(call, kinds, factor, fatal_call):
    nest = state = State()
    for kind in kinds:
        nest = NESTS[kind][0](nest)
    openers, count = [NESTS[kind][1] for kind in reversed(kinds)], itertools.count(1)

    def touch():
        functools.reduce(lambda inner, opener: opener(inner), openers, nest).change()
        if next(count) == fatal_call:
            raise KeyboardInterrupt

    before = state.summary()
    with contextlib.suppress(KeyboardInterrupt):
        assert call(touch, factor).verdict == ("right" if factor == 1 else "wrong")
    assert next(count) > 1
    assert state.summary() == before
