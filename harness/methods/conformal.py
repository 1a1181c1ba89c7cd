"""Prediction intervals for any method, from its own errors inside the history."""

import numpy as np

from harness.arrays import Floats
from harness.contract import gaps
from harness.contract.call import backtest, forecast_one
from harness.contract.forecast import Forecast, simplified
from harness.contract.inputs import NO_LEVELS
from harness.contract.method import Method
from harness.contract.parameters import PositiveInt
from harness.contract.registry import built_in
from harness.contract.request import Request
from harness.methods.common import intervals

WINDOWS = 40  # the fewest errors that support a 95% interval with one to spare


@built_in(missing=True, wraps="theta")
def conformal(
    y: Floats,
    horizon: int,
    period: int,
    quantiles: Floats,
    request: Request,
    method: Method,
    windows: PositiveInt = WINDOWS,
) -> Forecast:
    """Any method's forecast, with intervals as wide as its errors at the last 40 origins."""
    return calibrated(method, request, windows)


def calibrated(method: Method, request: Request, windows: int = WINDOWS) -> Forecast:
    """A method's point forecast, with symmetric intervals from its errors at earlier origins."""
    y, levels = request.histories[0], request.levels
    forecast = forecast_one(method, request._replace(levels=NO_LEVELS))
    if not len(levels):
        return forecast
    point, model = forecast.point, forecast.model
    horizon = len(point)
    trailing = gaps.trailing(y)
    observed = np.flatnonzero(~np.isnan(y))
    # A fit to under a third of the history says little about a fit to all of it.
    origins = observed[max(len(observed) - horizon - windows + 1, (len(observed) + 2) // 3) :]
    padded = np.append(y, np.full(horizon, np.nan))
    actuals = padded[origins[:, None] + np.arange(horizon)]
    errors = np.abs(actuals - backtest(method, request, len(y) - origins))

    coverage = np.abs(2 * levels - 1)
    radii = np.zeros((trailing + horizon, len(levels)))
    reached = 0
    supported = True
    for step in range(trailing + horizon):
        at_step = errors[:, step] if step < horizon else np.empty(0)
        known = np.sort(at_step[~np.isnan(at_step)][-windows:])
        ranks = np.ceil(coverage * (len(known) + 1) - 1e-9).astype(int)
        supported &= ranks.max() <= len(known)
        if len(known) > (2 if reached else 0):
            # Beyond the largest error, the tail is taken as normal.
            largest = intervals.deviates(np.array([1 - 0.5 / (len(known) + 1)]))
            stretch = np.where(ranks > len(known), np.abs(intervals.deviates(levels)) / largest, 1)
            radii[step] = np.append(0, known)[np.minimum(ranks, len(known))] * stretch
            reached = step + 1
        elif reached:  # no errors are known this far ahead, so widen as a random walk does
            radii[step] = radii[reached - 1] * np.sqrt((step + 1) / reached)
    if not supported:
        model = simplified(model or "conformal", "too few errors for that level, so extrapolated")
    if len(origins) and not reached:
        return Forecast(point, None, model)  # it failed at every earlier origin
    return Forecast(point, point[:, None] + np.sign(levels - 0.5) * radii[trailing:], model)
