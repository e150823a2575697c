"""A sigmoid network of any depth, in NumPy alone.

Rows are samples, and thresholds are subtracted.
Numbers in brackets are the formulas of docs/derivation.md.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Rule = Literal["gradient", "book"]


class Layer(NamedTuple):
    weights: Array  # (inputs, outputs)
    thresholds: Array | None = None  # (outputs,)


def sigmoid(z: Array) -> Array:
    """Formula (1), arranged so that exp never overflows."""
    e = np.exp(-np.abs(z))
    a: Array = np.where(z >= 0, 1.0, e) / (1 + e)
    return a


def forward(layers: Sequence[Layer], x: Array) -> tuple[Array, ...]:
    """Return the activations of every layer. The last are the outputs."""
    _check_shapes(layers, x)
    a = [x]
    for weights, thresholds in layers:
        z = a[-1] @ weights
        a.append(sigmoid(z if thresholds is None else z - thresholds))  # (22)
    return tuple(a[1:])


def loss(layers: Sequence[Layer], x: Array, y: Array) -> float:
    """Return the batch mean of half the squared error."""
    error = _error(forward(layers, x)[-1], y)
    return float(np.vdot(error, error)) / (2 * len(x))  # (23)


def gradient(layers: Sequence[Layer], x: Array, y: Array) -> tuple[Layer, ...]:
    """Return the true gradient of `loss`."""
    return _backward(layers, x, y, book=False)


def book_direction(layers: Sequence[Layer], x: Array, y: Array) -> tuple[Layer, ...]:
    """Return the book's update, signed like a gradient so that `step` serves both."""
    return _backward(layers, x, y, book=True)


def _backward(layers: Sequence[Layer], x: Array, y: Array, book: bool) -> tuple[Layer, ...]:
    a = (x, *forward(layers, x))
    error = _error(a[-1], y) / len(x)  # (24)
    d = []
    for n in reversed(range(len(layers))):
        weights, thresholds = layers[n]
        delta = error * (a[n + 1] * (1 - a[n + 1]))  # (25)
        dthresholds = None if thresholds is None else -delta.sum(axis=0)
        d.append(Layer(np.dot(a[n].T, delta), dthresholds))  # (26)
        if n > 0:
            error = (error if book else delta) @ weights.T  # (27)
    return tuple(reversed(d))


def step(layers: Sequence[Layer], d: Sequence[Layer], rate: float) -> None:
    """Formula (14), in place."""
    if _shapes(d) != _shapes(layers):
        raise ValueError(f"d has shapes {_shapes(d)}, but the layers have {_shapes(layers)}")
    for layer, change in zip(layers, d, strict=True):
        for p, dp in zip(layer, change, strict=True):
            if p is not None and dp is not None:
                p -= rate * dp


def copy_of(layers: Sequence[Layer], order: Literal["C", "K"] = "C") -> tuple[Layer, ...]:
    """Return layers with float64 arrays of their own, stored by rows ("C") or as they are ("K")."""
    return tuple(
        Layer(w.astype(float, order), None if theta is None else theta.astype(float))
        for w, theta in layers
    )


def check_descent(layers: Sequence[Layer], x: Array, y: Array, rule: Rule) -> None:
    """Refuse what a pass of per-sample descent cannot use."""
    if rule not in get_args(Rule):
        raise ValueError(f"rule must be 'gradient' or 'book', not {rule!r}")
    _check_shapes(layers, x)
    _check_targets(y, (len(x), layers[-1].weights.shape[1]))


def _check_shapes(layers: Sequence[Layer], x: Array) -> None:
    """Refuse shapes that do not chain, including those that would broadcast."""
    if not layers:
        raise ValueError("a network needs at least one layer")
    if x.ndim != 2:
        raise ValueError(f"x has shape {x.shape}, but needs one row a sample: (samples, inputs)")
    width = x.shape[1]
    for n, (weights, thresholds) in enumerate(layers):
        if weights.ndim != 2 or len(weights) != width:
            raise ValueError(f"layer {n} has {width} inputs, but weights of shape {weights.shape}")
        width = weights.shape[1]
        if thresholds is not None and thresholds.shape != (width,):
            raise ValueError(
                f"layer {n} has {width} outputs, but thresholds of shape {thresholds.shape}"
            )


def _check_targets(y: Array, shape: tuple[int, ...]) -> None:
    """Refuse targets that would broadcast against the outputs."""
    if y.shape != shape:
        raise ValueError(f"y has shape {y.shape}, but the outputs have shape {shape}")


def _error(outputs: Array, y: Array) -> Array:
    _check_targets(y, outputs.shape)
    if not len(y):
        raise ValueError("a batch needs at least one sample")
    return outputs - y


def _shapes(layers: Sequence[Layer]) -> list[tuple[int, ...] | None]:
    return [None if p is None else p.shape for layer in layers for p in layer]
