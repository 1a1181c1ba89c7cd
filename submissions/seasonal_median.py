"""A method from scratch, with a parameter: try -m "seasonal_median(cycles=5)"."""

import numpy as np

import harness


@harness.method
def seasonal_median(y, horizon, period, cycles=3):
    """The median of each season over the last few cycles."""
    if len(y) < period:
        return np.full(horizon, np.median(y))
    count = min(cycles, len(y) // period)
    recent = y[-count * period :].reshape(count, period)
    return np.resize(np.median(recent, axis=0), horizon)
