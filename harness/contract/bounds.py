"""The one rule that keeps a built-in's forecasts plausible."""

import numpy as np

from harness.arrays import Floats
from harness.contract.forecast import Forecast, simplified

MOST_TIMES = 30.0  # the history's largest absolute value
_LEAST_STEPS, _LEAST_CYCLES = 100, 4


def bounded(forecast: Forecast, history: Floats, period: int) -> Forecast:
    """No value is negative unless the history has one, and none is far beyond the history's size.

    After as many steps as the history is long, the limit grows with the step, as a trend may.
    """
    point, quantiles = forecast.point, forecast.quantiles
    values = point if quantiles is None else np.column_stack([point, quantiles])
    lowest, highest = np.minimum.reduce(values, None), np.maximum.reduce(values, None)
    if lowest >= 0 and highest <= MOST_TIMES * history[-1]:  # Then we need not read the history.
        return forecast
    low, high = np.fmin.reduce(history), np.fmax.reduce(history)
    span = max(len(history), _LEAST_STEPS, _LEAST_CYCLES * period)
    limits = MOST_TIMES * max(high, -low) * np.maximum(np.arange(1, len(point) + 1) / span, 1)
    floors = -limits if low < 0 else np.zeros(len(point))
    is_explosive = (np.abs(point) > limits).any() and (low or high)
    return Forecast(
        point.clip(floors, limits),
        None if quantiles is None else quantiles.clip(floors[:, None], limits[:, None]),
        simplified(forecast.model or "bounded", "explosive") if is_explosive else forecast.model,
    )
