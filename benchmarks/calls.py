"""Each public function, on inputs of a given size.

python -m benchmarks.calls NAME FOLDER HIDDEN prints the seconds of its first and second calls.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import twinprop
import vectorized
from vectorized import Layer

Call = Callable[[], Any]


def checking(name: str, hidden: int) -> Call:
    rng = np.random.default_rng(0)
    layers = [Layer(rng.normal(0, a**-0.5, (a, b))) for a, b in [(784, hidden), (hidden, 10)]]
    x, y, w = rng.random((1, 784)), rng.random((1, 10)), layers[0].weights

    def loss(p: Any) -> float:
        return vectorized.loss(p, x, y)

    def grad(p: Any) -> Any:
        return vectorized.gradient(p, x, y)

    if name == "check_autodiff":
        import torch

        return lambda: twinprop.check_autodiff(
            lambda w: (torch.tensor(x) @ w).tanh(), torch.tensor(w)
        )
    if name == "check_network":
        from reference import three_layer
        from twinprop.testing import check_network

        return lambda: check_network("three-layer", three_layer)
    if name == "check_gradient, wrong":  # The time includes finding the line.

        def slipped(w: Any) -> Any:
            dz = 1 - np.tanh(x @ w)
            return x.T @ dz

        return lambda: twinprop.check_gradient(lambda w: np.tanh(x @ w).sum(), slipped, w).lines

    def by_rows(x: Any, w: Any) -> Any:
        return sum(a * row for a, row in zip(x, w, strict=True))

    def fit(w: Any) -> None:
        for _ in range(100):
            h = np.tanh(x @ w)
            error = h - 0.5
            w -= 0.001 * x.T @ (error * (1 - h**2))

    return {
        "check_training": lambda: twinprop.check_training(fit, w),
        "time_twins": lambda: twinprop.time_twins(
            {"rows": by_rows, "matmul": np.matmul}, lambda n: (x[0], w[:, :n]), [1, hidden]
        ),
        "check_jacobian": lambda: twinprop.check_jacobian(
            lambda v: np.tanh(v @ w), lambda v: (w / np.cosh(v @ w) ** 2).T, x[0]
        ),
        "check_twins": lambda: twinprop.check_twins(by_rows, np.matmul, x[0], w),
        "check_gradient": lambda: twinprop.check_gradient(loss, grad, layers),
        "check_step": lambda: twinprop.check_step(
            loss, lambda p: vectorized.step(p, grad(p), 0.1), layers, rate=0.1
        ),
        "check_layer": lambda: twinprop.check_layer(
            lambda w: np.tanh(x @ w), lambda w, up: x.T @ (up / np.cosh(x @ w) ** 2), w
        ),
    }[name]


def learning(name: str, folder: Path) -> Call:
    if name.startswith("read_data"):
        return lambda: twinprop.read_data(folder / ("train.csv" if "CSV" in name else "data.npz"))
    model = twinprop.load_model(folder / "model.npz")
    if name == "save, load_model":
        return lambda: model.save(folder / "copy.npz") or twinprop.load_model(folder / "copy.npz")
    data = twinprop.read_data(folder / "data.npz")
    if name == "predict":
        return lambda: len(model.predict(data.train))
    return lambda: twinprop.train("three-layer", data, epochs=1)


def main(name: str, folder: str, hidden: str) -> None:
    is_check = name.startswith(("check", "time"))
    call = checking(name, int(hidden)) if is_check else learning(name, Path(folder))
    for _ in range(2):
        start = time.perf_counter()
        assert call()
        print(time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
