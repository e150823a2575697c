"""Ordinary code that invites a false alarm, a false pass or a crash."""

import numpy as np
import pytest

from twinprop import check_autodiff, check_gradient, check_layer, check_step, read_data

pytestmark = pytest.mark.usefixtures("no_lines")
SEEDS = range(5)


def small_start(seed, depth, decay=0.0):
    """A float32 tanh network at the 0.01 start that tutorials use."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(32, 8)).astype("f4")
    y = np.eye(3, dtype="f4")[rng.integers(0, 3, 32)]
    shapes = [(8, 6), *[(6, 6)] * (depth - 2), (6, 3)]

    def forward(p):
        a = [x]
        for w in p[:-1]:
            a.append(np.tanh(a[-1] @ w))
        e = np.exp(a[-1] @ p[-1])
        return a, e / e.sum(1, keepdims=True)

    def loss(p):
        return -(y * np.log(forward(p)[1])).sum() / 32 + decay / 2 * sum((w * w).sum() for w in p)

    def grad(p):
        a, chance = forward(p)
        d, out = (chance - y) / 32, []
        for n in reversed(range(depth)):
            out.insert(0, a[n].T @ d + decay * p[n])
            d = d @ p[n].T * (1 - a[n] ** 2)
        return out

    return loss, grad, [(0.01 * rng.normal(size=s)).astype("f4") for s in shapes]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_loss_that_is_flat_only_by_rounding_accuses_nobody(seed):
    assert check_gradient(*small_start(seed, 5)).verdict != "wrong"


def test_a_zeroed_layer_is_not_taken_for_a_minimum():
    for seed in range(8):
        for depth in (3, 4):
            loss, grad, params = small_start(seed, depth, 1e-4)
            assert not check_gradient(loss, lambda p: [0 * p[0], *grad(p)[1:]], params)


@pytest.mark.parametrize("factor, verdict", [(1, "right"), (1.02, "wrong")])
def test_float32_relu_network_is_decided(factor, verdict):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(64, 100)).astype("f4"), rng.normal(size=(64, 10)).astype("f4")
    shapes = (100, 128), (128, 128), (128, 10)
    params = [(rng.normal(size=s) * (2 / s[0]) ** 0.5).astype("f4") for s in shapes]

    def forward(p):
        a = np.maximum(x @ p[0], 0)
        b = np.maximum(a @ p[1], 0)
        return a, b, b @ p[2] - y

    def grad(p):
        a, b, error = forward(p)
        db = error / 64 @ p[2].T * (b > 0)
        return [factor * x.T @ (db @ p[1].T * (a > 0)), a.T @ db, b.T @ error / 64]

    assert (
        check_gradient(lambda p: (forward(p)[2] ** 2).sum() / 128, grad, params).verdict == verdict
    )


def softmax_regression(epsilon):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(20, 5)), np.eye(10)[rng.integers(0, 10, 20)]

    def chance(w):
        return np.exp(x @ w) / np.exp(x @ w).sum(1, keepdims=True)

    def loss(w):
        return -(y * np.log(chance(w) + epsilon)).sum() / 20

    return loss, lambda w: x.T @ (chance(w) - y) / 20, 0.1 * rng.normal(size=(5, 10))


@pytest.mark.parametrize("epsilon", [1e-12, 1e-8, 1e-7])
def test_an_epsilon_inside_a_log_is_right(epsilon):
    assert check_gradient(*softmax_regression(epsilon)).verdict == "right"


def test_a_solver_that_stops_early_is_approximate_and_can_be_accepted():
    rng = np.random.default_rng(0)
    a = 0.25 * rng.normal(size=(5, 5))

    def solve(b):
        z = np.zeros(5)
        while np.abs((new := np.tanh(a @ z + b)) - z).max() > 1e-5:
            z = new
        return new

    def grad(b):
        slope = 1 - solve(b) ** 2
        return slope * np.linalg.solve(np.eye(5) - a.T * slope, np.ones(5))

    problem = lambda b: solve(b).sum(), grad, 0.5 * rng.normal(size=5)
    assert check_gradient(*problem).verdict != "wrong"
    assert check_gradient(*problem, tolerance=1e-3).verdict == "right"


def test_a_symmetric_matrix_is_moved_as_one():
    m = np.random.default_rng(0).normal(size=(4, 4))
    log_det = lambda s: 2 * np.log(np.diag(np.linalg.cholesky(s))).sum()
    report = check_gradient(log_det, np.linalg.inv, m @ m.T + np.eye(4))
    assert report.verdict == "right" and "symmetric" in str(report)
    assert (
        check_gradient(log_det, lambda s: 2 * np.linalg.inv(s), m @ m.T + np.eye(4)).verdict
        == "wrong"
    )


def test_the_exact_slope_of_a_fine_table():
    knots = np.linspace(-5, 5, 10_000)
    slopes = np.diff(np.sin(knots)) / np.diff(knots)
    for seed in range(20):
        report = check_gradient(
            lambda p: np.interp(p, knots, np.sin(knots)).sum(),
            lambda p: slopes[np.searchsorted(knots, p) - 1],
            np.random.default_rng(seed).uniform(-3, 3, 3),
        )
        assert report.verdict != "wrong", seed


def test_arrays_that_share_memory():
    rng = np.random.default_rng(0)
    w, x = rng.normal(size=(3, 4)), rng.normal(size=4)
    v = w.T

    def step(_):
        h = np.tanh(w @ x)
        error = v @ h - x
        back = error @ v * (1 - h * h)
        v[:] -= 0.1 * np.outer(error, h)
        w[:] -= 0.1 * np.outer(back, x)

    loss = lambda _: ((v @ np.tanh(w @ x) - x) ** 2).sum() / 2
    assert check_step(loss, step, {"w": w, "v": v}, rate=0.1).verdict == "right"


def test_a_loss_that_is_only_rarely_random():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x, kept = rng.normal(size=10), np.ones(10)

        def loss(w):
            kept[:] = rng.random(10) > 0.02
            return np.tanh(w * kept @ x)

        report = check_gradient(
            loss, lambda w: x * kept / np.cosh(w * kept @ x) ** 2, 0.3 * rng.normal(size=10)
        )
        assert report.verdict != "wrong", seed


def test_a_ripple_is_not_noise():
    loss, x = lambda x: np.sum(0.05 * x**2 + np.sin(20 * x) ** 2), np.linspace(-510, -500, 10)
    assert check_gradient(loss, lambda x: 0.1 * x, x).verdict == "wrong"
    assert check_gradient(loss, lambda x: 0.1 * x + 20 * np.sin(40 * x), x).verdict == "right"


def test_a_smooth_zero_is_no_kink():
    loss = lambda x: np.sin(np.pi * x[0] / 12) * np.cos(np.pi * x[1] / 16)
    assert check_gradient(loss, lambda x: np.zeros(2), np.zeros(2)).verdict == "wrong"


def test_a_far_step_may_fail_in_any_way():
    loss = lambda x: float(100 * float(x[0]) + float(x[1]) ** 2.852)  # a TypeError below zero
    grad = lambda x: np.array([100, -2.852 * x[1] ** 1.852])
    assert check_gradient(loss, grad, np.array([1.0, 0.05])).verdict == "wrong"


def test_a_bias_before_batch_norm_has_no_effect_and_that_is_right(torch):
    x, w, b = (torch.randn(shape, dtype=torch.float64) for shape in ((6, 4), (4, 3), (3,)))
    layer = lambda x, w, b: torch.nn.functional.batch_norm(x @ w + b, None, None, training=True)
    assert check_autodiff(layer, x, w, b).verdict == "right"


def test_one_huge_output_hides_no_other(torch):
    def fn(x):
        if x.requires_grad:
            x.register_hook(lambda g: g * torch.tensor([1.0, 0.0, 1.0]))
        return torch.special.erfcx(x)

    assert (
        check_autodiff(fn, torch.tensor([-4.6, -0.4, 1.0], requires_grad=True)).verdict == "wrong"
    )


def test_a_mask_of_minus_infinity_is_a_constant(torch):
    x = torch.tensor([1.0, -torch.inf, 2.0], dtype=torch.float64, requires_grad=True)
    assert check_autodiff(lambda x: x.softmax(0), x).verdict == "right"


def test_a_forward_mode_rule_is_checked_too(torch):
    class Double(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: 2 * x)
        backward = staticmethod(lambda ctx, up: 2 * up)
        jvp = staticmethod(lambda ctx, tangent: 3 * tangent)

    assert check_autodiff(Double, torch.tensor([1.0, 2.0], requires_grad=True)).verdict == "wrong"


def test_float64_is_not_called_float32():
    def normalise(x):
        return (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5)

    def grad(x):
        y, dy = normalise(x), np.ones_like(x)
        return (dy - dy.mean(0) - y * (dy * y).mean(0)) / np.sqrt(x.var(0) + 1e-5)

    report = check_gradient(
        lambda x: normalise(x).sum(), grad, np.random.default_rng(0).random((25, 5))
    )
    assert "float32" not in str(report)


@pytest.mark.parametrize("seed", SEEDS)
def test_torch_marks_its_domain_with_a_runtime_error(torch, seed):
    torch.manual_seed(seed)
    target, chance = (torch.rand(32) > 0.5).double(), torch.rand(32).double().requires_grad_()
    assert check_autodiff(lambda p: torch.nn.functional.binary_cross_entropy(p, target), chance)


def test_a_backward_that_fails_on_strided_input(torch):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, up):
            (x,) = ctx.saved_tensors
            return 2 * x.as_strided(x.shape, (x.shape[1], 1)) * up  # reads it as if contiguous

    x = torch.randn(3, 8, dtype=torch.float64)[:, ::2].requires_grad_()
    assert check_autodiff(Square, x).verdict == "wrong"


def test_jax_scalars_and_the_forward_rule_are_checked():
    jax = pytest.importorskip("jax")
    jnp = jax.numpy

    scaled = jax.custom_vjp(lambda x, y: jnp.sin(x) * y)
    scaled.defvjp(
        lambda x, y: (jnp.sin(x) * y, (x, y)),
        lambda r, up: (jnp.cos(r[0]) * r[1] * up, -7 * jnp.sum(jnp.sin(r[0]) * up)),
    )
    sine = jax.custom_vjp(jnp.sin)
    sine.defvjp(lambda x: (jnp.cos(x), x), lambda x, up: (up * jnp.cos(x),))  # the value is wrong
    x = jnp.linspace(0.5, 2, 4)
    assert check_autodiff(scaled, x, 3.0).verdict == "wrong"
    assert check_autodiff(sine, x).verdict == "wrong"


def test_tied_maxima_are_named():
    def pool(x):
        return x.reshape(14, 2, 14, 2).max(axis=(1, 3))

    def to_every_tie(x, up):
        return (x == np.kron(pool(x), np.ones((2, 2)))) * np.kron(up, np.ones((2, 2)))

    report = check_layer(pool, to_every_tie, read_data().train.pixels[0].reshape(28, 28) / 255)
    assert report.verdict != "right" and " tie" in str(report)
