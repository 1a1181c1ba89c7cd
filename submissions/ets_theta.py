"""A method built from built-ins, which also records the model that it chose."""

import harness
from harness.methods import ets


@harness.method
def ets_theta(y, horizon, period, weight=0.5):
    """A weighted mean of ETS and Theta."""
    fit = ets.fit(y, period)
    theta = harness.forecast("theta", y, horizon, period)
    return harness.Forecast(weight * fit.forecast(horizon) + (1 - weight) * theta, model=fit.name)
