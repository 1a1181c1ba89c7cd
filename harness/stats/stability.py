"""Whether a regression's coefficients stay the same through time. Rows are in time order.

`x` has a column per regressor, and a constant is added. Without `x`, the regression is a mean.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import optimize, stats

from harness.arrays import Floats
from harness.errors import HarnessError
from harness.stats import plots
from harness.stats.result import Regression, Result, TooLittleData

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _recursions(data: Regression) -> tuple[int, Floats, Floats, Floats]:
    """From the first sample that can be fitted, of so many rows: each sample's coefficients and
    their variances for unit noise, and the standardised error of its forecast of the next row."""
    q, r = np.linalg.qr(data.x)  # sums of products of raw regressors would lose half the digits
    grams = np.cumsum(q[:, :, None] * q[:, None, :], axis=0)
    first = int(np.argmax(np.linalg.eigvalsh(grams)[:, 0] > 1e-13))
    if len(q) - first < 4:
        raise TooLittleData("A regressor does not vary until the last rows. Leave it out.")
    inverses, back = np.linalg.inv(grams[first:]), np.linalg.inv(r)
    moments = np.cumsum(q * data.y[:, None], axis=0)[first:]
    weights, following = np.einsum("tij,tj->ti", inverses, moments), q[first + 1 :]
    errors = data.y[first + 1 :] - (following * weights[:-1]).sum(axis=1)
    leverages = np.einsum("ti,tij,tj->t", following, inverses[:-1], following)
    variances = np.einsum("ij,tjk,ik->ti", back, inverses, back)
    return first + 1, weights @ back.T, variances, errors / np.sqrt(1 + leverages)


@dataclass(frozen=True)
class RecursiveEstimates:
    """A row for each sample, from the start up to that time, and a column per regressor."""

    coefficients: pd.DataFrame
    standard_errors: pd.DataFrame

    def plot(self) -> "Figure":
        return plots.bands(self.coefficients, 2 * self.standard_errors)


def recursive_estimates(y: Any, x: Any = None) -> RecursiveEstimates:
    data = Regression.of(y, x)
    size, weights, variances, errors = _recursions(data)
    first = data.y[:size] - data.x[:size] @ weights[0]
    freedom = np.arange(size + 1, len(data.y) + 1) - data.x.shape[1]
    noise = (first @ first + np.cumsum(np.square(errors))) / freedom
    parts = weights[1:], np.sqrt(variances[1:] * noise[:, None])
    return RecursiveEstimates(
        *(pd.DataFrame(part, data.index[size:], data.names) for part in parts)
    )


@dataclass(frozen=True)
class Cusum(Result):
    path: Any = None  # by time: `cusum`, and the `bound` that it crosses if p is below 5%

    def plot(self) -> "Figure":
        return plots.between(self.path.cusum, self.path.bound, "CUSUM, with its 5% bounds")


def _crossing_chance(a: float) -> float:
    normal = stats.norm.cdf
    inner = np.exp(-4 * a * a) * (normal(a) + normal(5 * a) - 1) - np.exp(-16 * a * a) * normal(-a)
    return float(2 * (normal(-3 * a) + inner) if a >= 0.3 else 1 - 0.1465 * a)


def cusum(y: Any, x: Any = None) -> Cusum:
    """Brown, Durbin and Evans's (1975) test on the running sum of recursive residuals."""
    data = Regression.of(y, x)
    size, _, _, errors = _recursions(data)
    if not errors.std() > 1e-12 * np.abs(data.y).max():
        raise TooLittleData("The regression fits exactly, which leaves no errors to test.")
    n, path = len(errors), np.cumsum(errors) / errors.std(ddof=1)
    shape = np.sqrt(n) + 2 * np.arange(1, n + 1) / np.sqrt(n)
    statistic = float(np.abs(path / shape).max())
    bound = shape * optimize.brentq(lambda a: _crossing_chance(a) - 0.05, 0.3, 3)
    table = pd.DataFrame({"cusum": path, "bound": bound}, data.index[size:])
    return Cusum("CUSUM", statistic, _crossing_chance(statistic), n, path=table)


@dataclass(frozen=True)
class Chow(Result):
    """The estimate is the coefficients, with a row for before and one for after."""

    fits: Any = None  # by time: y, and the fits to the whole and to the parts

    def plot(self) -> "Figure":
        return plots.lines(self.fits)


def chow(y: Any, x: Any = None, *, at: Any) -> Chow:
    """The F test that the coefficients are the same before and from `at`, chosen beforehand.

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
    p_value, table = (
        float(stats.f.sf(statistic, k, n - 2 * k)),
        pd.DataFrame({"y": data.y, **fits}, data.index),
    )
    return Chow("Chow", statistic, p_value, n, estimate, fits=table)
