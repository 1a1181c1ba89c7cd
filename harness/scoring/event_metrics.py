"""Metrics for the probabilities of events. Each is NaN unless every actual is 0 or 1."""

import numpy as np

from harness.arrays import Floats
from harness.scoring.metrics import built_in, mean_over_steps


def _of_events(terms: Floats, actual: Floats) -> Floats:
    return mean_over_steps(np.where((actual == 0) | (actual == 1), terms, np.nan), actual)


@built_in(optional=True)
def brier(actual: Floats, forecast: Floats) -> Floats:
    """The Brier score: mean of (y - p)^2."""
    return _of_events(np.square(actual - forecast), actual)


@built_in(optional=True)
def log_loss(actual: Floats, forecast: Floats) -> Floats:
    """Mean of -ln(the probability given to what happened), which is kept from 1e-15 to 1."""
    return _of_events(-np.log(np.where(actual == 1, forecast, 1 - forecast).clip(1e-15, 1)), actual)


@built_in(best="highest", optional=True, whole_series=True)
def auc(actual: Floats, forecast: Floats) -> float:
    """The area under the ROC curve, over all of a series' origins and steps.

    That is how often an event got a higher forecast than a non-event, ties counting half.
    """
    events, others = forecast[actual == 1], np.sort(forecast[actual == 0])
    if not (len(events) and len(others)) or len(events) + len(others) < (~np.isnan(actual)).sum():
        return np.nan
    below = np.searchsorted(others, events) + np.searchsorted(others, events, side="right")
    return float(below.mean() / (2 * len(others)))
