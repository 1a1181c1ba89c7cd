"""Exponential smoothing of a seasonally adjusted series."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from harness import kernels
from harness.arrays import Floats
from harness.contract.call import forecast_one
from harness.contract.forecast import SIMPLIFIED, Forecast, simplified
from harness.contract.inputs import NO_LEVELS
from harness.contract.method import Method
from harness.contract.parameters import TwoOrMore
from harness.contract.registry import built_in, declare
from harness.contract.request import Request, periods_beside
from harness.methods.common import intervals, seasonality
from harness.methods.common.seasonality import Adjusted
from harness.methods.conformal import calibrated
from harness.methods.ets.fitting import ets
from harness.methods.ets.models import Choice
from harness.methods.ets.search import search

SES, _HOLT, _DAMPED = Choice("ANN"), Choice("AAN"), Choice("AAdN")


@built_in()
def ses(
    y: Floats,
    horizon: int,
    period: int,
    quantiles: Floats = NO_LEVELS,
    adjust: bool = True,
    shrink: bool = True,
) -> Forecast:
    """Simple exponential smoothing. Without `adjust`, any season is ignored."""
    return _smooth(
        seasonality.classical(y, horizon, period if adjust else 1), quantiles, [SES], shrink
    )


@built_in()
def holt(
    y: Floats, horizon: int, period: int, quantiles: Floats = NO_LEVELS, shrink: bool = True
) -> Forecast:
    """Holt's linear trend."""
    return _smooth(seasonality.classical(y, horizon, period), quantiles, [_HOLT], shrink)


@built_in()
def damped(
    y: Floats, horizon: int, period: int, quantiles: Floats = NO_LEVELS, shrink: bool = True
) -> Forecast:
    """Damped linear trend."""
    return _smooth(seasonality.classical(y, horizon, period), quantiles, [_DAMPED], shrink)


@built_in()
def comb(
    y: Floats, horizon: int, period: int, quantiles: Floats = NO_LEVELS, shrink: bool = True
) -> Forecast:
    """The mean of ses, holt and damped."""
    return _smooth(
        seasonality.classical(y, horizon, period), quantiles, [SES, _HOLT, _DAMPED], shrink
    )


@built_in()
def stl_ets(
    y: Floats,
    horizon: int,
    period: int,
    quantiles: Floats = NO_LEVELS,
    periods: Sequence[TwoOrMore] | None = None,
    shrink: bool = True,
) -> Forecast:
    """Non-seasonal ets on the series minus its STL seasons. Hourly data have two seasons."""

    def trend(adjusted: Floats) -> Forecast:
        return ets(adjusted, horizon, 1, quantiles, shrink=shrink)

    return _around_stl(
        trend, y, horizon, periods_beside(period) if periods is None else periods, quantiles
    )


@built_in(wraps="ets")
def mstl(
    y: Floats,
    horizon: int,
    period: int,
    quantiles: Floats,
    calendar_periods: Sequence[int],
    request: Request,
    method: Method,
    periods: Sequence[TwoOrMore] | None = None,
) -> Forecast:
    """Any method on the series minus its STL seasons, which are the calendar's by default."""

    def trend(adjusted: Floats) -> Forecast:
        # The bounds are for the sum: the adjusted series may rightly go below zero.
        plain = request._replace(histories=[adjusted], period=1, periods=(), unbounded=True)
        return forecast_one(method, plain)

    return _around_stl(
        trend, y, horizon, calendar_periods if periods is None else periods, quantiles
    )


def _around_stl(
    method: Callable[[Floats], Forecast],
    y: Floats,
    horizon: int,
    periods: Sequence[int],
    levels: Floats,
) -> Forecast:
    usable, reason = seasonality.usable_periods(len(y), periods)
    adjusted, trend = seasonality.stl(y, horizon, usable)
    found = method(adjusted.values)
    point, spread = found.point, found.quantiles
    if spread is not None:
        squares = np.square(spread - point[:, None])
        variance = seasonality.stl_variance(adjusted.values - trend, usable)
        squares += variance * intervals.deviates(levels) ** 2
        spread = np.sort(point[:, None] + np.sign(levels - 0.5) * np.sqrt(squares))
    form, _, why = (found.model or "").partition(SIMPLIFIED)
    model = " + ".join(filter(None, [f"STL{usable}" if usable else "", form]))
    return adjusted.restore(point, spread, simplified(model, reason or why) or None)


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
    wanted = periods_beside(period) if periods is None else periods
    usable, reason = seasonality.usable_periods(len(y), wanted)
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


def _smooth(
    adjusted: Adjusted, levels: Floats, choices: Sequence[Choice], shrink: bool
) -> Forecast:
    horizon = len(adjusted.factor)
    fits = [search(adjusted.values, 1, choice._replace(shrink=shrink)) for choice in choices]
    point = np.add.reduce([fit.forecast(horizon) for fit in fits]) / len(fits)
    spread = (
        np.mean([fit.quantiles(horizon, levels) for fit in fits], axis=0) if len(levels) else None
    )
    model = simplified(" + ".join(fit.name for fit in fits), fits[-1].reason)
    return adjusted.restore(point, spread, model)
