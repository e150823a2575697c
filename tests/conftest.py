import sys

import numpy as np
import pytest
from hypothesis import settings

import twinprop
from twinprop.cli import main

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.register_profile("deep", max_examples=2000, deadline=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def bundled():
    return twinprop.read_data()


@pytest.fixture
def run(monkeypatch, capsys):
    """Run the command line, and return its exit status, output and errors."""

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["twinprop", *map(str, args)])
        monkeypatch.setattr(sys, "path", sys.path.copy())
        monkeypatch.setattr("signal.signal", lambda *_: None)
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


@pytest.fixture(scope="module")
def no_lines():
    """Naming the line takes longer than a verdict, and never changes one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("twinprop.forms.readings.name_lines", lambda problem, report, *_: report)
        yield


@pytest.fixture
def reseed(request):
    """Restart the module's `rng`, so that a test draws the same numbers alone as among others."""
    request.module.rng.bit_generator.state = np.random.default_rng(0).bit_generator.state


@pytest.fixture
def jax():
    return pytest.importorskip("jax")
