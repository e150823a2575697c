"""A trial repair runs code that the user never wrote, so it must not reach their arrays."""

import queue

import numpy as np
import pytest

from twinprop import check_gradient

LABELS = np.eye(3)[[0, 1, 2, 2, 1, 0]]


def loss(w, x, y):
    e = np.exp(x @ w)
    return -(y * np.log(e / e.sum(1, keepdims=True))).sum() / len(x)


def by_alias(w, x, y):
    e = np.exp(x @ w)
    probs = e / e.sum(0, keepdims=True)
    d = probs
    d -= y
    return x.T @ d


def subtract_from(a, b):
    a -= b
    return a


def by_argument(w, x, y):
    e = np.exp(x @ w)
    probs = e / e.sum(0, keepdims=True)
    d = subtract_from(probs, y)
    return x.T @ d


def by_dropped_sign(w, x, y):
    e = np.exp(x @ w)
    d = -y
    d += e / e.sum(0, keepdims=True)
    return x.T @ d


@pytest.mark.parametrize("grad", [by_alias, by_argument, by_dropped_sign])
def test_labels_in_a_mapped_file_are_never_written(grad, tmp_path):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "y.npy", LABELS)
    y, intact = np.load(tmp_path / "y.npy", mmap_mode="r+"), queue.SimpleQueue()

    def watched(w, x, y):
        result = grad(w, x, y)
        intact.put(np.array_equal(y, LABELS))
        return result

    report = check_gradient(loss, watched, rng.normal(size=(4, 3)), (rng.normal(size=(6, 4)), y))
    assert report.verdict == "wrong"
    assert {intact.get() for _ in range(intact.qsize())} == {True}
    assert np.array_equal(np.load(tmp_path / "y.npy"), LABELS)
