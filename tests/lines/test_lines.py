"""The suspect line, in each form, and what looking for it leaves behind."""

import json
import linecache
import sys

import numpy as np

from scores import slips
from twinprop import check_autodiff, check_gradient, check_layer, check_network

rng = np.random.default_rng(0)
X = rng.normal(size=(5, 3))
PARAMS = {"W1": rng.normal(size=(3, 4)), "W2": rng.normal(size=(4, 2))}
last = None


def forward(p):
    global last
    z = X @ p["W1"]
    h = np.tanh(z)
    last = h
    return h, h @ p["W2"]


def loss(p):
    return (forward(p)[1] ** 2).sum() / 2


def grad(p):
    h, y = forward(p)
    dh = y @ p["W2"].T
    dz = dh
    return {"W1": X.T @ dz, "W2": h.T @ y}


def test_most_slips_are_named_first():
    """A small sample, against a floor. scores/slips.py measures the real share."""
    count = slips.score(slips.PROGRAMS, 5)
    assert count["slips"] >= 55
    assert count["first"] >= 0.75 * count["slips"]
    assert count["three"] >= 0.85 * count["slips"]


def test_the_line_comes_with_what_is_known_of_it():
    report = check_gradient(loss, grad, PARAMS)
    file, number, text, reason = report.lines[0]
    assert (file, number, text) == (__file__, grad.__code__.co_firstlineno + 3, "dz = dh")
    assert reason == (
        "`dh` is right, but `dz` is not the gradient of `z`: it lacks a factor like "
        "`1 - h ** 2`. It feeds W1. With `dh * (1 - h ** 2)` in its place, the gradient comes out "
        "right."
    )
    assert json.loads(report.to_json())["lines"][0]["number"] == number
    assert f"line {number}" in str(report)


def test_code_globals_and_tracers_are_left_as_they_were():
    def tracer(*_):
        return None

    code, before = grad.__code__, sys.gettrace()
    sys.settrace(tracer)
    try:
        assert check_gradient(loss, grad, PARAMS).lines
        assert sys.gettrace() is tracer
    finally:
        sys.settrace(before)
    assert grad.__code__ is code
    assert last is None


def test_a_notebook_cell_has_lines_and_code_without_source_says_why_not(monkeypatch):
    source = "def grad(x):\n    dx = 3 * x\n    return dx * x * x\n"
    monkeypatch.setitem(linecache.cache, "<cell>", (1, None, source.splitlines(True), "<cell>"))
    reports = []
    for name in "<cell>", "<nowhere>":
        exec(compile(source, name, "exec"), space := {})
        reports.append(check_gradient(np.linalg.norm, space["grad"], X[0]))
    assert reports[0].lines[0].file == "<cell>"
    assert (reports[1].verdict, reports[1].lines) == ("wrong", ())
    assert "no source" in reports[1].hints[0]


def test_arithmetic_that_is_all_calls_is_not_taken_for_compiled_code():
    def grad(w):
        dw = np.mean(X, axis=0)
        return dw

    report = check_gradient(lambda w: np.dot(X, w).sum(), grad, X[0])
    assert report.lines[0].text == "dw = np.mean(X, axis=0)"


def test_a_layer_that_learns_too_early():
    class Dense:
        W = None

        def forward(self, x):
            self.x = x
            return x @ self.W

        def backward(self, up, rate):
            self.W -= rate * self.x.T @ up
            return up @ self.W.T

    layer = Dense()
    layer.W = PARAMS["W1"].copy()
    assert check_layer(layer, X).lines[0].text.startswith("self.W -=")
    assert list(vars(layer)) == ["W"]


def test_a_torch_backward(torch):
    class Wave(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return torch.sin(x * x)

        @staticmethod
        def backward(ctx, up):
            (x,) = ctx.saved_tensors
            inner = up * torch.sin(x * x)
            return 2 * x * inner

    assert check_autodiff(Wave, torch.tensor(X)).lines[0].text.startswith("inner =")


def test_a_submission():
    def gradient(p, x, t):
        h = 1 / (1 + np.exp(-p.wih @ x))
        o = 1 / (1 + np.exp(-p.who @ h))
        delta = (o - t) * o * (1 - o)
        back = p.who.T @ delta
        hidden = back * h * (1 + h)
        return np.outer(hidden, x), np.outer(delta, h)

    assert check_network("three-layer", gradient).lines[0].text.startswith("hidden =")


def test_a_run_too_large_to_follow_keeps_its_verdict(monkeypatch):
    monkeypatch.setattr("twinprop.lines.recorder.MOST_VALUES", 3)
    report = check_gradient(loss, grad, PARAMS)
    assert (report.verdict, report.lines) == ("wrong", ())
    assert "too large" in report.hints[0]


def test_a_small_change_that_mends_the_line_is_offered():
    def slipped(p):
        h, y = forward(p)
        dz = y @ p["W2"].T * (1 + h**2)
        return {"W1": X.T @ dz, "W2": h.T @ y}

    assert "(1 - h ** 2)` in its place" in check_gradient(loss, slipped, PARAMS).lines[0].reason


def test_two_faults_of_different_kinds_are_both_named():
    def twice(p):
        h, y = forward(p)
        dz = y @ p["W2"].T * (1 - h**2)
        dW1 = X.T @ dz
        dW1[-1] = 0
        dW2 = h.T @ y / 5
        return {"W1": dW1, "W2": dW2}

    texts = {line.text for line in check_gradient(loss, twice, PARAMS).lines[:2]}
    assert texts == {"dW1[-1] = 0", "dW2 = h.T @ y / 5"}


def test_a_backward_pass_with_no_arithmetic_still_has_its_line():
    def backward(x, upstream):
        return np.flip(upstream, axis=1)

    report = check_layer(np.flipud, backward, X)
    assert report.lines[0].text == "return np.flip(upstream, axis=1)"


def test_a_line_that_stores_every_gradient_is_not_blamed_for_two_slips():
    def keep(grads, name, value):
        grads[name] = value

    def two_slips(p):
        h, y = forward(p)
        grads = {}
        dz = y @ p["W2"].T * (1 - h)
        keep(grads, "W1", X.T @ dz)
        dw2 = h.T @ y**3
        keep(grads, "W2", dw2)
        return grads

    report = check_gradient(loss, two_slips, PARAMS)
    assert report.lines[0].text.startswith(("dz =", "dw2 ="))


def test_a_long_function_that_returns_both_loss_and_gradient():
    xs = np.random.default_rng(1).normal(size=(70, 3))

    def both(w):
        hs = [np.zeros(3)]
        for x in xs:
            hs.append(np.tanh(w @ hs[-1] + x))
        total = sum((h**2).sum() for h in hs) / 2
        dw, dh = np.zeros_like(w), np.zeros(3)
        for t in range(len(xs), 0, -1):
            dh = dh + hs[t]
            dz = dh * (1 - hs[t])
            dw += np.outer(dz, hs[t - 1])
            dh = w.T @ dz
        return total, dw

    assert check_gradient(both, X[:3] / 4).lines[0].text == "dz = dh * (1 - hs[t])"
