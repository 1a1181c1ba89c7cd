"""Compiled numerical code: arrays and numbers in and out, validated by the caller.

Importing a family compiles it or loads it from the cache, so `kernels.ets` and the others are
imported on first use. Until then numba is not imported either.
"""

import importlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Literal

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
        splines,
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
    "splines",
    "stl",
    "theta",
]

Stage = Literal["loading", "compiling", "ready"]


@dataclass
class Loading:
    """Lets the engine explain the wait, and keep it off the clock of the method that met it."""

    announce: Callable[[Stage], None] = lambda stage: None
    cpu_seconds: float = 0.0
    _depth: int = 0
    _began: float = 0.0

    def begin(self) -> None:
        if not self._depth:
            self._began = time.process_time()
            self.announce("loading")
        self._depth += 1

    def end(self) -> None:
        self._depth -= 1
        if not self._depth:
            self.cpu_seconds += time.process_time() - self._began
            self.announce("ready")


loading = Loading()


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    loading.begin()
    try:
        return importlib.import_module(f"{__name__}.{name}")
    finally:
        loading.end()
