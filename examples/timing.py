"""Four ways to convolve, timed over sizes. The bug: the FFT's length is one too short.

`python examples/timing.py times.png` also draws the times.
`pytest examples/timing.py` times the same twins with pytest-benchmark, for CI.
"""

import sys

import numba
import numpy as np

from twinprop import check_twins, time_twins


def loops(a, b):
    out = np.zeros(len(a) + len(b) - 1)
    for i in range(len(a)):
        for j in range(len(b)):
            out[i + j] += a[i] * b[j]
    return out


def by_fft(a, b, fixed=True):
    size = len(a) + len(b) - (1 if fixed else 2)  # the bug
    return np.fft.irfft(np.fft.rfft(a, size) * np.fft.rfft(b, size), size)


def make(size):
    rng = np.random.default_rng(size)
    return rng.normal(size=size), rng.normal(size=size + 1)


TWINS = {"loops": loops, "numba": numba.njit(loops), "numpy": np.convolve, "fft": by_fft}


def pytest_generate_tests(metafunc):
    metafunc.parametrize("name", TWINS)
    metafunc.parametrize("size", [16, 128])


def test_speed(benchmark, name, size):
    arguments = make(size)
    check_twins(loops, TWINS[name], *arguments).require()  # This compiles it too.
    benchmark.group = f"size {size}"
    benchmark(TWINS[name], *arguments)


if __name__ == "__main__":
    print(time_twins({"loops": loops, "fft": lambda *a: by_fft(*a, False)}, make, [8]), end="\n\n")
    report = time_twins(TWINS, make, sizes=[4**n for n in range(1, 7)], seconds=10)
    print(report)
    if sys.argv[-1].endswith(".png"):
        report.plot(sys.argv[-1])
    print("\nFixed:", report.verdict)
