"""The variance of a mean over time, when the terms are correlated with their neighbours.

It is estimated from the slowest cosines in the terms (Lazarus, Lewis, Stock and Watson, 2018).
With few cosines the estimate is noisy, and the t distribution allows for that. Newey-West tests
ignore the noise, so they reject too often when forecasts overlap.
"""

import numpy as np
from scipy import fft, special

from harness.arrays import Floats

_FEWEST_SLOW = 8


def cosines(terms: Floats, step: int) -> Floats:
    """Return the weights of the cosines that are slower than the terms' memory, a row for each.

    `terms` has a row for each time. The mean square of a column of the result estimates n times
    the variance of that column's mean, with a degree of freedom for each row. If the terms are
    uncorrelated and `step` is 1, all cosines count, and the estimate is the usual variance.
    """
    n = len(terms)
    weights: Floats = fft.dct(terms - terms[0], axis=0, norm="ortho")[1 : n // (2 * step - 1) + 1]
    # The terms may remember more than the overlap explains, as when volatility comes in spells.
    slow = max(int(0.4 * n ** (2 / 3)), _FEWEST_SLOW)
    if len(weights) > slow:
        with np.errstate(all="ignore"):
            ratios = np.square(weights[:slow]).mean(axis=0) / np.square(weights[slow:]).mean(axis=0)
        chances = special.fdtrc(slow, len(weights) - slow, ratios)
        if (chances < 0.1 / chances.size).any():
            return weights[:slow]
    return weights


def newey_west(scores: Floats, step: int, bartlett: bool = True) -> Floats:
    """Sum the products of the scores up to lag step - 1. `scores` has one row per time."""
    total = scores.T @ scores
    for lag in range(1, step):
        cross = scores[lag:].T @ scores[:-lag]
        total += (1 - lag / step if bartlett else 1) * (cross + cross.T)
    return total
