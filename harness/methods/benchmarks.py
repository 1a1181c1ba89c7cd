"""The benchmarks that fit nothing."""

import numpy as np

from harness import kernels
from harness.arrays import Floats
from harness.methods.contract import Forecast, simplified
from harness.methods.registry import built_in


@built_in()
def naive(y: Floats, horizon: int, period: int) -> Floats:
    """Repeat the last value."""
    return y[-1:].repeat(horizon)


@built_in()
def seasonal_naive(y: Floats, horizon: int, period: int) -> Floats | Forecast:
    """Repeat the last seasonal cycle."""
    if len(y) < period:
        return Forecast(naive(y, horizon, 1), model=simplified("naive", "under one cycle"))
    return y[-period:].take(np.arange(horizon), mode="wrap")


@built_in()
def drift(y: Floats, horizon: int, period: int) -> Floats | Forecast:
    """Extend the line through the first and last values."""
    if len(y) == 1:
        return Forecast(naive(y, horizon, 1), model=simplified("naive", "one value"))
    return y[-1] + np.arange(1.0, horizon + 1) * ((y[-1] - y[0]) / (len(y) - 1))


@built_in()
def mean(y: Floats, horizon: int, period: int) -> Floats:
    """Repeat the mean of the history."""
    return np.full(horizon, y.sum() / len(y))


@built_in()
def naive2(y: Floats, horizon: int, period: int) -> Floats:
    """Repeat the last seasonally adjusted value, as the M4 competition did."""
    if period == 1:
        return naive(y, horizon, 1)
    adjusted, factor, shift = kernels.classical.adjust(y, horizon, period)
    return adjusted[-1] * factor + shift
