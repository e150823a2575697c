"""python -m benchmarks.wide: every command and public function, cold and warm, at three sizes."""

import argparse
import sys
import tempfile
from pathlib import Path

from .process import run, save

# A size is copies of the training set, hidden units for the checks, and submissions to grade.
# With no copies, the training set has 100 rows.
SIZES = {"tiny": (0, 2, 1), "MNIST": (1, 200, 10), "10 × MNIST": (10, 2000, 100)}
CALLS = ["check_gradient", "check_step", "check_layer", "check_autodiff", "read_data, CSV"]
CALLS += ["check_gradient, wrong", "check_jacobian", "check_twins"]
CALLS += ["check_training", "time_twins"]
CALLS += ["read_data, npz", "train, one epoch", "predict"]
UNSIZED = ["check_network", "save, load_model"]

# This runs in a process of its own, because a child's peak memory starts from its parent's.
WRITE = """
import io, sys, numpy as np, twinprop
from PIL import Image
source, folder, copies = sys.argv[1] or None, sys.argv[2], int(sys.argv[3])
data, arrays = twinprop.read_data(source), {}
for part, digits in data._asdict().items():
    digits = digits.rows(slice(None if copies else 100))
    times = max(copies, 1) if part == "train" else 1
    np.savetxt(text := io.BytesIO(), np.column_stack([digits.labels, digits.pixels]), "%d", ",")
    with open(f"{folder}/{part}.csv", "wb") as file:
        file.writelines([text.getvalue()] * times)
    arrays[f"x_{part}"] = np.tile(digits.pixels, (times, 1))
    arrays[f"y_{part}"] = np.tile(digits.labels, times)
side = int(3500 * copies**0.4) or 28
page = Image.fromarray(255 - data.test.pixels[0].reshape(28, 28)).resize((side, side))
page.save(f"{folder}/digit.jpg")
np.savez(f"{folder}/data.npz", **arrays)
"""
CHECKED = """
import numpy as np
x, params = np.linspace(0, 1, 784), np.random.default_rng(0).normal(0, 0.05, (784, {hidden}))
loss = lambda w: np.tanh(x @ w).sum()
grad = lambda w: np.outer(x, np.cosh(x @ w) ** -2)
"""
TRAINING = """
import numpy as np
rng = np.random.default_rng(0)
w, v = rng.normal(0, 0.05, (784, {hidden})), rng.normal(0, {hidden}**-0.5, ({hidden}, 10))
for x, y in zip(rng.random((100, 784)), rng.random((100, 10))):
    h = np.tanh(x @ w)
    error = h @ v - y
    loss = (error**2).sum() / 2
    w -= 0.001 * np.outer(x, (v @ error) * (1 - h**2))
    v -= 0.001 * np.outer(h, error)
"""
SUBMISSION = """
import numpy as np
def gradient(p, x, y):
    h = 1 / (1 + np.exp(-p.wih @ x))
    o = 1 / (1 + np.exp(-p.who @ h))
    delta = (o - y) * o * (1 - o)
    return np.outer(p.who.T @ delta * h * (1 - h), x), np.outer(delta, h)
"""


def commands(folder: Path, hidden: int, submissions: int) -> dict[str, list[object]]:
    (folder / "mine.py").write_text(CHECKED.format(hidden=hidden))
    (folder / "train.py").write_text(TRAINING.format(hidden=hidden))
    (folder / "class").mkdir()
    for n in range(submissions):
        (folder / "class" / f"{n}.py").write_text(SUBMISSION)
    train = ["train", "--data", folder / "train.csv", "--test", folder / "test.csv"]
    return {
        "compare": ["compare", "--network", "three-layer", "--widths", hidden],
        "check": ["check", folder / "mine.py"],
        "check train.py": ["check", folder / "train.py"],
        "grade": ["grade", folder / "class", "--network", "three-layer"],
        "train, gamma-theta": [*train, "--network", "gamma-theta"],
        "train, three-layer": [*train, "--out", folder / "model.npz"],
        "trace --json": ["trace", "--widths", f"784-{hidden}-10", "--json"],
        "predict, a picture": ["predict", folder / "model.npz", folder / "digit.jpg"],
        "predict": ["predict", folder / "model.npz", folder / "train.csv"],
    }


def measure(source: str, size: str, folder: Path) -> dict[str, list[float]]:
    """Return cold seconds, warm seconds and peak megabytes for each command and function."""
    copies, hidden, submissions = SIZES[size]
    run("-c", WRITE, source, folder, copies)
    unsized = {} if copies else {"--help": ["--help"], "compare, both networks": ["compare"]}
    results = {}
    for name, args in (unsized | commands(folder, hidden, submissions)).items():
        cache = tempfile.mkdtemp(dir=folder)
        cold, warm = (run("-m", "twinprop", *args, NUMBA_CACHE_DIR=cache) for _ in range(2))
        results[f"twinprop {name}"] = [cold.seconds, warm.seconds, warm.megabytes]
    for name in CALLS if copies else CALLS + UNSIZED:
        cache = tempfile.mkdtemp(dir=folder)
        done = run("-m", "benchmarks.calls", name, folder, hidden, NUMBA_CACHE_DIR=cache)
        results[name] = [*map(float, done.output.split()), done.megabytes]
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="mnist", help="all of MNIST; downloaded by default")
    parser.add_argument("--once", action="store_true", help="only show that everything runs")
    options, results = parser.parse_args(), {}
    for size in ["tiny"] if options.once else SIZES:
        print(size, file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder:
            results[size] = measure("" if options.once else options.data, size, Path(folder))
    if not options.once:
        save("wide", results)


if __name__ == "__main__":
    main()
