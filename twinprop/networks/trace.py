"""One sample's forward pass, backward pass and step, as the loops of reference/ compute them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vectorized.network import Array

from ..errors import InputError
from .loops import interpreted, loops_of, reference_module
from .networks import Network, network_named
from .recipe import all_widths

type Arrays = dict[str, Array]

WIDEST = 8  # Wider layers are too much to read, and slow to measure entry by entry.
FEW_TERMS = 50_000  # The interpreter is through with this many before numba has compiled.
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


class Given(NamedTuple):
    """All that a trace starts from."""

    kind: Network
    parameters: Arrays
    x: Array
    y: Array
    rate: float

    @property
    def widths(self) -> tuple[int, ...]:
        layers = self.kind.to_layers(list(self.parameters.values()))
        return len(self.x), *(layer.weights.shape[1] for layer in layers)


@dataclass(frozen=True)
class Trace:
    """Test vectors for a port. The fields are the keys of the JSON."""

    network: str
    widths: tuple[int, ...]
    rate: float
    parameters: Arrays
    x: Array
    y: Array | float
    activations: Arrays
    loss: float
    gradient: Arrays
    stepped: Arrays
    measured: Arrays | None  # These are the slopes of (33), if no layer is wider than WIDEST.
    book_direction: Arrays | None  # Only three-layer has the book's rule.
    book_stepped: Arrays | None


def draw(network: str, widths: Sequence[int] | None, seed: int) -> Given:
    """Draw parameters and a sample with only two decimals, to be followed with a calculator."""
    if seed < 0:
        raise InputError(f"seed must be at least 0, not {seed}")
    kind, rng = network_named(network), np.random.default_rng(seed)
    widths = all_widths(kind, widths or SMALL[network], inputs=SMALL[network][0], is_free=True)
    limit = min(1, 5 / max(widths) ** 0.5)  # Larger weights would saturate a wide layer.
    arrays = [rng.uniform(-limit, limit, shape).round(2) for shape in kind.shapes(widths)]
    x, y = rng.uniform(0.05, 1, widths[0]).round(2), np.ones(1)
    if kind.outputs > 1:
        y = np.where(np.arange(widths[-1]) == rng.integers(widths[-1]), 0.99, 0.01)
    return Given(kind, dict(zip(kind.arrays, arrays, strict=True)), x, y, kind.defaults["rate"])


def trace(given: Given) -> Trace:
    kind, widths, x, y = given.kind, given.widths, given.x, given.kind.loop_target(given.y)
    loops = interpreted(loops_of(kind)) if math.prod(widths) < FEW_TERMS else loops_of(kind)
    p = loops.Parameters(**given.parameters)

    def named(arrays: Sequence[Array]) -> Arrays:
        return dict(zip(kind.arrays, arrays, strict=True))

    def stepped(direction: Sequence[Array]) -> Arrays:
        moved = p._make(array.copy() for array in p)
        loops.step(moved, direction, given.rate)
        return named(moved)

    gradient = loops.gradient(p, x, y)
    book = loops.book_direction(p, x, y) if "book" in kind.rules else None
    measured = None
    if max(widths) <= WIDEST:
        measure = reference_module("differences").central_differences
        measured = named(measure(lambda p: loops.loss(p, x, y), p))
    return Trace(
        network=kind.name,
        widths=widths,
        rate=given.rate,
        parameters=given.parameters,
        x=x,
        y=y,
        activations=dict(zip(FORMULAS[kind.name], loops.forward(p, x), strict=False)),
        loss=loops.loss(p, x, y),
        gradient=named(gradient),
        stepped=stepped(gradient),
        measured=measured,
        book_direction=named(book) if book else None,
        book_stepped=stepped(book) if book else None,
    )


def sigmoid_arguments(found: Trace) -> Arrays:
    """Return the sum inside each layer's sigmoid, which the loops do not keep."""
    layers = network_named(found.network).to_layers(list(found.parameters.values()))
    sums, a = {}, found.x
    for name, (weights, thresholds) in zip(found.activations, layers, strict=True):
        sums[name] = a @ weights if thresholds is None else a @ weights - thresholds
        a = found.activations[name]
    return sums


def inner_values(found: Trace) -> Arrays:
    """Return the other values that the loops do not keep."""
    if found.network == "gamma-theta":
        return {"c": -found.gradient["theta_3"]}  # (8)
    o, who = found.activations["o"], found.parameters["who"]
    return {
        "b": ((o - found.y) * (o * (1 - o))) @ who,  # (19)
        "book's b": (o - found.y) @ who,  # (21)
    }
