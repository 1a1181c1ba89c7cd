"""Quantiles from a normal distribution, or from simulated futures."""

import functools
from statistics import NormalDist

import numpy as np

from harness.arrays import Floats

PATHS = 4000
_MAX_SHOCKS = 10_000_000


def deviates(levels: Floats) -> Floats:
    """Return the quantiles of the standard normal distribution."""
    return np.array([*map(NormalDist().inv_cdf, levels.tolist())])


def normal(point: Floats, variances: Floats, levels: Floats) -> Floats:
    return point[:, None] + np.sqrt(variances)[:, None] * deviates(levels)


@functools.lru_cache(maxsize=8)
def _shocks(horizon: int, paths: int) -> Floats:
    paths = max(min(paths, _MAX_SHOCKS // horizon), 200) // 4 * 4
    evenly = np.tile(deviates((np.arange(paths) + 0.5) / paths), (horizon, 1))
    return np.random.default_rng(0).permuted(evenly, axis=1)


def shocks(horizon: int, paths: int = PATHS) -> Floats:
    """Return standard normal draws, with a row per step.

    They are the same for every series and seed. Each row is evenly spread (a Latin hypercube),
    which keeps the simulation error small.
    """
    return _shocks(horizon, paths).copy()


def empirical(draws: Floats, levels: Floats) -> Floats:
    """Return the quantiles of each row's finite values."""
    ordered = np.sort(np.where(np.isfinite(draws), draws, np.nan), axis=1)
    counts = np.count_nonzero(~np.isnan(ordered), axis=1)[:, None]
    positions = np.clip(levels * counts - 0.5, 0, np.maximum(counts - 1, 0))
    below, above = (
        np.take_along_axis(ordered, side(positions).astype(int), axis=1)
        for side in (np.floor, np.ceil)
    )
    # Rounding must not make the quantiles cross.
    return np.maximum.accumulate(below + (above - below) * (positions % 1), axis=1)
