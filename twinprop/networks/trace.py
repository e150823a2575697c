"""One sample's forward pass, backward pass and step, with every value taken from reference/."""

import ast
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from vectorized.network import Array

from ..errors import InputError
from ..forms.readings import KINDS
from ..lines.instrument import instrumented
from ..lines.recorder import Recorder
from .loops import interpreted, loops_of
from .networks import network_named
from .recipe import all_widths

FEW_TERMS = 50_000  # the interpreter is through with these before numba has loaded
SMALL = {"gamma-theta": (3, 2, 2, 1), "three-layer": (3, 2, 2)}
# Each value's symbol, with its formula and that formula's number in docs/derivation.md.
FORMULAS = {
    "gamma-theta": {
        "m": (3, "m_j = sigmoid(sum_i x_i w_ij - theta_1_j)"),
        "n": (4, "n_k = sigmoid(sum_j m_j v_jk - theta_2_k)"),
        "y_out": (5, "y_out = sigmoid(sum_k n_k gamma_k - theta_3)"),
        "E": (6, "E = (y_out - y)^2 / 2"),
        "c": (7, "c = (y_out - y) y_out (1 - y_out)"),
        "dtheta_3": (8, "dtheta_3 = -c"),
        "dtheta_2": (9, "dtheta_2_k = -c gamma_k n_k (1 - n_k)"),
        "dgamma": (10, "dgamma_k = c n_k"),
        "dv": (11, "dv_jk = c n_k (1 - n_k) gamma_k m_j"),
        "dtheta_1": (12, "dtheta_1_j = sum_k -c gamma_k n_k (1 - n_k) v_jk m_j (1 - m_j)"),
        "dw": (13, "dw_ij = sum_k c gamma_k n_k (1 - n_k) v_jk m_j (1 - m_j) x_i"),
    },
    "three-layer": {
        "h": (15, "h_j = sigmoid(sum_i wih_ji x_i)"),
        "o": (16, "o_k = sigmoid(sum_j who_kj h_j)"),
        "E": (17, "E = sum_k (t_k - o_k)^2 / 2"),
        "dwho": (18, "dwho_kj = (o_k - t_k) o_k (1 - o_k) h_j"),
        "b": (19, "b_j = sum_k who_kj (o_k - t_k) o_k (1 - o_k)"),
        "dwih": (20, "dwih_ji = b_j h_j (1 - h_j) x_i"),
    },
}


class Step(NamedTuple):
    number: int
    formula: str
    values: dict[str, Any]


@dataclass(frozen=True)
class Trace:
    """Test vectors for a port. Parameters and the sample have few digits, for a calculator."""

    network: str
    widths: tuple[int, ...]
    rate: float
    parameters: dict[str, Array]
    x: Array
    y: Array | float
    activations: dict[str, Array | float]
    loss: float
    gradient: dict[str, Array]
    stepped: dict[str, Array]


def trace(network: str, widths: Sequence[int] | None, seed: int) -> Trace:
    if seed < 0:
        raise InputError(f"seed must be at least 0, not {seed}")
    kind, rng = network_named(network), np.random.default_rng(seed)
    widths = all_widths(kind, widths or SMALL[network], inputs=SMALL[network][0], is_free=True)
    loops, rate, reach = loops_of(kind), kind.defaults["rate"], min(1, 5 / max(widths) ** 0.5)
    if math.prod(widths) < FEW_TERMS:
        loops = interpreted(loops)
    p = loops.Parameters(*(rng.uniform(-reach, reach, s).round(2) for s in kind.shapes(widths)))
    x = rng.uniform(0.05, 1, widths[0]).round(2)
    y = kind.loop_target(
        np.where(np.arange(widths[-1]) == rng.integers(widths[-1]), 0.99, 0.01)
        if kind.outputs > 1
        else np.ones(1)
    )
    activations = dict(zip(FORMULAS[network], loops.forward(p, x), strict=False))
    gradient, stepped = loops.gradient(p, x, y), p._make(array.copy() for array in p)
    loops.step(stepped, gradient, rate)
    results = activations, loops.loss(p, x, y), gradient._asdict(), stepped._asdict()
    return Trace(network, widths, rate, p._asdict(), x, y, *results)


def steps(found: Trace) -> list[Step]:
    """Return the trace in the order of its formulas, with the sums that the loops do not return."""
    loops, recorder = interpreted(loops_of(network_named(found.network))), Recorder(KINDS)
    functions = [
        getattr(f, "__wrapped__", f)
        for f in vars(loops).values()
        if getattr(f, "__module__", "") == loops.__name__ and not isinstance(f, type)
    ]
    with instrumented(functions, recorder, recorder.sites):
        p = loops.Parameters(**found.parameters)
        events = recorder.record(lambda: loops.gradient(p, found.x, found.y), {})[1]

    sums: dict[str, list[float]] = {}
    for before, event in pairwise(events):
        if isinstance(node := event.site.node, ast.Call) and ast.unparse(node.func) == "sigmoid":
            sums.setdefault(event.site.name.partition("[")[0], []).append(float(before.value))
    values: dict[str, Any] = {f"d{name}": array for name, array in found.gradient.items()}
    values |= found.activations | {"E": found.loss}
    values["c"] = [float(event.value) for event in events if event.site.name == "c"]
    values["b"] = [float(e.value) for e in events if e.site.name == "b" and e.site.is_update][
        found.widths[-1] - 1 :: found.widths[-1]
    ]
    return [
        Step(
            number, formula, ({"inside": sums[name]} if name in sums else {}) | {name: values[name]}
        )
        for name, (number, formula) in FORMULAS[found.network].items()
    ]
