"""Preparing a series for regression on its lags, as Ben Taieb and Hyndman (2014) did."""

from typing import Literal, NamedTuple

import numpy as np
lazy from statsmodels.tsa.seasonal import STL

from harness import kernels
from harness.arrays import Floats
from harness.contract import gaps

type Recipe = Literal["auto", "stl", "log", "none"]

_SEASONAL_WINDOW = 50
_KPSS_CRITICAL = 0.739  # at 1%


class Prepared(NamedTuple):
    """`values` have a mean of 0 and a deviation of 1, or are all 0."""

    values: Floats
    centre: float
    unit: float
    last: float | None  # the adjusted series' last value, if `values` are its differences
    season: Floats  # by step ahead
    logged: bool

    def restore(self, path: Floats) -> Floats:
        path = self.centre + self.unit * path
        path = self.season + (path if self.last is None else self.last + np.cumsum(path))
        return np.exp(path) if self.logged else path


def takes_logs(y: Floats, period: int, recipe: Recipe) -> bool:
    """Decide whether to take logarithms. By default, do so for daily data with few zeros.

    In such data, as in the NN5 competition, a zero means an outage.
    """
    if recipe == "auto" and not (period == 7 and np.nanmin(y) >= 0 and np.mean(y == 0) < 0.1):
        return False
    return recipe in ("auto", "log") and int(np.count_nonzero(y > 0)) > max(3 * period, 20)


def prepare(y: Floats, horizon: int, period: int, recipe: Recipe) -> Prepared:
    """Adjust and standardise y. It may have gaps, but it must start and end with a value."""
    season = np.zeros(horizon)
    last = None
    logged = takes_logs(y, period, recipe)
    if logged:
        adjusted, season = _cleaned_logs(y, horizon, period)
    else:
        adjusted = gaps.fill(y, period) if np.isnan(y).any() else y
    size = np.abs(adjusted).max()
    if not logged and recipe != "none":
        if period > 1 and len(y) > 2 * period:
            seasonal = kernels.stl.decompose(adjusted, period, _SEASONAL_WINDOW)[1]
            adjusted = adjusted - seasonal
            season = np.resize(seasonal[-2 * period :], horizon)
        if np.ptp(adjusted) > 1e-13 * size and kernels.arima.kpss(adjusted) >= _KPSS_CRITICAL:
            adjusted, last = np.diff(adjusted), adjusted[-1]
    centre = adjusted[0] + (adjusted - adjusted[0]).mean()
    unit = adjusted.std() if np.ptp(adjusted) > 1e-13 * size else 0.0
    return Prepared((adjusted - centre) / (unit or np.inf), centre, unit, last, season, logged)


def _cleaned_logs(y: Floats, horizon: int, period: int) -> tuple[Floats, Floats]:
    logs = _clean(np.log(np.where(y > 0, y, np.nan)), period)
    seasonal = _stl(logs, period, trend=3 * period | 1)[0]
    return _clean(logs - seasonal, period), np.resize(seasonal[-period:], horizon)


def _clean(x: Floats, period: int) -> Floats:
    """Replace gaps and outliers by the season plus a line through the adjusted neighbours."""
    remainder = _stl(gaps.fill(x, period), period, robust=True)[1]
    low, high = np.quantile(remainder, [0.1, 0.9])
    margin = 2 * (high - low) + 1e-9
    x = np.where((remainder < low - margin) | (remainder > high + margin), np.nan, x)
    if not (missing := np.isnan(x)).any():
        return x
    seasonal = _stl(gaps.fill(x, period), period, 11, robust=True)[0]
    time = np.arange(len(x))
    return seasonal + np.interp(time, time[~missing], (x - seasonal)[~missing])


def _stl(
    x: Floats, period: int, window: int = 0, trend: int = 0, robust: bool = False
) -> tuple[Floats, Floats]:
    """Return the season and the remainder. We use statsmodels, as our kernel has no robust form.

    The defaults are R's, except that statsmodels needs a low-pass window above an odd period.
    """
    if period == 1:
        return np.zeros(len(x)), x - kernels.stl.loess(x, 21)
    window = window or 10 * len(x) + 1
    trend = trend or int(np.ceil(1.5 * period / (1 - 1.5 / window))) | 1
    jumps = {"seasonal_jump": -(-window // 10), "trend_jump": -(-trend // 10)}
    fit = STL(x, period, window, trend, seasonal_deg=0, robust=robust, **jumps).fit(
        *((1, 15) if robust else (2, 0))
    )
    return fit.seasonal, fit.resid
