"""python -m benchmarks.peers: twinprop beside other libraries, each in a process of its own."""

import argparse
import itertools
import json
import subprocess
import sys
import timeit

import numpy as np

from vectorized.simd.tiles import LANES

from .checkers import CHECKERS
from .machine import describe
from .process import run, save

SHAPES = ["784-200-10 recipe", "784-16-16-1", "784-72-40-10", "784-500-10", "300-90-3"]
SHAPES += ["784-200-10 dense", "100-128-128-10 dense"]
# Each library is credited with the best of its forms.
FORMS = {
    "twinprop": [("", {})] * 2,
    "JAX": [
        (f"{layout},{unroll},{cores}", {"XLA_FLAGS": f"--xla_cpu_prefer_vector_width={64 * LANES}"})
        for layout, unroll, cores in itertools.product(["in-out", "out-in"], [1, 4], ["one", "all"])
    ],
    "PyTorch": [("1", {}), ("2", {})],
    "scikit-learn": [("", {"OPENBLAS_NUM_THREADS": "1"})],
}


def train(name: str, shape: str, once: bool) -> float:
    samples = 24 if once else {"twinprop": 5000, "JAX": 2000}.get(name, 200)
    return min(
        float(run("-m", "benchmarks.trainers", name, form, shape, samples, **environment).output)
        for form, environment in FORMS[name][: 1 if once else None]
    )


def product_rate() -> float:
    """Floating-point operations a second in a large matrix product, on all cores."""
    a = np.ones((1500, 1500))
    return 2 * len(a) ** 3 / min(timeit.repeat(lambda: a @ a, number=1, repeat=8))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--once", action="store_true", help="only show that everything runs")
    once = parser.parse_args().once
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
