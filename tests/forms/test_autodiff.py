"""check_autodiff, against the real libraries where they are installed."""

import numpy as np
import pytest

from twinprop import InputError, check_autodiff


def scaled_power(torch, factor):
    class ScaledPower(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, rows, mask, n):
            ctx.saved = x, rows, mask, n
            return x[rows] ** n * mask, rows + 1

        @staticmethod
        def backward(ctx, upstream, _):
            x, rows, mask, n = ctx.saved
            slope = factor * upstream * mask * n * x[rows] ** (n - 1)
            return torch.zeros_like(x).index_add(0, rows, slope), None, None, None

    return ScaledPower


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize(("factor", "cause"), [(1, None), (1.01, "scale")])
def test_torch_function(torch, dtype, marked, factor, cause):
    x = torch.randn(4, 3, dtype=getattr(torch, dtype), requires_grad=marked)
    args, before = (x, torch.tensor([0, 2, 2]), torch.rand(3, dtype=x.dtype), 3), x.clone()
    function = scaled_power(torch, factor)
    for fn in function, function.apply:
        report = check_autodiff(fn, *args)
        assert (list(report.arrays), bool(report)) == (["x"], factor == 1)
        assert report.arrays["x"].cause == cause
    assert x.grad is None
    assert torch.equal(x, before)


def test_torch_modules_and_built_ins(torch):
    with torch.no_grad():
        assert check_autodiff(torch.nn.LayerNorm(5), torch.randn(3, 5))
    assert check_autodiff(torch.cat, [torch.randn(2), torch.randn(3)])


def test_unusable_torch_arguments(torch):
    with pytest.raises(InputError, match="float8_e5m2: check it in float32"):
        check_autodiff(torch.sin, torch.ones(2, dtype=torch.float8_e5m2))
    with pytest.raises(InputError, match="no argument is a floating-point"):
        check_autodiff(torch.sin, torch.arange(3))
    with pytest.raises(InputError, match="detached"):
        check_autodiff(lambda x: x.detach(), torch.ones(2))


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize(("sign", "cause"), [(1, None), (-1, "sign")])
def test_jax_custom_vjp(x64, sign, cause):
    jax = pytest.importorskip("jax")

    def wave(k, p, rows):
        return jax.numpy.sin(k * p["a"][rows]) + p["b"]

    def backward(k, saved, up):
        p, rows = saved
        da = jax.numpy.zeros_like(p["a"]).at[rows].add(up * k * jax.numpy.cos(k * p["a"][rows]))
        return {"a": sign * da, "b": up.sum()}, None

    fn = jax.custom_vjp(wave, nondiff_argnums=(0,))
    fn.defvjp(lambda k, p, rows: (wave(k, p, rows), (p, rows)), backward)
    with jax.enable_x64(x64):
        p = {"a": np.linspace(0.1, 1, 4), "b": jax.numpy.array(0.5)}
        report = check_autodiff(fn, 2.0, p, jax.numpy.array([0, 3, 3]))
    assert {name: a.cause for name, a in report.arrays.items()} == {"p['a']": cause, "p['b']": None}
    assert bool(report) == (sign == 1)


def test_a_module_behind_a_lambda_is_checked_and_left_as_it_was(torch):
    norm, state = torch.nn.BatchNorm1d(3), torch.get_rng_state()
    report = check_autodiff(
        lambda x: torch.dropout(norm(x), 0.3, True), torch.arange(12.0).view(4, 3) ** 2
    )
    assert list(report.require().arrays) == ["x", "norm.weight", "norm.bias"]
    assert not norm.running_mean.any()
    assert torch.equal(torch.get_rng_state(), state)


def test_sparse_gradients_and_inputs(torch):
    assert list(
        check_autodiff(torch.nn.Embedding(5, 2, sparse=True), torch.tensor([1, 1])).require().arrays
    ) == ["weight"]
    assert check_autodiff(
        torch.sparse.mm, torch.eye(3).to_sparse().requires_grad_(), torch.randn(3, 2)
    )


@pytest.mark.parametrize("frozen", [False, True])
def test_jax_second_order_and_complex_arguments(frozen):
    jax = pytest.importorskip("jax")
    keep = jax.lax.stop_gradient if frozen else lambda x: x
    cube = jax.custom_vjp(lambda x: x**3)
    cube.defvjp(lambda x: (x**3, x), lambda x, up: (3 * x * keep(x) * up,))
    assert check_autodiff(cube, np.array([1 + 2j, -1j]))
    assert bool(check_autodiff(cube, np.array([1.0, 2.0]), order=2)) != frozen


def test_an_argument_that_the_function_also_refers_to_keeps_its_storage(torch):
    x = torch.randn(20, dtype=torch.float64)[5:15].requires_grad_()
    assert check_autodiff(lambda v: v.as_strided((2, 2), (1, 2), x.storage_offset() + 5), x)
