"""A seasonal ARMA model's polynomials and autocovariances, four parameter vectors at a time.

    w[t] = sum(ar[j] * w[t - j]) + e[t] + sum(ma[j] * e[t - j])

The solver's parameters are the partial autocorrelations of the AR, MA, seasonal AR and seasonal MA
factors. The box (-1, 1) is then exactly the stationary and invertible region.
"""

from typing import NamedTuple

import numpy as np

from harness.arrays import Floats, Ints
from harness.kernels.jit import helper, hot
from harness.kernels.lanes import WIDTH, Lanes, fill, fma, load, store


class Arma(NamedTuple):
    orders: Ints  # p, q, P, Q
    period: int
    ar_lags: Ints  # the lags that have a coefficient, in descending order
    ma_lags: Ints
    ar_degree: int
    ma_degree: int
    # The rest have a column per lane.
    factors: Floats  # the four factors' coefficients, end to end from row 1, in the AR sign
    ar: Floats  # multiplied out, by lag
    ma: Floats
    covariances: Floats  # by lag, for a unit innovation variance
    spare: Floats


@helper
def _lags(plain: int, seasonal: int, period: int) -> Ints:
    lags, count = np.zeros((plain + 1) * (seasonal + 1), np.int64), 0
    for lag in range(plain + seasonal * period, 0, -1):
        if lag - min(lag // period, seasonal) * period <= plain:
            lags[count], count = lag, count + 1
    return lags[:count]


@helper
def model(orders: Ints, period: int) -> Arma:
    ar_degree, ma_degree = orders[0] + orders[2] * period, orders[1] + orders[3] * period
    rows = ar_degree + ma_degree + 2
    memory = np.zeros((8 * rows, WIDTH))
    return Arma(
        orders,
        period,
        _lags(orders[0], orders[2], period),
        _lags(orders[1], orders[3], period),
        ar_degree,
        ma_degree,
        memory[:rows],
        memory[rows : 2 * rows],
        memory[2 * rows : 3 * rows],
        memory[3 * rows : 4 * rows],
        memory[4 * rows :],
    )


@hot
def _step_up(coefficients: Floats, order: int, partial: Lanes) -> None:
    """Levinson's recursion, in place: from an AR(order - 1) in rows 1... to the AR(order)."""
    for j in range(1, order // 2 + 1):
        low, high = load(coefficients, j, 0), load(coefficients, order - j, 0)
        store(coefficients, j, 0, low - partial * high)
        store(coefficients, order - j, 0, high - partial * low)
    store(coefficients, order, 0, partial)


@hot
def unpack(arma: Arma, trials: Floats, column: int) -> None:
    """Set the factors and their products from four of the solver's trials."""
    first = 0
    for order in arma.orders:
        for k in range(1, order + 1):
            _step_up(arma.factors[first:], k, load(trials, first + k, column))
        first += order
    p, q, seasonal_p = arma.orders[0], arma.orders[1], arma.orders[2]
    _multiply(arma, 0, p, p + q, seasonal_p, -1.0, arma.ar_lags, arma.ar)
    _multiply(arma, p, q, p + q + seasonal_p, arma.orders[3], 1.0, arma.ma_lags, arma.ma)


@hot
def _multiply(
    arma: Arma,
    plain_at: int,
    plain: int,
    seasonal_at: int,
    seasonal: int,
    sign: float,
    lags: Ints,
    out: Floats,
) -> None:
    for lag in lags:
        store(out, lag, 0, fill(0.0))
    store(out, 0, 0, fill(0.0))
    for k in range(seasonal + 1):
        outer = load(arma.factors, seasonal_at + k, 0) * -sign if k else fill(sign)
        for j in range(plain + 1):
            inner = load(arma.factors, plain_at + j, 0) * -1.0 if j else fill(1.0)
            lag = k * arma.period + j
            store(out, lag, 0, fma(outer, inner, load(out, lag, 0)))


@hot
def predict(arma: Arma, values: Floats, at: int, stride: int) -> Lanes:
    """The AR part's prediction of row `at` from the rows before it, `stride` apart."""
    total = fill(0.0)
    for lag in arma.ar_lags:
        total = fma(load(arma.ar, lag, 0), load(values, at - lag * stride, 0), total)
    return total


@hot
def set_covariances(arma: Arma, last: int) -> None:
    """Set the autocovariances up to lag `last`, by convolving those of the AR and MA parts."""
    p, q = arma.ar_degree, arma.ma_degree
    rows = len(arma.ar)
    partials, stage, pure = arma.spare, arma.spare[rows:], arma.spare[2 * rows :]
    # Levinson's recursion runs backwards for partial autocorrelations, then forwards for `pure`.
    for j in range(1, p + 1):
        store(partials, j, 0, load(arma.ar, j, 0))
    variance = fill(1.0)
    for order in range(p, 0, -1):
        partial = load(partials, order, 0)
        gain = 1.0 / (1.0 - partial * partial)
        variance = variance * gain
        for j in range(1, order // 2 + 1):
            low, high = load(partials, j, 0), load(partials, order - j, 0)
            store(partials, j, 0, fma(partial, high, low) * gain)
            store(partials, order - j, 0, fma(partial, low, high) * gain)
    store(pure, 0, 0, variance)
    for order in range(1, p + 1):
        _step_up(stage, order, load(partials, order, 0))
        total = fill(0.0)
        for j in range(order, 0, -1):
            total = fma(load(stage, j, 0), load(pure, order - j, 0), total)
        store(pure, order, 0, total)
    for lag in range(p + 1, last + q + 1):
        store(pure, lag, 0, predict(arma, pure, lag, 1))

    for lag in range(last + 1):
        store(arma.covariances, lag, 0, fill(0.0))
    for shift in range(q + 1):
        weight, present = load(arma.ma, shift, 0), shift == 0
        for j in arma.ma_lags:
            present |= j == shift
            for i in arma.ma_lags:
                if i == j + shift:
                    weight, present = fma(load(arma.ma, j, 0), load(arma.ma, i, 0), weight), True
        if not present:
            continue
        for lag in range(last + 1):
            both = load(pure, lag + shift, 0) + load(pure, abs(lag - shift), 0)
            total = fma(weight * (1.0 if shift else 0.5), both, load(arma.covariances, lag, 0))
            store(arma.covariances, lag, 0, total)


@hot
def roots_clear(arma: Arma, factor: int, modulus: float) -> bool:
    """Whether all roots in z of one factor, in lane 0, lie beyond `modulus`."""
    first, order = 0, arma.orders[factor]
    for k in range(factor):
        first += arma.orders[k]
    scale = modulus ** float(arma.period if factor >= 2 else 1)
    stretched, power = arma.spare[:, 0], 1.0
    for j in range(1, order + 1):
        power *= scale
        stretched[j] = arma.factors[first + j, 0] * power
    for k in range(order, 0, -1):
        partial = stretched[k]
        if not abs(partial) < 1:
            return False
        for j in range(1, k // 2 + 1):
            low, high = stretched[j], stretched[k - j]
            stretched[j] = (low + partial * high) / (1 - partial * partial)
            stretched[k - j] = (high + partial * low) / (1 - partial * partial)
    return True
