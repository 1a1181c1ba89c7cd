"""Differences of rounding size are ties. Ranks, wins and tests all see scores through `tied`."""

import numpy as np

from harness.arrays import Floats

FORECAST_ROUNDING = 1e-13  # the relative error that some hundreds of operations leave in a forecast
SCORE_ROUNDING = 1e-9  # more, because an error is the difference of two larger numbers
# These metrics grow with the errors, and are zero without them.
_OF_ERRORS = ("smape", "smape_m3", "mase", "mape", "mae", "mse", "rmse", "rmsse", "mean_error")


def tied(scores: Floats, slack: Floats | float = 0.0) -> Floats:
    """Return a copy in which a column's scores are equal if only rounding separates them.

    There is a row for each method. `slack` is any further doubt about each score.
    """
    sizes = np.nan_to_num(np.abs(scores), posinf=0)
    # A perfect score has no size of its own to be compared with, so the typical one serves.
    typical = np.median(sizes[:, :: sizes.shape[1] // 1000 + 1]) if sizes.size else 0
    return merged(scores, SCORE_ROUNDING * sizes + FORECAST_ROUNDING * typical + slack)


def merged(values: Floats, margins: Floats) -> Floats:
    """Give each value that of an earlier row, where their margins overlap."""
    values = np.array(values, dtype=np.float64)
    with np.errstate(invalid="ignore"):
        for i, row in enumerate(values):
            for j in range(i):
                np.copyto(row, values[j], where=np.abs(row - values[j]) <= margins[i] + margins[j])
    return values


def slack_of(metric: str, scores: Floats, smape: Floats) -> Floats:
    """How far rounding in the forecasts can move each score.

    That is far where errors are tiny beside the values themselves, which sMAPE measures.
    """
    if metric not in _OF_ERRORS:
        return np.zeros_like(scores)
    share = FORECAST_ROUNDING / np.maximum(smape / 100, FORECAST_ROUNDING)
    return np.nan_to_num(np.abs(scores) * share, posinf=0)
