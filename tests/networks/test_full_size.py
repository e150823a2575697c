"""The published sizes, on real digits."""

import tracemalloc

import numpy as np
import pytest

import vectorized
from reference import gamma_theta
from tests.helpers import DATA, assert_close
from twinprop import Model, check_gradient
from twinprop.networks.engines import ENGINES
from twinprop.networks.networks import NETWORKS
from twinprop.networks.recipe import make_recipe


def check_gamma_theta(bundled, every_entry=False, **settings):
    model = Model.start(make_recipe("gamma-theta", 784, **settings))
    x = model.inputs(bundled.train.pixels[0])
    return check_gradient(
        lambda p: gamma_theta.loss(p, x, 1.0),
        lambda p: gamma_theta.gradient(p, x, 1.0),
        gamma_theta.Parameters(**model.arrays),
        every_entry=every_entry,
    )


def test_each_of_the_12849_derivatives(bundled):
    report = check_gamma_theta(bundled, every_entry=True)
    assert report, report
    assert sum(np.prod(array.shape) for array in report.arrays.values()) == 12849
    assert max(entry.error_bar for array in report.arrays.values() for entry in array.worst) < 1e-8


@pytest.mark.parametrize("seed", range(5))
def test_a_saturated_start_is_never_right(bundled, seed):
    w = check_gamma_theta(bundled, start_rand_max=1, seed=seed).arrays["w"]
    assert w.verdict == "inconclusive"
    assert "saturated" in w.reason


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("network", NETWORKS)
def test_trajectories_match_the_published_programs(network, engine):
    kind, r = NETWORKS[network], np.load(DATA / f"{network.replace('-', '_')}.npz")
    x = Model.start(make_recipe(network, 784)).inputs(r["pixels"])
    y, rate = (
        (r["y"][:, None], r["study_step"]) if "y" in r else (kind.targets(r["labels"]), r["rate"])
    )
    start = kind.to_layers([r[f"start_{name}"] for name in kind.arrays])
    end = ENGINES[engine](kind, start, x, y, float(rate), kind.rules[0])
    assert_close(kind.from_layers(end), [r[f"end_{name}"] for name in kind.arrays])
    if "end_outputs" in r:
        assert_close(vectorized.forward(end, x)[-1], r["end_outputs"])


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
