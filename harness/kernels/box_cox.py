"""Guerrero's (1993) choice of the Box-Cox power."""

import numpy as np

from harness.arrays import Floats
from harness.kernels.jit import hot, kernel

_GOLDEN = (5**0.5 - 1) / 2


@hot
def _variation(means: Floats, deviations: Floats, power: float) -> float:
    """The squared coefficient of variation of deviation / mean ** (1 - power), up to a factor."""
    mean = squares = 0.0
    for i in range(len(means)):
        ratio = deviations[i] * means[i] ** (power - 1)
        change = ratio - mean
        mean += change / (i + 1)
        squares += change * (ratio - mean)
    return squares / (mean * mean)


@kernel("(f8[::1], i8)")
def guerrero(y: Floats, length: int) -> float:
    """The power in [0, 1] that makes the spread most equal across groups of `length` values.

    The groups end at the last value, and y must be positive. Returns 1 if the power has no effect.
    """
    groups = len(y) // length
    means, deviations = np.zeros(groups), np.zeros(groups)
    for i in range(groups):
        group = y[len(y) - (groups - i) * length :][:length]
        for value in group:
            means[i] += (value - group[0]) / length
        for value in group:
            gap = value - group[0] - means[i]
            deviations[i] += gap * gap
        means[i], deviations[i] = means[i] + group[0], np.sqrt(deviations[i])

    low, high = 0.0, 1.0
    at_low, at_high = _variation(means, deviations, low), _variation(means, deviations, high)
    if not abs(at_low - at_high) > 1e-12:
        return 1.0
    while high - low > 1e-6:
        left, right = high - _GOLDEN * (high - low), low + _GOLDEN * (high - low)
        if _variation(means, deviations, left) < _variation(means, deviations, right):
            high = right
        else:
            low = left
    return 0.0 if low == 0 else 1.0 if high == 1 else (low + high) / 2
