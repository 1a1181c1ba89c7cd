"""Filling the gaps of one history, from that history alone."""

import numpy as np

from harness.arrays import Floats


def trim(y: Floats) -> Floats:
    """Drop the missing values before the first observation: the series had not begun."""
    return y[leading(y) :].copy()


def leading(y: Floats) -> int:
    """The number of missing values before the first observation."""
    return int(np.argmin(np.isnan(y)))


def trailing(y: Floats) -> int:
    """The number of missing values after the last observation."""
    return leading(y[::-1])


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
    absent = np.isnan(y)
    missing, known = absent.nonzero()[0], (~absent).nonzero()[0]
    filled, values = y.copy(), y[known]
    filled[missing] = np.interp(missing, known, values)
    if not 1 < period <= len(y) // 2:
        return filled
    seasons = known % period
    counts = np.bincount(seasons, minlength=period)
    if counts.min() < 2:
        return filled
    lowest, highest, sums = values.min(), values.max(), np.zeros(len(y) + 1)
    centres = np.arange(len(y) - period + 1) + (period - 1) / 2
    wanted = missing % period
    for _ in range(3):  # the pattern and the filled values improve each other
        sums[1:] = (filled - filled[0]).cumsum()
        trend = np.interp(known, centres, (sums[period:] - sums[:-period]) / period + filled[0])
        pattern = np.bincount(seasons, values - trend) / counts
        guess = np.interp(missing, known, values - pattern[seasons]) + pattern[wanted]
        filled[missing] = np.minimum(np.maximum(guess, lowest), highest)
    return filled
