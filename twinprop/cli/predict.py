"""twinprop predict"""

import json
from pathlib import Path
from typing import Annotated

import typer
lazy import numpy as np

from ..errors import printable
from ..shadowing import load_ours
from .common import Json, Plot, say
from .outputs import check_plot
lazy from ..data.sources import read_digits
lazy from ..networks.model import load_model
lazy from ..networks.plots import plot_images


def predict(
    model: Annotated[Path, typer.Argument(help="A model from twinprop train --out.")],
    files: Annotated[
        list[str], typer.Argument(help="Pictures of one digit each, or anything that train reads.")
    ],
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Print a prediction for each picture or row, and the accuracy if there are labels."""
    load_ours("vectorized")

    if plot:
        check_plot(plot, files)
    loaded = load_model(model)
    sets = [read_digits(file, pixels=loaded.recipe.widths[0]) for file in files]
    answers = [(digits, loaded.predict(digits)) for digits in sets]
    scored = [
        (d.source, found == loaded.classes(d.labels))
        for d, found in answers
        if d.labels is not None
    ]
    accuracy = float(np.concatenate([hits for _, hits in scored]).mean()) if scored else None
    lines = [
        f"{printable(digits.source)}: {answer}" if digits.is_picture else str(answer)
        for digits, found in answers
        for answer in found.tolist()
    ]
    if plot:
        plot_images(np.concatenate([digits.pixels for digits in sets]), lines, plot)

    notes = [note for digits in sets for note in digits.notes]
    if loaded.recipe.positive:
        notes.append(f"1 stands for the digits {loaded.class_names[1]}, and 0 for the others.")
    say(notes, err=True)
    if as_json:
        predictions = np.concatenate([found for _, found in answers]).tolist()
        print(json.dumps({"predictions": predictions, "accuracy": accuracy, "notes": notes}))
    else:
        print("\n".join(lines))
        for source, hits in scored:
            print(f"accuracy {hits.mean():.2%} on {len(hits):,} rows of {printable(source)}")
