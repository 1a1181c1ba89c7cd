"""Exponential smoothing of a seasonally adjusted series."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from harness import kernels
from harness.arrays import Floats
from harness.contract.forecast import Forecast, simplified
from harness.contract.inputs import NO_LEVELS
from harness.contract.parameters import TwoOrMore
from harness.contract.registry import built_in, declare
from harness.contract.request import Request
from harness.methods.common import intervals, seasonality
from harness.methods.common.seasonality import Adjusted
from harness.methods.conformal import calibrated
from harness.methods.ets.models import Choice
from harness.methods.ets.search import search

SES, _HOLT, _DAMPED = Choice("ANN"), Choice("AAN"), Choice("AAdN")
_PER_DAY = (24, 48, 96, 144)  # hourly or finer data, which have a weekly season too


@built_in()
def ses(
    y: Floats, horizon: int, period: int, quantiles: Floats = NO_LEVELS, adjust: bool = True
) -> Forecast:
    """Simple exponential smoothing. Without `adjust`, any season is ignored."""
    return _smooth(seasonality.classical(y, horizon, period if adjust else 1), quantiles, [SES])


@built_in()
def holt(y: Floats, horizon: int, period: int, quantiles: Floats = NO_LEVELS) -> Forecast:
    """Holt's linear trend."""
    return _smooth(seasonality.classical(y, horizon, period), quantiles, [_HOLT])


@built_in()
def damped(y: Floats, horizon: int, period: int, quantiles: Floats = NO_LEVELS) -> Forecast:
    """Damped linear trend."""
    return _smooth(seasonality.classical(y, horizon, period), quantiles, [_DAMPED])


@built_in()
def comb(y: Floats, horizon: int, period: int, quantiles: Floats = NO_LEVELS) -> Forecast:
    """The mean of ses, holt and damped."""
    return _smooth(seasonality.classical(y, horizon, period), quantiles, [SES, _HOLT, _DAMPED])


@built_in()
def stl_ets(
    y: Floats,
    horizon: int,
    period: int,
    quantiles: Floats = NO_LEVELS,
    periods: Sequence[TwoOrMore] | None = None,
) -> Forecast:
    """Non-seasonal ets on the series minus its STL seasons. Hourly data have two seasons."""
    usable, reason = _usable_periods(len(y), period, periods)
    adjusted, trend = seasonality.stl(y, horizon, usable)
    prefix = f"STL{usable} + " if usable else ""
    forecast = _smooth(adjusted, quantiles, [Choice("ZZN")], prefix, reason)
    if forecast.quantiles is not None:
        point = np.asarray(forecast.point)[:, None]
        variance = seasonality.stl_variance(adjusted.values - trend, usable)
        squares = np.square(np.asarray(forecast.quantiles) - point)
        squares += variance * intervals.deviates(quantiles) ** 2
        forecast.quantiles = point + np.sign(quantiles - 0.5) * np.sqrt(squares)
    return forecast


@built_in()
def stl_trend(
    y: Floats,
    horizon: int,
    period: int,
    quantiles: Floats,
    request: Request,
    periods: Sequence[TwoOrMore] | None = None,
    window: TwoOrMore | None = None,
) -> Forecast:
    """STL's seasons, and its trend extended at the slope of its latest values."""
    points = replace(_STL_TREND, params={"periods": periods, "window": window})
    return calibrated(points, request)  # it has no model of its errors


def _stl_trend(
    y: Floats, horizon: int, period: int, periods: Sequence[int] | None, window: int | None
) -> Forecast:
    usable, reason = _usable_periods(len(y), period, periods)
    adjusted, trend = seasonality.stl(y, horizon, usable)
    if not usable and len(y) > 2:
        trend = kernels.stl.loess(y, 6)
    slope = slope_of(trend[-(window or max(2 * max(usable, default=0), 10)) :])
    point = trend[-1] + np.arange(1, horizon + 1) * slope + adjusted.shift
    return Forecast(point, None, simplified(f"STL{usable}" if usable else "loess", reason))


_STL_TREND = replace(declare(_stl_trend), built_in=True, title="stl_trend")


def slope_of(y: Floats) -> float:
    """Return the slope of the least-squares line through y."""
    time = np.arange(len(y)) - (len(y) - 1) / 2
    return float(time @ (y - y[0]) / (time @ time)) if len(y) > 1 else 0.0


def _usable_periods(
    n: int, period: int, periods: Sequence[int] | None
) -> tuple[list[int], str | None]:
    if periods is None and period in _PER_DAY:
        periods = [period, 7 * period]
    elif periods is None:
        periods = [period] if period > 1 else []
    usable = sorted({period for period in periods if 2 * period < n})
    return usable, "too short for a season" if len(usable) < len(set(periods)) else None


def _smooth(
    adjusted: Adjusted,
    levels: Floats,
    choices: Sequence[Choice],
    prefix: str = "",
    reason: str | None = None,
) -> Forecast:
    horizon = len(adjusted.factor)
    fits = [search(adjusted.values, 1, choice) for choice in choices]
    point = np.add.reduce([fit.forecast(horizon) for fit in fits]) / len(fits)
    spread = (
        np.mean([fit.quantiles(horizon, levels) for fit in fits], axis=0) if len(levels) else None
    )
    model = simplified(prefix + " + ".join(fit.name for fit in fits), reason or fits[-1].reason)
    return adjusted.restore(point, spread, model)
