"""float16 and bfloat16 get verdicts, with an honest `detectable`."""

import numpy as np
import pytest

from tests.premises import normal
from twinprop import check_autodiff, check_gradient, check_jacobian, check_layer, check_step

pytestmark = pytest.mark.usefixtures("no_lines")
X, W = normal(6, 4).astype(np.float16), normal(4, 3).astype(np.float16)
both_ways = pytest.mark.parametrize(("factor", "verdict"), [(1, "right"), (1.05, "wrong")])


@both_ways
def test_numpy(factor, verdict):
    def loss(w):
        return np.tanh(X @ w).sum()

    def grad(w):
        return factor * X.T @ (1 - np.tanh(X @ w) ** 2)

    class Dense:
        def forward(self, x):
            self.x = x
            return x @ self.W

        def backward(self, up):
            self.dW = factor * self.x.T @ up
            return up @ self.W.T

    layer = Dense()
    layer.W = W
    reports = [
        check_gradient(loss, grad, W),
        check_step(loss, lambda w: w - 0.5 * grad(w), W, rate=0.5),
        check_layer(layer, X),
        check_jacobian(np.sin, lambda x: factor * np.cos(x), X),
    ]
    assert [report.verdict for report in reports] == [verdict] * 4
    assert layer.W is W


@pytest.mark.parametrize(("share", "is_passed"), [(0.002, True), (0.03, False)])
def test_a_fault_that_only_the_half_type_has_is_caught_down_to_what_is_promised(share, is_passed):
    def grad(w):
        return 2 * w * (1 + share if w.dtype == np.float16 else 1)

    report = check_gradient(lambda w: (w**2).sum(), grad, W)
    assert bool(report) == is_passed
    assert is_passed == (share * 2 * abs(W).max() < report.arrays["params"].detectable)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_torch_module_keeps_its_precision(torch, dtype):
    dtype = getattr(torch, dtype)
    module = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.BatchNorm1d(3), torch.nn.Tanh())
    module, x = module.to(dtype), torch.randn(16, 4).to(dtype)
    assert str(dtype).removeprefix("torch.") in check_autodiff(module, x).require().hints[0]
    assert {t.dtype for t in module.state_dict().values()} == {dtype, torch.int64}


@pytest.mark.parametrize(("factor", "verdicts"), [(1, {"right", "inconclusive"}), (2, {"wrong"})])
def test_torch_code_that_runs_only_in_half(torch, factor, verdicts):
    w = torch.randn(4, 3).half()

    def product(x):
        x.register_hook(lambda grad: factor * grad)
        return x @ w

    assert check_autodiff(product, torch.randn(2, 4).half().requires_grad_()).verdict in verdicts


@both_ways
def test_jax(jax, factor, verdict):
    cube = jax.custom_vjp(lambda x: x**3)
    cube.defvjp(lambda x: (x**3, x), lambda x, up: (factor * 3 * x**2 * up,))
    assert check_autodiff(cube, jax.numpy.array(X, jax.numpy.bfloat16)).verdict == verdict
