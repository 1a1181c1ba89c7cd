"""Tests along time, in one series.

`step` is how far ahead the forecasts are, counted in origins. Errors overlap if they are fewer
than `step` origins apart.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats
lazy from statsmodels.tsa.stattools import acf, pacf, q_stat

from harness.arrays import Floats
from harness.errors import whole_number
from harness.stats.result import FEWEST, Result, TooLittleData, complete_rows, t_result

# Prewhitening divides by 1 minus the root, so Andrews and Monahan (1992) cap the root.
_LARGEST_ROOT = 0.97


def _observations(step: int, *columns: ArrayLike) -> Floats:
    return complete_rows(*columns, fewest=max(FEWEST, 2 * whole_number("step", step) + 1))


def _long_run(scores: Floats, step: int, bartlett: bool = True) -> Floats:
    """Sum the products of the scores up to lag step - 1. `scores` has one row per time."""
    total = scores.T @ scores
    for lag in range(1, step):
        cross = scores[lag:].T @ scores[:-lag]
        total += (1 - lag / step if bartlett else 1) * (cross + cross.T)
    return total


def diebold_mariano(
    a: ArrayLike, b: ArrayLike, step: int = 1, power: float = 2, bartlett: bool = False
) -> Result:
    """Test whether errors a and b have equal mean |error| ** power (Harvey's 1997 correction).

    The estimate is a's mean loss minus b's. Bartlett's weights are used if asked for, or if the
    variance is not positive without them. The test does not suit nested models.
    """
    losses = np.subtract(*np.abs(_observations(step, a, b)) ** power)
    n, centred = len(losses), (losses - losses.mean())[:, None]
    bartlett = bartlett or (step > 1 and _long_run(centred, step, False).item() <= 0)
    variance = (
        _long_run(centred, step, bartlett).item() / n / (n + 1 - 2 * step + step * (step - 1) / n)
    )
    test = "Diebold-Mariano (Bartlett)" if bartlett else "Diebold-Mariano"
    return t_result(test, losses.mean(), np.sqrt(variance), n)


def _regress(y: Floats, x: Floats, step: int, prewhiten: bool) -> tuple[Floats, Floats]:
    """Return OLS coefficients and their Newey-West covariance, with no small-sample factor."""
    sizes = np.abs(x).max(axis=0)
    if np.linalg.matrix_rank(x / np.where(sizes > 0, sizes, 1), tol=1e-9) < x.shape[1]:
        raise TooLittleData(
            "The forecasts are constant, or copies of each other, so have no weights to test."
        )
    q, r = np.linalg.qr(x)
    scores, recolour = q * (y - q @ (q.T @ y))[:, None], np.linalg.inv(r)
    coefficients = recolour @ (q.T @ y)
    if prewhiten:
        transition = np.linalg.lstsq(scores[:-1], scores[1:])[0].T
        transition *= _LARGEST_ROOT / max(
            np.abs(np.linalg.eigvals(transition)).max(), _LARGEST_ROOT
        )
        scores = scores[1:] - scores[:-1] @ transition.T
        recolour = recolour @ np.linalg.inv(np.eye(len(r)) - transition)
    return coefficients, recolour @ _long_run(scores, step) @ recolour.T


def bias(errors: ArrayLike, step: int = 1, prewhiten: bool = True) -> Result:
    """Test whether the mean error is zero, using the Newey-West variance of R's sandwich."""
    [values] = _observations(step, errors)
    _, variance = _regress(values, np.ones((len(values), 1)), step, prewhiten)
    return t_result("Newey-West bias", values.mean(), np.sqrt(variance.item()), len(values))


def _wald(
    test: str, y: Floats, x: Floats, null: tuple[int, int], step: int, prewhiten: bool
) -> Result:
    gaps, covariance = _regress(y - x @ null, x, step, prewhiten)
    if np.linalg.det(covariance):
        statistic = float(gaps @ np.linalg.solve(covariance, gaps) / 2)
    else:
        statistic = np.inf if gaps.any() else 0.0
    p_value = float(stats.f.sf(statistic, 2, len(y) - 2))
    return Result(test, statistic, p_value, len(y), tuple((gaps + null).tolist()))


def mincer_zarnowitz(
    actual: ArrayLike, forecast: ArrayLike, step: int = 1, prewhiten: bool = True
) -> Result:
    """Run an F test of actual = 0 + 1 * forecast + noise. The estimate is both coefficients."""
    y, f = _observations(step, actual, forecast)
    return _wald(
        "Mincer-Zarnowitz", y, np.column_stack([np.ones(len(y)), f]), (0, 1), step, prewhiten
    )


def encompassing(
    actual: ArrayLike, a: ArrayLike, b: ArrayLike, step: int = 1, prewhiten: bool = True
) -> Result:
    """Test whether actual = 1 * a + 0 * b + noise. Rejection means that b adds information."""
    y, *forecasts = _observations(step, actual, a, b)
    return _wald("encompassing", y, np.column_stack(forecasts), (1, 0), step, prewhiten)


def autocorrelations(errors: ArrayLike, lags: int | None = None) -> pd.DataFrame:
    """Return the ACF and PACF of one-step errors, and the Ljung-Box test up to each lag."""
    [values] = complete_rows(errors, fewest=max(10, 2 * (lags or 0) + 2))
    if values.min() == values.max():
        raise TooLittleData("The errors are all the same.")
    lags = lags or min(10, len(values) // 5)
    correlations = acf(values, nlags=lags)[1:]
    statistic, p_value = q_stat(correlations, len(values))
    columns = {
        "acf": correlations,
        "pacf": pacf(values, lags, method="ywm")[1:],
        "ljung_box": statistic,
        "p": p_value,
    }
    return pd.DataFrame(columns, index=pd.RangeIndex(1, lags + 1, name="lag"))
