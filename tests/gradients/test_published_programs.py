"""Both twins against what the two published programs compute on MNIST's first digits."""

import numpy as np
import pytest

import vectorized
from reference import gamma_theta
from tests.helpers import DATA, assert_close
from twinprop import Model
from twinprop.networks.engines import ENGINES
from twinprop.networks.networks import NETWORKS
from twinprop.networks.recipe import make_recipe


def test_the_six_derivatives_match_the_published_program_bit_for_bit():
    r = np.load(DATA / "gamma_theta.npz")
    p = gamma_theta.Parameters(*(r[f"start_{name}"] for name in gamma_theta.Parameters._fields))
    d = gamma_theta.backward(p, r["pixels"][0] / 255, r["y"][0], r["m"], r["n"], r["y_out"])
    for name, found in d._asdict().items():
        assert np.array_equal(found, r[f"d{name}"]), name


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("network", NETWORKS)
def test_training_ends_at_the_published_programs_weights(network, engine):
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
