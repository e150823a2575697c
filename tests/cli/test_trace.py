import json

import numpy as np
import pytest

MINE = {"parameters": {"wih": [[0, 0]], "who": [[0]]}, "x": [1, 2], "y": [1], "rate": 8}


@pytest.fixture
def replay(run, tmp_path):
    def replay(content, *options):
        file = tmp_path / "mine.json"
        file.write_text(content if isinstance(content, str) else json.dumps(content))
        return run("trace", "--replay", file, *options)

    return replay


def test_a_trace_can_be_followed_with_a_calculator(run):
    text = run("trace", "--widths", "2-3-2")[1]
    data = json.loads(run("trace", "--widths", "2-3-2", "--json")[1])
    wih, who = map(np.array, data["parameters"].values())
    o = np.array(data["activations"]["o"])
    shown = {w[0]: w[1:] for w in map(str.split, reversed(text.splitlines())) if w}
    assert np.float64(shown["inside"]) == pytest.approx(wih @ data["x"], rel=1e-5)
    assert np.float64(shown["b"]) == pytest.approx(
        who.T @ ((o - data["y"]) * o * (1 - o)), rel=1e-5
    )
    assert [f"({n})" in shown for n in range(14, 21)] == [True] * 7
    assert run("trace", "--widths", "784-16-16-1")[0] == 2


@pytest.mark.parametrize(("widths", "entries"), [("3-2-2-1", 17), ("2-3-2", 12)])
def test_each_derivative_has_its_measured_slope_beside_it(run, widths, entries):
    text = run("trace", "--widths", widths)[1].partition("The book's rule")[0]
    pairs = np.float64([line.split()[-2:] for line in text.splitlines() if "]  " in line])
    assert len(pairs) == entries
    assert pairs[:, 0] == pytest.approx(pairs[:, 1], rel=1e-4)


def test_the_books_rule_is_shown_beside_the_slope_that_it_misses(run):
    text = run("trace", "--widths", "2-3-2")[1].partition("The book's rule")[2]
    data = json.loads(run("trace", "--widths", "2-3-2", "--json")[1])
    h, o = map(np.array, data["activations"].values())
    b = (o - data["y"]) @ data["parameters"]["who"]
    dwih = np.outer(b * h * (1 - h), data["x"])
    rows = [line.split() for line in text.splitlines() if line]
    [shown_b] = [row[1:] for row in rows if row[0] == "b"]
    book, measured = np.float64([row[-2:] for row in rows if row[0].startswith("dwih[")]).T
    assert np.float64(shown_b) == pytest.approx(b, rel=1e-5)
    assert book == pytest.approx(dwih.ravel(), rel=1e-5)
    assert measured == pytest.approx(np.ravel(data["gradient"]["wih"]), rel=1e-4)
    assert data["book_stepped"]["wih"] == pytest.approx(data["parameters"]["wih"] - 0.1 * dwih)


@pytest.mark.parametrize("widths", ["3-2-2-1", "1-1-1", "30-9-4"])
def test_a_trace_replays_to_itself(run, replay, widths):
    written = run("trace", "--widths", widths, "--seed", 3, "--json")[1]
    assert replay(written, "--json") == (0, written, "")


def test_a_replay_computes_from_the_users_numbers_and_not_from_their_results(replay):
    found = json.loads(replay(MINE | {"loss": 99}, "--json")[1])
    # Both activations are 1/2, so dwho = (1/2 - 1) (1/4) (1/2).
    assert (found["network"], found["widths"], found["loss"]) == ("three-layer", [2, 1, 1], 1 / 8)
    assert (found["gradient"]["who"], found["stepped"]["who"]) == ([[-1 / 16]], [[1 / 2]])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is not JSON"),
        ('{"x": [1,', "line 1"),
        ([MINE], "needs the keys parameters, x and y"),
        (MINE | {"lr": 1}, "has the key 'lr'"),
        (MINE | {"parameters": {"wih": [[0, 0]]}}, "wih and who for three-layer"),
        (MINE | {"parameters": {"wih": [[0, 0], [0]], "who": [[0]]}}, "different lengths"),
        (MINE | {"parameters": {"wih": [[0], [0]], "who": [[0]]}}, "wih[j, i]"),
        (MINE | {"x": [1, 2, 3]}, "x has shape (3,), but needs shape (2)"),
        (MINE | {"x": []}, "x must be a number"),
        (MINE | {"x": [1, "2"]}, 'x holds "2"'),
        (MINE | {"x": [1, True]}, "x holds true"),
        (MINE | {"x": [1, float("nan")]}, "x holds NaN"),
        (MINE | {"y": [1e200]}, "y holds 1e+200"),
        (MINE | {"y": [1, 0]}, "has shape (2,), but needs shape (1)"),
        (MINE | {"rate": 0}, "one positive number"),
    ],
)
def test_a_bad_file_gets_one_line(replay, content, words):
    status, out, err = replay(content)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "mine.json" in err
    assert words in err


def test_a_replay_takes_no_seed(replay):
    assert "leave out" in replay(MINE, "--seed", 0)[2]
