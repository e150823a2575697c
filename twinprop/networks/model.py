"""A network with its recipe: predicting, saving and loading."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

import vectorized
from vectorized.network import Array, Layer

from ..data.digits import Digits
from ..data.npz import read_arrays
from ..data.pixels import Bytes, as_pixels
from ..errors import InputError
from ..files import PathName, expanded, fault, reading, replace
from .networks import DIGITS, NETWORKS, Network
from .recipe import Recipe, dashed, make_recipe

FORMAT_VERSION = 1
ROWS = 512  # Pixels stay bytes, and are scaled this many rows at a time.


class Score(NamedTuple):
    loss: float
    accuracy: float
    confusion: NDArray[np.intp]  # Rows are true classes, and columns are answers.
    predictions: Bytes


@dataclass(frozen=True, eq=False)
class Model:
    recipe: Recipe
    layers: Sequence[Layer]
    scaling: tuple[float, float]  # x = pixel / 255 * gain + offset

    def __repr__(self) -> str:
        return f"<{self.recipe.network} model {dashed(self.recipe.widths)}>"

    @classmethod
    def start(cls, recipe: Recipe) -> Model:
        """Return the untrained model."""
        kind = NETWORKS[recipe.network]
        arrays = kind.start(recipe.widths, recipe.seed, recipe.start_rand_max)
        return cls(recipe, kind.to_layers(arrays), kind.scaling)

    @property
    def kind(self) -> Network:
        return NETWORKS[self.recipe.network]

    @property
    def arrays(self) -> dict[str, Array]:
        """The parameters under their published names."""
        return dict(zip(self.kind.arrays, self.kind.from_layers(self.layers), strict=True))

    @property
    def class_names(self) -> list[str]:
        """The digits that each answer stands for."""
        digits = np.arange(DIGITS, dtype=np.uint8)
        classes = self.classes(digits)
        return [",".join(map(str, digits[classes == c])) for c in np.unique(classes)]

    def inputs(self, pixels: Bytes) -> Array:
        gain, offset = self.scaling
        x = pixels.astype(float)
        x *= gain / 255
        if offset:
            x += offset
        return x

    def classes(self, labels: Bytes) -> Bytes:
        return self.kind.classes(labels, self.recipe.positive)

    def outputs(self, digits: Digits | ArrayLike) -> Array:
        """Return the last layer's activations, for Digits, an array of images or one image."""
        wanted = self.recipe.widths[0]
        if not isinstance(digits, Digits):
            images = np.asarray(digits)
            images = images.reshape(1, -1) if images.size == wanted else images
            digits = Digits(as_pixels(images, "images", []), None, "images")
        found = digits.pixels.shape[1]
        if found != wanted:
            raise fault(digits.source, f"has {found} pixels a row, but the model takes {wanted}")
        blocks = (self.inputs(digits.pixels[rows]) for rows in in_blocks(len(digits.pixels)))
        return np.concatenate([vectorized.forward(self.layers, x)[-1] for x in blocks])

    def predict(self, digits: Digits | ArrayLike) -> Bytes:
        """Return each row's digit, or for gamma-theta 1 if it is among `recipe.positive`."""
        return self.kind.answers(self.outputs(digits))

    def score(self, digits: Digits) -> Score:
        """Compare the predictions with the labels."""
        classes, outputs = self.classes(digits.required_labels()), self.outputs(digits)
        answers, count = self.kind.answers(outputs), len(self.class_names)
        confusion = np.bincount(classes * count + answers, minlength=count**2).reshape(count, -1)
        loss = np.square(outputs - self.kind.targets(classes)).sum(axis=1).mean() / 2
        return Score(float(loss), float((answers == classes).mean()), confusion, answers)

    def save(self, path: PathName) -> None:
        """Write one .npz file. A file already there stays whole until this one is complete."""
        stored: dict[str, ArrayLike] = {
            "format_version": FORMAT_VERSION,
            "recipe": json.dumps(asdict(self.recipe)),
            "input_scaling": self.scaling,
        }
        stored.update(self.arrays)
        replace(path, lambda file: np.savez(file, allow_pickle=False, **stored))


def in_blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + ROWS) for start in range(0, count, ROWS))


def load_model(path: PathName) -> Model:
    """Read a model that Model.save wrote."""
    with reading(path := expanded(path)) as file:
        stored = read_arrays(path, file)
    if "format_version" not in stored:
        raise fault(path, "is not a twinprop model: it has no format_version")
    if (version := stored["format_version"].tolist()) != FORMAT_VERSION:
        raise fault(path, f"has format version {version}: it needs a newer twinprop")
    try:
        settings = json.loads(stored["recipe"].item())
        recipe = make_recipe(inputs=settings["widths"][0], **settings)
        kind = NETWORKS[recipe.network]
        names = [*kind.arrays, "input_scaling"]
        for name, shape in zip(names, [*kind.shapes(recipe.widths), (2,)], strict=True):
            array = stored[name]
            is_real = array.dtype.kind in "fiu"
            if array.shape != shape or not is_real or not np.isfinite(array).all():
                raise InputError(f"{name} must hold finite numbers in shape {shape}")
    except (LookupError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise fault(path, f"is a damaged model: {cause}") from None
    layers = kind.to_layers([stored[name].astype(float) for name in kind.arrays])
    return Model(recipe, layers, tuple(stored["input_scaling"].tolist()))
