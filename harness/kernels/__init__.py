"""Compiled numerical code: arrays and numbers in and out, validated by the caller.

Importing a family compiles it or loads it from the cache, so `kernels.ets` and the others are
imported on first use. Until then numba is not imported either.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from harness import loading

if TYPE_CHECKING:
    from harness.kernels import (
        arima,
        autoregression,
        boosting,
        bootstrap,
        box_cox,
        classical,
        dotm,
        ets,
        jit,
        stl,
        theta,
    )

__all__ = [
    "arima",
    "autoregression",
    "boosting",
    "bootstrap",
    "box_cox",
    "classical",
    "dotm",
    "ets",
    "jit",
    "stl",
    "theta",
]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with loading.off_the_clock():
        return importlib.import_module(f"{__name__}.{name}")
