"""The Theta family."""

import numpy as np

from harness import kernels
from harness.arrays import Floats
from harness.contract.forecast import Forecast, simplified
from harness.contract.inputs import NO_LEVELS
from harness.contract.registry import built_in
from harness.methods.common import intervals, seasonality
from harness.methods.common.seasonality import M4_CRITICAL, M4_CYCLES
from harness.methods.ets.models import SHORT, TOO_SHORT
from harness.methods.ets.search import search
from harness.methods.smoothing.exponential import SES, slope_of

_NO_DEVIATES = np.empty(0)


@built_in()
def theta(y: Floats, horizon: int, period: int, quantiles: Floats = NO_LEVELS) -> Floats | Forecast:
    """The Theta method, in the M4 competition's form."""
    short = len(y) <= SHORT
    deviates = intervals.deviates(quantiles) if len(quantiles) else _NO_DEVIATES
    rows = kernels.theta.forecast(
        y, horizon, period, M4_CRITICAL, M4_CYCLES * period, short, deviates
    )
    if not (short or len(quantiles)):
        return rows[0]
    return Forecast(rows[0], rows[1:].T, simplified("Theta", TOO_SHORT) if short else None)


@built_in()
def thetaf(y: Floats, horizon: int, period: int, quantiles: Floats = NO_LEVELS) -> Forecast:
    """Theta as R's thetaf has it: simple smoothing, with half the least-squares slope as drift."""
    adjusted = seasonality.classical(y, horizon, period, critical=1.644854, shortest=2 * period + 1)
    fit = search(adjusted.values, 1, SES._replace(shrink=False))
    alpha, steps = fit.params[0, 0], np.arange(horizon)
    drift = slope_of(adjusted.values) / 2 * (steps + (1 - (1 - alpha) ** len(y)) / alpha)
    spread = fit.quantiles(horizon, quantiles) + drift[:, None] if len(quantiles) else None
    return adjusted.restore(
        fit.forecast(horizon) + drift, spread, fit.reason and simplified("Theta", fit.reason)
    )


@built_in()
def dotm(y: Floats, horizon: int, period: int, quantiles: Floats = NO_LEVELS) -> Forecast:
    """The dynamic optimised Theta model (Fiorucci et al., 2016)."""
    adjusted = seasonality.classical(y, horizon, period if period > 2 else 1, critical=1.64)
    _, lowest, highest = kernels.ets.describe(adjusted.values)
    if len(y) <= SHORT or highest - lowest <= 1e-14 * abs(highest):
        return thetaf(y, horizon, period, quantiles)
    shocks = np.zeros((horizon, 4))  # the point forecast is the path without shocks
    if len(quantiles):
        shocks = np.hstack([shocks, intervals.shocks(horizon)])
    paths = kernels.dotm.simulate(adjusted.values, shocks)
    return adjusted.restore(
        paths[:, 0], intervals.empirical(paths[:, 4:], quantiles) if len(quantiles) else None
    )
