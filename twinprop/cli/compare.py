"""twinprop compare"""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from ..choices import NetworkName
from ..shadowing import load_ours
from ..text import columns, sentences
from .common import STATUS, Json, Seed, StartRandMax, Widths, parse_widths, say
lazy from ..networks.compare import Comparison
lazy from ..networks.compare import compare as compare_twins
lazy from ..networks.networks import NETWORKS
lazy from ..networks.recipe import dashed
lazy from ..report.values import overall


def compare(
    network: Annotated[NetworkName | None, typer.Option(show_default="both")] = None,
    widths: Widths = None,
    seed: Seed = 0,
    start_rand_max: StartRandMax = None,
    as_json: Json = False,
) -> None:
    """Hold loops against matrices, and both against finite differences, on real digits.

    Exits with 0 for right, 1 for wrong, 2 for unusable options and 3 for inconclusive.
    """
    load_ours("vectorized")

    sizes = parse_widths(widths)
    kinds = [kind for kind in NETWORKS.values() if network in (None, kind.name)]
    if sizes:  # Their number says which network they are for.
        kinds = [k for k in kinds if len(sizes) - len(k.defaults["widths"]) in (0, 2)] or kinds
    results = []
    for kind in kinds:
        # With both networks shown, the option goes only to the one that has it.
        is_meant = len(kinds) == 1 or "start_rand_max" in kind.defaults
        start = start_rand_max if is_meant else None
        results.append(compare_twins(kind.name, widths=sizes, seed=seed, start_rand_max=start))
    verdict = overall([result.verdict for result in results])
    if as_json:
        networks = {result.recipe.network: _plain(result) for result in results}
        print(json.dumps({"verdict": verdict, "networks": networks}))
    else:
        for result in results:
            _show(result)
        print(f"Verdict: {verdict}")
    raise typer.Exit(STATUS[verdict])


def _plain(result: Comparison) -> dict[str, object]:
    return {
        "verdict": result.verdict,
        "recipe": asdict(result.recipe),
        "arrays": {
            name: {
                "difference": row.difference,
                "agree": row.twins.verdict == "right",
                "loops": row.loops.to_dict(),
                "matrices": row.matrices.to_dict(),
            }
            for name, row in result.rows.items()
        },
        "seconds": result.seconds,
        "book_over_gradient": result.book_ratios,
    }


def _show(result: Comparison) -> None:
    table = [["array", "loops vs matrices", "loops vs differences", "matrices vs differences"]]
    for name, row in result.rows.items():
        checks = [
            f"right to {a.detectable:.0e}" if a.verdict == "right" else a.verdict
            for a in (row.loops, row.matrices)
        ]
        gap = f"{row.difference:.0e}"
        words = {"right": f"agree to {gap}", "wrong": f"DIFFER by {gap}"}
        table.append([name, words.get(row.twins.verdict, row.twins.verdict), *checks])
    print(f"{result.recipe.network} {dashed(result.recipe.widths)}")
    print(columns(table, "<<<<"))
    reasons = {
        name: row.loops.reason or row.matrices.reason or row.twins.reason
        for name, row in result.rows.items()
    }
    say(sentences(reasons))
    seconds = result.seconds
    print(
        f"One gradient: loops {seconds['loops'] * 1e6:,.0f} us, matrices "
        f"{seconds['matrices'] * 1e6:,.0f} us. Loading the loops: {seconds['compile']:.1f} s."
    )
    if ratios := result.book_ratios:
        say(
            [
                "The book's rule is not this gradient: it sends the error back without o(1 - o). "
                f"Its step is {ratios['wih']:.1f} times the gradient for wih, and "
                f"{ratios['who']:.1f} times for who."
            ]
        )
    print()
