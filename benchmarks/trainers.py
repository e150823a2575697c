"""One pass of per-sample descent in float64, in each library.

python -m benchmarks.trainers NAME SHAPE SAMPLES FORM... prints the best µs a sample of any form.
"""

import functools
import os
import sys
import timeit
import warnings
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

import vectorized
from twinprop import read_data
from vectorized.network import Array, Layer

RATE = 0.1
LEAST_SECONDS = 0.25  # A short pass is repeated for this long, to find a quiet moment.
Pass = Callable[[], Any]


def ours(form: str, layers: list[Layer], x: Array, y: Array) -> Pass:
    return lambda: vectorized.sgd(layers, x, y, RATE)[0].weights


def with_jax(form: str, layers: list[Layer], x: Array, y: Array) -> Pass:
    """A jitted lax.scan. The form gives the weights' layout, its unrolling and its cores."""
    layout, unroll, cores = form.split(",")
    if cores == "one" and hasattr(os, "sched_setaffinity"):  # Threads can slow it.
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    import jax

    jax.config.update("jax_enable_x64", True)
    turn = jax.numpy.transpose if layout == "out-in" else lambda w: w

    def step(p: Any, sample: Any) -> Any:
        a = [sample[0]]
        for w, theta in p:
            z = w @ a[-1] if layout == "out-in" else a[-1] @ w
            a.append(jax.nn.sigmoid(z if theta is None else z - theta))
        error, stepped = a[-1] - sample[1], []
        for (w, theta), below, above in reversed(list(zip(p, a, a[1:], strict=False))):
            delta = error * above * (1 - above)
            error, change = (delta @ w if layout == "out-in" else w @ delta), RATE * delta
            pair = (change, below) if layout == "out-in" else (below, change)
            stepped.append((w - jax.numpy.outer(*pair), None if theta is None else theta + change))
        return stepped[::-1], None

    scan = jax.jit(lambda p, x, y: jax.lax.scan(step, p, (x, y), unroll=int(unroll))[0])
    arguments = jax.device_put(([(turn(w), theta) for w, theta in layers], x, y))
    return lambda: turn(jax.block_until_ready(scan(*arguments))[0][0])


def with_torch(form: str, layers: list[Layer], x: Array, y: Array) -> Pass:
    """Hand-written updates in place, without autograd. The form is the number of threads."""
    import torch

    torch.set_num_threads(int(form))
    samples = list(zip(torch.tensor(x), torch.tensor(y), strict=True))

    @torch.inference_mode()
    def run() -> Any:
        p = [(torch.tensor(w.T.copy()), t if t is None else torch.tensor(t)) for w, t in layers]
        for sample, target in samples:
            a = [sample]
            for w, theta in p:
                z = w @ a[-1] if theta is None else torch.addmv(theta, w, a[-1], beta=-1)
                a.append(z.sigmoid_())
            error = a[-1] - target
            for n, (w, theta) in reversed(list(enumerate(p))):
                delta = error.mul_(a[n + 1]).mul_(1 - a[n + 1])
                error = delta @ w if n else None
                w.addr_(delta, a[n], alpha=-RATE)
                if theta is not None:
                    theta.add_(delta, alpha=RATE)
        return p[0][0].T

    return run


def with_sklearn(form: str, layers: list[Layer], x: Array, y: Array) -> Pass:
    """Its outputs are linear and every layer has biases, so there are no weights to compare."""
    from sklearn.neural_network import MLPRegressor

    warnings.filterwarnings("ignore", "Stochastic Optimizer")
    hidden = [len(layer.weights) for layer in layers[1:]]
    plain = {"solver": "sgd", "momentum": 0, "alpha": 0, "shuffle": False, "batch_size": 1}
    network = MLPRegressor(
        hidden_layer_sizes=hidden, activation="logistic", max_iter=1, random_state=0, **plain
    )
    return lambda: network.fit(x, y.squeeze()) and None


TRAINERS = {"twinprop": ours, "JAX": with_jax, "PyTorch": with_torch, "scikit-learn": with_sklearn}


def best_time(name: str, shape: str, samples: str, form: str) -> float:
    shape, _, inputs = shape.partition(" ")
    rng, widths = np.random.default_rng(0), [int(width) for width in shape.split("-")]
    layers = [  # As in the published networks, only the deeper ones have thresholds.
        Layer(rng.normal(0, a**-0.5, (a, b)), rng.normal(0, 0.1, b) if len(widths) > 3 else None)
        for a, b in pairwise(widths)
    ]
    digits = read_data().train.rows(slice(int(samples)))
    x = digits.pixels[:, np.linspace(0, 783, widths[0]).astype(int)].astype(float, "C") / 255
    if inputs:  # This is the three-layer recipe's scaling, or no background at all.
        x = {"recipe": x * 0.99 + 0.01, "dense": rng.random(x.shape)}[inputs]
    y = 1.0 * (digits.labels[:, None] == np.arange(widths[-1]))
    prepare = functools.partial(TRAINERS[name], form, layers)

    found, plain = (
        prepare(x[:20], y[:20])(),
        [Layer(w.copy(), t if t is None else t.copy()) for w, t in layers],
    )
    for t in range(20):
        vectorized.step(plain, vectorized.gradient(plain, x[t : t + 1], y[t : t + 1]), RATE)
    if found is not None:
        np.testing.assert_allclose(np.asarray(found), plain[0].weights, rtol=0, atol=1e-12)
    timer, times = timeit.Timer(prepare(x, y)), []
    while len(times) < 6 or sum(times[1:]) < LEAST_SECONDS:  # The first call may compile.
        times.append(timer.timeit(1))
    return min(times) / len(x) * 1e6


if __name__ == "__main__":
    name, shape, samples, *forms = sys.argv[1:]
    print(min(best_time(name, shape, samples, form) for form in forms))
