"""Exponential smoothing state-space models (Hyndman, Koehler, Ord and Snyder, 2008)."""

from harness.methods.ets.fitting import Fit, ets, ets_average, fit

__all__ = ["Fit", "ets", "ets_average", "fit"]
