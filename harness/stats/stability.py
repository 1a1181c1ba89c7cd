"""Test whether a regression's coefficients are stable over time. Rows are in time order.

`x` has a column per regressor, and a constant is added. Without `x`, the regression is a mean.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, stats
lazy from matplotlib.figure import Figure

from harness.arrays import Floats
from harness.errors import HarnessError
from harness.stats import plots
from harness.stats.result import Regression, Result, TooLittleData


def _recursions(data: Regression) -> tuple[Floats, Floats, Floats]:
    """Refit the regression after each row.

    Returns, for each row, the coefficients so far, their variances for unit noise, and the
    standardised error of the forecast from the earlier rows. Each is NaN where it is undetermined.
    """
    if not data.index.is_monotonic_increasing:
        raise HarnessError("The rows must be in time order. Sort them, as with y.sort_index().")
    (n, k), back = data.x.shape, np.eye(data.x.shape[1])
    back[0, 1:] = -data.x[0, 1:]  # Subtracting the first row keeps early fits accurate.
    rows = np.column_stack([data.x @ back, data.y])
    weights, variances = np.full((2, n, k), np.nan)
    errors = np.full(n, np.nan)
    triangle, rank = rows[:0], 0
    root, latest = np.zeros((k, 0)), np.zeros(k)
    for t, row in enumerate(rows):
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, row]), mode="r"))
        sizes = np.linalg.norm(triangle[:, :k], axis=0).clip(1e-300)
        left, values, right = np.linalg.svd(triangle[:, :k] / sizes, full_matrices=False)
        before, rank = rank, int(np.count_nonzero(values > 1e-11))
        if rank == before:  # else the row brings a new regressor, which fits it exactly
            errors[t] = (row[k] - row[:k] @ latest) / np.sqrt(1 + np.square(row[:k] @ root).sum())
        root = right[:rank].T / values[:rank] / sizes[:, None]
        latest = root @ (triangle[:, k] @ left[:, :rank])
        if rank == k:
            weights[t] = back @ latest
            variances[t] = np.square(back @ root).sum(axis=1)
    return weights, variances, errors


@dataclass(frozen=True)
class RecursiveEstimates:
    """A row for each sample, from the start up to that time, and a column per regressor."""

    coefficients: pd.DataFrame
    standard_errors: pd.DataFrame

    def plot(self) -> Figure:
        return plots.bands(self.coefficients, 2 * self.standard_errors)


def recursive_estimates(y: Any, x: Any = None) -> RecursiveEstimates:
    data = Regression.of(y, x)
    weights, variances, errors = _recursions(data)
    freedom = np.cumsum(~np.isnan(errors))
    kept = ~np.isnan(weights[:, 0]) & (freedom > 0)
    noise = np.nancumsum(np.square(errors))[kept] / freedom[kept]
    parts = weights[kept], np.sqrt(variances[kept] * noise[:, None])
    return RecursiveEstimates(*(pd.DataFrame(part, data.index[kept], data.names) for part in parts))


@dataclass(frozen=True)
class Cusum(Result):
    path: Any = None  # by time: `cusum`, and the `bound` that it crosses if p is below 5%

    def plot(self) -> Figure:
        return plots.between(self.path.cusum, self.path.bound, "CUSUM, with its 5% bounds")


def _crossing_probability(a: float) -> float:
    normal = stats.norm.cdf
    inner = np.exp(-4 * a * a) * (normal(a) + normal(5 * a) - 1) - np.exp(-16 * a * a) * normal(-a)
    return float(2 * (normal(-3 * a) + inner) if a >= 0.3 else 1 - 0.1465 * a)


def cusum(y: Any, x: Any = None) -> Cusum:
    """Brown, Durbin and Evans's (1975) test on the running sum of recursive residuals."""
    data = Regression.of(y, x)
    errors = _recursions(data)[2]
    times, errors = data.index[~np.isnan(errors)], errors[~np.isnan(errors)]
    if not errors.std() > 1e-12 * np.abs(data.y).max():
        raise TooLittleData("The regression fits exactly, which leaves no errors to test.")
    n, path = len(errors), np.cumsum(errors) / errors.std(ddof=1)
    shape = np.sqrt(n) + 2 * np.arange(1, n + 1) / np.sqrt(n)
    statistic = float(np.abs(path / shape).max())
    bound = shape * optimize.brentq(lambda a: _crossing_probability(a) - 0.05, 0.3, 3)
    table = pd.DataFrame({"cusum": path, "bound": bound}, times)
    return Cusum("CUSUM", statistic, _crossing_probability(statistic), n, path=table)


@dataclass(frozen=True)
class Chow(Result):
    """The estimate is the coefficients, with a row for before and one for after."""

    fits: Any = None  # by time: y, and the fits to the whole and to the parts

    def plot(self) -> Figure:
        return plots.lines(self.fits)


def chow(y: Any, x: Any = None, *, at: Any) -> Chow:
    """Test whether the coefficients change at `at`, a time chosen beforehand, with an F test.

    `at` is a label if y is a Series, and else a position.
    """
    data = Regression.of(y, x)
    try:
        later = np.asarray(data.index >= at)
    except TypeError as error:
        raise HarnessError(
            f"`at` must be a label like those of y, such as {data.index[0]}."
        ) from error
    n, k = data.x.shape
    if any(
        rows.sum() <= k or np.linalg.matrix_rank(data.scaled[rows]) < k for rows in (later, ~later)
    ):
        raise TooLittleData(
            f"Each side of {at} needs over {k} rows, in which every regressor varies."
        )
    before, after, whole = (data.coefficients(rows) for rows in (~later, later, slice(None)))
    fits = {
        "one regression": data.x @ whole,
        "two": np.where(later, data.x @ after, data.x @ before),
    }
    joint, apart = (np.square(data.y - fit).sum() for fit in fits.values())
    if not apart > 1e-24 * (data.y @ data.y):
        raise TooLittleData("The regressions fit exactly, which leaves no errors to test.")
    statistic = float((joint - apart) / k / (apart / (n - 2 * k)))
    estimate = pd.DataFrame([before, after], ["before", "after"], data.names)
    p_value = float(stats.f.sf(statistic, k, n - 2 * k))
    table = pd.DataFrame({"y": data.y, **fits}, data.index)
    return Chow("Chow", statistic, p_value, n, estimate, fits=table)
