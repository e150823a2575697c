"""Each threshold for training programs lies between two cases that it must tell apart."""

import numpy as np
import pytest

from tests.premises import normal
from twinprop.programs.losses import fit, is_among
from twinprop.programs.values import are_equal

from .programs import XOR, check, softmax, spoiled
from .test_rules import ADAM

CARRIED = """\
import numpy as np
x, w, h = np.random.randn(3), np.random.randn(3) / 3, np.zeros(3)
for t in range(1000):
    h = np.tanh(w * x + 0.5 * h)
    miss = h - 0.3
    w = w - 0.1 * miss * (1 - h**2) * x
"""
HINGE = """\
import numpy as np
X, y, w = np.random.randn(20, 3), np.random.choice([-1, 1], 20), np.random.randn(3)
for t in range(1000):
    margins = 1 - y * (X @ w)
    loss = np.maximum(0, margins).sum()
    w = w + 0.01 * X.T @ (y * (margins > 0))
"""


def test_a_recurrent_state_does_not_survive_as_a_parameter_does(tmp_path):
    report = check(tmp_path, CARRIED)
    assert report and report.training.parameters == ("w",)


def test_a_hinge_answers_to_a_large_nudge(tmp_path):
    assert check(tmp_path, HINGE)


def test_another_order_of_adding_is_no_feedback_but_a_faint_change_is():
    terms = np.abs(normal(20_000, 8))
    forwards, backwards = (np.cumsum(rows, axis=0)[-1] for rows in (terms, terms[::-1]))
    assert are_equal([forwards], [backwards])
    assert not are_equal([forwards], [forwards * (1 + 4e-14)])


@pytest.mark.parametrize(("guard", "is_followed"), [(5e-5, True), (4e-4, False)])
def test_an_update_follows_its_own_loss_only_while_the_gap_is_slight(tmp_path, guard, is_followed):
    source = spoiled(spoiled(XOR, "= miss *", "= miss**3 *"), "np.abs(miss)", "(miss**4)")
    report = check(tmp_path, spoiled(source, "(1 - out)", f"(1 - out + {guard})"))
    assert report.training.is_own_loss == is_followed


def test_an_unsure_rate_does_not_excuse_a_gap_that_no_rate_explains(tmp_path):
    assert not check(tmp_path, spoiled(XOR, "(1 - out)", "(1 - out + 2e-5)"))


def test_outputs_are_known_again_behind_the_guard_of_a_logarithm():
    outputs = np.array([0.2, 0.5, 0.9])
    assert is_among(outputs + 1e-7, outputs)
    assert not is_among(outputs + 1e-6, outputs)


@pytest.mark.parametrize(("decay", "is_found"), [(1e-3, True), (1e-4, False)])
def test_weight_decay_is_inferred_only_if_it_stands_clear_of_the_noise(decay, is_found):
    slopes, sizes, noise = np.eye(4)[:3]
    wanted = slopes + decay * sizes + 1e-5 * noise
    found = fit({"w": wanted}, {"w": slopes}, {"w": sizes}, 1e-2, may_decay=True)
    assert found.has_decay == is_found


@pytest.mark.parametrize(("guard", "verdict"), [(1e-6, "inconclusive"), (1e-5, "wrong")])
def test_an_unknown_loss_is_accused_only_by_a_clear_asymmetry(tmp_path, guard, verdict):
    source = spoiled(XOR, "= miss *", "= miss**3 *")
    assert check(tmp_path, spoiled(source, "1 - h**2", f"1 - h**2 + {guard}")).verdict == verdict


def test_a_schedule_is_told_from_a_bias_correction_that_counts_wrongly(tmp_path):
    assert check(tmp_path, softmax(spoiled(ADAM, "rate *", "rate * 0.99**t *")))
    assert not check(tmp_path, softmax(ADAM.replace("**t", "**(t + 1)")))


TOWARDS = """\
import numpy as np
x, w = np.array([0.31, -0.73, 0.2]), np.ones(3)
for t in range(1000):
    loss = np.sum((w - x) ** 2)
    w = w - 0.1234567 * STEP
"""


def test_a_step_that_is_cut_to_one_length_is_not_accused_for_the_epsilon_in_its_norm(tmp_path):
    step = "(w - x) / (np.abs(w - x).max() + 1e-3)"
    assert check(tmp_path, spoiled(TOWARDS, "STEP", step)).verdict == "inconclusive"


def test_a_wrong_step_is_not_excused_for_being_nearly_constant(tmp_path):
    assert check(tmp_path, spoiled(TOWARDS, "STEP", "(1e-3 * w - x)")).verdict == "wrong"
