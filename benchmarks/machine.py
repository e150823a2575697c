"""What a timing depends on besides the code."""

import os
import platform
from importlib.metadata import version
from typing import Any

import numpy as np  # noqa: F401  (This loads BLAS, so that its threads can be read.)
from llvmlite.binding import get_host_cpu_name
from threadpoolctl import threadpool_info

from vectorized.simd.tiles import LANES


def describe(*packages: str) -> dict[str, Any]:
    blas = next((pool for pool in threadpool_info() if pool["user_api"] == "blas"), {})
    return {
        "processor": get_host_cpu_name(),
        "register bits": 64 * LANES,
        "cores": os.cpu_count(),
        "BLAS threads": blas.get("num_threads"),
        "BLAS kernel": blas.get("architecture"),
        "Python": platform.python_version(),
    } | {name: version(name) for name in ("numpy", "numba", *packages)}


def in_words(machine: dict[str, Any]) -> str:
    return ", ".join(f"{key} {value}" for key, value in machine.items())
