"""Lagged inputs, validation in time order (Ben Taieb and Hyndman, 2014), and a sanity check."""

import numpy as np

from harness.arrays import Floats

FEWEST_ROWS = 10  # to train and validate on


def lagged(x: Floats, lags: int) -> Floats:
    """A row per origin, the last included, holding its latest value and then those before."""
    return np.lib.stride_tricks.sliding_window_view(x, lags)[:, ::-1]


def training_sizes(rows: int, folds: int) -> list[int]:
    """The first fold trains on 70% of the rows, and each validates on all rows after its own."""
    first = max(7 * rows // 10, 1)
    stride = max((rows - first) // max(folds, 1), 1)
    return list(range(first, rows, stride))[:folds]


def explodes(path: Floats, x: Floats) -> bool:
    """Whether a forecast leaves the history's range by more than three times that range."""
    return not (np.abs(path - (x.max() + x.min()) / 2) <= 3.5 * np.ptp(x)).all()
