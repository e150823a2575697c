"""python -m benchmarks.report: turn the saved runs into docs/performance.md's tables and chart."""

import json
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from matplotlib.figure import Figure

from twinprop.networks.networks import NETWORKS

from .machine import in_words
from .process import RESULTS, ROOT
from .rungs import KERNEL, RUNGS, TASKS
from .summary import Runs, entry, find, shown

PAGE = ROOT / "docs" / "performance.md"


def table(head: list[str], rows: Iterable[Iterable[Any]]) -> str:
    lines = [head, ["---"] + ["---:"] * (len(head) - 1)]
    lines += [[cell if isinstance(cell, str) else shown(cell) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def ladder_tables(runs: Runs) -> dict[str, str]:
    def sweep(name: str, key: str) -> str:
        mine = [run for run in runs if run["table"] == name]
        sizes = sorted({run[key] for run in mine})
        rows = (
            [
                f"{network}: {rung}",
                *(find(mine, network=network, rung=rung, **{key: n}) for n in sizes),
            ]
            for network, rung in sorted({(run["network"], run["rung"]) for run in mine}, key=str)
        )
        return table([name.capitalize(), *map(str, sizes)], rows)

    pairs = [(n, task) for n in NETWORKS for task in TASKS]
    ladder = (
        [rung, *(find(runs, table="ladder", rung=rung, network=n, task=task) for n, task in pairs)]
        for rung in RUNGS
    )
    compiled = (
        [rung, *(find(runs, "seconds", table="compile", rung=rung, network=n) for n in NETWORKS)]
        for rung in RUNGS
        if find(runs, table="compile", rung=rung)
    )
    return {
        "ladder": table(["Rung", *map(" ".join, pairs)], ladder),
        "width": sweep("width", "width"),
        "batch": sweep("batch", "samples"),
        "compile": table(["Rung", *NETWORKS], compiled),
    }


def peer_tables(peers: dict[str, Any]) -> dict[str, str]:
    def ceiling(shape: str) -> float:
        first, *later = (a * b for a, b in pairwise(map(int, shape.split()[0].split("-"))))
        return (4 * first + 6 * sum(later)) / peers["flops"] * 1e6

    def counts(outcomes: Runs) -> list[str]:
        faults, right = (
            [o["accepted"] for o in outcomes if o["fault"] == f] for f in (True, False)
        )
        return [f"{faults.count(True)} of {len(faults)}", f"{right.count(False)} of {len(right)}"]

    names = list(next(iter(peers["training"].values())))
    training = (
        [
            shape,
            *t.values(),
            f"**{t['JAX'] / t['twinprop']:.1f}**",
            peers["contended"][shape],
            ceiling(shape),
        ]
        for shape, t in peers["training"].items()
    )
    checking = (
        [
            name,
            result["seconds"] * 1000,
            *counts(outcomes := result["outcomes"]),
            *counts([o for o in outcomes if "f32" not in o["name"]]),
            sum(o["accepted"] is None for o in outcomes) or "",
        ]
        for name, result in peers["checking"].items()
    )
    kinds = ["Faults missed", "False alarms"]
    machine = in_words(peers["machine"])
    return {
        "machine": f"Measured on: {machine}. Matrix products: {peers['flops'] / 1e9:.0f} GFLOP/s.",
        "training": table(
            ["Shape", *names, "JAX ÷ twinprop", "twinprop, one core busy", "Ceiling"], training
        ),
        "checking": table(
            ["Checker", "ms", *kinds, *(f"{k}, float64" for k in kinds), "Inconclusive"], checking
        ),
    }


def wide_table(wide: dict[str, Any]) -> str:
    def cell(found: list[float] | None) -> str:
        return "{} / {} s, {} MB".format(*map(shown, found)) if found else ""

    return table(
        ["", *wide], ([f"`{n}`", *(cell(r.get(n)) for r in wide.values())] for n in wide["tiny"])
    )


def chart(runs: Runs, peers: dict[str, Any]) -> Figure:
    figure = Figure((10, 3.8), layout="constrained")
    shapes = {"gamma-theta": "784-16-16-1", "three-layer": "784-200-10 recipe"}
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, (network, shape) in zip(panels, shapes.items(), strict=True):
        ours = {
            r: find(runs, table="ladder", rung=r, network=network, task="training") for r in RUNGS
        }
        ours = {rung: time for rung, time in ours.items() if time}
        ours[KERNEL] = peers["training"][shape]["twinprop"]  # This was timed beside the peers.
        theirs = {
            name: t for name, t in reversed(peers["training"][shape].items()) if name != "twinprop"
        }
        for times, colour, label in (ours, "tab:blue", "twinprop"), (theirs, "0.65", "peers"):
            bars = axes.barh(list(times), list(times.values()), color=colour, label=label, log=True)
            axes.bar_label(bars, [shown(time) for time in times.values()], padding=3)
        axes.set(
            title=f"{network}, {shape.split()[0]}",
            xlabel="µs a sample (log scale)",
            xlim=(0.5, 3e6),
        )
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    panels[1].legend(loc="lower right", frameon=False)
    figure.suptitle("What one step of per-sample descent costs")
    return figure


def saved(name: str) -> dict[str, Any] | None:
    path = RESULTS / f"{name}.json"
    if not path.exists():
        print(f"There is no {path}, so its tables stay as they are.")
        return None
    return json.loads(path.read_text("utf-8"))


def main() -> None:
    ladder, peers, wide = saved("ladder"), saved("peers"), saved("wide")
    tables = {}
    if ladder:
        runs = [entry(run["extra_info"], run["stats"]["min"]) for run in ladder["benchmarks"]]
        tables |= ladder_tables(runs)
        tables["ladder_machine"] = f"Measured on: {in_words(ladder['machine_info']['twinprop'])}."
    if peers:
        tables |= peer_tables(peers)
    if wide:
        tables["wide"] = wide_table(wide)
    if not tables:
        raise SystemExit(f"Nothing has been measured: {PAGE.name} gives the commands.")

    def fill(match: re.Match[str]) -> str:
        name = match[1]
        return f"<!-- {name} -->\n\n{tables[name]}\n\n<!-- end -->" if name in tables else match[0]

    page = re.sub(r"(?s)<!-- (\w+) -->\n.*?<!-- end -->", fill, PAGE.read_text("utf-8"))
    PAGE.write_text(page, "utf-8")
    if ladder and peers:
        chart(runs, peers).savefig(PAGE.with_suffix(".png"), dpi=110)
    else:
        print("The chart stays as it is: it needs both the ladder and the peers.")


if __name__ == "__main__":
    main()
