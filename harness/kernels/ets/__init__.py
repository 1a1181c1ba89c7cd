"""Exponential smoothing state-space models."""

from harness.kernels.ets.fitting import (
    FIXED_STATES,
    QUICK,
    THOROUGH,
    describe,
    project,
    search,
    simulate,
)

__all__ = ["FIXED_STATES", "QUICK", "THOROUGH", "describe", "project", "search", "simulate"]
