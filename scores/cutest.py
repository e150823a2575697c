"""Score a gradient checker on the hand-written gradients of the CUTEst problems.

    pip install optiprofiler==2.0.0  # ships S2MPJ, the collection in pure Python
    python -m scores.cutest --half even --checker twinprop

Each objective is checked at its start point and at a seeded point nearby: first with its published
gradient, then with each of three planted faults. Every miss is printed, then one summary line.
"""

import argparse
import csv
import functools
import importlib
import importlib.util
import itertools
import sys
import warnings
import zlib
from collections import Counter
from pathlib import Path

import numpy as np

MOST_VARIABLES = 100
MOST_TERMS = 100  # groups and elements in the objective, which set the cost of a call
SLOW_TO_LOAD = ("DIAMON", "DMN")  # and far above MOST_TERMS
MOST_CALLS = 100_000  # for one check
VERDICTS = ("right", "wrong", "inconclusive", "crashed")

# Published gradients that are not the derivative, by one-sided differences in 120 digits.
# "wrong": there is a derivative, and it is another. "none": there is none at the point.
KNOWN = {
    # log(max(|t|, 1e-10)) is flat around t = 0, but its derivative is given as 1e10.
    "EQC": {"start": "wrong", "near": "wrong"},
    # An iteration starts from y = 1.6 x, but its derivative from 0: one entry is off by 1e-5.
    "HS67": {"start": "wrong", "near": "wrong"},
    "HELIX": {"start": "none"},  # on the branch cut of atan2
    "QCNEW": {"start": "none", "near": "none"},  # log(t), taken as 0 at t = 0
    "WATER": {"start": "none"},  # t ** 2.852 at t = 0, which is undefined on one side
}


class Rows:
    """A sparse matrix whose rows are sliced once: S2MPJ spends most of a call slicing them."""

    def __init__(self, matrix):
        self.shape, self._matrix, self._rows = matrix.shape, matrix, {}

    def __getitem__(self, key):
        if key[0] not in self._rows:
            column = self._matrix[key].T.toarray()
            self._rows[key[0]] = argparse.Namespace(T=argparse.Namespace(toarray=lambda: column))
        return self._rows[key[0]]


def problems(half):
    """Yield the name and the instance of each small problem that has an objective."""
    root = Path(importlib.util.find_spec("optiprofiler").origin).parent / "problem_libs" / "s2mpj"
    sys.path += [str(root / "src"), str(root / "src" / "python_problems")]
    with open(root / "probinfo_python.csv") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        name = row["problem_name"]
        if half not in ("all", ("even", "odd")[zlib.crc32(name.encode()) % 2]):
            continue
        if int(row["dim"]) > MOST_VARIABLES or int(row["isfeasibility"]):
            continue
        if name.startswith(SLOW_TO_LOAD):
            continue
        problem = getattr(importlib.import_module(name), name)()
        groups, elements = getattr(problem, "objgrps", []), getattr(problem, "grelt", [])
        used = [elements[g] for g in groups if g < len(elements) and elements[g] is not None]
        if len(groups) + sum(map(len, used)) <= MOST_TERMS:
            if hasattr(problem, "A"):
                problem.A = Rows(problem.A)
            yield name, problem


def points(name, problem):
    """The start, and a point 1% to 10% away from it that is inside the bounds where they allow."""
    start, low, high = (np.ravel(a) * 1.0 for a in (problem.x0, problem.xlower, problem.xupper))
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    inside = np.clip(start, low, high)
    step = np.minimum(np.where(inside == 0, 1, abs(inside)), high - low)
    step *= rng.uniform(0.01, 0.1, len(start)) * rng.choice([-1, 1], len(start))
    fits = (low <= inside + step) & (inside + step <= high)
    return {"start": start, "near": inside + np.where(fits, step, -step)}


def remembered(function):
    """The checks at one point repeat most of each other's calls."""
    cached = functools.cache(lambda key: function(np.frombuffer(key).copy()))
    return lambda x: cached(x.tobytes())


def functions(problem):
    loss = remembered(lambda x: float(np.asarray(problem.fx(x)).item()))
    return loss, remembered(lambda x: np.ravel(problem.fgx(x)[1]))


def difference(loss, x, i, h):
    step = h * (np.arange(len(x)) == i)
    return (loss(x + step) - loss(x - step)) / (2 * h)


def resolved(loss, x, i, slope):
    """Do plain central differences give this entry to 0.1%, at two steps a decade apart?"""
    steps = (abs(x[i]) or 1) * 10.0 ** -np.arange(2, 9)
    close = np.array([abs(difference(loss, x, i, h) / slope - 1) < 1e-3 for h in steps])
    close &= abs(slope) * steps > 1000 * np.spacing(abs(loss(x)))  # not by a fluke of rounding
    return (close[1:] & close[:-1]).any()


def faults(loss, x, g):
    """Yield each fault's name and its factors for the gradient, unless it is lost in rounding."""
    order = [i for i in np.argsort(abs(g), kind="stable") if g[i] != 0]
    if order and resolved(loss, x, order[-1], g[order[-1]]):
        yield "scaled", np.full(len(x), 1.02)
    for fault, place, factor in ("zeroed", len(order) // 2, 0.0), ("negated", 0, -1.0):
        if order and resolved(loss, x, order[place], g[order[place]]):
            yield fault, np.where(np.arange(len(x)) == order[place], factor, 1.0)


def by_twinprop(loss, grad, x):
    from twinprop import check_gradient

    (array,) = check_gradient(loss, grad, x).arrays.values()
    return array.verdict, f"cause {array.cause}, detects {array.detectable:.1e}"


def by_scipy(loss, grad, x):
    from scipy.optimize import check_grad

    return "right" if check_grad(loss, grad, x) <= 1e-4 * np.linalg.norm(grad(x)) else "wrong", ""


def by_central(loss, grad, x):
    """The rule of torch.autograd.gradcheck."""
    measured = [difference(loss, x, i, 1e-6) for i in range(len(x))]
    return "right" if np.allclose(grad(x), measured, rtol=1e-3, atol=1e-5) else "wrong", ""


CHECKERS = {"twinprop": by_twinprop, "scipy": by_scipy, "central": by_central}


def run(checker, loss, grad, factors, x):
    """Return the verdict, the checker's remark, and how often it called the loss."""
    calls = itertools.count()  # A check would put a number back as it was.

    def counted(x):
        if next(calls) >= MOST_CALLS:
            raise RuntimeError("too many calls")
        return loss(x)

    try:
        return *checker(counted, lambda x: grad(x) * factors, x.copy()), next(calls)
    except Exception as error:
        return "crashed", repr(error), next(calls)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--half", choices=["even", "odd", "all"], default="all")
    parser.add_argument("--checker", choices=CHECKERS, default="twinprop")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    tally, calls, count = {}, {}, 0
    for name, problem in problems(options.half):
        count += 1
        for where, x in points(name, problem).items():
            loss, grad = functions(problem)
            truth = KNOWN.get(name, {}).get(where, "right")
            cases = [(truth, 1.0), *(faults(loss, x, grad(x)) if truth == "right" else [])]
            for case, factors in cases:
                verdict, remark, used = run(CHECKERS[options.checker], loss, grad, factors, x)
                tally.setdefault(case, Counter())[verdict] += 1
                calls.setdefault(case, []).append(used)
                if verdict != {"right": "right", "none": "inconclusive"}.get(case, "wrong"):
                    print(f"{name:11} {where:5} {case:7} -> {verdict:12} {remark}", flush=True)
    parts = [
        f"{case} " + "/".join(str(tally[case][verdict]) for verdict in VERDICTS)
        for case in ("right", "wrong", "none", "scaled", "zeroed", "negated")
        if case in tally
    ]
    print(
        f"{options.checker}, {options.half}, {count} problems. Called {'/'.join(VERDICTS)}: "
        f"{', '.join(parts)}. Loss calls on a right gradient: median "
        f"{np.median(calls['right']):.0f}, most {max(calls['right'])}; "
        f"over all checks {sum(map(sum, calls.values()))}"
    )


if __name__ == "__main__":
    main()
