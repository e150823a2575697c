"""The sizes and values that shapes= draws."""

import math

import numba
import numpy as np
import pytest

from twinprop import InputError, check_twins

from .test_rounding import normal


def differ(first, sound, slipped, witness, shapes):
    assert np.allclose(first(*witness), sound(*witness), 1e-6, 0)
    assert not np.allclose(first(*witness), slipped(*witness), 1e-4, 0)
    assert check_twins(first, sound, shapes=shapes).verdict == "right"
    assert check_twins(first, slipped, shapes=shapes).verdict == "wrong"


def test_shapes_reach_a_second_block():
    def tiled(a, b, slip):
        out = np.zeros((len(a), b.shape[1]))
        for k in range(0, len(b), 16):
            out = (0 if slip else out) + a[:, k : k + 16] @ b[k : k + 16]
        return out

    sound, slipped = (lambda a, b: tiled(a, b, False)), (lambda a, b: tiled(a, b, True))
    differ(np.matmul, sound, slipped, (normal(2, 17), normal(17, 2)), shapes=("n i", "i j"))


def test_shapes_draw_ties_and_zeros():
    def loops(x):
        return [[float(j == np.argmax(row)) for j in range(len(row))] for row in x]

    def sound(x):
        return np.eye(x.shape[1])[x.argmax(1)]

    def slipped(x):
        return 1.0 * (x == x.max(1, keepdims=True))

    differ(loops, sound, slipped, (np.array([[0.0, 0.0]]),), shapes=("n d",))


def test_shapes_draw_large_values():
    def loops(x):
        return [min(max(v, 0.0), 6.0) for v in x]

    sound, slipped = (lambda x: np.clip(x, 0, 6)), (lambda x: np.maximum(x, 0))
    differ(loops, sound, slipped, (np.array([7.0]),), shapes=("n",))


def test_twins_second_tile():
    def plain(q, k, v):
        s = q @ k.T
        e = np.exp(s - s.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True) @ v

    def tiled(q, k, v):
        top, total, out = np.full((len(q), 1), -np.inf), 0, 0
        for j in range(0, len(k), 16):
            s = q @ k[j : j + 16].T
            top = np.maximum(top, s.max(axis=1, keepdims=True))
            e = np.exp(s - top)  # the bug: total and out are not rescaled to the new maximum
            total, out = total + e.sum(axis=1, keepdims=True), out + e @ v[j : j + 16]
        return out / total

    qkv = np.random.default_rng(0).normal(size=(3, 24, 4))
    assert np.abs(plain(*qkv) - tiled(*qkv)).max() > 0.05
    assert check_twins(plain, tiled, shapes=("t d", "s d", "s e")).verdict == "wrong"


def naive(x):
    return np.exp(x) / np.exp(x).sum()


def stable(x):
    return naive(x - x.max())


def test_the_first_twin_decides_which_large_values_are_meant():
    assert check_twins(naive, stable, shapes="n")
    assert check_twins(stable, naive, shapes="n").case.values == "huge"
    assert check_twins(
        lambda x: [1 / (1 + math.exp(-v)) for v in x],
        lambda x: (1 + np.tanh(x / 2)) / 2,
        shapes="n",
    )


def test_ties_that_make_a_matrix_singular_fail_nobody():
    assert check_twins(np.linalg.solve, lambda a, b: np.linalg.inv(a) @ b, shapes=("n=1..9 n", "n"))


def test_ranges_hold_while_shrinking_and_their_ends_are_reached():
    report = check_twins(np.sum, lambda x: x[:, :199].sum(), shapes="n=3..9 k=2..200")
    assert report.case.sizes == {"n": 3, "k": 200}


def test_labels_and_dtypes_with_a_compiled_twin():
    @numba.njit(boundscheck=True)
    def picked(x, y):
        return np.array([x[n, y[n]] for n in range(len(y))])

    shapes = "n k: float32", "n: int<k"
    assert check_twins(picked, lambda x, y: x[np.arange(len(y)), y], shapes=shapes)
    x, y = check_twins(picked, lambda x, y: x[:, 0], shapes=shapes).case.arguments()
    assert (x.dtype, y.dtype) == (np.float32, np.int64) and 0 < y.max() < x.shape[1]


@pytest.mark.parametrize("shape", ["n,k", "n=9..2", "n: text", "n: int<k", "n: int<0"])
def test_a_bad_shape_is_refused(shape):
    with pytest.raises(InputError):
        check_twins(np.sum, np.sum, shapes=shape)
