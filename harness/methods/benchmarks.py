"""The benchmarks that fit nothing. Their quantiles are normal, as in R's forecast package."""

import functools
import math

import numpy as np

from harness.arrays import Floats, Ints
from harness.contract.forecast import Forecast, simplified
from harness.contract.inputs import NO_LEVELS, is_complete
from harness.contract.parameters import PositiveInt
from harness.contract.registry import built_in
from harness.methods.common import intervals, seasonality


def _walk_quantiles(point: Floats, y: Floats, lag: int, levels: Floats) -> Floats:
    """Those of a random walk that moves in steps of `lag`."""
    changes = y[lag:] - y[:-lag] if len(y) > lag else y - y.mean()
    changes *= changes
    spread = math.sqrt(np.add.reduce(changes) / len(changes))
    return point[:, None] + spread * _unit_walk(len(point), lag, levels.tobytes())


@functools.lru_cache(maxsize=8)
def _unit_walk(horizon: int, lag: int, levels: bytes) -> Floats:
    variances = (np.arange(horizon) // lag + 1).astype(np.float64)
    return intervals.normal(np.zeros(horizon), variances, np.frombuffer(levels))


@functools.lru_cache(maxsize=8)
def _last_cycle(horizon: int, period: int) -> Ints:
    return np.arange(horizon) % period - period


@built_in(instant=True, bounded=False)
def naive(y: Floats, horizon: int, period: int, quantiles: Floats = NO_LEVELS) -> Floats | Forecast:
    """Repeat the last value."""
    point = y[-1:].repeat(horizon)
    if not len(quantiles):
        return point
    return Forecast(point, _walk_quantiles(point, y, 1, quantiles))


@built_in(instant=True, bounded=False)
def seasonal_naive(y: Floats, horizon: int, period: int, quantiles: Floats = NO_LEVELS) -> Forecast:
    """Repeat the last seasonal cycle."""
    model = None
    if len(y) < period:
        period, model = 1, simplified("naive", "under one cycle")
    point = y[_last_cycle(horizon, period)]
    if not len(quantiles):
        return Forecast(point, None, model)
    return Forecast(point, _walk_quantiles(point, y, period, quantiles), model)


@built_in(missing=True, instant=True, bounded=False)
def benchmark_naive(
    y: Floats,
    horizon: int,
    period: int,
    season: PositiveInt | None = None,
    context: PositiveInt | None = None,
    pad_with_zeros: bool = False,
    spread: bool = True,
    quantiles: Floats = NO_LEVELS,
) -> Forecast:
    """Seasonal naive as today's benchmarks compute it, with gaps filled forward.

    It uses the last `context` values. With `pad_with_zeros`, whatever has no value to repeat is
    zero. Without `spread`, every quantile is the point forecast.
    """
    period = season or period
    if not is_complete(y):
        gaps = np.isnan(y)
        latest = np.maximum.accumulate(np.where(gaps, gaps.argmin(), np.arange(len(y))))
        y = y[latest]
        if pad_with_zeros:
            y[: gaps.argmin()] = 0
    y = y[-context:] if context else y
    if pad_with_zeros and len(y) <= period:
        y, spread = np.pad(y, (0, period - len(y))), False
    if spread or not len(quantiles):
        return seasonal_naive(y, horizon, period, quantiles)
    forecast = seasonal_naive(y, horizon, period)
    forecast.quantiles = forecast.point[:, None].repeat(len(quantiles), axis=1)
    return forecast


@built_in(bounded=False)
def drift(y: Floats, horizon: int, period: int, quantiles: Floats = NO_LEVELS) -> Forecast:
    """Extend the line through the first and last values."""
    steps, changes = np.arange(1.0, horizon + 1), max(len(y) - 1, 1)
    slope = (y[-1] - y[0]) / changes
    point = y[-1] + steps * slope
    model = simplified("naive", "one value") if len(y) == 1 else None
    if not len(quantiles):
        return Forecast(point, None, model)
    variance = np.square(np.diff(y) - slope).sum() / max(changes - 1, 1)
    return Forecast(
        point, intervals.normal(point, variance * steps * (1 + steps / changes), quantiles), model
    )


@built_in(bounded=False)
def mean(y: Floats, horizon: int, period: int, quantiles: Floats = NO_LEVELS) -> Floats | Forecast:
    """Repeat the mean of the history."""
    point = np.full(horizon, y.sum() / len(y))
    if not len(quantiles):
        return point
    variance = np.square(y - point[0]).sum() / max(len(y) - 1, 1) * (1 + 1 / len(y))
    return Forecast(point, intervals.normal(point, np.full(horizon, variance), quantiles))


@built_in(bounded=False)
def naive2(
    y: Floats, horizon: int, period: int, quantiles: Floats = NO_LEVELS
) -> Floats | Forecast:
    """Repeat the last seasonally adjusted value, as the M4 competition did."""
    if period == 1:
        return naive(y, horizon, 1, quantiles)
    adjusted = seasonality.classical(y, horizon, period)
    point, spread = adjusted.values[-1:].repeat(horizon), None
    if len(quantiles):
        spread = _walk_quantiles(point, adjusted.values, 1, quantiles)
    return adjusted.restore(point, spread)
