"""check_jacobian."""

import numpy as np
import pytest

from twinprop import check_jacobian

X = np.array([0.3, -1.1, 0.8])
M = np.random.default_rng(0).normal(size=(3, 3))


def only(*args, **options):
    return check_jacobian(*args, **options).arrays["J"]


def test_data_lists_and_a_scalar_function():
    assert check_jacobian(lambda x, m: m @ x, lambda x, m: m.tolist(), [1, 2, 3], args=(M,))
    assert check_jacobian(lambda x: x @ x, lambda x: 2 * x, X)


def test_a_sparse_matrix_names_its_row_and_column():
    sparse = pytest.importorskip("scipy.sparse")
    x = np.linspace(1, 2, 3000)

    def jacobian(x, factor):
        return sparse.diags([2 * x, np.where(np.arange(2999) == 1234, factor, 1.0)], [0, 1])

    def f(x, factor):
        return x * x + np.append(x[1:], 0)

    assert check_jacobian(f, jacobian, x, args=(1.0,))
    assert only(f, jacobian, x, args=(1.01,)).worst[0].at == (1234, 1235)


def test_a_faint_row_is_not_hidden_by_a_huge_one():
    units = np.array([1e12, 1, 1e-9])[:, None]
    spoiled = units * M * np.where(np.arange(9).reshape(3, 3) == 7, 1.1, 1)
    assert only(lambda x: units * M @ x, lambda x: spoiled, X).worst[0].at == (2, 1)


def test_causes_speak_of_the_matrix():
    def softmax(x):
        return np.exp(x) / np.exp(x).sum()

    assert only(lambda x: M @ x, lambda x: M.T, X).cause == "transposed"
    assert only(lambda x: M[:2] @ x, lambda x: M[:2].T, X).cause == "shape"
    assert only(softmax, lambda x: softmax(x) * (1 - softmax(x)), X).cause == "diagonal"


def test_one_number_serves_as_the_slope_of_every_entry():
    assert check_jacobian(lambda x: 2 * x, lambda x: 2, X)
    assert only(lambda x: 2 * x, lambda x: 1, X).verdict == "wrong"
