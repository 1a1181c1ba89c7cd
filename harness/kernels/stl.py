"""Loess on equally spaced values, and STL (Cleveland, Cleveland, McRae and Terpenning, 1990)."""

import numpy as np

from harness.arrays import Floats
from harness.kernels.jit import helper, hot, kernel


@hot
def _local_fit(y: Floats, x: int, window: int, linear: bool, least_spread: float) -> float:
    """The tricube-weighted mean or line of the `window` values nearest to position x, at x."""
    n = len(y)
    count = min(window, n)
    left = min(max(x - (count - 1) // 2, 0), n - count)
    bandwidth = max(x - left, left + count - 1 - x) + max(window - n, 0) // 2
    total = first = second = weighted = cross = 0.0
    for t in range(left, left + count):
        offset = t - x
        ratio = abs(offset) / bandwidth
        if ratio <= 0.999:
            root = 1.0 if ratio <= 0.001 else 1 - ratio * ratio * ratio
            weight = root * root * root
            total += weight
            first += weight * offset
            second += weight * offset * offset
            weighted += weight * y[t]
            cross += weight * offset * y[t]
    centre, mean = first / total, weighted / total
    variance = second / total - centre * centre
    if linear and variance > least_spread * least_spread:
        return mean - centre * (cross / total - centre * mean) / variance
    return mean


@hot
def _smooth(y: Floats, window: int, linear: bool, jump: int, out: Floats) -> None:
    """STL's smoother: a local fit at every `jump`-th position and the last, joined by lines."""
    n, last = len(y), 0
    for stop in range(0, n - 1 + jump, jump):
        x = min(stop, n - 1)
        out[x] = _local_fit(y, x, window, linear, 0.001 * (n - 1))
        for t in range(last + 1, x):
            out[t] = out[last] + (out[x] - out[last]) * (t - last) / (x - last)
        last = x


@helper
def _moving_average(y: Floats, length: int) -> Floats:
    out = np.zeros(len(y) - length + 1)
    total = 0.0
    for t in range(len(y)):
        total += y[t] - (y[t - length] if t >= length else 0.0)
        if t >= length - 1:
            out[t - length + 1] = total / length
    return out


@kernel("(f8[::1], i8)")
def loess(y: Floats, window: int) -> Floats:
    """The exact local linear fit at every position. y must have three values or more."""
    out = np.zeros(len(y))
    for x in range(len(y)):
        out[x] = _local_fit(y, x, min(window, len(y)), True, 1e-6)
    return out


@kernel("(f8[::1], i8, i8)")
def decompose(y: Floats, period: int, window: int) -> tuple[Floats, Floats]:
    """Trend and seasonal parts by non-robust STL with R's defaults.

    y must have over two cycles. `window` is the seasonal window, or 0 for a fixed pattern.
    """
    n, periodic = len(y), window == 0
    if periodic:
        window = 10 * n + 1
    trend_window = int(np.ceil(1.5 * period / (1 - 1.5 / window))) | 1
    low_window = period | 1
    jump, window = (window + 9) // 10, window | 1

    trend, seasonal, spare = np.zeros(n), np.zeros(n), np.zeros(n)
    cycles = np.zeros(n + 2 * period)
    for _ in range(2):
        for season in range(period):
            count = (n - season + period - 1) // period
            subseries, smoothed = spare[:count], seasonal[:count]
            for k in range(count):
                subseries[k] = y[season + k * period] - trend[season + k * period]
            _smooth(subseries, window, False, jump, smoothed)
            for k in range(-1, count + 1):
                cycles[season + (k + 1) * period] = (
                    smoothed[k] if 0 <= k < count else _local_fit(subseries, k, window, False, 0.0)
                )
        averaged = _moving_average(_moving_average(_moving_average(cycles, period), period), 3)
        _smooth(averaged, low_window, True, (low_window + 9) // 10, spare)
        for t in range(n):
            seasonal[t] = cycles[t + period] - spare[t]
            spare[t] = y[t] - seasonal[t]
        _smooth(spare, trend_window, True, (trend_window + 9) // 10, trend)

    if periodic:
        for season in range(period):
            total, count = 0.0, 0
            for t in range(season, n, period):
                total, count = total + seasonal[t], count + 1
            for t in range(season, n, period):
                seasonal[t] = total / count
    return trend, seasonal
