"""A program is run without harm, and one that cannot be checked is told why."""

import contextlib
import json
import re
import sqlite3

import numpy as np
import pytest

from twinprop import InputError, check_training

from .programs import XOR, check, spoiled


def test_the_programs_files_stay_as_they_were(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    for name in "log.txt", "old.txt", "best.npy", "runs/1.txt":
        (tmp_path / name).write_text("a week of training")
    head = """\
import os, pathlib, shutil
open("log.txt", "w").close()
os.remove("old.txt")
shutil.rmtree("runs")
os.makedirs("runs/new")
pathlib.Path("runs/new/a").write_text("3")
os.replace("runs/new/a", "old.txt")
assert open("old.txt").read() == "3" and os.path.exists("runs/new")
"""
    (tmp_path / "train.py").write_text(head + XOR + '    np.save("best", A)\n')
    files = lambda: {p: p.is_dir() or p.read_bytes() for p in tmp_path.rglob("*")}
    before = files()
    assert check_training("train.py")
    assert files() == before


def test_torch_saves_to_the_scratch_folder_too(tmp_path):
    pytest.importorskip("torch")
    assert check(tmp_path, f"import torch\ntorch.save(1, {str(tmp_path / 'a.pt')!r})\n" + XOR)
    assert not (tmp_path / "a.pt").exists()


def test_an_unseeded_program_gets_the_same_report_and_prints_nothing(tmp_path, capsys):
    source = spoiled(XOR, "np.random.randn(3, 4)", "np.random.default_rng().normal(size=(3, 4))")
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    assert check(tmp_path, source).to_json() == check(tmp_path, source).to_json()
    assert capsys.readouterr().out == ""
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


def test_a_loop_that_reads_a_file_loses_nothing(tmp_path):
    (tmp_path / "rows").write_bytes(bytes(range(12)))
    head = f"""\
import numpy as np
file, rows = open({str(tmp_path / "rows")!r}, "rb"), np.zeros((6, 2))
for i in range(6):
    rows[i] = list(file.read(2))
file.close()
assert rows.sum() == 66
"""
    assert check(tmp_path, head + XOR)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ('rows = open("absent.csv")\n' + XOR, 'line 1, in <module>\n    rows = open("absent.csv")'),
        ("total = 0.0\nfor n in range(9):\n    total += n / 2\n", "has no training loop"),
        ('print "hello"\n', "is Python 2"),
        ("while True:\n    pass\n", "reached no training loop in 0.5 s"),
        ("while True:\n    try:\n        pass\n    except:\n        pass\n", "reached no"),
    ],
)
def test_a_program_that_cannot_be_checked_is_told_why(tmp_path, source, words):
    with pytest.raises(InputError, match=re.escape(words)):
        check(tmp_path, source, seconds=0.5)


def test_a_damaged_notebook(tmp_path):
    with pytest.raises(InputError, match="is not a Jupyter notebook"):
        check(tmp_path, '{"cells": [3]}', name="a.ipynb")


def test_a_crash_after_training_does_not_matter(tmp_path):
    assert check(tmp_path, spoiled(XOR, "10**9", "2") + "1 / 0\n")


@pytest.mark.parametrize(("power", "status"), [("2", 0), ("3", 1)])
def test_the_command_passes_arguments_on(run, tmp_path, power, status):
    (tmp_path / "train.py").write_text(
        "import sys\n" + XOR.replace("h**2", "h ** int(sys.argv[2])")
    )
    found, out, _ = run("check", tmp_path / "train.py", "--json", "--", "--power", power)
    assert (found, json.loads(out)["training"]["parameters"]) == (status, ["A", "B"])


def test_params_loss_and_grad_are_checked_as_they_stand(run, tmp_path):
    (tmp_path / "a.py").write_text(
        "params, loss, grad = 1.0, abs, lambda p: 2.0\n" + XOR.replace("10**9", "5")
    )
    assert run("check", tmp_path / "a.py")[0] == 1


def test_a_database_stays_as_it_was(tmp_path):
    file = tmp_path / "log.db"
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.execute("create table runs (n)")
    before = file.read_bytes()
    log = f"import sqlite3\nlog = sqlite3.connect({str(file)!r})\n"
    assert check(tmp_path, log + "log.execute('drop table runs')\nlog.close()\n" + XOR)
    assert file.read_bytes() == before


def test_our_own_failure_is_not_blamed_on_a_missing_loop(tmp_path, monkeypatch):
    monkeypatch.setattr("twinprop.programs.check.judge", None)
    with pytest.raises(InputError, match="may train, but studying it raised TypeError"):
        check(tmp_path, spoiled(XOR, "10**9", "5"))
