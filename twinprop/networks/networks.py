"""What sets the two networks apart: their arrays, starts, targets and published settings."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from vectorized.network import Array, Layer

from ..choices import NetworkName, Rule
from ..data.pixels import Bytes
from ..errors import InputError

__all__ = ["DIGITS", "NETWORKS", "Array", "Layer", "Network", "Rule", "network_named"]

DIGITS = 10


class Network(ABC):
    name: NetworkName
    arrays: tuple[str, ...]  # These are the published names, in the reference's order.
    outputs: int
    scaling: tuple[float, float]  # x = pixel / 255 * gain + offset
    rules: tuple[Rule, ...]  # The default comes first.
    defaults: frozendict[str, Any]  # These are its settings, with their published values.

    @abstractmethod
    def shapes(self, widths: Sequence[int]) -> list[tuple[int, ...]]:
        """Return the shape of each array, given every width from the inputs to the outputs."""

    @abstractmethod
    def start(self, widths: Sequence[int], seed: int, start_rand_max: float | None) -> list[Array]:
        """Draw the arrays that training begins with."""

    @abstractmethod
    def to_layers(self, p: Sequence[Array]) -> tuple[Layer, ...]:
        """View the published arrays as layers of the matrix twin."""

    @abstractmethod
    def from_layers(self, layers: Sequence[Layer]) -> list[Array]:
        """Undo to_layers."""

    @abstractmethod
    def classes(self, labels: Bytes, positive: Sequence[int] | None) -> Bytes:
        """Return the right answer for each label."""

    @abstractmethod
    def targets(self, classes: Bytes) -> Array:
        """Return the outputs that training aims for, one row a sample."""

    @abstractmethod
    def answers(self, outputs: Array) -> Bytes:
        """Return the class that each row of outputs stands for."""

    def loop_target(self, y: Array) -> Array | float:
        """Return one row of targets as the reference takes it."""
        return y


class GammaTheta(Network):
    name = "gamma-theta"
    arrays = ("w", "theta_1", "v", "theta_2", "gamma", "theta_3")
    outputs = 1
    scaling = (1.0, 0.0)
    rules = ("gradient",)
    defaults = frozendict(widths=(16, 16), rate=0.5, start_rand_max=0.05, positive=(1, 3, 5, 7, 9))

    def shapes(self, widths: Sequence[int]) -> list[tuple[int, ...]]:
        i, j, k, _ = widths
        return [(i, j), (j,), (j, k), (k,), (k,), (1,)]

    def start(self, widths: Sequence[int], seed: int, start_rand_max: float | None) -> list[Array]:
        rng = np.random.default_rng(seed)
        return [rng.uniform(0, start_rand_max or 0, shape) for shape in self.shapes(widths)]

    def to_layers(self, p: Sequence[Array]) -> tuple[Layer, ...]:
        w, theta_1, v, theta_2, gamma, theta_3 = p
        return Layer(w, theta_1), Layer(v, theta_2), Layer(gamma[:, None], theta_3)

    def from_layers(self, layers: Sequence[Layer]) -> list[Array]:
        w, theta_1, v, theta_2, gamma, theta_3 = (np.asarray(a) for layer in layers for a in layer)
        return [w, theta_1, v, theta_2, gamma[:, 0], theta_3]

    def classes(self, labels: Bytes, positive: Sequence[int] | None) -> Bytes:
        return np.isin(labels, positive or ()).astype(np.uint8)

    def targets(self, classes: Bytes) -> Array:
        return classes[:, None].astype(float)

    def answers(self, outputs: Array) -> Bytes:
        return (outputs[:, 0] > 0.5).astype(np.uint8)

    def loop_target(self, y: Array) -> Array | float:
        return float(y[0])


class ThreeLayer(Network):
    name = "three-layer"
    arrays = ("wih", "who")
    outputs = DIGITS
    scaling = (0.99, 0.01)
    rules = ("book", "gradient")
    defaults = frozendict(widths=(200,), rate=0.1)

    def shapes(self, widths: Sequence[int]) -> list[tuple[int, ...]]:
        i, j, k = widths
        return [(j, i), (k, j)]

    def start(self, widths: Sequence[int], seed: int, start_rand_max: float | None) -> list[Array]:
        rng = np.random.default_rng(seed)
        return [rng.normal(0, shape[0] ** -0.5, shape) for shape in self.shapes(widths)]

    def to_layers(self, p: Sequence[Array]) -> tuple[Layer, ...]:
        return tuple(Layer(weights.T) for weights in p)

    def from_layers(self, layers: Sequence[Layer]) -> list[Array]:
        return [layer.weights.T for layer in layers]

    def classes(self, labels: Bytes, positive: Sequence[int] | None) -> Bytes:
        return labels

    def targets(self, classes: Bytes) -> Array:
        return np.where(classes[:, None] == np.arange(DIGITS), 0.99, 0.01)

    def answers(self, outputs: Array) -> Bytes:
        return np.asarray(outputs.argmax(axis=1), np.uint8)


NETWORKS: dict[str, Network] = {network.name: network for network in (GammaTheta(), ThreeLayer())}


def network_named(name: str) -> Network:
    if name not in NETWORKS:
        raise InputError(f"the network must be {' or '.join(NETWORKS)}, not {name!r}")
    return NETWORKS[name]
