"""Methods for demand that is mostly zero."""

from typing import Literal

import numpy as np

from harness.arrays import Floats
from harness.contract.forecast import Forecast
from harness.contract.inputs import NO_LEVELS
from harness.contract.parameters import Share
from harness.contract.registry import built_in


@built_in()
def croston(
    y: Floats,
    horizon: int,
    period: int,
    quantiles: Floats = NO_LEVELS,
    variant: Literal["classic", "sba", "tsb"] = "classic",
    alpha: Share = 0.1,
    beta: Share = 0.1,
) -> Forecast:
    """Croston's method: the smoothed size of a demand, over the smoothed time between demands.

    "sba" corrects its bias (Syntetos and Boylan, 2005). "tsb" smooths the probability of a demand
    instead of the time (Teunter, Syntetos and Babai, 2011). alpha is for sizes, beta for timing.
    """
    times = np.flatnonzero(y)
    if not len(times):
        return Forecast(np.zeros(horizon), np.zeros((horizon, len(quantiles))))
    if variant == "tsb":
        probability = _smoothed((y != 0).astype(np.float64), beta)
    else:
        waits = times - np.concatenate([[-1.0], times[:-1]])
        probability = (1 - beta / 2 if variant == "sba" else 1) / _smoothed(waits, beta)
    point = np.full(horizon, probability * _smoothed(y[times], alpha))
    if not len(quantiles):
        return Forecast(point)
    # With that probability, the demand is one of the past demands. Otherwise it is zero.
    weights = np.append(np.full(len(times), probability / len(times)), max(1 - probability, 0))
    spread = np.quantile(np.append(y[times], 0), quantiles, weights=weights, method="inverted_cdf")
    return Forecast(point, np.tile(spread, (horizon, 1)))


def _smoothed(values: Floats, weight: float) -> float:
    """Return the last level of simple smoothing, started at the first value."""
    recent = values[: -int(40 / weight) : -1]  # older weights are below rounding error
    return values[0] + weight * (1 - weight) ** np.arange(len(recent)) @ (recent - values[0])
