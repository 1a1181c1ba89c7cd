"""Three ways to get an ARMA model's residuals. Each fills four of the solver's columns.

The exact filters give v / sqrt(F), for innovations v with variances F. Their factor is the
geometric mean of sqrt(F), which makes the sum of squares monotone in the concentrated likelihood.
"""

import numpy as np

from harness.arrays import Floats
from harness.kernels.arima.model import Arma, predict, set_covariances
from harness.kernels.jit import hot
from harness.kernels.lanes import WIDTH, Lanes, fill, fma, lane, load, sqrt, store

# This is the prior variance of a missing value among the first d, where differencing starts.
_DIFFUSE = 1e7


@hot
def conditional(arma: Arma, w: Floats, residuals: Floats, factors: Floats, column: int) -> None:
    """Residuals given the first ar_degree values, with those before them taken as 0."""
    for t in range(arma.ar_degree):
        store(residuals, t, column, fill(0.0))
    for t in range(arma.ar_degree, len(residuals)):
        error = load(w, t, 0) - predict(arma, w, t, 1)
        for lag in arma.ma_lags:
            if lag <= t:
                error = error - load(arma.ma, lag, 0) * load(residuals, t - lag, column)
        store(residuals, t, column, error)
    store(factors, 0, column, fill(1.0))


@hot
def chandrasekhar(
    arma: Arma, w: Floats, residuals: Floats, factors: Floats, column: int, ahead: Floats
) -> None:
    """The Kalman filter in O(r) a step (Morf, Sidhu and Kailath, 1974), for a series with no gaps.

    Rows n, ..., n + r - 1 of `ahead` end as the forecasts. From a stationary start the state's
    covariance changes by a matrix of rank one, so we only need to keep a vector, `change`:

        rho = change[0] / F          F = F * (1 - rho^2)
        gain, change = gain - rho * shifted change, shifted change - rho * gain
    """
    n, r = len(residuals), max(arma.ar_degree, arma.ma_degree, 1)
    set_covariances(arma, r)
    gain, change = arma.spare, arma.spare[r:]
    for j in range(r):
        store(gain, j, 0, load(arma.covariances, j + 1, 0))
        store(change, j, 0, load(arma.covariances, j + 1, 0))
        store(ahead, j, 0, fill(0.0))
    variance, product, settled = load(arma.covariances, 0, 0), fill(1.0), False
    precision = root = fill(1.0)
    store(factors, 0, column, fill(0.0))
    for t in range(n):
        if not settled:
            precision = 1.0 / variance
            root = sqrt(precision)
            product = product * variance
        innovation = load(w, t, 0) - load(ahead, t, 0)
        store(residuals, t, column, innovation * root)
        store(ahead, t + r, 0, predict(arma, ahead, t + r, 1))
        weighted = innovation * precision
        for j in range(r):
            store(ahead, t + 1 + j, 0, fma(load(gain, j, 0), weighted, load(ahead, t + 1 + j, 0)))
        if settled:
            continue
        first = load(change, 0, 0)
        minus_rho = first * precision * -1.0
        variance = fma(minus_rho, first, variance)
        store(change, r, 0, predict(arma, change, r, 1))
        for j in range(r):
            old, shifted = load(gain, j, 0), load(change, j + 1, 0)
            store(gain, j, 0, fma(minus_rho, shifted, old))
            store(change, j, 0, fma(minus_rho, old, shifted))
        if t % 8 == 7:  # F converges to 1. After that, only the state changes.
            first_pair = max(lane(variance, 0), lane(variance, 1))
            second_pair = max(lane(variance, 2), lane(variance, 3))
            settled = max(first_pair, second_pair) < 1 + 1e-14
            if lane(product, 0) > 1e100:
                product = _add_logs(product, factors, column)
    _finish_factors(product, n, factors, column)


@hot
def kalman(
    arma: Arma,
    y: Floats,
    missing: Floats,
    difference: Floats,
    residuals: Floats,
    factors: Floats,
    column: int,
    state: Floats,
    covariance: Floats,
) -> int:
    """The full Kalman filter, for an undifferenced series with gaps where `missing` is NaN.

    y[t] = w[t] + sum(difference[j] * y[t - j]). The state is the next r values of w, as far as
    they are determined, and then the last d values of y. We condition on the first d values. Each
    missing one is diffuse and uses up a later observation. Returns the number of residuals counted.
    """
    r, d = max(arma.ar_degree, arma.ma_degree + 1), len(difference) - 1
    size = r + d
    set_covariances(arma, r)
    psi, gain = arma.spare, state[size:]
    for j in range(r):
        total = load(arma.ma, j, 0) if j <= arma.ma_degree else fill(0.0)
        for lag in arma.ar_lags:
            if lag <= j:
                total = fma(load(arma.ar, lag, 0), load(psi, j - lag, 0), total)
        store(psi, j, 0, total)
    for k in range(size * size):
        store(covariance, k, 0, fill(0.0))
    for shift in range(r):
        total = load(arma.covariances, shift, 0)
        for i in range(r - shift):
            store(covariance, i * size + i + shift, 0, total)
            store(covariance, (i + shift) * size + i, 0, total)
            total = total - load(psi, i, 0) * load(psi, i + shift, 0)
        store(state, shift, 0, fill(0.0))
    for j in range(d):
        store(state, r + j, 0, load(y, d - 1 - j, 0))
        prior = _DIFFUSE if np.isnan(missing[d - 1 - j]) else 0.0
        store(covariance, (r + j) * (size + 1), 0, fill(prior))

    product, counted = fill(1.0), 0
    store(factors, 0, column, fill(0.0))
    for t in range(d, len(missing)):
        store(residuals, t - d, column, fill(0.0))
        if not np.isnan(missing[t]):
            for i in range(size):
                store(gain, i, 0, _observe(covariance, i * size, 1, r, difference))
            variance = _observe(gain, 0, 1, r, difference)
            innovation = load(y, t, 0) - _observe(state, 0, 1, r, difference)
            if lane(variance, 0) < _DIFFUSE / 10:
                store(residuals, t - d, column, innovation / sqrt(variance))
                product, counted = product * variance, counted + 1
                if lane(product, 0) > 1e100:
                    product = _add_logs(product, factors, column)
            for i in range(size):
                share = load(gain, i, 0) / variance
                store(state, i, 0, fma(share, innovation, load(state, i, 0)))
                for j in range(size):
                    entry = load(covariance, i * size + j, 0)
                    store(covariance, i * size + j, 0, entry - share * load(gain, j, 0))
        advance(arma, state, 0, 1, difference)
        for i in range(size):
            advance(arma, covariance, i * size, 1, difference)
        for i in range(size):
            advance(arma, covariance, i, size, difference)
        for i in range(r):
            for j in range(r):
                entry = load(covariance, i * size + j, 0)
                store(covariance, i * size + j, 0, fma(load(psi, i, 0), load(psi, j, 0), entry))
    _finish_factors(product, counted, factors, column)
    return counted


@hot
def _observe(states: Floats, first: int, stride: int, r: int, difference: Floats) -> Lanes:
    value = load(states, first, 0)
    for j in range(1, len(difference)):
        if difference[j] != 0:
            value = fma(load(states, first + (r + j - 1) * stride, 0), difference[j], value)
    return value


@hot
def advance(arma: Arma, states: Floats, first: int, stride: int, difference: Floats) -> Lanes:
    """Advance one of `kalman`'s state vectors by a step, in place. Return the y that it implied."""
    r, d = max(arma.ar_degree, arma.ma_degree + 1), len(difference) - 1
    value = _observe(states, first, stride, r, difference)
    furthest = predict(arma, states, first + r * stride, stride)
    for j in range(r - 1):
        store(states, first + j * stride, 0, load(states, first + (j + 1) * stride, 0))
    store(states, first + (r - 1) * stride, 0, furthest)
    for j in range(r + d - 1, r - 1, -1):
        newer = load(states, first + (j - 1) * stride, 0) if j > r else value
        store(states, first + j * stride, 0, newer)
    return value


@hot
def _add_logs(product: Lanes, factors: Floats, column: int) -> Lanes:
    for j in range(WIDTH):
        factors[0, column + j] += np.log(lane(product, j))
    return fill(1.0)


@hot
def _finish_factors(product: Lanes, count: int, factors: Floats, column: int) -> None:
    _add_logs(product, factors, column)
    for j in range(column, column + WIDTH):
        factors[0, j] = np.exp(factors[0, j] / (2 * count))
