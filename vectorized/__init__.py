"""Sigmoid networks of any depth as NumPy matrices."""

from typing import TYPE_CHECKING, Any

from .network import Layer, book_direction, forward, gradient, loss, step

if TYPE_CHECKING:
    from .blocked import sgd

__all__ = ["Layer", "book_direction", "forward", "gradient", "loss", "sgd", "step"]


def __getattr__(name: str) -> Any:
    # Only sgd needs numba, so it is imported on first use.
    if name == "sgd":
        from .blocked import sgd

        return sgd
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
