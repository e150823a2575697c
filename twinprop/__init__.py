"""Is this backpropagation right, and what does it cost?

Each name is imported on first use, so the command line starts fast and the checker loads
neither numba nor the twins.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .checker.autodiff import check_autodiff
    from .checker.check import assert_gradient, check_gradient
    from .checker.layer import check_layer
    from .checker.report import Report
    from .checker.step import check_step
    from .data.sources import read_data, read_digits
    from .errors import InputError
    from .model import Model, load_model
    from .training import train

_MODULES = {
    "InputError": "errors",
    "Model": "model",
    "Report": "checker.report",
    "assert_gradient": "checker.check",
    "check_autodiff": "checker.autodiff",
    "check_gradient": "checker.check",
    "check_layer": "checker.layer",
    "check_step": "checker.step",
    "load_model": "model",
    "read_data": "data.sources",
    "read_digits": "data.sources",
    "train": "training",
}
__all__ = [
    "InputError",
    "Model",
    "Report",
    "assert_gradient",
    "check_autodiff",
    "check_gradient",
    "check_layer",
    "check_step",
    "load_model",
    "read_data",
    "read_digits",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
