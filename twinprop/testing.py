"""Hypothesis strategies for both networks, and check_network. Needs the test extra."""

from itertools import pairwise

import numpy as np
from hypothesis import strategies as st

from .networks import grading
from .networks.grading import Case, check_network
from .networks.networks import Array, Layer, network_named

__all__ = ["Case", "cases", "check_network", "layer_stacks"]

WIDTHS = st.integers(1, grading.WIDEST)
BATCHES = st.integers(1, grading.LARGEST_BATCH)
SEEDS = st.integers(0, 2**32 - 1)
SCALES = st.sampled_from(grading.SCALES)


def cases(network: str, *, batched: bool = False) -> st.SearchStrategy[Case]:
    """Draw "gamma-theta" or "three-layer" at any small widths, 1 included."""
    kind = network_named(network)
    outputs = WIDTHS if kind.outputs > 1 else st.just(1)
    widths = st.tuples(WIDTHS, *[WIDTHS for _ in kind.defaults["widths"]], outputs)
    return st.builds(
        Case, st.just(network), widths, BATCHES if batched else st.none(), SEEDS, SCALES
    )


@st.composite
def layer_stacks(draw: st.DrawFn) -> tuple[tuple[Layer, ...], Array, Array]:
    """Draw (layers, x, y) for the matrix twin: one to four layers, each with thresholds or not."""
    widths, scale = draw(st.lists(WIDTHS, min_size=2, max_size=5)), draw(SCALES)
    rng = np.random.default_rng(draw(SEEDS))
    layers = tuple(
        Layer(
            rng.uniform(-scale, scale, shape),
            rng.uniform(-scale, scale, shape[1]) if draw(st.booleans()) else None,
        )
        for shape in pairwise(widths)
    )
    return layers, *grading.draw_samples(rng, widths, draw(BATCHES))
