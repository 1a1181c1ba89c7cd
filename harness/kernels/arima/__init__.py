"""Seasonal ARIMA models."""

from harness.kernels.arima.fitting import EDGE, estimate, kpss

__all__ = ["EDGE", "estimate", "kpss"]
