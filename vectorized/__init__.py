"""Sigmoid networks of any depth as NumPy matrices."""

from .network import Layer, book_direction, forward, gradient, loss, step
lazy from .blocked import sgd  # Only sgd needs numba, so it is loaded on first use.

__all__ = ["Layer", "book_direction", "forward", "gradient", "loss", "sgd", "step"]
