"""The published sizes, on real digits."""

import tracemalloc

import numpy as np

import vectorized
from tests.gradients.test_through_the_checker import check_gamma_theta
from twinprop import Model, check_gradient
from twinprop.networks.recipe import make_recipe


def test_the_checker_resolves_each_of_the_12849_derivatives(bundled):
    report = check_gamma_theta(bundled, every_entry=True)
    assert report, report
    assert sum(np.prod(array.shape) for array in report.arrays.values()) == 12849
    assert max(entry.error_bar for array in report.arrays.values() for entry in array.worst) < 1e-8


def test_the_faintest_of_158800_entries_is_located_in_linear_memory(bundled):
    model = Model.start(make_recipe("three-layer", 784))
    x, y = model.inputs(bundled.train.pixels[:1]), model.kind.targets(bundled.train.labels[:1])
    true = vectorized.gradient(model.layers, x, y)[0].weights
    at = np.unravel_index(np.abs(true).argmin(), true.shape)

    def grad(layers):
        d = vectorized.gradient(layers, x, y)
        d[0].weights[at] *= 1.01
        return d

    tracemalloc.start()
    report = check_gradient(lambda layers: vectorized.loss(layers, x, y), grad, model.layers)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    first, second = report.arrays.values()
    assert (first.cause, [entry.at for entry in first.worst]) == ("partial", [at])
    assert second.verdict == "right"
    assert peak < 50 * true.nbytes
