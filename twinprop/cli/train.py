"""twinprop train"""

import json
import re
import signal
from dataclasses import asdict
from typing import Annotated

import typer
lazy from rich.console import Console
lazy from rich.progress import Progress

from ..choices import Engine, NetworkName, Rule
from ..errors import InputError, printable
from ..shadowing import load_ours
from ..text import columns
from .common import Json, Plot, Seed, StartRandMax, Widths, parse_widths, say
from .outputs import check_out, check_plot
lazy from ..data.sources import read_data
lazy from ..networks.plots import plot_run
lazy from ..networks.recipe import dashed
lazy from ..networks.run import Epoch, Run
lazy from ..networks.run import train as train_network


def train(
    network: Annotated[NetworkName, typer.Option()] = "three-layer",
    data: Annotated[
        str | None,
        typer.Option(
            metavar="PATH",
            help="A CSV file, an IDX folder, mnist.npz, or 'mnist' to download it.",
            show_default="the bundled digits",
        ),
    ] = None,
    test: Annotated[
        str | None, typer.Option(metavar="PATH", help="Test digits, if --data has none.")
    ] = None,
    epochs: Annotated[int, typer.Option(help="Passes over the training digits.")] = 5,
    seed: Seed = 0,
    rate: Annotated[
        float | None, typer.Option(help="Learning rate: 0.5 for gamma-theta, 0.1 for three-layer.")
    ] = None,
    widths: Widths = None,
    rule: Annotated[
        Rule | None, typer.Option(help="three-layer's update.", show_default="book")
    ] = None,
    positive: Annotated[
        str | None,
        typer.Option(help="Digits for which gamma-theta answers 1.", show_default="1,3,5,7,9"),
    ] = None,
    start_rand_max: StartRandMax = None,
    engine: Annotated[Engine, typer.Option(help="All make the same updates.")] = "blocked",
    out: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Save the model as .npz.")
    ] = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Train a network one sample at a time, by its published recipe."""
    load_ours("vectorized")

    if positive is not None and not re.fullmatch(r"[0-9](, ?[0-9])*", positive):
        raise InputError(f"--positive takes digits, as in 1,3,5,7,9, not {positive!r}")
    sizes = parse_widths(widths)
    if out is not None:
        check_out(out, plot)
        if hasattr(signal, "SIGHUP"):  # A terminal that closes must not cost the model.
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
    if plot:
        check_plot(plot)
    digits = read_data(data, test)

    console = Console(stderr=as_json, highlight=False)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("training", total=1)
        run = train_network(
            network,
            digits,
            engine=engine,
            on_progress=lambda share: bar.update(task, completed=share),
            on_epoch=lambda epoch: None if as_json else console.print(_epoch_line(epoch)),
            widths=sizes,
            rule=rule,
            rate=rate,
            epochs=epochs,
            seed=seed,
            start_rand_max=start_rand_max,
            positive=positive and [int(digit) for digit in re.findall(r"\d", positive)],
        )
    if out is not None:
        run.model.save(out)
    if plot:
        plot_run(run, plot)

    if as_json:
        result = {
            "test_accuracy": run.test_accuracy,
            "recipe": asdict(run.model.recipe),
            "epochs": [epoch._asdict() for epoch in run.epochs],
            "confusion": None if run.test_accuracy is None else run.confusion.tolist(),
            "notes": run.notes,
        }
        print(json.dumps(result))
        say(run.notes, err=True)
    else:
        _show(run, len(digits.train.pixels))
        if out is not None:
            print(f"Saved to {printable(out)}")


def _epoch_line(epoch: Epoch) -> str:
    accuracy = f"training accuracy {epoch.train_accuracy:.2%}"
    if epoch.test_accuracy is not None:
        accuracy = f"test accuracy {epoch.test_accuracy:.2%}"
    return f"epoch {epoch.epoch}  training loss {epoch.train_loss:.5f}  {accuracy}"


def _show(run: Run, count: int) -> None:
    recipe, names = run.model.recipe, run.model.class_names
    rows = [[name, *map(str, row)] for name, row in zip(names, run.confusion, strict=True)]
    print(f"\n{run.confusion_title}: a row for each true class, a column for each answer")
    print(columns([["", *names], *rows], ">" * (len(names) + 1)) + "\n")
    rule = "the true gradient"
    if recipe.rule == "book":
        rule = "the book's rule, which is not the gradient of its loss (see --rule)"
    summary = f"Trained {recipe.network} {dashed(recipe.widths)} on {count:,} digits"
    say([f"{summary} at rate {recipe.rate:g}, by {rule}.", *run.notes])
