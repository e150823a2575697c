"""A slip is named in whatever kind of statement it stands."""

import numpy as np
import pytest

from tests.premises import normal, sigmoid
from twinprop import (
    check_autodiff,
    check_gradient,
    check_jacobian,
)


def first_line(report):
    assert report.verdict == "wrong"
    assert report.lines, report.hints
    return report.lines[0].text


def test_a_slip_in_a_statement_that_is_no_assignment():
    def loss(p):
        return (np.tanh(p["w"]) * p["v"]).sum()

    def gradients(p):
        h = np.tanh(p["w"])
        yield "v", h
        yield "w", p["v"] * (1 - h)  # the slip

    params = {"w": normal(4), "v": normal(4)[::-1] + 2}
    assert "the slip" in first_line(check_gradient(loss, lambda p: dict(gradients(p)), params))


def test_a_slip_beside_a_private_name():
    x = normal(4)

    class Tanh:
        def back(self, dh, h):
            self.__h = h
            dz = -dh * (1 - self.__h**2)  # the slip
            return dz

    def loss(w):
        h = np.tanh(w @ x)
        return (h**2).sum() / 2

    def grad(w):
        h = np.tanh(w @ x)
        dz = Tanh().back(h, h)
        return np.outer(dz, x)

    assert "the slip" in first_line(check_gradient(loss, grad, normal(6, 4)))


def wrong_cube(jax):
    @jax.custom_vjp
    def cube(x):
        return x**3

    def forward(x):
        return cube(x), x

    def backward(x, g):
        return (g * 2 * x**2,)  # the slip

    cube.defvjp(forward, backward)
    return cube


def test_line_is_named_where_a_tracer_passes(jax):
    cube = wrong_cube(jax)

    def model(x):
        y = cube(x)
        return jax.numpy.sin(y)

    report = check_autodiff(model, jax.numpy.array([0.3, -0.7, 1.1]))
    assert any("the slip" in line.text for line in report.lines), report.hints


def test_a_slip_in_the_loss_is_among_the_suspects():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(6, 3)), np.array([0.0, 1, 1, 0, 1, 0])

    def loss(w):
        o = sigmoid(x @ w)
        return np.sum(-y * np.log(o) + (1 - y) * np.log(1 - o))  # slip: + for -

    def grad(w):
        o = sigmoid(x @ w)
        do = -y / o + (1 - y) / (1 - o)
        return x.T @ (do * o * (1 - o))

    w = rng.normal(size=3)
    assert check_gradient(lambda w: np.sum(np.logaddexp(0, x @ w) - y * (x @ w)), grad, w)
    report = check_gradient(loss, grad, w)
    assert report.verdict == "wrong"
    assert any("np.log(1 - o)" in line.text for line in report.lines)


def assert_only_clipping_is_blamed(report):
    assert {a.cause for a in report.arrays.values() if a.verdict == "wrong"} == {"clipped"}
    assert not report.lines or "clip" in report.lines[0].text


def test_one_clipped_entry_is_clipping_too():
    rng = np.random.default_rng(0)
    params = {"Wx": rng.normal(size=(5, 3)) / 2, "Wh": rng.normal(size=(5, 5)) / 2}
    params["Wy"] = rng.normal(size=(3, 5)) / 2
    text = np.eye(3)[np.random.default_rng(1).integers(0, 3, 41)]

    def forward(p):
        hs, ps = {-1: np.zeros(5)}, {}
        for t in range(40):
            hs[t] = np.tanh(p["Wx"] @ text[t] + p["Wh"] @ hs[t - 1])
            e = np.exp(p["Wy"] @ hs[t])
            ps[t] = e / e.sum()
        return hs, ps

    def loss(p):
        return -sum(text[t + 1] @ np.log(q) for t, q in forward(p)[1].items())

    def grad(p, limit=5):
        hs, ps = forward(p)
        g, later = {name: np.zeros_like(a) for name, a in p.items()}, np.zeros(5)
        for t in reversed(range(40)):
            dq = ps[t] - text[t + 1]
            dz = (p["Wy"].T @ dq + later) * (1 - hs[t] ** 2)
            g["Wy"] += np.outer(dq, hs[t])
            g["Wx"] += np.outer(dz, text[t])
            g["Wh"] += np.outer(dz, hs[t - 1])
            later = p["Wh"].T @ dz
        for a in g.values():
            np.clip(a, -limit, limit, out=a)
        return g

    assert check_gradient(loss, lambda p: grad(p, np.inf), params)
    assert (abs(grad(params)["Wx"]) == 5).sum() == 1
    assert_only_clipping_is_blamed(check_gradient(loss, grad, params))


def test_a_wrapper_is_not_the_first_suspect():
    times = np.linspace(0, 2, 12)

    def model(x, a, k):
        return a * np.exp(k * x)

    def J(x, a, k):
        e = np.exp(k * x)
        return np.column_stack((-e, -a * x * e))  # slip: the signs of data - model

    report = check_jacobian(lambda p: model(times, *p), lambda p: J(times, *p), [2.0, -0.7])
    assert report.verdict == "wrong"
    assert "column_stack" in report.lines[0].text


W, V = normal(4), normal(4, seed=1)


def squares_of_tanh(w):
    return (np.tanh(w) ** 2).sum() / 2


def with_out(w):
    h, dz = np.tanh(w), np.empty(4)
    np.multiply(h, 1 + h**2, out=dz)  # the slip
    return dz


def with_walrus(w):
    h = np.tanh(w)
    if len(slope := 1 + h**2) > 0:  # the slip
        return h * slope


def through_tanh(dh, z):
    dz = dh / np.cosh(z) ** 2
    return dz, z


def in_an_argument(w):
    h = np.tanh(w)
    dz, _ = through_tanh(h + w, w)  # the slip
    return dz


def with_an_index(w):
    h, dz = np.tanh(w), np.zeros(4)
    for i in range(4):
        dz[i] = h[i] * (1 - h[i - 1] ** 2)  # the slip
    return dz


@pytest.mark.parametrize("grad", [with_out, with_walrus, in_an_argument, with_an_index])
def test_a_slip_in_any_kind_of_expression(grad):
    assert "the slip" in first_line(check_gradient(squares_of_tanh, grad, W))


def test_a_repair_is_not_spelt_with_another_loops_variable():
    def grad(w):
        h, dz = np.zeros(1), np.zeros(1)
        for i in range(1):
            h[i] = np.tanh(w[i])
        for j in range(1):
            dz[j] = h[j] * (1 - w[j] ** 2)
        return dz

    report = check_gradient(squares_of_tanh, grad, np.array([0.8]))
    assert "1 - h[j] ** 2" in report.lines[0].reason


def test_two_faults_of_one_kind_behind_a_right_line_are_both_named():
    def loss(p):
        return (np.tanh(p["w"] * p["v"]) ** 2).sum() / 2

    def grad(p):
        h = np.tanh(p["w"] * p["v"])
        dz = h * (1 - h**2)
        dw = dz * p["w"]  # the slip
        dv = dz * h  # the slip
        return {"w": dw, "v": dv}

    lines = check_gradient(loss, grad, {"w": W, "v": V}).lines
    assert ["the slip" in line.text and bool(line.reason) for line in lines[:2]] == [True, True]


def test_a_failure_of_the_search_is_not_blamed_on_missing_source(monkeypatch):
    monkeypatch.setattr("twinprop.lines.blame.Ranking", None)
    [hint] = check_gradient(squares_of_tanh, with_out, W).hints
    assert "TypeError" in hint
    assert "no source" not in hint
