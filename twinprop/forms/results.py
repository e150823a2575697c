"""Find the loss and the gradient in what a function returns, perhaps among other things."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from ..errors import InputError
from ..numerics import Array, Arrays
from ..objects import tree
from ..objects.arrays import as_array
from .parameters import Form

REVERSED = "The gradients were read last to first, as their shapes say."
REORDERED = "The gradients were put in the parameters' order by their shapes."


def read_loss(result: object) -> float | np.floating:
    """Return the one number that a loss gave, perhaps beside its gradient or a cache."""
    if isinstance(result, (float, np.floating)):
        return result
    is_several = isinstance(result, tuple) or not tree.is_table(result)
    if isinstance(result, tuple | list) and is_several and len(result) > 1:
        result = result[next(_places_of_numbers(result), 0)]
    array = as_array(result)
    if array is None or array.dtype.kind not in "fiu":
        kind = getattr(result, "dtype", type(result).__name__)
        raise InputError(f"loss returned {kind}: it must return one real number")
    if array.size != 1:
        raise InputError(
            f"loss returned an array of shape {array.shape}: sum or average it to a scalar, "
            "or use check_layer or check_jacobian"
        )
    return np.float32(array.item()) if array.dtype == np.float32 else float(array.item())


def _places_of_numbers(result: Sequence[object]) -> Iterator[int]:
    """Yield the places of the single numbers, any of which may be the loss: the ends first."""
    for n in sorted(range(len(result)), key=lambda n: n not in (0, len(result) - 1)):
        array = None if isinstance(result[n], list | tuple) else as_array(result[n])
        if array is not None and array.size == 1:
            yield n


def gradient_places(result: object, has_loss: bool) -> Iterator[object]:
    """Yield each part of a result that could be the gradient, the likeliest first."""
    if not has_loss:
        yield result
    if not isinstance(result, tuple | list) or len(result) < 2:
        return
    if has_loss or not tree.is_table(result):
        for place in _places_of_numbers(result):
            rest = [part for n, part in enumerate(result) if n != place]
            yield rest[0]  # (loss, gradient, cache)
            for count in range(len(rest), 1, -1):
                yield rest[:count]  # (loss, dW, db, state)
            yield from rest[1:]  # (loss, cache, gradient)
    if not has_loss and isinstance(result, tuple):
        yield from (part for part in result if tree.fields(part))  # (cache, gradient)


class GradientReader:
    """Reads the gradient from each result, and remembers what it had to assume for that."""

    def __init__(self, form: Form, has_loss: bool) -> None:
        self.form, self.has_loss = form, has_loss
        self.note = ""
        self.is_order_guessed = False

    def read(self, result: object) -> Arrays:
        misshapen, errors = [], []
        for part in gradient_places(result, self.has_loss):
            try:
                found = self.form.read(part, "grad")
            except InputError as error:
                errors.append(error)
                continue
            if self.form.fits(found):
                # The keys of a dict have no order that its author need follow.
                self.is_order_guessed = isinstance(self.form.params, dict) and not tree.fields(part)
                return found
            misshapen.append(found)
        for part in gradient_places(result, self.has_loss):
            if tree.is_sequence(part) and (reordered := self._reordered(part)):
                return reordered
        if misshapen:
            return misshapen[0]
        if errors:
            raise errors[0]
        raise InputError("there is no grad, so the one function must return (loss, gradient)")

    def _reordered(self, part: object) -> Arrays | None:
        """A backward loop appends the last layer first, and some put the biases first."""
        if isinstance(part, list):
            with suppress(InputError):
                if self.form.fits(backwards := self.form.read(part[::-1], "grad")):
                    self.note = REVERSED
                    return backwards
        spare = [a for leaf in tree.leaves(part, "").values() if (a := as_array(leaf)) is not None]
        found: dict[str, Array] = {}
        for name, array in self.form.point.items():
            if places := [n for n, other in enumerate(spare) if other.shape == array.shape]:
                found[name] = spare.pop(places[0])
        if spare or len(found) < len(self.form.point):
            return None
        self.note, self.is_order_guessed = REORDERED, True
        return found
