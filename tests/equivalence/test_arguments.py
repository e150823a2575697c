"""Keywords, arguments that change, tensors and their gradients."""

import math

import numba
import numpy as np
import pytest

from twinprop import InputError, check_twins


def test_a_right_bfloat16_kernel_agrees_with_its_float32_reference(torch):
    seed = torch.Generator().manual_seed(0)
    x, gain = torch.randn(16, 64, generator=seed).bfloat16(), torch.randn(64, generator=seed)

    def reference(x, gain):
        return torch.nn.functional.layer_norm(x.float(), (64,), gain)

    def kernel(x, gain, factor=1.0):
        centred = x.float() - x.float().mean(-1, keepdim=True)
        scale = torch.rsqrt((centred**2).mean(-1, keepdim=True) + 1e-5)
        return (factor * centred * scale * gain).to(x.dtype)

    torch.testing.assert_close(kernel(x, gain).float(), reference(x, gain), rtol=2**-8, atol=1e-6)
    assert check_twins(reference, lambda *a: kernel(*a, 1.1), x, gain).verdict == "wrong"
    assert check_twins(reference, kernel, x, gain).verdict == "right"


def test_a_bfloat16_jax_result_is_read_as_numbers():
    jnp = pytest.importorskip("jax.numpy")
    x = jnp.asarray(np.random.default_rng(0).normal(size=(16, 64)), jnp.bfloat16)
    report = check_twins(lambda x: jnp.tanh(x.astype(jnp.float32)), jnp.tanh, x)
    assert report.verdict == "right"


def test_twins_bfloat16():
    jnp = pytest.importorskip("jax.numpy")
    x = jnp.linspace(-1, 1, 4).astype(jnp.bfloat16)
    assert (jnp.tanh(x) == jnp.tanh(x)).all()
    report = check_twins(jnp.tanh, jnp.tanh, x)
    assert report.verdict == "right", str(report)


def test_twins_torch_graph(torch):
    a, b = torch.randn(5, 3, requires_grad=True), torch.randn(4, 3, requires_grad=True)

    def loops(a, b):
        return torch.stack([torch.stack([(p - q).pow(2).sum().sqrt() for q in b]) for p in a])

    assert torch.allclose(loops(a, b), torch.cdist(a, b))
    assert check_twins(loops, torch.cdist, a, b).verdict == "right"


def test_twins_that_differ_only_in_their_gradients(torch):
    x = torch.linspace(-2, 2, 9, dtype=torch.float64, requires_grad=True)
    silu = torch.nn.functional.silu
    assert check_twins(silu, lambda a: a * torch.sigmoid(a), x).verdict == "right"
    assert check_twins(silu, lambda a: a * torch.sigmoid(a).detach(), x).verdict == "wrong"


def test_gradients_are_named_and_leave_no_trace(torch):
    leaf = torch.randn(4, 3, requires_grad=True)
    report = check_twins(
        lambda x, gain: x * gain, lambda x, gain: x * gain.detach(), 2 * leaf, gain=leaf
    )
    assert report.named("wrong") == ["gradient of gain"]
    assert leaf.grad is None
    report = check_twins(lambda x: np.tanh(x.detach().numpy()), torch.tanh, leaf)
    assert report and "Gradients were not compared" in report.hints[0]


def test_keywords_are_passed_on():
    x = np.arange(6.0).reshape(2, 3)
    assert check_twins(np.sum, np.add.reduce, x, axis=1)
    assert not check_twins(np.sum, lambda x, axis: x.sum(0), x, axis=1)


def test_a_compiled_twin_that_changes_its_argument_is_named_and_leaves_no_trace():
    @numba.njit
    def squares(values):
        for n in range(len(values)):
            values[n] *= values[n]
        return values

    x = np.arange(4.0)
    report = check_twins(lambda x: x * x, squares, x)
    assert report and "Only the second changes its argument x." in report.hints
    assert x.tolist() == [0, 1, 2, 3]


def test_a_twin_must_be_a_function():
    with pytest.raises(InputError, match="must be a function"):
        check_twins(np.ones(3), np.ones(3))


X = np.linspace(-2, 2, 9)


def test_twins_that_return_and_change_nothing_show_nothing():
    assert check_twins(lambda x: None, lambda x: None, X).verdict == "inconclusive"


def test_a_twin_that_works_in_place_agrees_with_one_that_returns():
    assert check_twins(lambda x: x.sort(), np.sort, X[::-1].copy())


@pytest.mark.parametrize(("factor", "verdict"), [(2, "right"), (3, "wrong")])
def test_a_result_that_is_written_into_a_keyword(factor, verdict):
    def scaled(by):
        return lambda x, out: np.copyto(out, by * x)

    assert check_twins(scaled(2), scaled(factor), X, out=np.zeros(9)).verdict == verdict


def test_an_empty_list_agrees_with_an_empty_array():
    assert check_twins(lambda x: [v for v in x if v > 0], lambda x: x[x > 0], shapes="n")


@pytest.mark.parametrize(("bound", "verdict"), [(0, "right"), (1, "wrong")])
def test_a_mask_is_part_of_the_result(bound, verdict):
    twins = (lambda x: np.ma.masked_where(x < 0, x), lambda x: np.ma.masked_less(x, bound))
    assert check_twins(*twins, X).verdict == verdict


def test_the_names_of_columns_are_part_of_the_result():
    table = pytest.importorskip("pandas").DataFrame({"a": X, "b": X**2})
    assert check_twins(lambda d: d, lambda d: d * 1, table)
    report = check_twins(lambda d: d, lambda d: d.rename(columns={"a": "b", "b": "a"}), table)
    assert report.named("wrong") == ["result.columns"]


def test_a_generator_is_refused_since_it_has_computed_nothing_yet():
    with pytest.raises(InputError, match="return a list"):
        check_twins(lambda x: (v * v for v in x), np.square, X)


@pytest.mark.parametrize(("last", "verdict"), [(False, "right"), (True, "wrong")])
def test_rounding_is_measured_though_every_argument_is_a_whole_number(last, verdict):
    def loop(a, b, n):
        x, total = a, 0.0
        for _ in range(n):
            total, x = total + math.sin(x) * (b - a) / n, x + (b - a) / n
        return total

    def vector(a, b, n):
        return np.sin(np.linspace(a, b, n, endpoint=last)).mean() * (b - a)

    assert check_twins(loop, vector, 0, 3, 100_000).verdict == verdict
