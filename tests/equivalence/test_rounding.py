"""One rule tells rounding from slips, wherever the rounding comes from."""

import cmath
import math
from fractions import Fraction

import numpy as np
import pytest

from twinprop import check_twins


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def differ(first, sound, slipped, witness, *args):
    assert np.allclose(first(*witness), sound(*witness), 1e-6, 0)
    assert not np.allclose(first(*witness), slipped(*witness), 1e-4, 0)
    assert check_twins(first, sound, *args).verdict == "right"
    assert check_twins(first, slipped, *args).verdict == "wrong"


def test_float32_tie_is_no_rounding():
    x = np.random.default_rng(0).uniform(size=5000).round(3).astype(np.float32)

    def first(x):
        return x[x > 0.5].mean()

    def sound(x):
        return (x * (x > 0.5)).sum() / np.float32((x > 0.5).sum())

    differ(first, sound, lambda x: x[x >= 0.5].mean(), (x,), x)


def test_small_entry_with_whole_arguments():
    def loops(n):
        return [float(math.factorial(k)) for k in range(n)]

    def table(n, first):
        return np.r_[first, np.cumprod(np.arange(1.0, n))]

    differ(loops, lambda n: table(n, 1), lambda n: table(n, 0), (20,), 20)


def agree(first, sound, slipped, *args):
    a, b, c = (np.asarray(f(*args)) for f in (first, sound, slipped))
    assert abs(a - b).max() < 1e-10 * abs(a).max() < 1e-5 * abs(a - c).max()
    assert check_twins(first, slipped, *args).verdict == "wrong"
    report = check_twins(first, sound, *args)
    assert report.verdict == "right", str(report)


def test_rounding_in_constants():
    def loops(x):
        n = len(x)
        return np.array(
            [sum(x[j] * cmath.exp(-2j * math.pi * k * j / n) for j in range(n)) for k in range(n)]
        )

    agree(loops, np.fft.fft, lambda x: np.fft.fft(x).conj(), normal(32))


def test_rounding_from_whole_valued_floats():
    laplacian = 2 * np.eye(50) - np.eye(50, k=1) - np.eye(50, k=-1)

    def by_cholesky(a, b):
        lower = np.linalg.cholesky(a)
        return np.linalg.solve(lower.T, np.linalg.solve(lower, b))

    def slipped(a, b):
        lower = np.linalg.cholesky(a)
        return np.linalg.solve(lower, np.linalg.solve(lower.T, b))

    agree(np.linalg.solve, by_cholesky, slipped, laplacian, normal(50))


def test_cancellation_with_whole_arguments():
    years = np.random.default_rng(0).integers(1990, 2025, 100)
    exact = Fraction(int((years**2).sum()), 100) - Fraction(int(years.sum()), 100) ** 2
    assert math.isclose(years.var(), exact)
    agree(np.var, lambda x: (x**2).mean() - x.mean() ** 2, lambda x: x.var(ddof=1), years)


def test_twins_self_distances():
    def loops(x):
        return np.array([[math.sqrt(((a - b) ** 2).sum()) for b in x] for a in x])

    def squares(x):
        s = (x * x).sum(axis=1)
        return s[:, None] + s - 2 * x @ x.T

    def expanded(x):
        return np.sqrt(np.maximum(squares(x), 0))

    exact = np.vectorize(Fraction, otypes=[object])(np.random.default_rng(0).normal(size=(5, 3)))
    assert (squares(exact) == ((exact[:, None] - exact) ** 2).sum(axis=2)).all()
    points = [np.random.default_rng(seed).normal(size=(30, 3)) for seed in range(20)]
    reports = [check_twins(loops, expanded, x) for x in points]
    assert [r.arrays["result"].reason for r in reports if r.verdict == "wrong"] == []


UNIFORM = np.random.default_rng(0).random(100_000)
TAILS = np.linspace(-9, 9, 200, dtype="f")
ANGLES = 2e4 + np.linspace(0.1, 3.1, 9)
HILBERT = 1 / (1.0 + np.add.outer(range(8), range(8)))


def dft(x):
    return np.exp(-2j * np.pi * np.outer(range(len(x)), range(len(x))) / len(x)) @ x


@pytest.mark.parametrize(
    ("first", "second", "x", "verdict"),
    [
        (dft, np.fft.fft, normal(256), "right"),
        (dft, np.fft.fft, normal(1024), "inconclusive"),
        (np.tanh, lambda x: np.tanh(x) + 4e-11 * np.sin(9 * x), normal(50), "wrong"),
        (lambda x: np.log(1 + x), np.log1p, 1e-8 * UNIFORM[:20], "right"),
        (lambda x: 1 - np.tanh(x) ** 2, lambda x: np.cosh(x) ** -2.0, np.r_[0.5, 25.5], "right"),
        (lambda x: np.cumsum(x)[-1], np.sum, np.full(20_000, 0.1, "f"), "right"),
        (lambda x: x / 3, lambda x: x.astype("f").astype(float) / 3, normal(9), "right"),
        (lambda x: x * (1 + np.tanh(x)), lambda x: 2 * x / (1 + np.exp(-2 * x)), TAILS, "right"),
        (np.tanh, lambda x: np.tanh(x) + 3e-12 * np.sin(9 * x), normal(50), "inconclusive"),
        (np.copy, lambda x: x + 1e6 - 1e6 + 1e-9, normal(9), "wrong"),
        (np.sin, lambda x: np.sin(np.float32(x).astype(float)), ANGLES, "right"),
        (np.copy, np.floor, np.linspace(100.1, 100.4, 5, dtype="f"), "wrong"),
        (np.copy, np.floor, 1000 + UNIFORM[:20], "wrong"),
        (lambda x: x / 2, lambda x: x // 2, np.arange(1000, 1020), "wrong"),
        (np.sum, lambda x: x[:-1].sum(), 1 + UNIFORM[:10_000].astype("f"), "wrong"),
        (np.exp, lambda x: np.exp(x) * (x > 0.6), np.r_[0.5, 1.5, 2.5, 70.5], "wrong"),
        (np.linalg.inv, lambda a: np.linalg.inv(a + 1e-13 * np.eye(8)), HILBERT, "wrong"),
    ],
)
def test_the_edge_between_rounding_and_slips(first, second, x, verdict):
    assert check_twins(first, second, x).verdict == verdict


def test_an_array_that_is_given_twice_moves_as_one():
    def blurred(a, b):
        return (a + 1e4) - 1e4 if a is b else a

    x = normal(9)
    assert check_twins(lambda a, b: a, blurred, x, x)


def test_tables_move_and_sparse_matrices_stay_sparse():
    table = pytest.importorskip("pandas").DataFrame(1e3 + normal(50, 2))
    assert check_twins(lambda d: d.var(ddof=0), lambda d: (d * d).mean() - d.mean() ** 2, table)
    vast = pytest.importorskip("scipy.sparse").eye(10**6, format="csr")
    assert check_twins(lambda a: a.sum(), lambda a: a.T.sum(), vast)


def test_a_slight_slip_costs_few_calls():
    report = check_twins(np.exp, lambda x: 1.001 * np.exp(x), normal(9))
    assert report.verdict == "wrong" and report.calls < 100
