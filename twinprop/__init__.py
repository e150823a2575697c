"""Is this backpropagation right, and what does it cost?

__init__.pyi lists the public names. Each is imported on first use, so the command line starts
fast and the checker loads neither numba nor the twins.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
