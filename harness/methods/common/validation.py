"""Lagged inputs, validation in time order (Ben Taieb and Hyndman, 2014), and sanity checks."""

import numpy as np
from numpy.typing import ArrayLike

from harness.arrays import Floats
from harness.errors import HarnessError

MIN_ROWS = 10  # to train and validate on


def lagged(x: Floats, lags: int) -> Floats:
    """Return a row for each origin, including the last. A row holds its newest value first."""
    return np.lib.stride_tricks.sliding_window_view(x, lags)[:, ::-1]


def training_sizes(rows: int, folds: int) -> list[int]:
    """The first fold trains on 70% of the rows, and each validates on all rows after its own."""
    first = max(7 * rows // 10, 1)
    stride = max((rows - first) // max(folds, 1), 1)
    return list(range(first, rows, stride))[:folds]


def explodes(path: Floats, x: Floats) -> bool:
    """Return whether a forecast leaves the history's range by more than three times that range."""
    return not (np.abs(path - (x.max() + x.min()) / 2) <= 3.5 * np.ptp(x)).all()


def moves_too_fast(path: Floats, x: Floats) -> bool:
    """Return whether step h is further from the last value than h + 1 times the range of x."""
    limit = np.multiply.outer(np.arange(2, len(path) + 2), np.ptp(x, axis=0))
    return not (np.abs(path - x[-1]) <= limit).all()


def as_matrix(
    name: str, given: ArrayLike, rows: int | None = None, columns: int | None = None
) -> Floats:
    """Check a user's table of numbers. A vector becomes one column."""
    matrix = np.array(given, dtype=np.float64)
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    right_shape = (
        matrix.ndim == 2 and rows in (None, len(matrix)) and columns in (None, matrix.shape[1])
    )
    if not (right_shape and np.isfinite(matrix).all()):
        wanted = f"{rows or 'some'} rows and {'some' if columns is None else columns} columns"
        raise HarnessError(f"{name} must be finite numbers, in {wanted}; got shape {matrix.shape}.")
    return matrix
