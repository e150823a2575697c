"""Call a user's loss and gradient without trusting either to behave."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from . import tree

Array = NDArray[Any]
Arrays = Mapping[str, Array]
Line = Callable[[float], float]
T = TypeVar("T")

# What code raises when it is asked for the log of a negative number, and the like.
DOMAIN_ERRORS = (ArithmeticError, ValueError, AssertionError)


class Problem:
    """A loss, a gradient and a point. Every call gets fresh arrays, and every result is copied."""

    def __init__(
        self,
        loss: Callable[[Any], Any],
        grad: Callable[[Any], Any],
        params: Any,
        root: str = "params",
        source: str = "grad",
    ) -> None:
        self._loss, self._grad, self._root, self._source = loss, grad, root, source
        leaves = tree.leaves(params, root)
        self._originals = dict(leaves)
        if len(self._originals) < len(leaves):
            [(name, _)] = Counter(name for name, _ in leaves).most_common(1)
            raise InputError(f"two arrays in {root} are both called {name}: rename one")
        self.point = {name: _parameter(name, value) for name, value in leaves}
        if not any(array.size for array in self.point.values()):
            raise InputError(f"{root} holds no numbers to check")
        self._build = tree.builder(params)
        self._form = self._build(iter(self.point.values()))
        self.in_place = False  # hand over the caller's own arrays, for code that reads only those

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Put the caller's arrays back afterwards, whatever happens."""
        try:
            with np.errstate(all="ignore"):
                yield
        finally:
            for name, original in self._writable().items():
                np.copyto(original, self.point[name])

    def loss(self, moved: Arrays) -> float:
        """Return the loss with the arrays in `moved` replaced."""
        value = self._loss(self._arguments(moved))
        if isinstance(value, float):
            return float(value)
        array = np.asarray(None if isinstance(value, tuple | list) else value)
        if array.dtype.kind not in "fiu":
            kind = getattr(value, "dtype", type(value).__name__)
            raise InputError(f"loss returned {kind}: it must return one real number and no more")
        if array.size != 1:
            raise InputError(
                f"loss returned an array of shape {array.shape}: sum or average it to a scalar, "
                "or use check_layer"
            )
        return float(array.item())

    def gradient(self, moved: Arrays) -> dict[str, Array]:
        """Return the claimed gradient, straight after a loss call that it may rely on."""
        self.loss({name: array.copy("K") for name, array in moved.items()})
        return self.read(self._grad(self._arguments(moved)))

    def read(self, result: Any) -> dict[str, Array]:
        """Copy the arrays out of something that has the form of the parameters."""
        arrays = {}
        for name, value in tree.matching(self._form, result, self._root, self._source):
            try:
                array = np.array(value)
            except ValueError:  # ragged, as is a (loss, gradient) pair
                array = np.array(None)
            if array.dtype.kind not in "fiub":
                raise InputError(f"{self._source} must return one array of real numbers for {name}")
            arrays[name] = array if array.dtype.kind == "f" else array.astype(float)
        return arrays

    def line(self, directions: Arrays) -> Line:
        """Return the loss as a function of the distance along a direction."""
        return lambda t: self._nearby(lambda: self.loss(self._shifted(directions, t)), math.nan)

    def axis(self, name: str, index: int) -> Line:
        """Return the loss as a function of the change in one entry."""

        def loss(t: float) -> float:
            array = self.point[name].copy("K")
            array.flat[index] = float(array.flat[index]) + t
            return self.loss({name: array})

        return lambda t: self._nearby(lambda: loss(t), math.nan)

    def gradient_along(self, directions: Arrays, t: float) -> dict[str, Array]:
        """Return the flat claimed gradient near the point, or NaN where there is none."""
        found: Arrays = self._nearby(lambda: self.gradient(self._shifted(directions, t)), {})
        return {
            name: found[name].astype(float, copy=False).ravel()
            if name in found and found[name].size == array.size
            else np.full(array.size, np.nan)
            for name, array in self.point.items()
        }

    def _shifted(self, directions: Arrays, t: float) -> dict[str, Array]:
        """Return point + t * direction, in each array's own dtype and layout."""
        moved = {name: np.empty_like(self.point[name]) for name in directions}
        for name, array in moved.items():  # no temporaries: on large arrays they cost page faults
            np.multiply(directions[name], t, out=array)
            array += self.point[name]
        return moved

    def _nearby(self, call: Callable[[], T], outside: T) -> T:
        """Make a call away from the point, where the function may not be defined."""
        try:
            return call()
        except DOMAIN_ERRORS:
            # It is the domain's doing only if the point itself still works and this fails again.
            self.loss({})
            try:
                call()
            except DOMAIN_ERRORS:
                return outside
            raise

    def _arguments(self, moved: Arrays) -> Any:
        arrays = {n: moved[n] if n in moved else a.copy("K") for n, a in self.point.items()}
        if self.in_place:
            for name, original in self._writable().items():
                np.copyto(original, arrays[name])
                arrays[name] = original
        return self._build(iter(arrays.values()))

    def require_writable(self) -> None:
        if fixed := sorted(self.point.keys() - self._writable().keys()):
            raise InputError(
                f"loss ignores its argument, and {fixed[0]} cannot be moved in place: "
                "make it a writable array, or compute the loss from the argument"
            )

    def _writable(self) -> dict[str, Array]:
        originals = self._originals.items()
        return {n: a for n, a in originals if isinstance(a, np.ndarray) and a.flags.writeable}


def _parameter(name: str, value: Any) -> Array:
    if not isinstance(value, np.ndarray | np.generic | float | int):
        raise InputError(
            f"{name} is a {type(value).__name__}: give NumPy arrays, alone or in a list, tuple or "
            "dict (for torch and JAX there is check_autodiff)"
        )
    array = np.array(value, subok=True)
    if array.dtype not in (np.float32, np.float64):
        raise InputError(
            f"{name} has dtype {array.dtype}, but a derivative needs float64 or float32: "
            "convert it with .astype(float), or leave it out if it is a constant"
        )
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity: check at a finite point")
    return array
