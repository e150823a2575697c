"""Is this backpropagation right, and what does it cost?

Each public name is imported on first use, so the command line starts fast and the checker loads
neither numba nor the twins.
"""

lazy from .data.sources import read_data, read_digits
lazy from .equivalence.check import check_twins
lazy from .errors import InputError
lazy from .forms.autodiff import check_autodiff
lazy from .forms.gradient import assert_gradient, check_gradient
lazy from .forms.jacobian import check_jacobian
lazy from .forms.step import check_step
lazy from .layers.check import check_layer
lazy from .networks.grading import check_network
lazy from .networks.model import Model, load_model
lazy from .networks.run import train
lazy from .programs.check import check_training
lazy from .report.report import Report
lazy from .timing.race import time_twins

__all__ = [
    "InputError",
    "Model",
    "Report",
    "assert_gradient",
    "check_autodiff",
    "check_gradient",
    "check_jacobian",
    "check_layer",
    "check_network",
    "check_step",
    "check_training",
    "check_twins",
    "load_model",
    "read_data",
    "read_digits",
    "time_twins",
    "train",
]
