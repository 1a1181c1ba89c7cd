"""The forecasters, a file per family. Importing a file registers its methods."""

from harness.methods import (
    arima,
    autoregression,
    bagging,
    benchmarks,
    bootstrap,
    conformal,
    ets,
    intermittent,
    smoothing,
    theta,
)

__all__ = [
    "arima",
    "autoregression",
    "bagging",
    "benchmarks",
    "bootstrap",
    "conformal",
    "ets",
    "intermittent",
    "smoothing",
    "theta",
]
