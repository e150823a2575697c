"""Sigmoid networks of any depth as NumPy matrices. Read network.py first, and then blocked.py."""

from .network import Layer, book_direction, forward, gradient, loss, step
lazy from .simd.descent import sgd  # Only sgd needs numba, so it is loaded on first use.

__all__ = ["Layer", "book_direction", "forward", "gradient", "loss", "sgd", "step"]
