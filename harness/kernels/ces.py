"""Complex exponential smoothing (Svetunkov, Kourentzes and Ord, 2022).

A component is a pair of states. With the parameter a0 + i * a1 and the one-step error e:

    level, potential = (level - (1 - a1) * potential + (a0 - a1) * e,
                        level + (1 - a0) * potential + (a0 + a1) * e)

The forecast adds the levels of two components. One is updated at every step. The other is
seasonal, with a pair for each position in the cycle. Every form is a special case: NONE has no
seasonal component, SIMPLE has only that one, and in PARTIAL it is a plain additive season.
"""

from typing import Any

import numpy as np

from harness.arrays import Floats
from harness.kernels import solver
from harness.kernels.jit import helper, hot, kernel
from harness.kernels.lanes import WIDTH, Lanes, fill, fma, lane, load, store

NONE, SIMPLE, PARTIAL, FULL = range(4)


@hot
def _coefficients(form: int, params: Floats, column: int) -> Any:
    """Return the weights of the ordinary and the seasonal component. Parameters start at row 1."""
    zero, one = fill(0.0), fill(1.0)
    a0, a1 = load(params, 1, column), load(params, 2, column)
    first, absent = (a1 - one, one - a0, a0 - a1, a0 + a1), (zero, zero, zero, zero)
    if form == NONE:
        return first, absent
    if form == SIMPLE:
        return absent, first
    b0 = load(params, 3, column)
    if form == PARTIAL:
        return first, (zero, zero, b0, zero)
    b1 = load(params, 4, column)
    return first, (b1 - one, one - b0, b0 - b1, b0 + b1)


@hot
def _update(weights: Any, level: Lanes, potential: Lanes, error: Lanes) -> Any:
    return (
        fma(weights[2], error, fma(weights[0], potential, level)),
        fma(weights[3], error, fma(weights[1], potential, level)),
    )


@hot
def _sweep(
    y: Floats, backwards: bool, weights: Any, states: Floats, errors: Floats, column: int
) -> None:
    """Update `states` over all of y. It has a row per position in the cycle, then the level's."""
    n, period = len(y), len(states) - 1
    level, potential = load(states, period, 0), load(states, period, WIDTH)
    t, step = (n - 1, -1) if backwards else (0, 1)
    position = t % period
    for _ in range(n):
        season = load(states, position, 0)
        error = (y[t] - season) - level
        store(errors, t, column, error)
        level, potential = _update(weights[0], level, potential, error)
        pair = _update(weights[1], season, load(states, position, WIDTH), error)
        store(states, position, 0, pair[0])
        store(states, position, WIDTH, pair[1])
        t, position = t + step, position + step
        if position == period:
            position = 0
        elif position < 0:
            position = period - 1
    store(states, period, 0, level)
    store(states, period, WIDTH, potential)


@hot
def _run_through(
    y: Floats, sweeps: int, weights: Any, seeds: Floats, states: Floats, errors: Floats, column: int
) -> None:
    """Go back and forth over y from the `seeds`, ending with a forward sweep."""
    for row in range(len(seeds)):
        store(states, row, 0, fill(seeds[row, 0]))
        store(states, row, WIDTH, fill(seeds[row, 1]))
    for remaining in range(sweeps, 0, -1):
        _sweep(y, remaining % 2 == 0, weights, states, errors, column)


@helper
def _guess_seeds(y: Floats, form: int, period: int) -> Floats:
    """Start from the mean of the first values, and the mean deviations from each cycle's mean."""
    seeds = np.zeros((period + 1, 2))
    if form == SIMPLE:
        for t in range(period):
            seeds[t, 0] = y[t]
    else:
        count = min(len(y), 10) if form == NONE else period
        for t in range(count):
            seeds[period, 0] += y[t] / count
    if form >= PARTIAL:
        cycles = len(y) // period
        end = (cycles - 1) * period
        slope = 0.0
        for t in range(period):
            slope += (y[end + t] - y[t]) / (end * period)
        for start in range(0, end + 1, period):
            mean = 0.0
            for t in range(period):
                mean += y[start + t] / period
            for t in range(period):
                seeds[t, 0] += (y[start + t] - mean - slope * (t - (period - 1) / 2)) / cycles
    for row in range(period + 1):
        seeds[row, 1] = seeds[row, 0] / 1.1  # A steady potential is level / a0.
    return seeds


@kernel("(f8[::1], i8, i8, f8[:, ::1], i8, f8)")
def fit(
    y: Floats, form: int, period: int, box: Floats, sweeps: int, target: float
) -> tuple[float, Floats, Floats]:
    """Return the least sum of squared errors, its parameters, and the seeds that it started from.

    `box` has a row per parameter: its start, lower bound and upper bound. The search gives up
    when the sum cannot fall to `target`. y should be of order one.
    """
    size, seeds = len(box), _guess_seeds(y, form, period)
    states = np.zeros((period + 1, 2 * WIDTH))
    work = solver.workspace(len(y), size)
    for j in range(size):
        work.point[j + 1], work.lower[j + 1], work.upper[j + 1] = box[j, 0], box[j, 1], box[j, 2]
    solver.begin(work, size, size, 1e-2 / len(y), target)
    while True:
        for column in range(0, size + 1, WIDTH):
            weights = _coefficients(form, work.trials, column)
            _run_through(y, sweeps, weights, seeds, states, work.residuals, column)
            store(work.factors, 0, column, fill(1.0))
        if not solver.advance(work):
            break
    return work.state[solver.LOSS], work.point[1 : size + 1], seeds


@kernel("(f8[::1], i8, f8[::1], f8[:, ::1], i8, i8)")
def forecast(
    y: Floats, form: int, params: Floats, seeds: Floats, sweeps: int, horizon: int
) -> Floats:
    """Return two rows: the forecasts, and their variances when the one-step variance is 1."""
    n, period = len(y), len(seeds) - 1
    filled, states = np.zeros((5, WIDTH)), np.zeros((period + 1, 2 * WIDTH))
    for j in range(len(params)):
        store(filled, j + 1, 0, fill(params[j]))
    weights = _coefficients(form, filled, 0)
    _run_through(y, sweeps, weights, seeds, states, np.zeros((n, WIDTH)), 0)

    # Lane 0 continues without errors. Lane 1 is the response to one error of size 1.
    for row in range(period + 1):
        states[row, 1] = states[row, WIDTH + 1] = 0.0
    filled[0, 1] = 1.0
    error, variance = load(filled, 0, 0), 0.0
    level, potential = load(states, period, 0), load(states, period, WIDTH)
    rows = np.zeros((2, horizon))
    for h in range(horizon):
        position = (n + h) % period
        season = load(states, position, 0)
        value = level + season + error
        variance += lane(value, 1) * lane(value, 1)
        rows[0, h], rows[1, h] = lane(value, 0), variance
        level, potential = _update(weights[0], level, potential, error)
        pair = _update(weights[1], season, load(states, position, WIDTH), error)
        store(states, position, 0, pair[0])
        store(states, position, WIDTH, pair[1])
        error = fill(0.0)
    return rows
