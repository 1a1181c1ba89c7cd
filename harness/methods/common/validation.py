"""Lagged inputs, validation in time order (Ben Taieb and Hyndman, 2014), and a sanity check."""

import numpy as np
from numpy.typing import ArrayLike

from harness.arrays import Floats
from harness.errors import HarnessError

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


def outruns(path: Floats, x: Floats) -> bool:
    """Whether a forecast moves by more than the history's range per step, with one to spare."""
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
        shape = ", ".join("any" if size is None else str(size) for size in (rows, columns))
        raise HarnessError(
            f"{name} must be finite numbers, of shape ({shape}); got shape {matrix.shape}."
        )
    return matrix
