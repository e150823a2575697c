"""twinprop grade, and check_network on paths."""

import csv
import json
import shutil
import subprocess

import numpy as np
import pytest

from tests.helpers import ROOT, python
from twinprop import InputError, check_network
from twinprop.classroom.program import case_text
from twinprop.networks.grading import Case

SOUND = """
import numpy as np

def gradient(p, x, t):
    h = 1 / (1 + np.exp(-p[0] @ x))
    o = 1 / (1 + np.exp(-p[1] @ h))
    delta = (o - t) * o * (1 - o)
    return np.outer(p[1].T @ delta * h * (1 - h), x), np.outer(delta, h)
"""
COMPILED = """
import numba

@numba.njit
def square(values):
    return values * values

def loss(p, x, t):
    return square(1 / (1 + np.exp(-p[1] @ (1 / (1 + np.exp(-p[0] @ x))))) - t).sum()
"""


def grade(folder, *words):
    options = "--network", "three-layer", "--examples", "10"
    return python("-m", "twinprop", "grade", *options, *words, cwd=folder)


def test_each_submission_costs_only_its_own_row(tmp_path):
    files = {  # source, verdict, line
        "=1+1": (SOUND, "right", ""),
        "chatty": (SOUND + "print('x' * 10**7); open('litter', 'w')", "right", ""),
        "compiled": (SOUND + COMPILED, "wrong", ""),
        "slip": (SOUND.replace("h * (1 - h)", "h"), "wrong", "8"),
        "asks": ("name = input()" + SOUND, "wrong", "1"),
        "dies": ("import os\nos.abort()", "wrong", "2"),
        "unfinished": ("\n\ndef gradient(p, x, t:", "wrong", "3"),
        "rude": ("raise ValueError('\\x1b[2J')", "wrong", "1"),
    }
    for name, (source, *_) in files.items():
        (tmp_path / f"{name}.py").write_text(source)
    done = grade(tmp_path, ".", "--csv", "marks.csv")
    assert (done.returncode, done.stderr) == (1, "")
    assert done.stdout.endswith("2 right, 6 wrong\n") and "\x1b" not in done.stdout
    marks = csv.DictReader((tmp_path / "marks.csv").read_text("utf-8-sig").splitlines())
    rows = {row["file"]: row for row in marks}
    for name, (_, *expected) in files.items():
        row = rows["'=1+1.py" if name == "=1+1" else f"{name}.py"]
        assert [row["verdict"], row["line"]] == expected, name
    assert (rows["compiled.py"]["gradient"], rows["compiled.py"]["loss"]) == ("right", "wrong")
    assert len(list(tmp_path.iterdir())) == len(files) + 1


def test_the_time_limit_ends_sleep_and_names_the_line(tmp_path):
    (tmp_path / "zoë.py").write_text("import time\ntime.sleep(600)")
    done = grade(tmp_path, "zoë.py", "--seconds", "0.5", "--json")
    [row] = json.loads(done.stdout)["submissions"]
    assert (done.returncode, row["file"], row["verdict"]) == (3, "zoë.py", "inconclusive")
    assert row["lines"][0]["number"] == 2


def test_bad_input_is_refused_before_any_grading(run, tmp_path):
    words = "grade", "--network", "three-layer"
    assert "holds no Python file" in run(*words, tmp_path)[2]
    assert "is not a file" in run(*words, tmp_path / "nobody.py")[2]
    (own := tmp_path / "own.py").write_text(SOUND)
    assert "is not a table of marks" in run(*words, own, "--csv", own)[2]
    assert own.read_text() == SOUND


def test_check_network_takes_a_path(tmp_path):
    (tmp_path / "own.py").write_text(SOUND.replace("(o - t)", "(t - o)"))
    report = check_network("three-layer", tmp_path / "own.py")
    assert report.arrays["who"].cause == "sign" and report.case.widths == (1, 1, 1)
    with pytest.raises(InputError, match="is not a file"):
        check_network("three-layer", str(tmp_path))


@pytest.mark.parametrize(
    ("network", "widths"), [("gamma-theta", (4, 3, 2, 1)), ("three-layer", (4, 3, 2))]
)
def test_a_case_is_written_in_full(network, widths):
    p, x, y = Case(network, widths, batch=5).arguments()
    first, *lines = case_text(p, x, y).splitlines()
    assert first.split() == [*map(str, widths), "5"]
    for line, array in zip(lines, (*p, x, y), strict=True):
        assert np.array_equal(np.array(line.split(), float), array.ravel())


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_ports_in_c(tmp_path):
    edits = {
        "as_given": ("", "", "right"),
        "fixed_point": ('"%g "', '"%f\\n"', "right"),
        "two_decimals": ('"%g "', '"%.2f "', "inconclusive"),
        "slight_slip": ("back * h[j]", "1.0001 * back * h[j]", "wrong"),
        "zeros": ('printf("%g ",', 'printf("0 ",', "wrong"),
        "floods": ("return 0;", 'for (;;) puts("1");', "wrong"),
        "crashes": ("return 0;", "abort();", "wrong"),
    }
    for name, (old, new, _) in edits.items():
        source = (ROOT / "examples/three_layer.c").read_text().replace(old, new)
        (tmp_path / f"{name}.c").write_text(source)
        subprocess.run(["cc", "-w", f"{name}.c", "-o", name, "-lm"], cwd=tmp_path, check=True)
    rows = json.loads(grade(tmp_path, ".", "--json").stdout)["submissions"]
    assert {row["file"]: row["verdict"] for row in rows} == {n: e[2] for n, e in edits.items()}
