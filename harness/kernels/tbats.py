"""The TBATS recursion (De Livera, Hyndman and Snyder, 2011), on transformed values.

    d = y[t] - (level + phi * slope + the sum of every harmonic's s)
    level, slope = level + phi * slope + alpha * d, phi * slope + beta * d
    s, s* = s * cos + s* * sin + gamma1 * d, s* * cos - s * sin + gamma2 * d

The disturbance d follows an ARMA process, whose innovations are the one-step errors.

The parameters are alpha, beta, phi, MAX_ORDER partial autocorrelations for AR and as many for MA,
then gamma1 and gamma2 of each period. Partial autocorrelations turn the stationary and invertible
region into a box. The states are the level, the slope, then s and s* of each harmonic.
"""

from typing import NamedTuple

import numpy as np

from harness.arrays import Floats, Ints
from harness.kernels import solver
from harness.kernels.jit import helper, hot, kernel
from harness.kernels.lanes import WIDTH, Lanes, fill, fma, load, store, where_less

MAX_ORDER = 5
ALPHA, BETA, PHI, AR = range(4)
MA = AR + MAX_ORDER
GAMMA = MA + MAX_ORDER

# The mean square of the seasonal states may grow by this factor over the history without penalty.
_FREE_GROWTH = 4.0
# Beyond that, each unit of its logarithm counts as an error of this many standard deviations.
_PENALTY = 2.0


class _Filter(NamedTuple):
    turns: Floats  # [harmonic, cos and sin]
    seasons: Ints  # the period of each harmonic, as a position in the list of periods
    p: int
    q: int
    params: Floats  # [parameter, lane]
    states: Floats  # [state, lane]
    lagged: Floats  # [row of its coefficient in `params`, lane]: past d and past errors


@helper
def _allocate(params: Floats, turns: Floats, seasons: Ints, p: int, q: int) -> _Filter:
    rows, states = np.zeros((len(params), WIDTH)), np.zeros((2 + 2 * len(turns), WIDTH))
    return _Filter(turns, seasons, p, q, rows, states, np.zeros((GAMMA, WIDTH)))


@hot
def _spread(values: Floats, rows: Floats) -> None:
    for j in range(len(values)):
        store(rows, j, 0, fill(values[j]))


@hot
def _to_coefficients(model: _Filter) -> None:
    """Replace the partial autocorrelations by coefficients (the Durbin-Levinson recursion).

    The polynomials are 1 - ar[1] * B - ... and 1 - ma[1] * B - ...
    """
    params = model.params
    for first, order in ((AR, model.p), (MA, model.q)):
        for k in range(1, order):
            last = load(params, first + k, 0)
            for i in range((k + 1) // 2):
                a, b = load(params, first + i, 0), load(params, first + k - 1 - i, 0)
                store(params, first + i, 0, a - last * b)
                store(params, first + k - 1 - i, 0, b - last * a)


@hot
def _run_through(y: Floats, model: _Filter, seeds: Floats, out: Floats, column: int) -> None:
    """Write the errors to `out`. Any further rows get a future path, for the shocks found there."""
    params, states, lagged, turns = model.params, model.states, model.lagged, model.turns
    _spread(seeds, states)
    for row in range(AR, GAMMA):
        store(lagged, row, 0, fill(0.0))
    alpha, beta, phi = load(params, ALPHA, 0), load(params, BETA, 0), load(params, PHI, 0)
    level, slope, season = load(states, 0, 0), load(states, 1, 0), fill(0.0)
    for j in range(len(turns)):
        season = season + load(states, 2 + 2 * j, 0)
    for t in range(len(out)):
        slope = phi * slope
        level = level + slope
        expected = fill(0.0)
        for row in range(AR + model.p - 1, AR - 1, -1):
            expected = fma(load(params, row, 0), load(lagged, row, 0), expected)
            store(lagged, row, 0, load(lagged, row - 1, 0))
        for row in range(MA + model.q - 1, MA - 1, -1):
            expected = expected - load(params, row, 0) * load(lagged, row, 0)
            store(lagged, row, 0, load(lagged, row - 1, 0))
        if t < len(y):
            d = (y[t] - level) - season
            error = d - expected
            store(out, t, column, error)
        else:
            error = load(out, t, column)
            d = expected + error
            store(out, t, column, level + season + d)
        store(lagged, AR, 0, d)
        store(lagged, MA, 0, error)
        level, slope, season = fma(alpha, d, level), fma(beta, d, slope), fill(0.0)
        for j in range(len(turns)):
            cos, sin, gamma = turns[j, 0], turns[j, 1], GAMMA + 2 * model.seasons[j]
            s, star = load(states, 2 + 2 * j, 0), load(states, 3 + 2 * j, 0)
            turned = fma(load(params, gamma, 0), d, fma(s, cos, star * sin))
            star = fma(load(params, gamma + 1, 0), d, fma(s, -sin, star * cos))
            store(states, 2 + 2 * j, 0, turned)
            store(states, 3 + 2 * j, 0, star)
            season = season + turned


@kernel("(f8[::1], f8[::1], f8[::1], f8[:, ::1], i8[::1], i8, i8, i8)")
def run(
    y: Floats,
    params: Floats,
    seeds: Floats,
    turns: Floats,
    seasons: Ints,
    p: int,
    q: int,
    horizon: int,
) -> Floats:
    """Return a row per value and then per step ahead.

    Column 0 has the errors and then the forecasts. Column 1 has the forecasts after a first
    future error of size 1.
    """
    model, out = _allocate(params, turns, seasons, p, q), np.zeros((len(y) + horizon, WIDTH))
    _spread(params, model.params)
    _to_coefficients(model)
    if horizon:
        out[len(y), 1] = 1.0
    _run_through(y, model, seeds, out, 0)
    return out


@hot
def _add_row(rows: Floats, target: int, source: int, weight: float) -> None:
    for j in range(rows.shape[1]):
        rows[target, j] += weight * rows[source, j]


@kernel("(i8, f8[::1], f8[:, ::1], i8[::1], i8, i8)")
def seed_effects(n: int, params: Floats, turns: Floats, seasons: Ints, p: int, q: int) -> Floats:
    """Return how much each of `n` errors falls per unit of each seed state, shape (n, states).

    With the transition F, gains g and measurement w, row t is w'(F - gw')^t before the ARMA
    filter. Each row follows from the last, in time proportional to the number of states.
    """
    model, size = _allocate(params, turns, seasons, p, q), 2 + 2 * len(turns)
    _spread(params, model.params)
    _to_coefficients(model)
    rows, phi = np.zeros((n, size)), params[PHI]
    rows[0, 0], rows[0, 1] = 1.0, phi
    for j in range(len(turns)):
        rows[0, 2 + 2 * j] = 1.0
    for t in range(n - 1):
        gain = rows[t, 0] * params[ALPHA] + rows[t, 1] * params[BETA]
        for j in range(len(turns)):
            gamma = GAMMA + 2 * seasons[j]
            gain += rows[t, 2 + 2 * j] * params[gamma] + rows[t, 3 + 2 * j] * params[gamma + 1]
        gain += 1e-100  # Effects that die out would become subnormal numbers, which are slow.
        rows[t + 1, 0] = rows[t, 0] - gain
        rows[t + 1, 1] = phi * (rows[t, 0] + rows[t, 1] - gain)
        for j in range(len(turns)):
            s, star = rows[t, 2 + 2 * j], rows[t, 3 + 2 * j]
            rows[t + 1, 2 + 2 * j] = s * turns[j, 0] - star * turns[j, 1] - gain
            rows[t + 1, 3 + 2 * j] = s * turns[j, 1] + star * turns[j, 0]
    # AR reads unfiltered rows, so it goes backwards. MA reads filtered rows, so it goes forwards.
    for t in range(n - 1, 0, -1):
        for lag in range(min(p, t)):
            _add_row(rows, t, t - 1 - lag, -model.params[AR + lag, 0])
    for t in range(1, n):
        for lag in range(min(q, t)):
            _add_row(rows, t, t - 1 - lag, model.params[MA + lag, 0])
    return rows


@hot
def _instability(states: Floats) -> Lanes:
    """Return roughly log(mean square of the seasonal states / _FREE_GROWTH), or 0 if negative."""
    total = fill(0.0)
    for j in range(2, len(states)):
        total = fma(load(states, j, 0), load(states, j, 0), total)
    # Lanes have no logarithm, and a small power is close to one.
    excess = ((total / (_FREE_GROWTH * (len(states) - 2.0))) ** 0.01 - 1.0) * 100.0
    return where_less(excess, 0.0, 0.0, excess)


@kernel("(f8[::1], f8[::1], f8[::1], f8[:, ::1], i8[::1], i8, i8, i8[::1], f8[:, ::1], f8)")
def improve(
    y: Floats,
    params: Floats,
    seeds: Floats,
    turns: Floats,
    seasons: Ints,
    p: int,
    q: int,
    free: Ints,
    bounds: Floats,
    sigma: float,
) -> None:
    """Move params[free] to the least sum of squared errors, for fixed seeds.

    `bounds` has a lower and an upper bound for every parameter. y should be of order one, and
    `sigma` is roughly the standard deviation of the errors.

    A stable filter forgets its seeds. The usual test needs eigenvalues, which are expensive. We
    run the filter on zeros from seeds of 1 instead, and their growth is one more residual.
    """
    n, size = len(y), len(free)
    model, work = _allocate(params, turns, seasons, p, q), solver.workspace(n + 1, size)
    for j in range(size):
        work.point[j + 1] = params[free[j]]
        work.lower[j + 1], work.upper[j + 1] = bounds[free[j], 0], bounds[free[j], 1]
    zeros, probe, echo = np.zeros(n), np.zeros(len(seeds)), np.zeros((n, WIDTH))
    for j in range(2, len(seeds)):
        probe[j] = 1.0
    solver.begin(work, size, size, 0.1 / n, np.inf)
    while True:
        for column in range(0, size + 1, WIDTH):
            _spread(params, model.params)
            for j in range(size):
                store(model.params, free[j], 0, load(work.trials, j + 1, column))
            _to_coefficients(model)
            _run_through(y, model, seeds, work.residuals[:n], column)
            store(work.factors, 0, column, fill(1.0))
            if len(turns):
                _run_through(zeros, model, probe, echo, 0)
                store(work.residuals, n, column, _instability(model.states) * (_PENALTY * sigma))
        if not solver.advance(work):
            break
    for j in range(size):
        params[free[j]] = work.point[j + 1]
