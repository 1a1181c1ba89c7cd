"""Tests along time, in one series.

`step` is how far ahead the forecasts are, counted in origins. Errors overlap if they are fewer
than `step` origins apart.

By default the tests use the variance in `long_run.py`, which keeps their error rate near 5%. Set
`bartlett` or `prewhiten` to True or False for the textbook forms, as R and statsmodels have them.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats
lazy from statsmodels.tsa.stattools import acf, pacf, q_stat

from harness.arrays import Floats
from harness.errors import whole_number
from harness.scoring.ties import FORECAST_ROUNDING, merged, tied
from harness.stats.long_run import cosines, newey_west
from harness.stats.result import FEWEST, Result, TooLittleData, complete_rows, t_result

# Prewhitening divides by 1 minus the root, so Andrews and Monahan (1992) cap the root.
_LARGEST_ROOT = 0.97


def _observations(step: int, *columns: ArrayLike) -> Floats:
    return complete_rows(*columns, fewest=max(FEWEST, 2 * whole_number("step", step) + 1))


def _test_mean(test: str, terms: Floats, step: int) -> Result:
    weights = cosines(terms, step)
    error = np.sqrt(np.square(weights).mean() / len(terms))
    return t_result(test, terms.mean(), error, len(terms), len(weights))


def diebold_mariano(
    a: ArrayLike, b: ArrayLike, step: int = 1, power: float = 2, bartlett: bool | None = None
) -> Result:
    """Test whether errors a and b have equal mean |error| ** power. It does not suit nested models.

    The estimate is a's mean loss minus b's. The textbook form has Harvey's (1997) correction, and
    Bartlett's weights if they are asked for or the variance is not positive without them.
    """
    losses = np.subtract(*tied(np.abs(_observations(step, a, b)) ** power))
    if bartlett is None:
        return _test_mean("Diebold-Mariano", losses, step)
    n, centred = len(losses), (losses - losses.mean())[:, None]
    bartlett = bartlett or (step > 1 and newey_west(centred, step, False).item() <= 0)
    variance = (
        newey_west(centred, step, bartlett).item() / n / (n + 1 - 2 * step + step * (step - 1) / n)
    )
    test = "Diebold-Mariano (Bartlett)" if bartlett else "Diebold-Mariano"
    return t_result(test, losses.mean(), np.sqrt(variance), n)


def _regress(y: Floats, x: Floats, step: int, prewhiten: bool) -> tuple[Floats, Floats]:
    """Return OLS coefficients and their Newey-West covariance, with no small-sample factor."""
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
    return coefficients, recolour @ newey_west(scores, step) @ recolour.T


def bias(errors: ArrayLike, step: int = 1, prewhiten: bool | None = None) -> Result:
    """Test whether the mean error is zero. The textbook form has the variance of R's sandwich."""
    [values] = _observations(step, errors)
    if prewhiten is None:
        return _test_mean("bias", values, step)
    _, variance = _regress(values, np.ones((len(values), 1)), step, prewhiten)
    return t_result("Newey-West bias", values.mean(), np.sqrt(variance.item()), len(values))


def _test_each_direction(errors: Floats, x: Floats, step: int) -> tuple[float, float]:
    """Test the errors against two directions in x: the nearest to a constant, and the rest.

    Returns the larger t statistic, and its p-value with Sidak's correction for two tests.
    """
    results, n = [], len(errors)
    lag_weights = np.append(1, np.full(step - 1, 2))

    def autocovariances(z: Floats) -> Floats:
        return np.array([z[lag:] @ z[: n - lag] for lag in range(step)]) / n

    basis = np.linalg.qr(x)[0]
    for direction in (basis @ np.linalg.svd(basis.sum(axis=0)[:, None])[0]).T:
        terms = errors * direction
        tests = [_test_mean("", terms, step)]
        # Today's error moves later forecasts, which skews the terms and often makes their own
        # variance too small. So they must also pass with that of errors whose variance is constant.
        centred = direction - direction.mean()
        if (variance := autocovariances(errors) * autocovariances(centred) @ lag_weights) > 0:
            # A direction that remembers m origins biases the mean too, in proportion to m / n.
            memory = min(4 * centred @ centred / (np.square(np.diff(centred)).sum() or 1) - 1, n)
            tests.append(t_result("", terms.mean(), np.sqrt(variance * (1 + memory / n) / n), n))
        results.append(max(tests, key=lambda result: result.p_value))
    strongest = min(results, key=lambda result: result.p_value)
    return abs(strongest.statistic), strongest.p_value * (2 - strongest.p_value)


def _test_errors(
    test: str, y: Floats, forecast: Floats, x: Floats, step: int, prewhiten: bool | None
) -> Result:
    """Test that x's two columns cannot predict the errors. The estimate is their coefficients."""
    sizes = np.abs(x).max(axis=0)
    if np.linalg.matrix_rank(x / np.where(sizes > 0, sizes, 1), tol=1e-9) < 2:
        raise TooLittleData(
            "The forecasts are constant, or copies of each other, so have no weights to test."
        )
    errors = np.subtract(*without_rounding(y, forecast))
    coefficients, covariance = _regress(errors, x, step, bool(prewhiten))
    if prewhiten is None:
        statistic, p_value = _test_each_direction(errors, x, step)
    else:
        statistic = np.inf if coefficients.any() else 0.0
        if np.linalg.det(covariance):
            statistic = float(coefficients @ np.linalg.solve(covariance, coefficients) / 2)
        p_value = float(stats.f.sf(statistic, 2, len(y) - 2))
    return Result(test, statistic, p_value, len(y), coefficients.tolist())


def without_rounding(*columns: Floats) -> Floats:
    """Make actuals and forecasts equal where only rounding separates them."""
    return merged(np.array(columns), FORECAST_ROUNDING * np.abs(columns))


def mincer_zarnowitz(
    actual: ArrayLike, forecast: ArrayLike, step: int = 1, prewhiten: bool | None = None
) -> Result:
    """Test whether actual = 0 + 1 * forecast + noise. The estimate is both coefficients."""
    y, f = _observations(step, actual, forecast)
    x = np.column_stack([np.ones(len(y)), f])
    result = _test_errors("Mincer-Zarnowitz", y, f, x, step, prewhiten)
    intercept, slope = result.estimate
    return replace(result, estimate=(intercept, 1 + slope))


def encompassing(
    actual: ArrayLike, a: ArrayLike, b: ArrayLike, step: int = 1, prewhiten: bool | None = None
) -> Result:
    """Test whether actual = 1 * a + 0 * b + noise. Rejection means that b adds information."""
    y, f, g = _observations(step, actual, a, b)
    f, g = without_rounding(f, g)
    result = _test_errors("encompassing", y, f, np.column_stack([g - f, f]), step, prewhiten)
    toward_b, on_a = result.estimate
    return replace(result, estimate=(1 + on_a - toward_b, toward_b))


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
