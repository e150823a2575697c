"""Each update rule is named, and the gradient behind it is judged."""

import pytest

from .programs import check, softmax, spoiled

AVERAGES = "m[k] = 0.9 * m[k] + 0.1 * g; v[k] = 0.999 * v[k] + 0.001 * g**2; "
ADAM = AVERAGES + "p -= rate * m[k] / (1 - 0.9**t) / (np.sqrt(v[k] / (1 - 0.999**t)) + 1e-8)"
NORM = "size = np.sqrt(sum((g**2).sum() for g in G.values())); "
RULES = {
    "p -= rate * g": "plain descent at rate 0.05,",
    "p -= rate / (1 + t) * g": "plain descent",
    "P[k] = (1 - rate / 10) * p - rate * g": "plain descent at rate 0.05 with weight decay",
    "p -= rate * np.clip(g, -0.1, 0.1)": "with clipping",
    NORM + "p -= rate * g * min(1, 0.5 / size)": "with clipping",
    "m[k] = 0.8 * m[k] - rate * g; p += m[k]": "descent at rate 0.05 with momentum 0.8",
    "m[k] = 0.9 * m[k] + g; p -= rate * (g + 0.9 * m[k])": "Nesterov's rule at rate 0.05",
    "v[k] += g * g; p -= rate * g / np.sqrt(v[k] + 1e-8)": "Adagrad at rate 0.05,",
    "v[k] = 0.9 * v[k] + 0.1 * g**2; p -= rate * g / (np.sqrt(v[k]) + 1e-8)": "RMSprop",
    ADAM: "Adam at rate 0.05 with beta1 0.9 and beta2 0.999",
    ADAM + "; p -= rate * 0.01 * p": "Adam",
}


@pytest.mark.parametrize(("update", "words"), RULES.items())
def test_the_gradient_is_judged_behind_each_rule(tmp_path, update, words):
    report = check(tmp_path, softmax(update))
    assert report.verdict == "right", report
    assert words in report.to_dict()["training"]["summary"]
    report = check(tmp_path, spoiled(softmax(update), " * (h > 0)", ""))
    assert report.named("wrong") == ["P['W']", "P['b']"]


def test_the_memory_of_a_single_bias_is_no_parameter(tmp_path):
    source = spoiled(
        softmax(ADAM.replace("0.9 * m[k] + 0.1", "0.8 * m[k] + 0.2")), "0.9**t", "0.8**t"
    )
    source = spoiled(spoiled(source, "np.zeros(5)", "np.zeros(1)"), "back.sum(0)", "back.sum()")
    report = check(tmp_path, source)
    assert report and len(report.arrays) == 4


def test_a_wrong_bias_correction_is_no_textbook_rule(tmp_path):
    report = check(tmp_path, softmax(spoiled(ADAM, "0.9**t", "0.9")))
    assert report.verdict == "inconclusive"
    assert "The nearest is Adam, but step 2 is 1.9 times" in " ".join(str(report).split())


@pytest.mark.parametrize(
    "update",
    [
        "p -= rate * np.sign(g)",
        "p -= rate * g.clip(-0.1, 0.1)",
        "p -= rate * np.maximum(np.minimum(g, 0.1), -0.1)",
        "v[k] = np.maximum(0.99 * v[k], abs(g)); p -= rate * g / (v[k] + 1e-8)",
        "m[k] += g\nif t % 2 == 0:\n    p -= rate * m[k]\n    m[k] *= 0",
    ],
)
def test_an_unusual_rule_is_not_accused(tmp_path, update):
    assert check(tmp_path, softmax(update), seconds=20).verdict != "wrong"


def test_a_total_that_is_never_cleared(tmp_path):
    report = check(tmp_path, softmax("m[k] += g; p -= rate * m[k]"))
    assert {array.cause for array in report.arrays.values()} == {"stale"}
    assert report.lines[0].text == "m[k] += g"


def test_arrays_may_have_rates_of_their_own_but_not_stray_factors(tmp_path):
    source = softmax("p -= (bias_rate if p.ndim == 1 else rate) * g")
    assert check(tmp_path, "bias_rate = 0.2\n" + source)
    assert check(tmp_path, spoiled(softmax(), "d.sum(0)", "d.mean(0)")).named("wrong") == ["P['c']"]


def test_a_weight_that_is_overwritten_by_its_step_does_not_decay(tmp_path):
    update = "P[k] = -rate * g if k == 'V' else p - rate * g"
    assert check(tmp_path, softmax(update)).named("wrong") == ["P['V']"]
