"""Per-sample descent in blocks, in NumPy alone: formulas (28) to (30) of docs/derivation.md.

The weights stand still for a block of samples, and each sample corrects its sums for the steps
that were put off. The updates are still those of one step a sample. simd/ compiles the same idea.

n counts layers and t the samples of a block. Row t of a[n] is layer n's input for sample t.
"""

from collections.abc import Sequence

import numpy as np

from .network import Array, Layer, Rule, check_descent, copy_of, sigmoid


def sgd(
    layers: Sequence[Layer],
    x: Array,
    y: Array,
    rate: float,
    *,
    rule: Rule = "gradient",
    block: int = 32,
) -> tuple[Layer, ...]:
    """Return the layers after one step on each row of x in turn. `layers` is left unchanged."""
    check_descent(layers, x, y, rule)
    if block < 1:
        raise ValueError(f"a block needs at least one sample, not {block}")
    stepped = copy_of(layers)
    for start in range(0, len(x), block):
        rows = slice(start, start + block)
        _step_block(stepped, x[rows], y[rows], rate, rule)
    return stepped


def _step_block(layers: Sequence[Layer], x: Array, y: Array, rate: float, rule: Rule) -> None:
    delta = [np.zeros((len(x), weights.shape[1])) for weights, _ in layers]
    a = [x] + [np.zeros_like(rows) for rows in delta]
    # The first layer's inputs are known ahead, so two matrix products serve the whole block.
    xw, xx = x @ layers[0].weights, x @ x.T

    for t in range(len(x)):
        for n, (weights, thresholds) in enumerate(layers):
            if n == 0:
                aw, aa = xw[t], xx[t, :t]
            else:
                aw, aa = a[n][t] @ weights, a[n][:t] @ a[n][t]
            z = aw - rate * (aa @ delta[n][:t])  # (28)
            a[n + 1][t] = sigmoid(z if thresholds is None else z - thresholds)  # (22)

        error = a[-1][t] - y[t]  # (24)
        for n in reversed(range(len(layers))):
            weights, thresholds = layers[n]
            delta[n][t] = error * (a[n + 1][t] * (1 - a[n + 1][t]))  # (25)
            if thresholds is not None:
                thresholds += rate * delta[n][t]  # There are few, so they take their step at once.
            if n > 0:
                sent = error if rule == "book" else delta[n][t]
                error = sent @ weights.T - rate * (delta[n][:t] @ sent @ a[n][:t])  # (29)

    for n, (weights, _) in enumerate(layers):
        weights -= a[n].T @ (rate * delta[n])  # (30)
