"""What a check costs in calls, and how it keeps to its time."""

import queue
import time

import numpy as np
import pytest

from tests.corpus import classic
from twinprop import InputError, check_gradient

rng = np.random.default_rng(0)


def sines(params, edit=lambda g: g, **options):
    calls = queue.SimpleQueue()  # A list would be put back as it was.

    def loss(p):
        calls.put("loss")
        return sum(np.sin(a).sum() for a in p)

    def grad(p):
        calls.put("grad")
        return [edit(np.cos(a)) for a in p]

    report = check_gradient(loss, grad, params, **options)
    assert report.calls == calls.qsize()
    return report


def test_right_gradients_take_few_calls():
    calls = [check_gradient(c.loss, c.grad, c.params).calls for c in classic.cases() if not c.wrong]
    assert calls[0] == 15  # 784-16-16-1 starts small, so 3 of these are at a livelier point.
    assert sines([np.linspace(1, 2, 50)]).calls == 12
    assert np.median(calls) <= 16
    assert sines(list(rng.normal(size=(200, 20)))).calls <= 20


@pytest.mark.parametrize("edit", [np.negative, np.sinh, lambda g: g * (np.arange(20) != 7)])
def test_six_wrong_arrays_take_few_calls(edit):
    report = sines(list(rng.normal(size=(6, 20, 20))), edit)
    assert len(report.named("wrong")) == 6
    assert report.calls <= 1500


def test_one_wrong_number_takes_few_calls():
    assert sines([np.ones(1)], np.negative).calls <= 400


@pytest.fixture
def slow(monkeypatch):
    """A clock on which each call of the user's code takes a second."""
    ticks = iter(range(10**9))
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))


def test_a_budget_keeps_what_was_found_and_leaves_the_rest_open(slow):
    params = list(rng.normal(size=(3, 50)))
    outcomes = set()
    for seconds in range(50, 1500, 50):  # the calls for one array vary with NumPy's rounding
        report = sines(params, np.negative, seconds=seconds)
        assert report.calls <= seconds
        outcomes.add(tuple(array.cause for array in report.arrays.values()))
    assert outcomes == {("sign",) * found + ("time",) * (3 - found) for found in range(4)}
    assert {array.cause for array in sines(params, seconds=3).arrays.values()} == {"time"}


def test_no_budget_ever_turns_wrong_into_right(slow):
    params = [rng.normal(size=50)]
    assert not any(sines(params, np.negative, seconds=seconds) for seconds in range(1, 400, 7))


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_check_shows_progress_on_a_terminal(slow, monkeypatch, capsys, is_terminal):
    monkeypatch.setattr("rich.console.Console.is_terminal", is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    assert sines([np.full(3, 0.5)])
    assert ("checking, 12 calls" in capsys.readouterr().err) == is_terminal


@pytest.mark.parametrize("option", ["seconds", "tolerance"])
def test_options_that_make_no_sense(option):
    with pytest.raises(InputError, match=option):
        sines([np.ones(3)], **{option: -1})
