"""Compiled numerical code. It takes arrays and numbers, which the caller must validate.

Importing a module such as `kernels.ets` compiles it or loads it from the cache, so we import each
on first use. We use `__getattr__`, because a `lazy import` would add that time to the method's.
"""

import importlib.util
from types import ModuleType
from typing import TYPE_CHECKING

from harness import loading

if TYPE_CHECKING:
    from harness.kernels import (  # noqa: F401
        arima,
        autoregression,
        boosting,
        bootstrap,
        box_cox,
        ces,
        classical,
        dotm,
        ets,
        jit,
        stl,
        switching,
        tbats,
        theta,
    )


def __getattr__(name: str) -> ModuleType:
    if not importlib.util.find_spec(f"{__name__}.{name}"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with loading.off_the_clock():
        return importlib.import_module(f"{__name__}.{name}")
