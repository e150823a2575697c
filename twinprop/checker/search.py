"""Gather evidence on one array that the quick check did not settle."""

from ..numerics import Vector
from .confirm import Outcome, confirm
from .dormant import is_tie, is_unused
from .evidence import Evidence
from .explore import Explorer
from .locate import locate
from .probes import Prober

ROUNDS = 4  # The search begins afresh each time it finds more noise than was thought.


def search(
    prober: Prober, evidence: Evidence, around: Vector, effect: float, every_entry: bool
) -> None:
    """Add probes to `evidence` until they support a verdict. It may be cut off at any call.

    `around` is the claim just beside the point, and `effect` is how far all the arrays together
    are claimed to move the loss.
    """
    explorer = Explorer(prober, evidence, around)
    for _ in range(ROUNDS):
        evidence.probes = []
        explorer.survey(every_entry)
        for stage in (explorer.chase, explorer.integrate, explorer.refine, explorer.chase):
            stage()
            if (outcome := confirm(prober, evidence, around)) != Outcome.NO_FAILURE:
                break
        if outcome != Outcome.MORE_NOISE:
            break
    evidence.confirmed = outcome == Outcome.CONFIRMED
    evidence.stepped = outcome == Outcome.STEPPED

    if not evidence.flawed and not evidence.is_resolved():
        evidence.unused = is_unused(prober, evidence, effect)
    if evidence.confirmed:
        locate(explorer)
    elif evidence.flawed:
        evidence.tied = is_tie(prober, evidence)
    evidence.finished = True
