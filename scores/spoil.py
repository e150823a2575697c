"""python -m scores.spoil [WORD]: set each threshold far off, and spoil each formula, in turn.

Each line names the first test that then fails. Exits with 1 if any change goes unnoticed.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]

FAR = 10
FORMULAS = {
    "differences/slope.py": [
        ("RATIO**order - 1", "RATIO**order + 1"),
        ("richardson(fine, coarse, 4)", "richardson(fine, coarse, 3)"),
        ("richardson(d2, d1, 2)", "richardson(d2, d1, 1)"),
        ("richardson(s1, s0, 1), 3)", "richardson(s1, s0, 1), 2)"),
        ("abs(richardson(s1, s0, 1))", "abs(richardson(s1, s0, 2))"),
        ("abs(fine - coarse) / 2", "abs(fine - coarse) / 20"),
        ("self._noise / h", "self._noise"),
        ("if low > high", "if False"),
    ],
    "differences/noise.py": [
        ("ROUNDING = 12**-0.5", "ROUNDING = 12**0.5"),
        ("NORMAL_MEDIAN = 0.6745", "NORMAL_MEDIAN = 2.0"),
        ("differences(POINTS, 4)", "differences(POINTS, 2)"),
    ],
    "differences/quadrature.py": [
        ("/ math.sqrt(3)", "/ 2"),
        ("panels * (panels - 2)", "panels**4"),
        (" - place * (place @ gaps) / (place @ place)", ""),
    ],
}
TESTS = [
    "differences",
    "checker/test_thresholds.py",
    "forms/test_points.py",
    "forms/test_half.py",
    "checker/test_causes.py",
    "checker/test_budget.py",
    "equivalence",
    "programs/test_thresholds.py",
    "checker/test_verdicts.py",
    "checker/test_ordinary_code.py",
    "programs",
]


def changes():
    for line in re.findall(
        r"(?m)^[A-Z_]+ = .*$", (ROOT / "twinprop/thresholds.py").read_text("utf-8")
    ):
        name, value = line.split(" = ")
        for far in float(value) * FAR, float(value) / FAR:
            yield "thresholds.py", line, f"{name} = {round(far) if value.isdigit() else far}"
    for file, pairs in FORMULAS.items():
        yield from ((file, *pair) for pair in pairs)


def first_failure(file, old, new):
    with tempfile.TemporaryDirectory() as folder:
        for name in "twinprop", "reference", "vectorized", "tests", "scores":
            shutil.copytree(ROOT / name, Path(folder, name))
        shutil.copy(ROOT / "pyproject.toml", folder)
        path = Path(folder, "twinprop", file)
        source = path.read_text("utf-8")
        assert old in source, old
        path.write_text(source.replace(old, new), "utf-8")
        command = [sys.executable, "-m", "pytest", "-xq", *(f"tests/{name}" for name in TESTS)]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    return next(iter(re.findall(r"(?m)^FAILED \S+::(\w+)", done.stdout)), None)


if __name__ == "__main__":
    if failure := first_failure("thresholds.py", "", ""):
        sys.exit(f"{failure} fails with nothing changed")
    unnoticed = 0
    for file, old, new in changes():
        if all(re.search(word, new) for word in sys.argv[1:]):
            failure = first_failure(file, old, new)
            unnoticed += failure is None
            print(f"{new or 'without' + old:40} {failure or 'UNNOTICED'}", flush=True)
    sys.exit(unnoticed > 0)
