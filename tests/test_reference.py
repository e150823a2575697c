"""The loops on small shapes. CI also runs this file with bounds checks, and without numba."""

import numpy as np
import pytest

from reference import gamma_theta, three_layer
from reference.differences import central_differences
from twinprop.networks.loops import interpreted
from twinprop.testing import Case

from .helpers import LOOPS, assert_close

SMALL = [Case("gamma-theta", (4, 3, 2, 1)), Case("three-layer", (4, 3, 2))]
both = pytest.mark.parametrize("case", SMALL, ids=lambda case: case.network)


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


def test_central_differences_leave_the_callers_arrays_alone_even_if_the_loss_raises():
    p = [np.array([1.0, 2.0])]
    with pytest.raises(ZeroDivisionError):
        central_differences(lambda p: 1 / 0, p)
    assert p[0].tolist() == [1.0, 2.0]


@pytest.mark.parametrize("dtype", [int, np.float32])
def test_central_differences_refuse_a_type_that_would_round_the_step(dtype):
    with pytest.raises(TypeError, match="must be a float64 array"):
        central_differences(lambda p: p[0].sum(), [np.ones(2, dtype)])
