"""A small edit that mends the gradient finds its line, even one that no nudge can judge."""

import itertools
import queue
import runpy
import tracemalloc

import numpy as np
import pytest

from tests.premises import normal
from tests.programs.programs import XOR, check, spoiled
from twinprop import check_gradient, check_layer
from twinprop.lines import trials

POOLING = """\
import numpy as np
def forward(x, stride=2):
    out = np.zeros(3)
    for i in range(3):
        start = i * stride
        out[i] = np.maximum(x[start : start + 3], 0).sum()
    return out, (x, stride)
def backward(dout, cache):
    x, step = cache
    dx = np.zeros_like(x)
    for j in range(3):
        first = j * step
        dx[first : first + 3] += dout[j]
    dx[x < 0] = 0
    return dx
"""
RECURRENT = """\
import numpy as np
xs = np.random.default_rng(0).normal(size=(5, 3))
def states(w):
    hs = [np.zeros(3)]
    for x in xs:
        hs.append(1 / (1 + np.exp(-(w @ hs[-1] + x))))
    return hs
def loss(w):
    return sum((h**2).sum() for h in states(w)) / 2
def grad(w):
    hs, dw, later = states(w), np.zeros_like(w), np.zeros(3)
    for t in range(5, 0, -1):
        h, before = hs[t], hs[t - 1]
        dh = h + later
        dz = dh * h * (1 - h)
        dw += np.outer(dz, before)
        later = w.T @ dz
    return dw
"""


def loaded(folder, source):
    (folder / "code.py").write_text(source)
    return runpy.run_path(str(folder / "code.py"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("first = j * step", "first = j"),
        ("for j in range(3):", "for j in range(2):"),
        ("dx[x < 0] = 0", "dx[x > 0] = 0"),
        ("dx[first : first + 3] += dout[j]", "dx[first : first + 3] = dout[j]"),
    ],
)
def test_a_wrong_index_range_or_mask(tmp_path, old, new):
    space = loaded(tmp_path, spoiled(POOLING, old, new))
    x = np.array([1.0, -2, 3, 4, 5, -6, 7])
    line = check_layer(space["forward"], space["backward"], x).lines[0]
    assert line.text == new and "comes out right" in line.reason


@pytest.mark.parametrize(
    ("old", "new", "repair"),
    [
        ("dh = h + later", "dh = h", "h + later"),
        ("dz = dh * h * (1 - h)", "dz = dh * before * (1 - before)", "dh * h * (1 - h)"),
        ("h, before = hs[t], hs[t - 1]", "h, before = hs[t], hs[t]", "hs[t - 1]"),
    ],
)
def test_a_slip_through_time(tmp_path, old, new, repair):
    space = loaded(tmp_path, spoiled(RECURRENT, old, new))
    line = check_gradient(space["loss"], space["grad"], normal(3, 3)).lines[0]
    assert line.text == new and f"`{repair}` in its place" in line.reason


def test_edits_run_inside_a_training_program(tmp_path):
    line = check(tmp_path, spoiled(XOR, "1 - h**2", "1 - h")).lines[0]
    assert "`top @ B.T * (1 - h ** 2)` in its place" in line.reason


def test_a_repair_is_not_spoiled_by_clipping_that_only_it_would_meet(tmp_path):
    source = spoiled(XOR, "A + X.T @ low", "A + np.clip(X.T @ low, -1e-3, 1e-3)")
    source = spoiled(source, "(1 - h**2)", "(1 - h**2) * 1e-6")
    assert "comes out right" in check(tmp_path, source).lines[0].reason


def test_an_edit_that_saturates_the_wrong_layer_does_not_mend_the_loss():
    pixels = np.array([200.0, 30, 90])

    def forward(p):
        h = np.tanh(p["w"] @ (pixels / 255))
        return h, np.tanh(p["v"] @ h)

    def grad(p):
        h, o = forward(p)
        dh = np.flip(p["v"])
        return {"w": np.outer(dh * (1 - h**2), pixels / 255), "v": (1 - o**2) * h}

    report = check_gradient(lambda p: forward(p)[1], grad, {"w": normal(2, 3), "v": normal(2)})
    assert report.named("wrong") == ["w"]
    assert not any("in the loss" in line.reason for line in report.lines)


def test_an_edit_that_loops_for_ever_is_cut_off():
    def grad(w):
        dw, i = np.zeros(3), 0
        while i != 3:
            dw[i % 3] = np.cosh(w[i % 3])
            i = i + 1
        return dw

    assert "cosh" in check_gradient(lambda w: np.sin(w).sum(), grad, normal(3)).lines[0].text


def test_no_edit_borrows_a_line_that_never_ran():
    saved = queue.SimpleQueue()

    class Wave:
        def forward(self, x):
            self.x = x
            return np.sin(x)

        def backward(self, dy):
            result = dy * np.cosh(self.x)
            return result

        def save(self):
            result = self.log.put("saved")
            return result

    layer = Wave()
    layer.log = saved
    assert check_layer(layer, normal(4)).lines
    assert saved.empty()


def test_a_data_set_beside_the_line_is_kept_out_of_the_edits():
    data = np.ones((40_000, 200))

    def grad(w):
        x = data[:1][0]
        return x * np.cosh(w)

    tracemalloc.start()
    report = check_gradient(lambda w: data[0] @ np.sin(w), grad, normal(200))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert report.lines and peak < data.nbytes


def test_without_evidence_the_report_says_so():
    def grad(p):
        return {"w": 2 * p["w"], "b": len(p)}

    report = check_gradient(
        lambda p: p["w"] @ p["w"] + np.sin(p["b"]), grad, {"w": normal(3), "b": 1.0}
    )
    assert not report.lines and "the evidence points at none" in report.hints[-1]


def test_only_so_many_edits_are_sifted_among_hundreds_of_variables(tmp_path, monkeypatch):
    names = [f"a{n}" for n in range(300)]
    source = f"""\
import numpy as np
def grad(w):
    {", ".join(names)} = np.random.default_rng(0).normal(size=(300, 3))
    return np.cosh(w) * np.exp(w) + 0 * w
"""
    sifted = itertools.count()

    class Counted(trials.Trial):
        def __init__(self, *args):
            next(sifted)
            super().__init__(*args)

    monkeypatch.setattr(trials, "Trial", Counted)
    assert check_gradient(
        lambda w: np.sin(w).sum(), loaded(tmp_path, source)["grad"], normal(3)
    ).lines
    assert next(sifted) < 3000


def test_a_repair_is_found_though_no_right_array_gives_the_rate(tmp_path):
    source = """\
import numpy as np
X, Y, W = np.random.randn(30, 3), np.random.randn(30, 3), np.random.randn(3, 3)
for i in range(100):
    error = np.tanh(X @ W) - Y
    loss = np.mean(error**2)
    gradient = X.T @ (error / np.cosh(X @ W) ** 2) / 30
    W = W - 0.1 * gradient.T
"""
    first = check(tmp_path, source).lines[0]
    assert first.number == 7 and "`W - 0.1 * gradient`" in first.reason


def test_a_repair_may_use_a_value_that_was_stored_and_is_never_read():
    class Gate:
        def forward(self, x):
            self.gate = np.linspace(0.2, 0.9, 4)
            self.out = np.linspace(0.2, 0.9, 4) * x
            return self.out

        def backward(self, up):
            return self.out * up

    assert "`self.gate * up`" in check_layer(Gate(), normal(4)).lines[0].reason


def test_edits_go_on_past_many_lines_that_cannot_be_judged(tmp_path):
    detour = "".join(f"    h{n + 1} = h{n} + 1\n" for n in range(9))
    source = (
        "import numpy as np\n"
        "def loss(w):\n    return np.exp(np.sin(w)).sum()\n"
        f"def grad(w):\n    h0 = w - 9\n{detour}    return np.exp(np.sin(h9)) / np.cos(w)\n"
    )
    space = loaded(tmp_path, source)
    assert check_gradient(space["loss"], space["grad"], normal(4)).lines[0].number == 15


def test_a_sign_in_the_update_is_not_blamed_on_the_gradient_before_it(tmp_path):
    source = """\
import numpy as np
X, y, w, b = np.random.randn(30, 3), np.random.randn(30), np.random.randn(3), np.zeros(1)
for i in range(100):
    error = X @ w + b - y
    loss = np.mean(error**2)
    dw = X.T @ error / 30
    db = np.mean(error, keepdims=True)
    w -= 0.1 * dw
    b += 0.1 * db
"""
    assert check(tmp_path, source).lines[0].number == 9
