import json

import numpy as np
import pytest

import vectorized
from tests.helpers import DATA, ROOT, python
from twinprop.networks.networks import ThreeLayer


def test_compare_fits_one_screen(run):
    status, out, _ = run("compare")
    assert (status, out.splitlines()[-1]) == (0, "Verdict: right")
    assert len(out.splitlines()) <= 24
    assert "book's rule" in out


def test_compare_does_not_call_a_saturated_start_right(run):
    status, out, _ = run("compare", "--widths", "5,3", "--start-rand-max", 1, "--json")
    result = json.loads(out)
    assert (status, result["verdict"], list(result["networks"])) == (
        3,
        "inconclusive",
        ["gamma-theta"],
    )


def test_compare_notices_a_broken_twin(run, monkeypatch):
    monkeypatch.setattr(vectorized, "gradient", vectorized.book_direction)
    status, out, _ = run("compare", "--network", "three-layer", "--widths", 4)
    assert status == 1
    assert "DIFFER" in out


def test_compare_does_not_say_that_nan_agrees_with_nan(run, monkeypatch):
    monkeypatch.setattr(ThreeLayer, "targets", lambda self, classes: np.full((2, 10), np.nan))
    status, out, _ = run("compare", "--network", "three-layer", "--widths", 4)
    assert (status, "agree" in out, out.splitlines()[2].split()[1]) == (3, False, "inconclusive")


def test_train_then_predict(run, tmp_path, bundled):
    model, file = tmp_path / "model.npz", tmp_path / "digits.csv"
    status, out, _ = run("train", "--widths", 20, "--epochs", 1, "--out", model, "--json")
    np.savetxt(file, np.column_stack([bundled.test.labels, bundled.test.pixels]), "%d", ",")
    labelled = json.loads(run("predict", model, file, "--json")[1])
    assert (status, labelled["accuracy"]) == (0, json.loads(out)["test_accuracy"])
    np.savetxt(file, bundled.test.pixels[:5], "%d", ",")
    assert run("predict", model, file)[1].split() == list(map(str, labelled["predictions"][:5]))


def test_train_says_which_rule_and_which_accuracy(run, tmp_path, bundled):
    np.savez(tmp_path / "d.npz", x_train=bundled.test.pixels, y_train=bundled.test.labels)
    out = run("train", "--data", tmp_path / "d.npz", "--widths", 9, "--epochs", 1)[1]
    assert "book's rule" in out
    assert "training accuracy" in out
    assert "no test accuracy" in out


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["train", "--out", "missing/model.npz"], "cannot be written"),
        (["train", "--out", "."], "is a folder"),
        (["train", "--out", "notes.txt"], "is not a model"),
        (["train", "--out", "x" * 300], "too long"),
        (["train", "--data", "x" * 300], "too long"),
        (["check", "x" * 300], "too long"),
        (["train", "--data", "absent.csv"], "absent.csv: cannot be read"),
        (["train", "--widths", "wide"], "whole numbers"),
        (["train", "--network", "gamma-theta", "--positive", "10"], "takes digits"),
        (["compare", "--seed", "-1"], "at least 0"),
        (["predict", "notes.txt", "notes.txt"], "not an .npz"),
        (["predict", DATA / "model_v1_three_layer.npz", "."], "holds no train-images"),
        (["check", "absent.py"], "No such file"),
        (["check", "."], "not a file"),
        (["check", "y" * 300 + ".py"], "too long"),
    ],
)
def test_bad_input_gets_one_line_and_loses_nothing(run, tmp_path, monkeypatch, args, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    status, out, err = run(*args)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


SOURCE = """import numpy as np
print("noise")
params = np.array([1.0, 0.0])
def loss(p):
    return {}
def grad(p):
    return 2 * p
"""


@pytest.mark.parametrize(
    ("loss", "status", "verdict"),
    [
        ("p @ p", 0, "right"),
        ("p @ p / 2", 1, "wrong"),
        ("p @ p + abs(p[1])", 3, "inconclusive"),
        ("p", 2, "unusable"),
        ("p +", 2, "unusable"),
        ("exit(0)", 2, "unusable"),
    ],
)
def test_check_has_a_status_for_each_outcome(run, tmp_path, loss, status, verdict):
    (tmp_path / "mine.py").write_text(SOURCE.format(loss.replace("exit", "__import__('sys').exit")))
    found, out, _ = run("check", tmp_path / "mine.py", "--json")
    assert (found, json.loads(out)["verdict"]) == (status, verdict)


def test_check_shows_the_users_line_beside_their_own_reference(tmp_path):
    (tmp_path / "reference.py").write_text(
        "import numpy\ndef f(p):\n    return numpy.linalg.inv(p)"
    )
    (tmp_path / "mine.py").write_text(SOURCE.format("__import__('reference').f(p)"))
    done = python("-m", "twinprop", "check", "mine.py", cwd=tmp_path)
    frames = [line.split(", ")[1:] for line in done.stderr.splitlines() if "File " in line]
    assert (done.returncode, frames) == (2, [["line 5", "in loss"], ["line 3", "in f"]])
    assert "LinAlgError" in done.stderr


@pytest.mark.parametrize(
    "args", [["check", ROOT / "examples/gradient.py"], ["train", "--widths", 5]]
)
def test_plots(run, tmp_path, args):
    pytest.importorskip("matplotlib")
    assert "must end in" in run(*args, "--plot", tmp_path / "plot.doc")[2]
    run(*args, "--plot", tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_check_takes_one_function_with_data_and_a_tolerance(run, tmp_path):
    source = "params, args = [1, 2], (3.0,)\ndef loss(p, k):\n    return k * sum(p), [k, 1.01 * k]"
    (tmp_path / "mine.py").write_text(source)
    assert run("check", tmp_path / "mine.py")[0] == 1
    assert run("check", tmp_path / "mine.py", "--tolerance", 0.02, "--seconds", 60)[0] == 0
