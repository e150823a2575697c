"""python -m scores.slips [FOLDER]: score report.lines on right programs with one line spoiled.

A slip counts if it spoils the gradient and leaves the loss alone. The programs are model-written.
"""

import ast
import copy
import random
import runpy
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

from twinprop import check_gradient

PROGRAMS = Path(__file__).parents[1] / "tests" / "corpus" / "programs"
SWAPS = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult}


def slips(node, names):
    """Yield what a person might have written for `node`."""
    if isinstance(node, ast.BinOp):
        yield from (node.left, node.right)  # a dropped term, factor or power
        if type(node.op) in SWAPS:
            yield ast.BinOp(node.left, SWAPS[type(node.op)](), node.right)
        if isinstance(node.op, ast.Sub | ast.MatMult):
            yield ast.BinOp(node.right, node.op, node.left)
    elif isinstance(node, ast.UnaryOp):
        yield node.operand
    elif isinstance(node, ast.AugAssign):
        yield ast.Assign([node.target], node.value, lineno=0)
    elif isinstance(node, ast.Attribute) and node.attr == "T":
        yield node.value
    elif isinstance(node, ast.Attribute) and node.attr in ("sum", "mean"):
        yield ast.Attribute(node.value, "mean" if node.attr == "sum" else "sum")
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id in names:
        yield from (ast.Name(name) for name in sorted(names - {node.id}))


def edits(source):
    """Yield (line number, that line with one slip, whether the slip is a wrong name)."""
    lines = source.splitlines()
    for function in (n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.FunctionDef)):
        names = {
            n.id
            for n in ast.walk(function)
            if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
        }
        for statement in ast.walk(function):
            if not isinstance(statement, ast.Assign | ast.AugAssign | ast.Return):
                continue
            for node in ast.walk(statement):
                for slip in slips(node, names):
                    changed = copy.deepcopy(statement, {id(node): slip})
                    indent = lines[statement.lineno - 1][: statement.col_offset]
                    yield (
                        statement.lineno,
                        indent + ast.unparse(changed),
                        isinstance(node, ast.Name),
                    )


def flat(tree):
    parts = tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else None
    return [np.array(tree, float)] if parts is None else [a for part in parts for a in flat(part)]


def mutants(path, most, folder):
    """Yield up to `most` of (file, line number, namespace), a fifth of them with a wrong name."""
    source, right = Path(path).read_text(), runpy.run_path(str(path))
    value, truth = right["loss"](right["params"]), flat(right["grad"](right["params"]))
    found = sorted(set(edits(source)))
    random.Random(0).shuffle(found)
    room = {True: most // 5, False: most - most // 5}
    for n, (number, text, renamed) in enumerate(found):
        if not room[renamed]:
            continue
        lines = source.splitlines()
        lines[number - 1] = text
        file = folder / f"{path.stem}_{n}.py"
        file.write_text("\n".join(lines) + "\n")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                space = runpy.run_path(str(file))
                claim = flat(space["grad"](copy.deepcopy(space["params"])))
                same_loss = np.array_equal(space["loss"](copy.deepcopy(space["params"])), value)
        except Exception:
            continue
        if not same_loss or [a.shape for a in claim] != [a.shape for a in truth]:
            continue
        pairs = zip(claim, truth, strict=True)
        if any(np.abs(a - b).max() > 0.01 * np.abs(b).max() for a, b in pairs):
            room[renamed] -= 1
            yield file, number, space


def score(programs, each, show=print):
    """Count the slips, and those whose line is named first, and among the three."""
    count = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for program in sorted(programs.glob("*.py")):
            for file, number, space in mutants(program, each, Path(folder)):
                report = check_gradient(space["loss"], space["grad"], space["params"])
                named = [line.number for line in report.lines if Path(line.file) == file]
                count.update(slips=1, first=named[:1] == [number], three=number in named)
                if named[:1] != [number]:
                    text = file.read_text().splitlines()[number - 1].strip()
                    show(f"{program.name}:{number} named {named}: {text}")
    return count


if __name__ == "__main__":
    start = time.perf_counter()
    found = score(Path(sys.argv[1]) if sys.argv[1:] else PROGRAMS, 30)
    first, three = (found[key] / found["slips"] for key in ("first", "three"))
    each = (time.perf_counter() - start) / found["slips"]
    print(f"{found['slips']} slips: first {first:.0%}, among three {three:.0%}, {each:.2f} s each")
