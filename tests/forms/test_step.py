"""check_step."""

import types

import numpy as np
import pytest

from reference import three_layer
from twinprop import InputError, check_gradient, check_step
from twinprop.testing import Case

P, X, T = Case("three-layer", (6, 5, 3)).arguments()


def loss(p):
    return three_layer.loss(p, X, T)


def stepped(p, rate=0.1):
    return [a - rate * d for a, d in zip(p, three_layer.gradient(p, X, T), strict=True)]


@pytest.mark.parametrize("rate", [1e-6, 0.1, 30])
def test_a_step_may_work_in_place_or_return(rate):
    def in_place(p):
        three_layer.step(p, three_layer.gradient(p, X, T), rate)
        return loss(p)

    assert check_step(loss, in_place, P, rate=rate)
    assert check_step(loss, lambda p: stepped(p, rate), P, rate=rate)


def test_a_step_may_do_both_or_return_its_gradient():
    def both(p):
        p.wih[:], who = stepped(p)
        return p.wih, who

    def reporting(p):
        three_layer.step(p, d := three_layer.gradient(p, X, T), 0.1)
        return d

    assert check_step(loss, both, P, rate=0.1)
    assert check_step(loss, reporting, P, rate=0.1)


def test_a_step_lost_in_rounding_is_inconclusive():
    report = check_step(loss, lambda p: stepped(p, 1e-14), P, rate=1e-14)
    assert (report.verdict, report.arrays["wih"].cause) == ("inconclusive", "rounding")


def test_the_books_rule():
    def step(p):
        three_layer.step(p, three_layer.book_direction(p, X, T), 0.1)

    report = check_step(loss, step, P, rate=0.1)
    assert [array.verdict for array in report.arrays.values()] == ["wrong", "right"]
    assert "NUMBA_DISABLE_JIT=1" in report.hints[0]


def test_an_accumulator_that_is_never_reset():
    total = np.zeros_like(P.wih)

    def step(p):
        d = three_layer.gradient(p, X, T)
        three_layer.step(p, d._replace(wih=np.add(total, d.wih, out=total)), 0.1)

    report = check_step(loss, step, P, rate=0.1)
    assert [array.cause for array in report.arrays.values()] == ["stale", None]


def test_a_model_that_replaces_its_arrays_gets_advice_that_works():
    class Net:
        def loss(self):
            return np.sin(self.w).sum()

        def train(self):
            self.w = self.w - 0.1 * np.cos(self.w)

    net = Net()
    net.w = np.array([0.3, 2.0])
    report = check_step(lambda _: net.loss(), lambda _: net.train(), {"w": net.w}, rate=0.1)
    assert (report.verdict, report.arrays["w"].cause) == ("inconclusive", "stateful")
    assert check_step(
        lambda p: vars(net).update(p) or net.loss(),
        lambda p: vars(net).update(p) or net.train() or vars(net),
        {"w": net.w},
        rate=0.1,
    )


def test_unusable_steps():
    with pytest.raises(InputError, match="changed nothing"):
        check_step(loss, lambda p: None, P, rate=0.1)
    with pytest.raises(InputError, match="positive"):
        check_step(loss, stepped, P, rate=0)


def test_momentum_and_statistics_come_back_as_they_were():
    velocity, model = np.zeros(2), types.SimpleNamespace(mean=np.zeros(2), batches=0)

    def watched(w):
        model.mean, model.batches = 0.9 * model.mean + 0.1 * w, model.batches + 1
        return w @ w

    def step(w):
        nonlocal velocity
        velocity = 0.9 * velocity + 2 * w
        w -= 0.1 * velocity

    assert "momentum of 0.9" in str(check_step(watched, step, np.ones(2), rate=0.1))
    assert check_gradient(watched, lambda w: 2 * w, np.ones(2))
    assert (velocity.any(), model.mean.any(), model.batches) == (False, False, 0)


@pytest.mark.parametrize(("factor", "verdict"), [(2, "right"), (1, "wrong")])
def test_methods_that_take_only_the_data(factor, verdict):
    class Model:
        def __init__(self):
            self.w = np.array([0.3, -1.2])

        def loss(self, x, y):
            return ((x @ self.w - y) ** 2).sum()

        def gradient(self, x, y):
            return factor * x.T @ (x @ self.w - y)

        def train(self, x, y):
            self.w -= 0.1 * self.gradient(x, y)

    model, data = Model(), (np.arange(6.0).reshape(3, 2), np.ones(3))
    assert check_step(model.loss, model.train, model.w, data, rate=0.1).verdict == verdict
    assert check_gradient(model.loss, model.gradient, model.w, data).verdict == verdict
    assert model.w.tolist() == [0.3, -1.2]


class Learner:
    def __init__(self, factor):
        self.w, self.factor = np.array([1.0, -2.0]), factor

    def loss(self, x):
        return (self.w @ x) ** 2 / 2

    def step(self, x, learning_rate):
        self.w -= self.factor * learning_rate * (self.w @ x) * x


@pytest.mark.parametrize(("factor", "verdict"), [(1, "right"), (2, "wrong")])
def test_a_step_that_asks_for_the_rate_is_given_it(factor, verdict):
    model, x = Learner(factor), np.array([0.5, 3.0])
    assert check_step(model.loss, model.step, model.w, x, rate=0.1).verdict == verdict
    assert check_step(lambda x: model.loss(x), model.step, model.w, x, rate=0.1).verdict == verdict


@pytest.mark.parametrize(("factor", "verdict"), [(1, "right"), (2, "wrong")])
def test_gradients_last_to_first_with_the_loss_between_them_and_a_state(factor, verdict):
    def train_step(p):
        first, second = three_layer.gradient(P._make(p), X, T)
        return [second, factor * first], loss(P._make(p)), np.zeros(5)

    report = check_gradient(train_step, list(P))
    assert [a.verdict for a in report.arrays.values()] == [verdict, "right"]
    assert "last to first" in report.hints[-1]


def momentum(w, g, memory):
    memory["v"] = 0.9 * memory.get("v", 0) + g
    return w - 0.1 * memory["v"]


def adam(w, g, memory):
    t = memory["t"] = memory.get("t", 0) + 1
    m = memory["m"] = 0.9 * memory.get("m", 0) + 0.1 * g
    v = memory["v"] = 0.999 * memory.get("v", 0) + 0.001 * g**2
    return w - 0.1 * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)


@pytest.mark.parametrize(("rule", "words"), [(momentum, "momentum of 0.9"), (adam, "is Adam")])
@pytest.mark.parametrize(("slope", "verdict"), [(np.cos, "right"), (np.sin, "wrong")])
def test_the_gradient_is_judged_behind_the_rule(rule, words, slope, verdict):
    memory, start = {}, np.array([0.1, 0.5, 2.0])
    report = check_step(
        lambda w: np.sin(w).sum(), lambda w: rule(w, slope(w), memory), start, rate=0.1
    )
    assert (report.verdict, memory) == (verdict, {})
    assert words in report.hints[0]


def test_an_epoch_of_steps_is_not_accused():
    rows = np.array([[1.0, 2.0], [0.5, -1.0], [2.0, 1.0]])

    def epoch(w):
        for row in rows:
            w -= 0.1 * np.cos(row @ w) * row

    report = check_step(lambda w: np.sin(rows @ w).sum(), epoch, np.array([0.3, 0.2]), rate=0.1)
    assert report.verdict == "inconclusive"
    assert "several steps" in report.arrays["params"].reason


class WithAdam:
    power = 2

    def __init__(self):
        self.w, self.m, self.v, self.t = np.array([0.3, -0.5, 0.8]), np.zeros(3), np.zeros(3), 0

    def loss(self, x):
        return np.tanh(x @ self.w).sum()

    def step(self, x):
        g = x.T @ (1 - np.tanh(x @ self.w) ** self.power)
        self.t += 1
        self.m, self.v = 0.9 * self.m + 0.1 * g, 0.999 * self.v + 0.001 * g**2
        self.w -= 0.01 * self.m / (1 - 0.9**self.t) / np.sqrt(self.v / (1 - 0.999**self.t))


@pytest.mark.parametrize(("power", "verdict"), [(2, "right"), (1, "wrong")])
@pytest.mark.parametrize("params", [lambda model: [model.w], vars], ids=["weights", "everything"])
def test_adam_in_a_method(params, power, verdict):
    model = type("Model", (WithAdam,), {"power": power})()
    x = np.random.default_rng(0).normal(size=(20, 3))
    assert check_step(model.loss, model.step, params(model), args=x, rate=0.01).verdict == verdict
