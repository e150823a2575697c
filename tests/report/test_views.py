"""A report in pytest, in a notebook and as a picture."""

import numpy as np
import pytest

from twinprop import check_gradient


def check(p, factor=2.0):
    def grad(_):
        return {"a": np.cos(p["a"]), "b": np.cos(p["b"]) * np.where(np.eye(3), factor, 1)}

    return check_gradient(lambda _: sum(np.sin(a).sum() for a in p.values()), grad, p)


@pytest.fixture
def params():
    return {"a": np.linspace(0, 1, 4), "b": np.linspace(0, 1, 9).reshape(3, 3)}


def test_a_bare_assert_shows_the_verdict_and_the_first_cause(params):
    with pytest.raises(AssertionError, match=r"The gradient is wrong\. b shows no error except"):
        assert check(params)
    assert check(params, 1.0).require()


def test_a_plot_shows_the_point_that_was_checked_and_leaves_training_alone(params):
    report = check(params)
    before = report.sketch("b")
    params["b"] += 1
    trained = params["b"].copy()
    after = report.sketch("b")
    assert np.array_equal(before.curve, after.curve)
    assert np.array_equal(after.errors > 0, np.eye(3))
    assert np.array_equal(params["b"], trained)


def test_a_plot_of_a_loss_that_has_since_changed_draws_no_curve():
    data = [1.0]
    report = check_gradient(lambda x: data[0] * x @ x, lambda x: x, np.ones(3))
    data[0] = 2.0
    assert report.sketch("params").curve is None


def test_colour_means_verdict_and_a_notebook_shows_it(params):
    pytest.importorskip("matplotlib")
    from twinprop.report.plots import COLOURS

    figure = check(params).plot()
    colours = [line.get_color() for line in figure.axes[0].lines]
    assert colours == [COLOURS["wrong"], COLOURS["right"]]
    assert all(axes.images for axes in figure.axes[1:])
    assert figure._repr_png_().startswith(b"\x89PNG")
