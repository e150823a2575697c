"""python -m scores.twins [WORD]: score check_twins on pairs that other people wrote.

Each pair is checked as it is, with its result slightly too large ("scaled"), and with one entry
zeroed ("dropped"). numpy.allclose is scored beside it. Needs the peers extra and expecttest.
"""

import functools
import itertools
import math
import sys
import warnings
from collections import Counter, defaultdict

import jax
import jax.scipy.linalg
import jax.scipy.signal
import jax.scipy.special
import mpmath
import numpy as np
import scipy
import torch
from sklearn.metrics import pairwise_distances
from torch.testing._internal.common_methods_invocations import op_db, python_ref_db
from torch.utils._pytree import tree_leaves, tree_map

from twinprop.equivalence.comparator import Twins
from twinprop.equivalence.pairs import Arguments
from twinprop.objects.arrays import as_array

EXPECTED = {"as-is": "right", "scaled": "wrong", "dropped": "wrong"}
SLIPS = {"float64": 1e-9, "complex128": 1e-9, "float32": 1e-3, "complex64": 1e-3}
HALF_SLIP = 0.25
SAMPLES, LARGEST = 2, 5000  # of each of torch's operators, and the entries of one
UNDEFINED = ("empty", "rand", "normal", "uniform", "dropout", "exponential", "cauchy", "geometric")
partial = functools.partial


def scientific(dtype):
    """Yield (name, first, second, args) from NumPy, SciPy, scikit-learn, mpmath and JAX."""
    rng = np.random.default_rng(0)
    linalg, signal, special, distance = (
        scipy.linalg,
        scipy.signal,
        scipy.special,
        scipy.spatial.distance,
    )

    def normal(*shape):
        return rng.normal(size=shape).astype(dtype)

    def each(function):
        return lambda x: np.array([float(function(float(v))) for v in x])

    a, b, x, points = normal(40, 40), normal(40, 3), normal(500), normal(30, 8)
    for name in "inv", "pinv", "det", "svdvals", "norm":
        yield name, getattr(np.linalg, name), getattr(linalg, name), (a,)
    yield "solve", np.linalg.solve, lambda a, b: linalg.lu_solve(linalg.lu_factor(a), b), (a, b)
    yield "eigvalsh", np.linalg.eigvalsh, partial(linalg.eigvalsh, driver="evr"), (a + a.T,)
    yield "expm", linalg.expm, scipy.sparse.linalg.expm, (a / 4,)
    yield "expm, JAX", linalg.expm, jax.scipy.linalg.expm, (a / 4,)
    yield "matrix power", np.linalg.matrix_power, linalg.fractional_matrix_power, (a, 3)
    yield "toeplitz", lambda c, b: linalg.toeplitz(c) @ b, linalg.matmul_toeplitz, (x[:40], b)
    yield "dft", lambda x: linalg.dft(len(x)) @ x, scipy.fft.fft, (x[:256],)
    yield "czt", np.fft.fft, signal.czt, (x[:100],)
    for fast in signal.fftconvolve, signal.oaconvolve, jax.scipy.signal.convolve:
        yield fast.__name__, np.convolve, fast, (x, normal(30))
    yield "convolve2d", signal.convolve2d, signal.fftconvolve, (a, b)
    sections, (top, bottom) = signal.butter(4, 0.2, output="sos"), signal.butter(4, 0.2)
    yield "filter", partial(signal.lfilter, top, bottom), partial(signal.sosfilt, sections), (x,)
    nodes = np.linspace(-1, 1, 9), normal(9), np.tanh(x)
    interpolate = scipy.interpolate
    yield "krogh", interpolate.barycentric_interpolate, interpolate.krogh_interpolate, nodes
    for metric in "euclidean", "sqeuclidean", "cosine", "cityblock", "correlation", "canberra":
        fast = partial(distance.cdist, metric=metric)
        slow = partial(distance.cdist, metric=lambda u, v, m=metric: getattr(distance, m)(u, v))
        yield f"cdist {metric}", slow, fast, (points, points)
        yield (
            f"pairwise {metric}",
            fast,
            partial(pairwise_distances, metric=metric),
            (points, points),
        )
    for name in "erf", "erfc", "gamma", "expm1", "cbrt":
        yield f"math.{name}", each(getattr(math, name)), getattr(special, name), (3 * x,)
    exact = {"gammaln": "loggamma", "digamma": "digamma", "expi": "ei", "zeta": "zeta"}
    for name, slow in exact.items():
        yield (
            f"mpmath.{slow}",
            each(lambda v, slow=slow: getattr(mpmath, slow)(v)),
            getattr(special, name),
            (np.exp(x[:50]),),
        )
    for name in "logsumexp", "softmax", "log_softmax", "expit", "ndtr", "log_ndtr", "i0", "i1e":
        yield f"{name}, JAX", getattr(special, name), getattr(jax.scipy.special, name), (5 * x,)
    for name in "cumsum", "var", "cov", "corrcoef", "median", "gradient", "sinc", "tanh", "sort":
        yield f"{name}, JAX", getattr(np, name), getattr(jax.numpy, name), (a,)
    for name in "hamming", "blackman", "bartlett":
        yield name, getattr(np, name), getattr(signal.windows, name), (51,)


def from_torch(database, first_of, second_of, dtype):
    """Yield each operator on torch's own samples. Pairs that its tests excuse are left out."""
    dtype = getattr(torch, dtype)
    for op in database:
        if not first_of(op) or any(word in op.name for word in UNDEFINED):
            continue
        base = getattr(op, "torch_opinfo", op)
        if dtype not in op.supported_dtypes("cpu") or _is_excused(op, dtype):
            continue
        samples = base.sample_inputs("cpu", dtype)
        given = ((s.input, s.args, s.kwargs) for s in itertools.islice(samples, 20))
        sized = [g for g in given if 1 < _entries(g) <= LARGEST]
        for sample in sorted(sized, key=_entries)[-SAMPLES:]:
            yield op.full_name, _spread(first_of(op)), _spread(second_of(op)), sample


def _is_excused(op, dtype):
    tests = "test_numpy_ref", "test_python_ref", "test_python_ref_torch_fallback"
    marks = [m for t in tests for m in op.get_decorators("TestCommon", t, "cpu", dtype, {})]
    return any(getattr(m, "__qualname__", "").startswith(("skip", "expected")) for m in marks)


def _entries(sample):
    return sum(leaf.numel() for leaf in tree_leaves(sample) if torch.is_tensor(leaf))


def _spread(function):
    return lambda first, args, kwargs: function(first, *args, **kwargs)


def in_numpy(op):
    def converted(value):
        if isinstance(value, torch.dtype):
            return torch.zeros(0, dtype=value).numpy().dtype
        return value.numpy() if torch.is_tensor(value) else value

    return op.ref and (lambda *a, **k: op.ref(*tree_map(converted, a), **tree_map(converted, k)))


def suites():
    for dtype in "float64", "float32":
        yield "scientific", dtype, scientific(dtype)
    for dtype in "float64", "complex128", "float32":
        yield "torch against NumPy", dtype, from_torch(op_db, in_numpy, lambda op: op.op, dtype)
    for dtype in "float64", "float32", "bfloat16":
        sides = (lambda op: op.op), (lambda op: op.torch_opinfo.op)
        yield "torch against _refs", dtype, from_torch(python_ref_db, *sides, dtype)


def spoiled(function, result, dtype):
    """Yield the function as it is, and with each slip that would change its first array."""
    yield "as-is", function
    first = tree_leaves(result)[0]
    values = as_array(first)
    if values is None or values.dtype.kind not in "fc" or not np.isfinite(values).all():
        return
    if not values.any():
        return
    sizes = np.abs(values)
    typical = np.quantile(sizes[sizes > 0], 0.75, method="higher")
    kept = np.arange(values.size).reshape(values.shape) != np.flatnonzero(sizes == typical)[0]

    def times(factor, *args):
        leaves = tree_leaves(whole := function(*args))
        scale = torch.as_tensor(factor).to(first) if torch.is_tensor(first) else factor
        return tree_map(lambda leaf: leaf * scale if leaf is leaves[0] else leaf, whole)

    own = str(getattr(first, "dtype", values.dtype)).removeprefix("torch.")
    slip = max(SLIPS.get(name, HALF_SLIP) for name in (dtype, own))
    yield "scaled", partial(times, np.asarray(1 + slip, values.dtype))
    yield "dropped", partial(times, kept)


def allclose(first, second):
    pairs = zip(tree_leaves(first), tree_leaves(second), strict=True)
    arrays = [(as_array(a), as_array(b)) for a, b in pairs]
    return all(a is None or np.allclose(a, b, equal_nan=True) for a, b in arrays)


def main(words):
    warnings.simplefilter("ignore")
    jax.config.update("jax_enable_x64", True)
    torch.manual_seed(0)
    for suite, dtype, pairs in suites():
        if not all(word in f"{suite} {dtype}" for word in words):
            continue
        counts = defaultdict(Counter)
        for name, first, second, args in pairs:
            try:
                expected, result = first(*args), second(*args)
                allclose(expected, result)
            except Exception:  # This reference does not take these arguments.
                counts["left out"]["pairs"] += 1
                continue
            for form, twin in spoiled(second, result, dtype):
                report = Twins(first, twin).compare(Arguments(args))  # check_twins, untimed
                counts[form][report.verdict] += 1
                is_close = allclose(expected, twin(*args))
                counts[form]["allclose errs"] += is_close != (form == "as-is")
                if report.verdict != EXPECTED[form]:
                    print(f"  {name}, {form}: {report!r}")
        for form, count in counts.items():
            print(f"{suite}, {dtype}, {form}: {dict(count)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
