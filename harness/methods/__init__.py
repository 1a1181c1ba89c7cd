"""The forecasters, a file per family. Importing a file registers its methods."""

from harness.methods import bagging, benchmarks, ets, smoothing

__all__ = ["bagging", "benchmarks", "ets", "smoothing"]
