"""python -m benchmarks.peers: twinprop beside other libraries, each in a process of its own."""

import argparse
import json
import os
import subprocess
import sys
import timeit

import numpy as np

from vectorized.simd.tiles import LANES

from .checkers import CHECKERS
from .machine import describe, in_words
from .process import run, save

SHAPES = ["784-200-10 recipe", "784-16-16-1", "784-72-40-10", "784-500-10", "300-90-3"]
SHAPES += ["784-200-10 dense", "81-120-112-10 dense"]
QUICK_SHAPES = [*SHAPES[:3], SHAPES[-1]]
XLA_FLAGS = f"{os.environ.get('XLA_FLAGS', '')} --xla_cpu_prefer_vector_width={64 * LANES}".strip()
JAX_FORMS = [f"{layout},{unroll}" for layout in ("in-out", "out-in") for unroll in (1, 4)]
# Each library is credited with the best of its forms. A pair is a process's forms and settings.
FORMS = {
    "twinprop": [([""], {})] * 2,
    "JAX": [
        ([f"{form},{cores}" for form in JAX_FORMS], {"XLA_FLAGS": XLA_FLAGS})
        for cores in ("one", "all")
    ],
    "PyTorch": [(["1"], {}), (["2"], {})],
    "scikit-learn": [([""], {"OPENBLAS_NUM_THREADS": "1"})],
}


def train(name: str, shape: str, once: bool = False) -> float:
    samples = 24 if once else {"twinprop": 5000, "JAX": 2000}.get(name, 200)
    return min(
        float(run("-m", "benchmarks.trainers", name, shape, samples, *forms, **environment).output)
        for forms, environment in FORMS[name][: 1 if once else None]
    )


def print_ratios(shapes: list[str]) -> None:
    print(f"{in_words(describe('jax'))}\n\n{'µs a sample':22}twinprop     JAX   ratio")
    for shape in shapes:
        ours, theirs = train("twinprop", shape), train("JAX", shape)
        print(f"{shape:22}{ours:8.2f}{theirs:8.2f}{theirs / ours:8.1f}", flush=True)


def product_rate() -> float:
    """Return the floating-point operations a second in a large matrix product, on all cores."""
    a = np.ones((1500, 1500))
    return 2 * len(a) ** 3 / min(timeit.repeat(lambda: a @ a, number=1, repeat=8))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--once", action="store_true", help="only show that everything runs")
    parser.add_argument(
        "--ratios", nargs="*", metavar="SHAPE", help="only print the training times beside JAX's"
    )
    options = parser.parse_args()
    if options.ratios is not None:
        print_ratios(options.ratios or QUICK_SHAPES)
        return
    once = options.once
    shapes = SHAPES[1:2] if once else SHAPES
    results = {
        "machine": describe("jax", "torch", "scipy", "scikit-learn"),
        "flops": product_rate(),
        "training": {shape: {name: train(name, shape, once) for name in FORMS} for shape in shapes},
    }
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            results["contended"] = {shape: train("twinprop", shape, once) for shape in shapes}
        finally:
            busy.kill()
    results["checking"] = {
        name: json.loads(run("-m", "benchmarks.checkers", name, 20 if once else 1).output)
        for name in CHECKERS
    }
    if not once:
        save("peers", results)


if __name__ == "__main__":
    main()
