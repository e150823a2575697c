"""Training, and the files that models are kept in."""

import numpy as np
import pytest

from tests.helpers import DATA, assert_close
from twinprop import InputError, load_model, train
from twinprop.networks.networks import NETWORKS


@pytest.fixture(scope="module")
def few(bundled):
    return bundled._replace(train=bundled.train.rows(slice(601)))


@pytest.mark.parametrize(
    ("network", "rule", "least"),
    [("gamma-theta", None, 0.92), ("three-layer", None, 0.92), ("three-layer", "gradient", 0.88)],
)
def test_the_published_recipes_learn(network, rule, least):
    run = train(network, rule=rule)
    assert run.test_accuracy == run.confusion.trace() / 1000 > least
    assert run.notes == []


@pytest.mark.parametrize(("network", "widths"), [("gamma-theta", (5, 3)), ("three-layer", (7,))])
def test_all_engines_give_the_same_model(few, network, widths):
    first, *others = (
        train(network, few, engine=engine, widths=widths, epochs=1).model.arrays
        for engine in ("reference", "numpy", "blocked")
    )
    assert_close(others, [first, first], 1e-11)


def test_two_files_joined_are_shuffled(bundled):
    joined = bundled.train.rows(np.argsort(bundled.train.labels >= 5, kind="stable"))
    run = train("three-layer", bundled._replace(train=joined), widths=[50], epochs=2)
    assert run.test_accuracy > 0.85


def test_labels_that_take_turns_are_all_watched_and_not_shuffled(bundled):
    each = [np.resize(np.flatnonzero(bundled.train.labels == n), 1000) for n in range(10)]
    run = train("gamma-theta", (bundled.train.rows(np.ravel(each, "F")), None), epochs=3)
    assert run.confusion.sum(axis=1).min() > 2000
    assert run.notes == ["There are no test digits, so there is no test accuracy."]


def test_sorted_rows_are_shuffled(bundled):
    ordered = bundled.train.rows(np.argsort(bundled.train.labels))
    run = train("three-layer", bundled._replace(train=ordered), widths=[30], epochs=1)
    assert run.test_accuracy > 0.8
    assert "sorted by label" in run.notes[0]


def test_training_rows_never_count_as_test_rows(bundled, few):
    def run(test):
        return train("gamma-theta", few._replace(test=test), epochs=1)

    assert run(None).test_accuracy is None
    assert run(few.train).test_accuracy is None
    assert run(bundled.train.rows(slice(700))).confusion.sum() == 99


@pytest.mark.parametrize(
    ("network", "settings", "words"),
    [
        ("gamma-theta", {"start_rand_max": 0.3}, "start is saturated"),
        ("gamma-theta", {"rate": 100}, "diverged"),
        ("three-layer", {"rate": 100}, "diverged"),
        ("gamma-theta", {"rate": 1e-6}, "more epochs"),
    ],
)
def test_a_failed_run_is_named(few, network, settings, words):
    assert words in train(network, few, **settings).notes[-1]


@pytest.mark.parametrize(
    ("network", "settings", "message"),
    [
        ("three-layer", {"rate": 1e300}, "diverged in epoch 1"),
        ("three-layer", {"rate": float("nan")}, "positive number"),
        ("three-layer", {"epochs": 0}, "at least 1"),
        ("three-layer", {"widths": [0]}, "at least 1"),
        ("three-layer", {"widths": [10**8]}, "the limit is"),
        ("three-layer", {"widths": [100, 5, 10]}, "784-200-10"),
        ("three-layer", {"start_rand_max": 1}, "no setting start_rand_max"),
        ("gamma-theta", {"rule": "book"}, "rule is gradient"),
        ("gamma-theta", {"positive": range(10)}, "not all"),
        ("perceptron", {}, "gamma-theta or three-layer"),
    ],
)
def test_bad_settings(few, network, settings, message):
    with pytest.raises(InputError, match=message):
        train(network, few, **settings)


@pytest.mark.parametrize("network", NETWORKS)
def test_a_saved_model_comes_back_whole(tmp_path, few, network):
    model = train(network, few, epochs=1).model
    model.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert (loaded.recipe, loaded.scaling) == (model.recipe, model.scaling)
    assert_close(loaded.arrays, model.arrays, 0)
    images = few.test.pixels.reshape(-1, 28, 28)
    assert np.array_equal(loaded.predict(images), model.predict(few.test))
    assert loaded.predict(images[5]).tolist() == [model.predict(few.test)[5]]


@pytest.mark.parametrize(("name", "accuracy"), [("gamma_theta", 0.922), ("three_layer", 0.718)])
def test_version_1_models_keep_opening(bundled, name, accuracy):
    assert load_model(DATA / f"model_v1_{name}.npz").score(bundled.test).accuracy == accuracy


def test_an_interrupted_save_leaves_the_earlier_model(tmp_path, monkeypatch):
    model, path = load_model(DATA / "model_v1_three_layer.npz"), tmp_path / "model.npz"
    model.save(path)
    earlier = path.read_bytes()

    def interrupted(file, **arrays):
        file.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(np, "savez", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [earlier]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "newer twinprop"),
        ({"format_version": None}, "not a twinprop model"),
        ({"who": None}, "it has no 'who'"),
        ({"who": np.ones((3, 3))}, "who must hold"),
        ({"input_scaling": [1j, 0]}, "input_scaling must hold"),
        ({"input_scaling": ["1", "0"]}, "input_scaling must hold"),
        ({"recipe": "{"}, "damaged model"),
        ({"wih": np.array([print])}, "cannot be read"),
    ],
)
def test_damaged_models(tmp_path, change, message):
    arrays = dict(np.load(DATA / "model_v1_three_layer.npz")) | change
    np.savez(tmp_path / "m.npz", **{name: a for name, a in arrays.items() if a is not None})
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / "m.npz")
