"""fev-bench's strongest statistical baseline, after Petropoulos and Svetunkov (2020)."""

from collections.abc import Sequence

import numpy as np

from harness.arrays import Floats
from harness.contract.call import forecast_one
from harness.contract.forecast import Forecast
from harness.contract.registry import METHODS, built_in
from harness.contract.request import Request

_MEMBERS = ("ets", "arima", "dotm", "ces")
_HISTORY, _CYCLES = 1000, 3  # We use the latest of so many values, or of so many cycles.


@built_in()
def statistical_ensemble(
    y: Floats,
    horizon: int,
    period: int,
    quantiles: Floats,
    calendar_periods: Sequence[int],
    request: Request,
) -> Forecast:
    """The median of ets, arima, dotm and ces, for the point forecast and for each quantile."""
    period = period if period > 1 else min(calendar_periods, default=1)
    recent = request._replace(histories=[y[-max(_HISTORY, _CYCLES * period) :]], period=period)
    each = [forecast_one(METHODS.built_in[name], recent) for name in _MEMBERS]
    spread = np.median([one.quantiles for one in each], axis=0) if len(quantiles) else None
    return Forecast(np.median([one.point for one in each], axis=0), spread, "median")
