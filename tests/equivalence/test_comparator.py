"""What check_twins takes for rounding, what for a slip, and what it says of it."""

import math

import numpy as np
import pytest

from twinprop import check_network, check_twins

rng = np.random.default_rng(0)
X, LONG = rng.normal(size=(6, 6)), rng.random(50_000)


def running_sum(x):
    return np.cumsum(x)[-1]


def by_fft(a, b):
    size = len(a) + len(b) - 1
    return np.fft.irfft(np.fft.rfft(a, size) * np.fft.rfft(b, size), size)


@pytest.mark.parametrize(
    ("first", "second", "args"),
    [
        (running_sum, math.fsum, [LONG]),
        (running_sum, np.sum, [LONG.astype("f")]),
        (running_sum, math.fsum, [np.full(50_000, 0.1)]),
        (np.convolve, by_fft, [LONG[:3000] - 0.5, 10.0 ** -np.arange(30)]),
        (np.convolve, by_fft, [np.arange(9.0), np.array([1.0, 0, 0])]),
        (np.exp, lambda x: np.exp(x.astype("f")).astype(float), [X]),
        (np.linalg.inv, np.linalg.pinv, [1 / (1.0 + np.add.outer(range(6), range(6)))]),
        (
            lambda x: {"i": x.argmax(0), "rows": list(x)},
            lambda x: {"rows": x, "i": x.argmax(0).tolist()},
            [X],
        ),
        (lambda x: x.sort(), lambda x: np.copyto(x, np.sort(x)), [X]),
    ],
)
def test_rounding_is_no_bug(first, second, args):
    before = [np.copy(a) for a in args]
    assert check_twins(first, second, *args).require().seconds[1] > 0
    assert all(map(np.array_equal, args, before, strict=True))


@pytest.mark.parametrize("slip", [1e-9, 1e-12])
def test_a_slight_slip_is_one(slip):
    assert check_twins(running_sum, lambda x: x.sum() * (1 + slip), LONG[:1000]).verdict == "wrong"
    assert check_twins(running_sum, lambda x: x.sum() * (1 + slip), LONG[:1000], tolerance=1e-8)


@pytest.mark.parametrize(("factor", "verdict"), [(1 + 1e-13, "right"), (1 + 2e-12, "wrong")])
def test_only_the_last_fifth_of_the_digits_may_be_a_rounded_constant(factor, verdict):
    assert check_twins(np.exp, lambda x: np.exp(x / 2) ** 2 * factor, X).verdict == verdict


def test_a_slip_behind_a_mask_in_float32():
    x = LONG[:500].astype("f") - 0.5
    assert check_twins(lambda x: x * (x > 0), lambda x: x * (x > 0.01), x).verdict == "wrong"


@pytest.mark.parametrize(
    ("second", "words"),
    [
        (np.transpose, "is transposed"),
        (lambda x: x / 6, "smaller in the second by a factor of 6: a sum for a mean?"),
        (lambda x: x * (np.arange(6) < 5)[:, None], "differs only in the last row"),
        (lambda x: x[None], "has the shapes (6, 6) and (1, 6, 6)"),
        (lambda x: np.where(x > 1, np.nan, x), "NaN or infinite"),
        (lambda x: (x, x), "has the shapes (6, 6) and (2, 6, 6)"),
    ],
)
def test_patterns(second, words):
    report = check_twins(np.copy, second, X)
    assert report.verdict == "wrong"
    assert words in report.arrays["result"].reason


def test_nan_and_chance_never_pass():
    assert check_twins(np.log, np.log, X).verdict == "inconclusive"
    assert (
        check_twins(lambda: rng.random(3), lambda: rng.random(3)).arrays["result"].cause == "random"
    )
    assert check_twins(lambda: 2**60, lambda: 2**60 + 1).verdict == "wrong"


def test_drawn_values_find_the_domain_and_an_exception_is_a_failure():
    assert check_twins(lambda x: [math.log(v) for v in x], np.log, shapes="n")
    report = check_twins(lambda x, b: x + b[:, None], lambda x, b: (x + b).T.T, shapes=("n k", "n"))
    assert report.verdict == "wrong"
    assert report.case.sizes == {"n": 2, "k": 1}


def test_a_submission_that_never_ends_or_is_missing_gets_a_report(tmp_path, monkeypatch):
    def endless(p, x, t):
        while True:
            pass

    monkeypatch.chdir(tmp_path)
    assert check_network("three-layer", object()).verdict == "wrong"
    assert check_network("three-layer", endless, seconds=0.5).verdict == "inconclusive"
    assert list(tmp_path.iterdir()) == []
