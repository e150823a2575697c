"""The manual's code and the examples run, and say what they are shown to say."""

import re
import runpy

import pytest

from .helpers import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def test_the_readme_shows_real_output(run, tmp_path, monkeypatch):
    [code], [shown] = blocks(PAGES[0], "python"), blocks(PAGES[0], "text")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text(code)
    status, out, _ = run("check", "train.py")
    # Error bars follow the machine's rounding.
    found, shown = (re.sub(r"\s+\de-\d+", "", text) for text in (out, shown))
    assert (status, found) == (1, shown)


def test_the_readme_quotes_the_source():
    files = "reference/gamma_theta.py", "vectorized/network.py"
    for quoted, file in zip(blocks(PAGES[0], "py"), files, strict=True):
        source = (ROOT / file).read_text("utf-8")
        source, *lines = (re.sub(r"[\s()]", "", text) for text in [source, *quoted.splitlines()])
        assert [line for line in lines if line not in source] == []


@pytest.mark.parametrize("code", blocks(ROOT / "docs/reference.md", "python"))
def test_the_reference_page_runs(code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    ("name", "library", "words"),
    [
        ("gradient", "numpy", "b1 is 8.00 times too large"),
        ("step", "numpy", "`self.W2` is updated before the error is passed back"),
        ("layer", "numpy", "ignores the upstream gradient"),
        ("twins", "numpy", "The smallest failure has n = 1, i = 1, k = 2"),
        ("timing", "numpy", "fft is wrong at size 8"),
        ("grading", "numpy", "widths=(1, 1, 1)"),
        ("torch_function", "torch", "weight is transposed"),
        ("jax_vjp", "jax", "x is 2.00 times too small"),
    ],
)
def test_each_example_finds_its_bug_and_passes_once_fixed(name, library, words, capsys):
    pytest.importorskip(library)
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    out = " ".join(capsys.readouterr().out.split())
    assert out.startswith(("The gradient is wrong.", "The twins differ."))
    assert words in out
    assert out.endswith("Fixed: right")
