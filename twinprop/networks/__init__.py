"""All that uses the two twins: training, model files, comparing, tracing and grading."""

from ..errors import InputError, printable
from ..shadowing import file_hiding

if _theirs := file_hiding("vectorized"):
    raise InputError(
        f"{printable(_theirs)} hides twinprop's own package of that name, which training "
        "and grading need: rename it. The checker and the commands work beside it"
    )
