"""Right leaves nothing out: no parameter, and no loss that the program computes."""

import pytest

from twinprop import InputError

from .programs import check, spoiled

CENTRED = """\
import numpy as np
x = np.linspace(-1, 1, 50)
y = 3 * x + 2
m, c = 0.0, 0.0
for i in range(100):
    r = m * x + c - y
    loss = np.mean(r**2)
    m -= 0.1 * np.mean(r * x)
    c -= 0.1 * np.mean(r)
"""
LAYERS = """\
import numpy as np
X, y = np.random.randn(30, 3), np.random.rand(30, 1)
W1, b1, W2, b2 = np.random.randn(3, 4), np.zeros(4), np.random.randn(4, 1), np.zeros(1)
total, heat = 0.0, 1.0
for i in range(100):
    h = np.tanh(X @ W1 + b1)
    o = (h @ W2 + b2) / heat
    total += np.mean((o - y) ** 2)
    d = 2 * (o - y) / 30 / heat
    dh = d @ W2.T * (1 - h**2)
    W1 = W1 - 0.1 * X.T @ dh
    W2 = W2 - 0.1 * h.T @ d
    b1 -= 0.1 * dh.sum(0)
    b2 -= 0.1 * d.sum(0)
    heat *= 0.99
"""
HINGE = """\
import numpy as np
X, y = np.random.randn(40, 2) + 2, np.arange(40) % 2 * 2 - 1
w, b = np.zeros(2), 0.0
for i in range(100):
    m = 1 - y * (X @ w + b)
    loss = np.maximum(0, m).mean() + 0.01 * w @ w
    w -= 0.01 * (0.02 * w - X.T @ (y * (m > 0)) / 40)
    b += 0.01 * np.mean(y * (m > 0))
"""
BY_SAMPLE = """\
import numpy as np
X = np.random.randn(40, 2)
y, w, b = np.sign(X[:, 0] + 0.3), np.zeros(2), 0
for epoch in range(100):
    for xi, yi in zip(X, y):
        margin = yi * (xi @ w + b)
        loss = max(0, 1 - margin) + 0.01 * w @ w
        if margin >= 1:
            w -= 0.01 * (0.02 * w)
        else:
            w -= 0.01 * (0.02 * w - yi * xi)
            b += 0.01 * yi
"""
REGRESSION = """\
import numpy as np
X = np.random.randn(50, 3)
y, w = X @ [1, 2, 3] + np.random.randn(50), np.zeros(3)
for i in range(100):
    r = X @ w - y
    loss = LOSS
    w -= 0.01 * X.T @ r / 50
"""
LONE = """\
import numpy as np
x, y, w = np.array([1.0, 2, 3, 4, 5]), np.array([5.0, 7, 9, 11, 14]), 0.0
for i in range(1000):
    loss = np.mean((y - w * x) ** 2)
    w = w + 0.02 * np.mean(x * (y - w * x))
"""
BOWL = """\
def f(x, y):
    return (x - 1) ** 2 + 3 * (y + 2) ** 2 + x * y
x, y = 5.0, 5.0
for i in range(50):
    gx, gy = 2 * (x - 1) + y, 6 * (y + 2) + x
    x, y = x - 0.05 * gx, y - 0.05 * gy
    print(i, f(x, y))
"""


@pytest.mark.parametrize(
    ("source", "parameters"),
    [
        (CENTRED, {"m", "c"}),
        (LAYERS, {"W1", "b1", "W2", "b2"}),
        (HINGE, {"w", "b"}),
        (BY_SAMPLE, {"w", "b"}),
        (LONE, {"w"}),
        (BOWL, {"x", "y"}),
    ],
    ids=["centred", "layers", "hinge", "by sample", "lone", "bowl"],
)
def test_each_parameter_is_judged_and_no_total_or_schedule(tmp_path, source, parameters):
    assert set(check(tmp_path, source).require().arrays) == parameters


@pytest.mark.parametrize(
    ("source", "old", "new", "culprit"),
    [
        (CENTRED, "c -= ", "c += ", "c"),
        (CENTRED, "m -= ", "m += ", "m"),
        (HINGE, "b += ", "b -= ", "b"),
        (LONE, "w = w +", "w = w -", "w"),
        (LONE, "x * (y - w * x))", "y - w * x)", "w"),
        (LAYERS, "0.1 * X.T @ dh", "0.1 * np.zeros((3, 4))", "W1"),
    ],
    ids=["bias", "slope", "hinge", "climbing", "lone", "zero"],
)
def test_a_parameter_that_steers_no_other_is_still_accused(tmp_path, source, old, new, culprit):
    assert check(tmp_path, spoiled(source, old, new)).named("wrong") == [culprit]


@pytest.mark.parametrize(
    ("old", "new", "name", "words"),
    [
        ("    W1 = W1", "    w1 = W1", "W1", "never updated"),
        ("(h @ W2 + b2)", "(h @ W2)", "b2", "left out of the forward pass"),
        ("0.1 * d.sum(0)", "0.1 * y.sum(0)", "b2", ""),
    ],
)
def test_a_weight_that_is_left_out_keeps_the_rest_from_passing(tmp_path, old, new, name, words):
    report = check(tmp_path, spoiled(LAYERS, old, new))
    assert report.arrays[name].verdict != "right" and words in report.arrays[name].reason
    assert set(report.named("right")) == {"W1", "b1", "W2", "b2"} - {name}


def test_a_running_mean_of_the_data_is_not_accused(tmp_path):
    source = spoiled(CENTRED, "c -= 0.1 * np.mean(r)", "c += 0.1 * (np.exp(x).mean() - c)")
    assert check(tmp_path, source).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("loss", "verdict"),
    [
        ("np.mean(np.where(y > 0, 3, 1) * r**2)", "wrong"),
        ("np.mean(np.where(abs(r) < 1, r * r / 2, abs(r) - 0.5))", "wrong"),
        ("np.mean(np.abs(r))", "right"),
        ("np.sqrt(np.mean(r**2) + 1e-8)", "right"),
        ("np.abs(r).max()", "right"),
        ("np.sum(r)", "right"),
    ],
)
def test_a_loss_of_the_errors_counts_but_a_measure_of_their_size_does_not(tmp_path, loss, verdict):
    assert check(tmp_path, spoiled(REGRESSION, "LOSS", loss)).verdict == verdict


def test_scores_in_place_of_their_softmax_do_not_pass_as_a_squared_error(tmp_path):
    source = """\
import numpy as np
X, Y, W = np.random.randn(30, 4), np.eye(3)[np.arange(30) % 3], np.random.randn(4, 3)
for i in range(100):
    scores = X @ W
    p = np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
    loss = -np.sum(Y * np.log(p))
    W -= 0.01 * X.T @ (scores - Y)
"""
    report = check(tmp_path, source)
    assert report.verdict == "wrong" and "descends the squared error" in " ".join(report.hints)


def test_one_term_of_a_sum_is_not_taken_for_the_loss(tmp_path):
    source = "x = 6.0\nfor i in range(100):\n    x -= 0.004 * x**3\n    loss = x**4 - 3 * x**3\n"
    assert check(tmp_path, source).verdict == "inconclusive"
    with pytest.raises(InputError, match="call that loss"):
        check(tmp_path, source.replace("loss", "f"))


def test_a_rate_that_is_typed_into_the_update_is_reported_as_it_stands(tmp_path):
    assert check(tmp_path, spoiled(REGRESSION, "LOSS", "np.mean(r**2)")).training.rate == 0.01


def test_a_term_that_is_also_logged_does_not_stand_for_the_whole_loss(tmp_path):
    source = """\
import numpy as np
X, y, logged = np.random.randn(30, 3), np.random.randn(30), 0.0
u, v, w, c = np.random.randn(3), np.random.randn(3), np.random.randn(3), np.zeros(1)
for i in range(100):
    r = np.tanh(X @ u) + np.tanh(X @ v) + np.tanh(X @ w) + c - y
    data_loss, prior_loss = np.sum(r**2) / 2, np.sum(np.exp(u) + np.exp(v) + np.exp(w))
    loss = data_loss + prior_loss
    logged += data_loss
    u -= 0.01 * (X.T @ (r / np.cosh(X @ u) ** 2))
    v -= 0.01 * (X.T @ (r / np.cosh(X @ v) ** 2))
    w -= 0.01 * (X.T @ (r / np.cosh(X @ w) ** 2) + np.exp(w))
    c -= 0.01 * r.sum()
"""
    assert check(tmp_path, source).named("wrong") == ["u", "v"]


def test_a_rate_that_is_set_anew_in_each_step_is_no_parameter(tmp_path):
    source = spoiled(REGRESSION, "LOSS", "np.mean(r**2)").replace("0.01", "rate")
    source = "rate = 0.5\n" + source + "    rate = 0.01 if loss < 1e-6 else 0.1\n"
    assert list(check(tmp_path, source).require().arrays) == ["w"]


def test_a_right_array_that_is_stepped_in_parts_excuses_no_other(tmp_path):
    source = """\
import numpy as np
u, V = np.random.randn(3), np.random.randn(2, 3)
for step in range(100):
    rows = V[[0, 1, 1]]
    slopes = np.exp(rows @ u)
    loss = slopes.sum()
    for row, slope in zip([0, 1, 1], slopes):
        V[row] -= 0.01 * slope * u
    u -= 0.01 * slopes[-1] * rows[-1]
"""
    assert check(tmp_path, source).named("wrong") == ["u"]


def test_a_loss_on_rows_that_are_held_out_accuses_nobody(tmp_path):
    source = spoiled(REGRESSION, "LOSS", "np.mean(r[40:] ** 2)")
    assert check(tmp_path, spoiled(source, "X.T @ r", "X[:40].T @ r[:40]")).verdict != "wrong"


def test_a_gradient_that_is_a_plain_zero_in_one_branch(tmp_path):
    source = spoiled(BY_SAMPLE, "            b += 0.01 * yi\n", "        b -= 0.01 * db\n")
    source = spoiled(
        source, "        if margin", "        db = 0 if margin >= 1 else -yi\n        if margin"
    )
    assert set(check(tmp_path, source).require().arrays) == {"w", "b"}
