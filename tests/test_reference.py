"""The loops on small shapes. CI also runs this file with bounds checks, and without numba."""

import mpmath
import numpy as np
import pytest

import vectorized
from reference import gamma_theta, three_layer
from twinprop.networks.loops import interpreted
from twinprop.networks.networks import NETWORKS
from twinprop.testing import Case

from .helpers import DATA, LOOPS, assert_close

SMALL = [Case("gamma-theta", (4, 3, 2, 1)), Case("three-layer", (4, 3, 2))]
both = pytest.mark.parametrize("case", SMALL, ids=lambda case: case.network)


def test_backward_matches_the_published_program_bit_for_bit():
    r = np.load(DATA / "gamma_theta.npz")
    p = gamma_theta.Parameters(*(r[f"start_{name}"] for name in gamma_theta.Parameters._fields))
    d = gamma_theta.backward(p, r["pixels"][0] / 255, r["y"][0], r["m"], r["n"], r["y_out"])
    for name, found in d._asdict().items():
        assert np.array_equal(found, r[f"d{name}"]), name


@both
def test_both_twins_match_fifty_digit_derivatives(case):
    kind, (p, x, y) = NETWORKS[case.network], case.arguments()

    def loss(value, n, index):
        q = [array.astype(object) for array in p]
        q[n][index], a = value, [mpmath.mpf(pixel) for pixel in x]
        for weights, thresholds in kind.to_layers(q):
            z = np.array(a) @ weights - (0 if thresholds is None else thresholds)
            a = [1 / (1 + mpmath.exp(-total)) for total in z]
        return ((np.array(a) - y) ** 2).sum() / 2

    exact = [np.zeros(array.shape) for array in p]
    with mpmath.workdps(50):
        for n, array in enumerate(p):
            for i in np.ndindex(array.shape):
                exact[n][i] = mpmath.diff(lambda v, n=n, i=i: loss(v, n, i), array[i])
    assert_close(LOOPS[case.network].gradient(p, x, y), exact, 1e-14)
    matrices = vectorized.gradient(kind.to_layers(p), x[None], np.reshape(y, (1, -1)))
    assert_close(kind.from_layers(matrices), exact, 1e-14)


@both
@pytest.mark.parametrize("z", [None, 800.0, -800.0])
def test_compiled_equals_interpreted(case, z):
    loops, (p, x, y) = LOOPS[case.network], case.arguments()
    if z:
        p[0][:], x[:] = z / len(x), 1.0
        assert loops.forward(p, x)[0].tolist() == [float(z > 0)] * 3
    plain = interpreted(loops)
    assert_close(loops.forward(p, x), plain.forward(p, x), 0)
    assert_close(loops.loss(p, x, y), plain.loss(p, x, y), 0)
    assert_close(loops.gradient(p, x, y), plain.gradient(p, x, y), 0)


@both
def test_step_works_in_place(case):
    loops, (p, x, y) = LOOPS[case.network], case.arguments()
    d = loops.gradient(p, x, y)
    expected = [a - 0.5 * b for a, b in zip(p, d, strict=True)]
    assert loops.step(p, d, rate=0.5) is None
    assert_close(p, expected, 0)


@both
def test_every_misfit_array_is_refused(case):
    loops, (p, x, y) = LOOPS[case.network], case.arguments()
    for name, array in p._asdict().items():
        for bad in array[..., :-1], array[None]:
            with pytest.raises(ValueError, match="shape"):
                loops.step(p, p._replace(**{name: bad}), 0.1)
        with pytest.raises(TypeError, match=f"p.{name} must be a float64 array, not float32"):
            loops.gradient(p._replace(**{name: array.astype(np.float32)}), x, y)
    with pytest.raises(ValueError, match=r"x has shape \(3,\), but needs shape \(4\)"):
        loops.forward(p, x[:-1])
    with pytest.raises(TypeError, match="not list"):
        loops.loss(p, list(x), y)
    with pytest.raises(TypeError, match="must be Parameters"):
        loops.forward(tuple(p), x)


def test_misfit_targets_and_activations_are_refused():
    p, x, y = SMALL[0].arguments()
    m, n, y_out = gamma_theta.forward(p, x)
    with pytest.raises(ValueError, match="m has shape"):
        gamma_theta.backward(p, x, y, n, m, y_out)
    with pytest.raises(ValueError, match="y must be one number"):
        gamma_theta.gradient(p, x, np.ones(2))
    p, x, t = SMALL[1].arguments()
    with pytest.raises(ValueError, match="targets has shape"):
        three_layer.book_direction(p, x, t[:1])
