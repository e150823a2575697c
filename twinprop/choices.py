"""The names of the networks, rules and engines. --help lists them, so nothing slow is imported."""

from typing import Literal

NetworkName = Literal["gamma-theta", "three-layer"]
Rule = Literal["book", "gradient"]
Engine = Literal["reference", "numpy", "blocked"]
