"""twinprop predict"""

import json
from pathlib import Path
from typing import Annotated

import typer

from ..errors import printable
from .common import Json, say


def predict(
    model: Annotated[Path, typer.Argument(help="A model from twinprop train --out.")],
    file: Annotated[str, typer.Argument(help="Digits in any format that train reads.")],
    as_json: Json = False,
) -> None:
    """Print a prediction for each row, and the accuracy if the file has labels."""
    from ..data.sources import read_digits
    from ..model import load_model

    loaded = load_model(model)
    digits = read_digits(file, pixels=loaded.recipe.widths[0])
    score = None if digits.labels is None else loaded.score(digits)
    predictions = (score.predictions if score else loaded.predict(digits)).tolist()
    notes = list(digits.notes)
    if loaded.recipe.positive:
        notes.append(f"1 stands for the digits {loaded.class_names[1]}, and 0 for the others.")
    say(notes, err=True)
    if as_json:
        accuracy = score.accuracy if score else None
        typer.echo(json.dumps({"predictions": predictions, "accuracy": accuracy, "notes": notes}))
    else:
        typer.echo("\n".join(map(str, predictions)))
        if score:
            where = f"{len(predictions):,} rows of {printable(digits.source)}"
            typer.echo(f"accuracy {score.accuracy:.2%} on {where}")
