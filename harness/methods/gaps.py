"""Filling the gaps of one history, from that history alone."""

import numpy as np

from harness.arrays import Floats


def trim(y: Floats) -> Floats:
    """Drop the missing values before the first observation: the series had not begun."""
    return y[int(np.argmin(np.isnan(y))) :].copy()


def trailing(y: Floats) -> int:
    """The number of missing values after the last observation."""
    return int(np.argmin(np.isnan(y[::-1])))


def fill_columns(matrix: Floats) -> Floats:
    """Each on its own, with no season. One with no value at all becomes zeros."""
    filled = matrix.copy()
    for column in (filled[:, j] for j in np.flatnonzero(np.isnan(matrix).any(axis=0))):
        column[:] = 0 if np.isnan(column).all() else fill(column, 1)
    return filled


def fill(y: Floats, period: int) -> Floats:
    """Interpolate linearly around the seasonal pattern, within the range of the observed values.

    The ends are held level. The pattern is used once every season has been observed twice.
    """
    time, known = np.arange(len(y)), ~np.isnan(y)
    filled = np.interp(time, time[known], y[known])
    if not 1 < period <= len(y) // 2:
        return filled
    season = time % period
    counts = np.bincount(season[known], minlength=period)
    if counts.min() < 2:
        return filled
    for _ in range(3):  # the pattern and the filled values improve each other
        sums = np.concatenate([[0.0], np.cumsum(filled - filled[0])])
        cycle_means = (sums[period:] - sums[:-period]) / period + filled[0]
        trend = np.interp(time, np.arange(len(cycle_means)) + (period - 1) / 2, cycle_means)
        pattern = (np.bincount(season[known], (y - trend)[known]) / counts)[season]
        guess = np.interp(time, time[known], (y - pattern)[known]) + pattern
        filled = np.where(known, y, np.clip(guess, y[known].min(), y[known].max()))
    return filled
