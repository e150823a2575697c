"""Nothing is lost, and the terminal and the working folder decide nothing."""

import os
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from tests.helpers import DATA, python
from twinprop import load_model

QUICK = ["train", "--widths", "3", "--epochs", "1"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))


def test_out_replaces_a_model_and_nothing_else(run, tmp_path, bundled):
    with zipfile.ZipFile("thesis.docx", "w") as archive:
        archive.writestr("document.xml", "three years of work")
    np.savez("digits.npz", x_train=bundled.test.pixels, y_train=bundled.test.labels)
    np.savez("other.npz", format_version=1)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name in "thesis.docx", "~/digits.npz", "other.npz":
        assert run(*QUICK, "--data=~/digits.npz", "--out", name)[0] == 2
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    shutil.copy(DATA / "model_v1_gamma_theta.npz", "model")
    assert run(*QUICK, "--out=~/model")[0] == 0
    assert load_model("model").recipe.widths == (784, 3, 10)


@pytest.mark.parametrize("name", ["a.png", "a.svg", "a.pdf"])
def test_plot_replaces_a_plot_and_nothing_else(run, tmp_path, name):
    pytest.importorskip("matplotlib")
    (tmp_path / "mine.py").write_text("params, loss, grad = 1.0, abs, lambda p: 1.0")
    assert [run("check", "mine.py", "--plot", name)[0] for _ in range(2)] == [0, 0]
    pytest.importorskip("matplotlib.figure").Figure().savefig(name)
    theirs = (tmp_path / name).read_bytes()
    assert "is not a plot by twinprop" in run("check", "mine.py", "--plot", name)[2]
    assert (tmp_path / name).read_bytes() == theirs


def test_a_closed_pipe_does_not_cost_the_model():
    read, write = os.pipe()
    os.close(read)
    command = [sys.executable, "-m", "twinprop", *QUICK, "--out", "m.npz"]
    assert subprocess.run(command, stdout=write, stderr=write, check=False).returncode == 0
    assert load_model("m.npz").recipe.epochs == 1


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
def test_output_that_was_lost_is_an_error():
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "twinprop", "--version"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)


def test_drafts_of_killed_runs_do_not_pile_up(tmp_path):
    code = "import os, twinprop.files as f; f.replace('m.npz', lambda _: os._exit(9))"
    assert [python("-c", code).returncode for _ in range(2)] == [9, 9]
    assert len(list(tmp_path.iterdir())) == 1
    load_model(DATA / "model_v1_three_layer.npz").save("m.npz")
    assert [path.name for path in tmp_path.iterdir()] == ["m.npz"]


def test_the_exit_status_does_not_depend_on_the_code_page(tmp_path, monkeypatch):
    source = "params, loss, grad = {'θ': 1.0}, lambda p: p['θ'], lambda p: {'θ': 1.0}"
    (tmp_path / "mine.py").write_text(source, "utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "cp1251")
    done = python("-m", "twinprop", "check", "mine.py")
    assert (done.returncode, "\\u03b8" in done.stdout) == (0, True)


def test_a_truncated_cache_heals_beside_a_students_own_modules(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    for name in "vectorized.py", "reference.py":
        (tmp_path / name).write_text("raise SystemExit(7)")
    assert python("-m", "twinprop", *QUICK).returncode == 0
    [file] = (tmp_path / "cache").rglob("*.nbc")
    file.write_bytes(file.read_bytes()[:100])
    assert python("-m", "twinprop", *QUICK).returncode == 0
    assert max(f.stat().st_size for f in file.parent.glob("*.nbc")) > 100
    assert python("-m", "twinprop", "trace").returncode == 0
    assert "vectorized.py hides" in python("-c", "from twinprop import train").stderr


@pytest.mark.parametrize("command", [QUICK, ["compare", "--widths", "3"]], ids=lambda c: c[0])
def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path, monkeypatch, command):
    pytest.importorskip("resource")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    # With this limit, a file can be made but not filled, as on a full disk.
    full_disk = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (0, 0))"
    done = python("-B", "-c", f"{full_disk}; from twinprop.cli import main; main()", *command)
    assert (done.returncode, done.stderr) == (0, "")
    assert list(tmp_path.iterdir())
    assert not list(tmp_path.rglob("*.nb?"))


def test_running_out_of_memory_gets_one_line(run, monkeypatch):
    monkeypatch.setattr("twinprop.networks.run.make_recipe", lambda *a, **k: np.empty(2**57))
    status, _, err = run("train")
    assert (status, err.count("\n"), "out of memory" in err) == (2, 1, True)


def test_version(run):
    status, out, _ = run("--version")
    assert (status, out[:11]) == (0, "twinprop 0.")
