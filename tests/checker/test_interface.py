"""What check_gradient takes, how it treats the caller's code, and what it gives back."""

import copy
import json
import pickle
from collections import namedtuple
from dataclasses import replace

import numpy as np
import pytest

from tests.corpus.classic import edited, mlp, times
from tests.helpers import assert_close
from twinprop import InputError, assert_gradient, check_gradient
from twinprop.objects import tree

A, B = np.array([0.3, -1.2]), np.array([[2.0, 0.5, 1.0]])
Pair = namedtuple("Pair", "a b")


@pytest.mark.parametrize(
    ("params", "names"),
    [
        (A, "params"),
        (0.7, "params"),
        ([A, B], "params[0] params[1]"),
        ((A, None, A), "params[0] params[2]"),
        (Pair(A, B), "a b"),
        ({"one": Pair(A, np.empty(0)), 2: [B]}, "one.a 2[0]"),
    ],
)
def test_both_functions_receive_the_callers_form(params, names):
    def arrays(p):
        assert type(p) is type(params)
        return tree.leaves(p, "p").values()

    report = assert_gradient(
        lambda p: sum(np.sin(a).sum() for a in arrays(p)),
        lambda p: tree.builder(p)(map(np.cos, arrays(p))),
        params,
    )
    assert list(report.arrays) == names.split()


def test_functions_may_change_arguments_return_views_and_share_state():
    state = {"out": np.zeros(1)}

    def loss(x):
        state["slope"], state["out"][:] = np.cos(x), np.sin(x).sum()
        x *= 0
        return state["out"]

    def grad(x):
        x[:] = state["slope"]
        return x[:]

    x = A.copy()
    x.flags.writeable = False
    assert check_gradient(loss, grad, x)


def test_a_loss_may_also_hold_the_callers_array_as_a_constant():
    assert check_gradient(lambda p: p @ A, lambda p: A, A)


@pytest.mark.parametrize(("slope", "verdict"), [(1.0, "right"), (2.0, "wrong")])
def test_a_loss_that_ignores_its_argument_has_the_callers_own_numbers_moved(slope, verdict):
    p = {"w": A.copy(), "b": 0.5}
    report = check_gradient(lambda _: p["w"].sum() + p["b"], lambda _: {"w": A**0, "b": slope}, p)
    assert (report.arrays["b"].verdict, p["b"]) == (verdict, 0.5)


def test_a_loss_that_ignores_its_argument_needs_numbers_that_can_be_moved():
    p = (A.copy(), 0.5)
    with pytest.raises(InputError, match=r"params\[1\] cannot be moved in place"):
        check_gradient(lambda _: p[0].sum() + p[1], lambda _: (A**0, 1.0), p)


@pytest.mark.parametrize("fatal_call", [1, 2, 9, 15, 20])
def test_arrays_come_back_untouched_after_ctrl_c(fatal_call):
    x, calls = A.copy(), iter(range(1, 10**6))

    def loss(_):  # reads the caller's array, so that it is moved in place
        if next(calls) == fatal_call:
            raise KeyboardInterrupt
        return np.sin(x).sum()

    with pytest.raises(KeyboardInterrupt):
        check_gradient(loss, lambda _: np.cos(x), x)
    assert np.array_equal(x, A)


def test_an_exception_reaches_the_caller_only_from_the_point_itself():
    def loss(x):
        return {tuple(A): 1.0}[tuple(x)]

    assert check_gradient(loss, np.cos, A).arrays["params"].cause == "edge"
    with pytest.raises(KeyError):
        check_gradient(loss, np.cos, 2 * A)


@pytest.mark.parametrize(
    ("loss", "grad", "params", "message"),
    [
        (np.sum, np.copy, A.astype(complex), "complex128: check it in float32"),
        (np.sum, np.copy, A * np.nan, "NaN or infinity"),
        (np.sum, np.copy, {}, "no numbers"),
        (np.sum, np.copy, {"name": "net"}, "no numbers"),
        (np.sum, np.copy, {"a.b": A, "a": {"b": A}}, "both called a.b"),
        (np.square, np.copy, A, "sum or average it"),
        (lambda x: None, np.copy, A, "loss returned NoneType"),
        (np.sum, lambda x: None, A, "grad returned None"),
        (np.sum, lambda x: "done", A, "one array of real numbers"),
        (lambda p: p["w"].sum(), lambda p: {"v": A}, {"w": A}, r"no 'w' or 'dw', only \['v'\]"),
        (lambda p: p[0].sum(), lambda p: [A], [A, B], "a list of 1 where params has 2 parts"),
    ],
)
def test_errors_say_what_to_change(loss, grad, params, message):
    with pytest.raises(InputError, match=message):
        check_gradient(loss, grad, params)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (
            edited(mlp(0), times(8), "b1"),
            "b1 is 8.00 times too large: a sum where the loss takes a mean?",
        ),
        (edited(mlp(0, (60, 20, 2)), times(0, 15), "W1"), "row 15 was never written"),
        (edited(mlp(0), times(3, np.s_[:, 2]), "W1"), "no error except in column 2"),
        (edited(mlp(0), lambda g: g[::-1], "b1"), "b1 is in reverse order"),
        (edited(mlp(0), lambda g: g + 0.25, "W2"), "has an extra 0.25 in every entry"),
        (edited(mlp(0), np.transpose, "W2"), "shape (3, 6), not (6, 3): transposed?"),
        (mlp(0, fault="no_derivative"), "It feeds W1 and b1"),
    ],
)
def test_the_report_explains_on_one_screen(model, words):
    report = check_gradient(*model)
    lines = str(report).splitlines()
    assert words in " ".join(str(report).split())
    own = str(replace(report, lines=())).splitlines()  # a user's lines are as long as they are
    assert len(own) <= 16
    assert max(map(len, own)) <= 80
    assert all(any(line.startswith(f"{name} ") for line in lines) for name in model.params)


def test_the_report_is_plain_data():
    model = edited(edited(mlp(0), times(2), "b1"), times(np.nan), "b2")
    before = copy.deepcopy(model.params)
    with pytest.raises(AssertionError, match=r"b1 is 2\.00 times") as failure:
        assert_gradient(*model)
    report = pickle.loads(pickle.dumps(failure.value.args[0]))
    assert not report
    assert str(report) == str(check_gradient(*model))
    data = json.loads(report.to_json(), parse_constant=pytest.fail)
    worst = data["arrays"]["b1"]["worst"][0]
    assert (data["verdict"], worst["claimed"]) == ("wrong", pytest.approx(2 * worst["measured"]))
    assert_close(model.params, before, 0)


def test_names_stay_text(tmp_path):
    name = "\x1b[2J[red]$\\oops$"
    report = check_gradient(lambda p: p[name].sum(), lambda p: p, {name: A}, every_entry=True)
    assert "\\x1b[2J[red]$\\oops$" in str(report)
    pytest.importorskip("matplotlib")
    report.plot(tmp_path / "report.svg")
    assert "oops" in (tmp_path / "report.svg").read_text("utf-8")
