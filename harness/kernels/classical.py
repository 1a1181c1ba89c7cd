"""Classical seasonal decomposition, and the M4 competition's test for seasonality."""

import numpy as np

from harness.arrays import Floats
from harness.kernels.jit import helper, hot, kernel


@hot
def fit_line(y: Floats) -> tuple[float, float]:
    """Intercept and slope of the least-squares line through y at times 1, 2, ..."""
    n = len(y)
    middle = (n + 1) / 2
    total = moment = 0.0
    for t in range(n):
        total += y[t] - y[0]
        moment += (t + 1 - middle) * (y[t] - y[0])
    slope = 12 * moment / (n * (float(n) * n - 1)) if n > 1 else 0.0
    return y[0] + total / n - slope * middle, slope


@hot
def normalise(indices: Floats, multiplicative: bool) -> None:
    """Make seasonal indices average 1, or 0 if additive."""
    mean = 0.0
    for index in indices:
        mean += index / len(indices)
    for k in range(len(indices)):
        indices[k] = indices[k] / mean if multiplicative else indices[k] - mean


@helper
def seasonal_indices(y: Floats, period: int, multiplicative: bool) -> Floats:
    """The mean deviation of each season from a centred moving average.

    y must have two full cycles. Index 0 belongs to the first observation.
    """
    half = period // 2
    indices, counts = np.zeros(period), np.zeros(period)
    season = half
    for t in range(half, len(y) - half):
        total = (y[t - half] + y[t + half]) * (1.0 if period % 2 else 0.5)
        for value in y[t - half + 1 : t + half]:
            total += value
        indices[season] += y[t] * period / total if multiplicative else y[t] - total / period
        counts[season] += 1
        season = season + 1 if season + 1 < period else 0
    for k in range(period):
        indices[k] /= counts[k]
    normalise(indices, multiplicative)
    return indices


@helper
def _is_seasonal(y: Floats, period: int, critical: float, shortest: int) -> bool:
    """Whether n >= shortest and |r[m]| > critical * sqrt((1 + 2 sum(r[k]^2, k < m)) / n)."""
    n = len(y)
    if period < 2 or n < shortest:
        return False
    mean = 0.0
    for value in y:
        mean += value - y[0]
    centred = np.zeros(n + period)
    for t in range(n):
        centred[t] = y[t] - y[0] - mean / n
    covariances = np.zeros(period + 1)
    for t in range(n):
        ahead = centred[t:]
        for lag in range(period + 1):
            covariances[lag] += centred[t] * ahead[lag]
    spread = 1.0
    for lag in range(1, period):
        correlation = covariances[lag] / covariances[0]
        spread += 2 * correlation * correlation
    return abs(covariances[period] / covariances[0]) > critical * np.sqrt(spread / n)


@kernel("(f8[::1], i8, i8, f8, i8)")
def adjust(
    y: Floats, horizon: int, period: int, critical: float, shortest: int
) -> tuple[Floats, Floats, Floats]:
    """Remove the seasonality of a series that tests as seasonal.

    Returns the adjusted series, and `factor` and `shift` such that `forecast * factor + shift`
    puts the seasonality back. It is multiplicative unless a value is zero or negative.
    """
    n = len(y)
    factor, shift = np.zeros(horizon), np.zeros(horizon)
    for h in range(horizon):
        factor[h] = 1.0
    if not _is_seasonal(y, period, critical, shortest):
        return y, factor, shift
    positive = True
    for value in y:
        positive &= value > 0
    indices = seasonal_indices(y, period, positive)
    adjusted = np.zeros(n)
    for season in range(period):
        for t in range(season, n, period):
            adjusted[t] = y[t] / indices[season] if positive else y[t] - indices[season]
    seasonal = factor if positive else shift
    for h in range(horizon):
        seasonal[h] = indices[(n + h) % period]
    return adjusted, factor, shift
