"""Importing this loads numba and the compiled reference. Workers are forked with it all done."""

import importlib

from ..shadowing import load_ours

load_ours("vectorized")  # A submission may have that name too.
grading = importlib.import_module("..networks.grading", __package__)
for name, network in importlib.import_module("..networks.networks", __package__).NETWORKS.items():
    grading.check_network(name, grading.loops_of(network), examples=1)
