"""The equations of the 30 ETS models (Hyndman, Koehler, Ord and Snyder, 2008)."""

from typing import NamedTuple

import numpy as np

from harness.arrays import Floats
from harness.kernels.jit import hot
from harness.kernels.lanes import WIDTH, Lanes, fill, fma, lane, least, load, store, where_less

NONE, ADDITIVE, MULTIPLICATIVE = 0, 1, 2
# A form of damping. Beta is negative, so a share of each change in the level fades at the rate phi.
REVERTING = 2
FLOOR = 1e-4
# Above this period, the initial indices keep their starting values. They would rule the cost.
MOST_FREE_SEASONS = 24

# Rows of the scratch matrix, which has a column per lane. After `run_filter` it holds the
# smoothing parameters and the final states, with the indices in season order from SEASONS on.
ALPHA, BETA, GAMMA, PHI, LEVEL, SLOPE, SEASONS = range(7)
# The rows after the indices hold the period + 2 coefficients of a polynomial.

# We take the logarithm of the running product after this many steps, so that it cannot overflow.
_LOG_INTERVAL = 128


class Form(NamedTuple):
    error: int
    trend: int
    damped: int
    season: int
    period: int  # 1 without a season


@hot
def count_smoothing(form: Form) -> int:
    return 1 + (form.trend != NONE) + (form.season != NONE) + (form.damped != NONE)


@hot
def count_parameters(form: Form) -> int:
    return count_smoothing(form) + (form.trend != NONE) + count_free_seasons(form)


@hot
def count_free_seasons(form: Form) -> int:
    return form.period if form.period <= MOST_FREE_SEASONS else 1


@hot
def run_filter(
    y: Floats,
    form: Form,
    scratch: Floats,
    residuals: Floats,
    factors: Floats,
    column: int,
    simulate: bool,
) -> None:
    """Run the recursion from the states in `scratch`, into four of the solver's columns.

    With base T = level + phi * slope (or level * slope ** phi) and seasonal index s:

        mean  = T, T + s or T * s              u = y - mean
        v     = u, or u / s if s multiplies
        level = T + alpha * v
        slope = phi * slope + beta * v         (or slope ** phi + beta * v / old level)
        s     = s + gamma * u                  (or s + gamma * u / T)

    The innovation is u, or u / mean under multiplicative error. At a gap u is 0, and the time
    point is not counted. Multiplicative components must stay positive, or the trial is rejected.

    With `simulate`, y gives only the length, and values replace the innovations in `residuals`.
    """
    alpha, beta = load(scratch, ALPHA, 0), load(scratch, BETA, 0)
    gamma, phi = load(scratch, GAMMA, 0), load(scratch, PHI, 0)
    level, slope = load(scratch, LEVEL, 0), load(scratch, SLOPE, 0)
    store(factors, 0, column, fill(0.0))
    lowest = fill(1.0)
    row, observed = SEASONS, 0

    for start in range(0, len(y), _LOG_INTERVAL):
        product = fill(1.0)
        for t in range(start, min(start + _LOG_INTERVAL, len(y))):
            if form.trend == MULTIPLICATIVE:
                lowest = least(lowest, least(level, slope))
                if form.damped:
                    slope = slope**phi
                base = level * slope
            else:
                base = fma(phi, slope, level)
                slope = phi * slope

            value, index = fill(y[np.uint64(t)]), load(scratch, row, 0)
            if simulate:
                mean = base * index if form.season == MULTIPLICATIVE else base + index
                size = mean if form.error == MULTIPLICATIVE else fill(1.0)
                value = fma(load(residuals, t, column), size, mean)
            if np.isnan(y[np.uint64(t)]):
                v = error = fill(0.0)
            else:
                observed += 1
                if form.season == MULTIPLICATIVE:
                    lowest = least(lowest, least(base, index))
                    adjusted, per_base = value / index, 1.0 / base
                    v = adjusted - base
                    relative = v * per_base
                    store(scratch, row, 0, fma(gamma * index, relative, index))
                    error = relative if form.error == MULTIPLICATIVE else v * index
                else:
                    v = error = (value - index) - base
                    if form.season == ADDITIVE:
                        store(scratch, row, 0, fma(gamma, v, index))
                    if form.error == MULTIPLICATIVE:
                        lowest = least(lowest, base + index)
                        error = v / (base + index)
                product = fma(product, error, product)  # 1 + error is y / mean
            store(residuals, t, column, value if simulate else error)

            slope = fma(beta, v / level if form.trend == MULTIPLICATIVE else v, slope)
            level = fma(alpha, v, base)
            row = row + 1 if row + 1 < SEASONS + form.period else SEASONS
        if form.error == MULTIPLICATIVE:
            for j in range(WIDTH):
                factors[0, column + j] += np.log(lane(product, j))

    store(scratch, LEVEL, 0, level)
    store(scratch, SLOPE, 0, slope)
    if form.trend == MULTIPLICATIVE:
        lowest = least(lowest, least(level, slope))
    for j in range(WIDTH):
        # The factor is the geometric mean of the one-step means, divided by that of y.
        factor = np.exp(-factors[0, column + j] / observed) if form.error == MULTIPLICATIVE else 1.0
        factors[0, column + j] = factor if lane(lowest, j) > 0 and factor > 0 else np.nan


@hot
def stability(period: int, scratch: Floats) -> Lanes:
    """Positive where old observations fade from a trend-and-season model's forecasts.

    The model is then admissible: all roots of its characteristic polynomial lie inside the unit
    circle, which the Schur-Cohn recursion decides. In the usual region the other conditions for
    admissibility always hold. This one can fail only if the model has both a trend and a season.
    """
    alpha, beta = load(scratch, ALPHA, 0), load(scratch, BETA, 0)
    gamma, phi = load(scratch, GAMMA, 0), load(scratch, PHI, 0)
    p = scratch[SEASONS + period :]
    c = alpha + beta - alpha * phi
    for k in range(2, period):
        store(p, k, 0, c)
    store(p, 0, 0, fill(1.0))
    store(p, 1, 0, alpha + beta - phi)
    store(p, period, 0, c + gamma - 1.0)
    store(p, period + 1, 0, phi * (1.0 - alpha - gamma))
    margin = fill(1.0)
    for degree in range(period + 1, 0, -1):
        reflection = load(p, degree, 0) / load(p, 0, 0)
        margin = least(1.0 - reflection * reflection, margin)
        for k in range(degree // 2 + 1):
            low, high = load(p, k, 0), load(p, degree - k, 0)
            store(p, k, 0, low - reflection * high)
            store(p, degree - k, 0, high - reflection * low)
    return margin


@hot
def largest_admissible_beta(period: int, scratch: Floats) -> Lanes:
    """Bisect below alpha. This works because the admissible betas are an interval from FLOOR."""
    beta, width = fill(FLOOR), load(scratch, ALPHA, 0) - FLOOR
    for _ in range(36):  # The result must be precise enough for finite differences.
        width = width * 0.5
        store(scratch, BETA, 0, beta + width)
        beta = where_less(0.0, stability(period, scratch), beta + width, beta)
    return beta
