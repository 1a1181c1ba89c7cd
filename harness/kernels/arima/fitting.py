"""Estimating a regression with seasonal ARIMA errors, and forecasting from it.

`data` has the series in row 0 and a regressor in each other row, all of order one and with no
gaps. It is already differenced, unless `missing` marks gaps in it: then `difference` holds the
differencing's coefficients. `point` is laid out as the solver's: from position 1, the partial
autocorrelations (see model.py) and then the regression's coefficients.
"""

import numpy as np

from harness.arrays import Floats, Ints
from harness.kernels import solver
from harness.kernels.arima.filters import advance, chandrasekhar, conditional, kalman
from harness.kernels.arima.model import Arma, model, predict, roots_clear, unpack
from harness.kernels.jit import helper, hot, kernel
from harness.kernels.lanes import WIDTH, fill, lane, load, store

EDGE = 0.9995  # Partial autocorrelations stay between -EDGE and EDGE.
SMALLEST_ROOT = 1.01


@helper
def _scratch(
    arma: Arma, data: Floats, missing: Floats, difference: Floats, horizon: int
) -> tuple[Floats, Floats, Floats]:
    """Allocate the regression's errors, a state, and its covariance if the series has gaps."""
    n, size = data.shape[1], arma.ar_degree + arma.ma_degree + len(difference) + 1
    return (
        np.zeros((n, WIDTH)),
        np.zeros((n + 2 * size + horizon, WIDTH)),
        np.zeros((size * size if len(missing) else 0, WIDTH)),
    )


@hot
def _evaluate(
    arma: Arma,
    data: Floats,
    missing: Floats,
    difference: Floats,
    exact: bool,
    work: solver.Workspace,
    column: int,
    scratch: tuple[Floats, Floats, Floats],
) -> int:
    """Fill four of the solver's columns. Returns the number of residuals that count."""
    errors, state, covariance = scratch
    unpack(arma, work.trials, column)
    first = arma.orders[0] + arma.orders[1] + arma.orders[2] + arma.orders[3]
    for t in range(len(errors)):
        error = fill(data[0, t])
        for k in range(1, len(data)):
            error = error - load(work.trials, first + k, column) * data[k, t]
        store(errors, t, 0, error)
    residuals, factors = work.residuals, work.factors
    if len(missing):
        return kalman(
            arma, errors, missing, difference, residuals, factors, column, state, covariance
        )
    if exact:
        chandrasekhar(arma, errors, residuals, factors, column, state)
        return len(errors)
    conditional(arma, errors, residuals, factors, column)
    return len(errors) - arma.ar_degree


@kernel("(f8[:, ::1], f8[::1], f8[::1], i8[::1], i8, f8[::1], b1, f8, f8, i8)")
def estimate(
    data: Floats,
    missing: Floats,
    difference: Floats,
    orders: Ints,
    period: int,
    point: Floats,
    exact: bool,
    tolerance: float,
    target: float,
    horizon: int,
) -> tuple[float, int, bool, Floats, Floats, Floats]:
    """Move `point` to an optimum of the exact likelihood, or of the conditional sum of squares.

    It stops within about `tolerance` in -2 ln L, or when ln(loss / count) cannot reach `target`.
    Returns ln(loss / count), the count of residuals, whether all roots lie beyond SMALLEST_ROOT,
    and the factors' coefficients. Given a horizon, it only evaluates `point`, and also returns the
    standardised residuals and the forecasts of the regression's errors.
    """
    arma, size = model(orders, period), len(point) - 1
    n = data.shape[1] - (len(difference) - 1 if len(missing) else 0)
    work, scratch = solver.workspace(n, size), _scratch(arma, data, missing, difference, horizon)
    bounded = size - (len(data) - 1)
    for j in range(1, size + 1):
        work.point[j], work.lower[j], work.upper[j] = point[j], -EDGE, EDGE

    count = n if exact else n - arma.ar_degree
    solver.begin(work, size, bounded, tolerance / n, np.exp(target) * count)
    residuals, forecasts = np.zeros(n if horizon else 0), np.zeros(horizon)
    while True:
        # The first columns go last, to leave their states in the scratch.
        for column in range(size // WIDTH * WIDTH, -1, -WIDTH):
            count = _evaluate(arma, data, missing, difference, exact, work, column, scratch)
        for t in range(len(residuals)):
            residuals[t] = work.residuals[t, 0]
        if not solver.advance(work) or horizon:
            break

    state, r = scratch[1], max(arma.ar_degree, arma.ma_degree, 1)
    for h in range(horizon):
        if len(missing):
            forecasts[h] = lane(advance(arma, state, 0, 1, difference), 0)
        else:
            if h >= r:
                store(state, n + h, 0, predict(arma, state, n + h, 1))
            forecasts[h] = state[n + h, 0]
    for j in range(1, size + 1):
        point[j] = work.trials[j, 0] = work.point[j]
    unpack(arma, work.trials, 0)
    clear = True
    for factor in range(4):
        clear &= roots_clear(arma, factor, SMALLEST_ROOT)
    loss = max(work.state[solver.LOSS], n * solver.EXACT)
    coefficients = arma.factors[1 : bounded + 1, 0]
    return np.log(loss / count), count, clear, coefficients, residuals, forecasts


@kernel("(f8[::1],)")
def kpss(y: Floats) -> float:
    """The statistic of Kwiatkowski et al. (1992) against a constant level, at R's short lag."""
    n, mean = len(y), 0.0
    for value in y:
        mean += (value - y[0]) / n
    mean += y[0]
    lags = int(3 * np.sqrt(n) / 13)
    partial = squares = variance = 0.0
    for t in range(n):
        partial += y[t] - mean
        squares += partial * partial
        for lag in range(min(lags, t) + 1):
            weight = 2 - 2 * lag / (lags + 1) if lag else 1.0
            variance += weight * (y[t] - mean) * (y[t - lag] - mean)
    return squares / (n * variance)
