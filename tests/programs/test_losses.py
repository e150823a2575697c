"""Which loss an update is judged by, and what it takes to accuse it."""

import pytest

from .programs import XOR, check, softmax, spoiled

PENALISED = """\
import numpy as np
X, y = np.random.randn(20, 3), np.arange(20) % 2
w, b = np.zeros(3), 0
def cost():
    p = 1 / (1 + np.exp(-X @ w - b))
    return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)) + 0.05 * w @ w
for step in range(5000):
    error = 1 / (1 + np.exp(-X @ w - b)) - y
    w = w - 0.3 * (X.T @ error / 20 + 0.1 * w)
    b = b - 0.3 * error.mean()
    if step % 1000 == 0:
        print(f"{cost():.3f}")
"""


def said(report):
    return " ".join(str(report).split())


def test_a_printed_error_need_not_be_the_loss(tmp_path):
    report = check(tmp_path, XOR)
    assert report and not report.training.is_own_loss
    assert said(report).startswith("The loop at line 4 of")
    assert (
        "train.py trains A and B by plain descent at rate 1, on the squared error of out and y. "
        "The gradient is right."
    ) in said(report)


def test_an_update_that_is_no_gradient_is_wrong_without_a_loss(tmp_path):
    report = check(tmp_path, spoiled(XOR, "1 - h**2", "1 - h"))
    assert report.named("wrong") == ["A"]
    assert "the gradient of no loss at all" in said(report)
    assert report.lines[0].number == 11


def test_climbing_is_wrong(tmp_path):
    report = check(tmp_path, spoiled(XOR, "y - out", "out - y"))
    assert report.verdict == "wrong" and "climbs" in said(report)


def test_a_guess_never_accuses(tmp_path):
    """This descends the fourth power of the error, which it does not compute."""
    assert check(tmp_path, spoiled(XOR, "= miss *", "= miss**3 *")).verdict == "inconclusive"


def test_any_number_that_is_descended_is_the_loss(tmp_path):
    source = spoiled(spoiled(XOR, "= miss *", "= miss**3 *"), "np.abs(miss)", "(miss**4)")
    assert check(tmp_path, source).verdict == "right"


def test_computing_one_loss_and_descending_another(tmp_path):
    source = spoiled(XOR, " * out * (1 - out)", "")
    assert check(tmp_path, source).verdict == "right"
    report = check(tmp_path, spoiled(source, "np.abs(miss)", "(miss**2)"))
    assert report.verdict == "wrong"
    assert "computes the squared error of out and y, but its update descends the binary" in said(
        report
    )


@pytest.mark.parametrize(("decay", "verdict"), [("0.1", "right"), ("0", "wrong"), ("0.2", "wrong")])
def test_a_penalty_in_a_rare_loss_that_comes_after_the_update(tmp_path, decay, verdict):
    assert check(tmp_path, spoiled(PENALISED, "0.1 * w", f"{decay} * w")).verdict == verdict


def test_a_gradient_that_is_zero_by_mistake(tmp_path):
    report = check(tmp_path, spoiled(softmax(), "back.sum(0)", "0 * back.sum(0)"))
    assert report.named("wrong") == ["P['b']"]


def test_an_update_that_comes_too_early(tmp_path):
    update = "    B = B + h.T @ top\n"
    source = spoiled(spoiled(XOR, update, ""), "    low =", update + "    low =")
    assert check(tmp_path, source).named("wrong") == ["A"]


def test_two_players_are_not_accused(tmp_path):
    source = """\
import numpy as np
real, g, d = np.random.randn(8, 2) + 2, np.random.randn(2, 2), np.random.randn(2)
for step in range(1000):
    z = np.random.randn(8, 2)
    on_real, on_fake = (1 / (1 + np.exp(-x @ d)) for x in (real, z @ g))
    d_loss = -np.log(on_real).sum() - np.log(1 - on_fake).sum()
    g_loss = -np.log(on_fake).sum()
    dd = real.T @ (on_real - 1) + (z @ g).T @ on_fake
    dg = z.T @ np.outer(on_fake - 1, d)
    d -= 0.01 * dd
    g -= 0.01 * dg
"""
    assert check(tmp_path, source).verdict == "inconclusive"


def test_one_time_steps_loss_does_not_pass_for_the_whole(tmp_path):
    source = """\
import numpy as np
x, w = np.random.randn(2, 3), np.random.randn(3)
for step in range(1000):
    first, second = np.tanh(x[0] @ w) - 0.5, np.tanh(x[1] @ w) + 0.5
    loss1 = first**2
    loss2 = second**2
    loss = loss1 + loss2
    losses = list(np.array([loss]))
    w = w - 0.1 * (first * x[1] + 0.01 * second * x[0] ** 2)
"""
    assert check(tmp_path, source).training.loss == "loss of line 7"
