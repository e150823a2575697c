"""Pictures of a training run, and of what a model was shown. Needs the plot extra."""

import math
from collections.abc import Sequence

import numpy as np

from ..data.pixels import Bytes
from ..errors import printable
from ..figures import LITERAL, Figure, MaxNLocator, PercentFormatter, saved
from ..files import PathName
from .run import Run

MOST_IMAGES = 48


def plot_run(run: Run, path: PathName | None) -> Figure:
    """Draw the loss and accuracy after each epoch, and the confusion matrix."""
    figure = Figure((13, 4), layout="constrained")
    loss, accuracy, matrix = figure.subplots(1, 3)
    epochs, losses, seen, unseen = zip(*run.epochs, strict=True)
    loss.plot(epochs, losses, "o-")
    loss.set(title="Training loss", ylim=(0, None))
    accuracy.plot(epochs, seen, "o-", label="training")
    if run.test_accuracy is not None:
        accuracy.plot(epochs, unseen, "o-", label="test")
    accuracy.set_title("Accuracy")
    accuracy.yaxis.set_major_formatter(PercentFormatter(1))
    accuracy.legend()
    for axes in (loss, accuracy):
        axes.set_xlabel("epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))

    names = run.model.class_names
    matrix.imshow(run.confusion, "Blues")
    matrix.set(title=run.confusion_title, xlabel="answer", ylabel="true class")
    matrix.set_xticks(range(len(names)), names)
    matrix.set_yticks(range(len(names)), names)
    for (row, column), count in np.ndenumerate(run.confusion):
        colour = "white" if count > run.confusion.max() / 2 else "black"
        matrix.text(column, row, count, ha="center", va="center", size=7, color=colour)
    return saved(figure, path)


def plot_images(images: Bytes, titles: Sequence[str], path: PathName) -> Figure:
    """Draw the first images as the network saw them."""
    count, side = min(len(images), MOST_IMAGES), math.isqrt(images.shape[1])
    across = min(count, 8)
    down = math.ceil(count / across)
    figure = Figure((max(1.6 * across, 3), 1.7 * down + 0.5), layout="constrained")
    which = f": the first {count}" if count < len(images) else ""
    figure.suptitle(f"What the network saw{which}")
    for n, (image, title) in enumerate(zip(images[:count], titles, strict=False)):
        axes = figure.add_subplot(down, across, n + 1, xticks=[], yticks=[])
        axes.imshow(image.reshape(side if side**2 == image.size else 1, -1), "gray", vmax=255)
        axes.set_title(printable(title[-22:]), size=9, **LITERAL)
    return saved(figure, path)
