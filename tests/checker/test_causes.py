"""The words of a report must not send the reader elsewhere."""

import numpy as np
import pytest

from twinprop import check_autodiff, check_gradient, check_layer, check_step

pytestmark = pytest.mark.usefixtures("reseed")
rng = np.random.default_rng(0)


def said(report):
    assert report.verdict == "wrong"
    return " ".join(str(report).split())


def test_clipping_by_value():
    text = said(
        check_gradient(
            lambda w: (w**3).sum(), lambda w: np.clip(3 * w**2, -1, 1), rng.normal(size=(6, 5))
        )
    )
    assert "clip" in text


def test_a_step_that_is_not_plain_descent():
    def step(w):
        g = 0.1 * np.cos(w)
        w -= 0.002 * g / np.sqrt(g * g + 1e-8)

    report = check_step(lambda w: 0.1 * np.sin(w).sum(), step, rng.normal(size=(3, 4)), rate=0.002)
    assert "activation" not in str(report) and "Adam" in str(report)


def test_softmax_taken_entry_by_entry():
    def softmax(x):
        return np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)

    report = check_layer(
        softmax, lambda x, dy: dy * softmax(x) * (1 - softmax(x)), rng.normal(size=(4, 5))
    )
    assert report.arrays["inputs"].cause == "diagonal"


def test_a_factor_beside_a_right_penalty():
    x, y = rng.normal(size=(20, 4)), rng.normal(size=(20, 3))
    for decay in (5e-6, 0.1):
        report = check_gradient(
            lambda w: ((x @ w - y) ** 2).mean() / 2 + decay * (w**2).sum() / 2,
            lambda w: x.T @ (x @ w - y) / 20 + decay * w,
            rng.normal(size=(4, 3)),
        )
        assert "mean" in said(report)


def test_an_inner_product_for_an_outer_one():
    x = rng.normal(size=3)
    report = check_gradient(
        lambda w: ((w @ x) ** 2).sum() / 2, lambda w: np.dot(w @ x, x.T), rng.normal(size=(3, 3))
    )
    assert "outer" in said(report)


def test_one_number_fits_any_term():
    def grad(p):
        a, b = p["a"], p["b"]
        pushed = 3 * a + 3 * a * b  # a shared node counted more than once
        return {"a": a * b + pushed * b, "b": pushed * a}

    report = check_gradient(
        lambda p: p["a"] ** 2 * p["b"] + (p["a"] * p["b"]) ** 2, grad, {"a": 1.3, "b": -2.1}
    )
    assert "decay" not in said(report)


def test_an_early_update_is_found_whatever_the_names_and_their_order():
    x, t = rng.normal(size=4), rng.normal(size=3)
    params = {
        "enc2": rng.normal(size=(6, 4)),
        "dec1": rng.normal(size=(3, 6)),
        "shift": np.zeros(6),
    }

    def forward(p):
        h = np.tanh(p["enc2"] @ x + p["shift"])
        return h, p["dec1"] @ h - t

    def step(p):
        h, error = forward(p)
        p["dec1"] -= 0.01 * np.outer(error, h)
        back = error @ p["dec1"] * (1 - h * h)
        p["enc2"] -= 0.01 * np.outer(back, x)
        p["shift"] -= 0.01 * back

    report = check_step(lambda p: (forward(p)[1] ** 2).sum() / 2, step, params, rate=0.01)
    assert "updated before" in said(report)
    assert any('p["dec1"] -=' in line.text for line in report.lines[:2])


def cell(x, c):
    state = 0.7 * c + np.tanh(x)
    return np.tanh(state), state


def cell_backward(x, c, dh, dc):
    d = dh * (1 - cell(x, c)[0] ** 2) + dc
    return d * (1 - np.tanh(x) ** 2), 0.7 * d


def test_a_layer_has_no_loss_to_blame():
    inputs = rng.normal(size=(2, 3)), rng.normal(size=(2, 3))
    text = said(
        check_layer(cell, lambda x, c, upstream: cell_backward(x, c, upstream[0], 0), inputs)
    )
    assert "derivative of the loss" not in text


def test_one_right_entry_in_49_is_no_mask():
    kernel = rng.normal(size=(3, 3))

    def forward(x):
        return np.array(
            [[(x[r : r + 3, c : c + 3] * kernel).sum() for c in (0, 2, 4)] for r in (0, 2, 4)]
        )

    def backward(x, upstream):
        out = np.zeros_like(x)
        for (r, c), up in np.ndenumerate(upstream):
            out[r : r + 3, c : c + 3] += up * kernel  # the stride is left out
        return out

    assert "= where += belongs" not in said(check_layer(forward, backward, rng.normal(size=(7, 7))))


def test_a_backward_that_overwrites_what_it_saved(torch):
    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.sin()

        @staticmethod
        def backward(ctx, up):
            (x,) = ctx.saved_tensors
            return x.data.copy_(up * x.cos())  # as a kernel does, to save memory

    x = torch.linspace(-1, 1, 6, dtype=torch.float64).requires_grad_()
    assert "another order" not in said(check_autodiff(lambda x: Sine.apply(x.exp()), x))
    assert "overwrit" in str(check_autodiff(Sine, x))
