"""Memory follows the parameters. Large data is locked, and copied only if it is written."""

import os
import tracemalloc

import numpy as np
import pytest

from tests.premises import normal
from twinprop import check_gradient, check_layer, check_step


@pytest.fixture
def little_room(monkeypatch):
    monkeypatch.setattr("twinprop.forms.guard.ROOM", 64)


class Dense:
    def __init__(self, data, factor=1):
        self.W, self.data, self.factor = normal(3, 2), data, factor

    def forward(self, x):
        self.x = x
        return x @ self.W

    def backward(self, grad):
        self.dW = self.factor * self.x.T @ grad
        return grad @ self.W.T


@pytest.mark.parametrize(("factor", "verdict"), [(1, "right"), (3, "wrong")])
def test_a_data_set_is_not_copied(factor, verdict):
    layer = Dense(np.ones((20_000, 784)), factor)
    check_layer(Dense(None, factor), normal(4, 3))  # This loads the modules.
    tracemalloc.start()
    try:
        assert check_layer(layer, normal(4, 3)).verdict == verdict
        assert tracemalloc.get_traced_memory()[1] < layer.data.nbytes / 50
    finally:
        tracemalloc.stop()
    assert layer.data.flags.writeable


@pytest.mark.parametrize("rows", [10, 4000])
def test_a_mapped_file_is_not_written(tmp_path, rows):
    data = np.memmap(tmp_path / "data", float, "w+", shape=(rows, 784))
    data.flush()
    os.utime(tmp_path / "data", ns=(0, 0))
    assert check_layer(Dense(data), normal(4, 3))
    data.flush()
    assert (tmp_path / "data").stat().st_mtime_ns == 0


def test_locked_data_that_the_code_writes_is_copied_after_all(little_room):
    scratch = np.zeros((50, 3))
    view = scratch[10:]

    def loss(w):
        view[:] = w
        return (view**2).sum()

    assert check_gradient(loss, lambda w: 80 * w, normal(3))
    assert not scratch.any() and scratch.flags.writeable and view.flags.writeable


def test_locked_weights_are_still_checked(little_room):
    layer = Dense(None, 3)
    layer.W = normal(30, 20)
    assert check_layer(layer, normal(4, 30)).named("wrong") == ["W"]
    assert np.array_equal(layer.W, normal(30, 20))

    w = normal(50)
    assert check_step(lambda: w @ w, lambda: np.multiply(w, 0.8, out=w), w, rate=0.1)
    assert np.array_equal(w, normal(50))


def test_a_view_made_with_as_strided_is_not_written_through():
    class Windows(Dense):
        def forward(self, x):
            self.x = np.lib.stride_tricks.as_strided(x.copy(), (4, 3), (8, 8))
            return self.x @ self.W

        def backward(self, grad):
            rows = super().backward(grad)
            return sum(np.pad(row, (n, 3 - n)) for n, row in enumerate(rows))

    assert list(check_layer(Windows(None), normal(6)).require().arrays) == ["inputs", "W"]


def test_a_pandas_table_comes_back():
    table = pytest.importorskip("pandas").DataFrame({"x": normal(3)})

    def loss(w):
        table["prediction"] = table["x"] * w
        table.loc[0, "x"] = 2.0
        return (w**2).sum()

    assert check_gradient(loss, lambda w: 2 * w, normal(3, seed=1))
    assert table.to_dict("list") == {"x": normal(3).tolist()}


def test_state_that_a_jitted_step_takes_over_is_not_lost(jax):
    velocity = jax.numpy.zeros(3)
    step = jax.jit(lambda w, v: w - 0.1 * (v + 2 * w), donate_argnums=1)
    assert check_step(lambda w, v: w @ w, step, jax.numpy.array(normal(3)), velocity, rate=0.1)
    assert not velocity.is_deleted()


def test_a_data_set_in_a_long_list_costs_no_call_for_each_row():
    rows = [(np.ones(3), 1.0) for _ in range(2000)]
    few = check_layer(Dense(None), normal(4, 3)).calls
    assert check_layer(Dense(rows), normal(4, 3)).require().calls <= few + 2
    assert len(rows) == 2000


@pytest.mark.parametrize("new", [7, np.ones(2)], ids=["number", "array"])
def test_a_long_list_of_tokens_is_put_back(new):
    tokens = [1, 2] * 100_000

    def loss(w):
        tokens[-1] = new
        return w @ w

    assert check_gradient(loss, lambda w: 2 * w, np.ones(3) / 3)
    assert tokens == [1, 2] * 100_000
