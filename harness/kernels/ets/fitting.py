"""Maximum-likelihood fits of ETS models, and their forecasts.

A model is a row of `forms`, holding the fields of Form. Its parameters are a row laid out from
ALPHA to SEASONS + period - 1, in the units of the data.
"""

import numpy as np

from harness.arrays import Floats, Ints
from harness.kernels import solver
from harness.kernels.ets.descent import descend
from harness.kernels.ets.model import (
    ADDITIVE,
    LEVEL,
    MOST_FREE_SEASONS,
    MULTIPLICATIVE,
    PHI,
    SEASONS,
    SLOPE,
    Form,
    count_parameters,
    count_smoothing,
    run_filter,
)
from harness.kernels.ets.start import (
    guess_indices,
    start_neutral,
    start_smoothing,
    start_states,
)
from harness.kernels.jit import helper, hot, kernel
from harness.kernels.lanes import WIDTH, fill, load, store

# The modes of `search`. THOROUGH tries every start. QUICK refines only the best model, and gives
# the expensive seasonal models one start. FIXED_STATES is THOROUGH with the states in `params`.
THOROUGH, QUICK, FIXED_STATES = range(3)

# We save time on models that are unlikely to win. A fit whose AICc is more than _REFINE_MARGIN
# above the best is not refined.
_REFINE_MARGIN = 4.0
# The number of starts, and how far above the best AICc a model may be to get another. Shrinkage
# removes most local optima, so there a wider search forecasts no better.
_PLAIN_SEARCH, _SHRUNK_SEARCH = (3, 20.0), (2, 6.0)
# Multiplicative errors reward a biased mean on skewed data. With shrinkage, we drop such a model
# if its absolute errors are this many times those of the best additive one, or if its relative
# errors have a larger mean square than this, because its intervals would then explode.
_MOST_ERROR_RATIO, _MOST_RELATIVE_VARIANCE = 1.02, 0.25


@hot
def _form(forms: Ints, i: int) -> Form:
    return Form(forms[i, 0], forms[i, 1], forms[i, 2], forms[i, 3], forms[i, 4])


@hot
def _rescale(form: Form, row: Floats, factor: float, shift: float) -> None:
    """Turn the states for y into those for y * factor + shift."""
    row[LEVEL] = row[LEVEL] * factor + shift
    if form.trend == ADDITIVE:
        row[SLOPE] *= factor
    if form.season == ADDITIVE:
        for k in range(form.period):
            row[SEASONS + k] *= factor


@hot
def _sum_of_logs(y: Floats) -> float:
    total = 0.0
    for value in y:
        total += 0.0 if np.isnan(value) else np.log(value)
    return total


@hot
def _absolute_error(
    y: Floats, form: Form, row: Floats, work: solver.Workspace, scratch: Floats
) -> float:
    """The sum of the one-step errors in the units of y. Infinite if they are wild."""
    for k in range(SEASONS + form.period):
        store(scratch, k, 0, fill(row[k]))
    run_filter(y, form, scratch, work.residuals, work.factors, 0, False)
    total = squares = 0.0
    for t in range(len(y)):
        error = work.residuals[t, 0]
        if form.error == MULTIPLICATIVE and error:
            squares, error = squares + error * error, y[t] * error / (1 + error)
        total += abs(error)
    return total if squares <= _MOST_RELATIVE_VARIANCE * len(y) else np.inf


@kernel("(f8[::1], f8[::1], i8[:, ::1], f8[::1], i8[::1], f8[:, ::1], i8, b1)")
def search(
    y: Floats,
    filled: Floats,
    forms: Ints,
    penalties: Floats,
    order: Ints,
    params: Floats,
    mode: int,
    shrink: bool,
) -> Floats:
    """Fit each model to y, which must vary, leaving the estimates in `params`.

    Returns n ln(sum of squared innovations) + 2 sum(ln mean) [if the error multiplies] + penalty,
    which is infinite for a model that could not be fitted. `filled` is y with its gaps filled, and
    is used only for starting values. The search is faster if the best model comes early in `order`.
    """
    n, period = len(y), params.shape[1] - SEASONS
    # The solver needs data of order one. A linear model can be centred as well as scaled, which
    # preserves small changes in a high level. The other models are scaled to start near 1.
    head = min(n, max(10, 2 * period))
    observed, mean, spread, size = 0, 0.0, 0.0, 0.0
    for t in range(n):
        observed += not np.isnan(y[t])
        mean += filled[t] / n
        size += filled[t] / head if t < head else 0.0
    for t in range(n):
        spread += abs(filled[t] - mean) / n
    centred, relative, spare = np.zeros(n), np.zeros(n), np.zeros(n)
    for t in range(n):
        centred[t], relative[t] = (y[t] - mean) / spread, y[t] / size

    work = solver.workspace(n, 5 + (period if period <= MOST_FREE_SEASONS else 1))
    scratch, row = np.zeros((SEASONS + 2 * period + 2, WIDTH)), np.zeros(SEASONS + period)
    indices = guess_indices(filled, period)
    criteria, logs = np.zeros(len(forms)), np.nan
    for i in range(len(forms)):
        criteria[i] = np.inf
        if forms[i, 0] == MULTIPLICATIVE and np.isnan(logs):
            logs = _sum_of_logs(y)

    best, margin = np.inf, 0.0 if mode == QUICK else _REFINE_MARGIN
    shrinkage, best_additive, most_error = 0.5 / observed if shrink else 0.0, np.inf, np.inf
    dropped = np.zeros(len(forms))
    starts, restart = _SHRUNK_SEARCH if shrink else _PLAIN_SEARCH
    for start in range(starts):
        for i in order:
            if dropped[i] or best + restart < criteria[i] < np.inf:
                continue
            form = _form(forms, i)
            if start and mode == QUICK and form.season:
                continue
            linear = max(form.error, form.trend, form.season) < MULTIPLICATIVE
            data, centre, unit = (centred, mean, spread) if linear else (relative, 0.0, size)
            offset = penalties[i] + 2 * (
                logs if form.error == MULTIPLICATIVE else observed * np.log(unit)
            )
            target = np.exp((best + margin - offset) / observed)
            known_loss = np.exp((criteria[i] - offset) / observed)
            free = count_smoothing(form) if mode == FIXED_STATES else count_parameters(form)

            for k in range(len(row)):
                row[k] = params[i, k]
            start_smoothing(start, row)
            if mode != FIXED_STATES:
                start_states(start, filled, form, indices, spare, row)
            for _ in range(2):
                _rescale(form, row, 1 / unit, -centre / unit)
                loss = descend(
                    data, form, row, free, target, params[i], known_loss, shrinkage, work, scratch
                )
                if work.state[solver.LOSS] < np.inf or mode == FIXED_STATES:
                    break
                start_neutral(filled, form, row)  # The starting point itself was rejected.

            criterion = observed * np.log(max(loss, n * solver.EXACT)) + offset
            if shrink and mode == THOROUGH and criterion < min(criteria[i], best + restart):
                if form.error == MULTIPLICATIVE:
                    error = unit * _absolute_error(data, form, row, work, scratch)
                    if error > most_error:
                        dropped[i] = 1
                        continue
                elif criterion < best_additive and not np.isnan(logs):
                    error = unit * _absolute_error(data, form, row, work, scratch)
                    best_additive, most_error = criterion, _MOST_ERROR_RATIO * error
            if criterion < criteria[i]:
                criteria[i], best = criterion, min(best, criterion)
                _rescale(form, row, unit, centre)
                for k in range(len(row)):
                    params[i, k] = row[k]
    return criteria


@helper
def _run_through(y: Floats, form: Form, row: Floats) -> tuple[Floats, Floats]:
    """The final states, in every lane of a scratch matrix, and the innovations."""
    scratch, residuals = np.zeros((SEASONS + form.period, WIDTH)), np.zeros((len(y), WIDTH))
    for k in range(len(scratch)):
        store(scratch, k, 0, fill(row[k]))
    run_filter(y, form, scratch, residuals, np.zeros((1, WIDTH)), 0, False)
    return scratch, residuals


@kernel("(f8[::1], i8[:, ::1], f8[:, ::1], i8, f8[:, ::1])")
def simulate(y: Floats, forms: Ints, params: Floats, i: int, paths: Floats) -> None:
    """Replace the innovations in `paths` (steps by a multiple of 4) with simulated values."""
    form, steps = _form(forms, i), np.zeros(len(paths))
    final, _ = _run_through(y, form, params[i])
    scratch, factors = np.zeros(final.shape), np.zeros((1, paths.shape[1]))
    for column in range(0, paths.shape[1], WIDTH):
        for k in range(len(final)):
            source = k if k < SEASONS else SEASONS + (len(y) + k - SEASONS) % form.period
            store(scratch, k, 0, load(final, source, 0))
        run_filter(steps, form, scratch, paths, factors, column, True)


@kernel("(f8[::1], i8[:, ::1], f8[:, ::1], i8, i8)")
def project(y: Floats, forms: Ints, params: Floats, i: int, horizon: int) -> tuple[Floats, Floats]:
    """Run model i through y. Returns its point forecasts and its innovations (0 at a gap)."""
    form, n = _form(forms, i), len(y)
    scratch, residuals = _run_through(y, form, params[i])
    base, slope, phi = scratch[LEVEL, 0], scratch[SLOPE, 0], scratch[PHI, 0]
    forecasts = np.zeros(horizon)
    for h in range(horizon):
        slope = slope**phi if form.trend == MULTIPLICATIVE else phi * slope
        base = base * slope if form.trend == MULTIPLICATIVE else base + slope
        index = scratch[SEASONS + (n + h) % form.period, 0]
        forecasts[h] = base * index if form.season == MULTIPLICATIVE else base + index
    return forecasts, residuals[:, 0]


@kernel("(f8[::1],)")
def describe(y: Floats) -> tuple[int, float, float]:
    """The number of observed values, the lowest and the highest."""
    observed, lowest, highest = 0, np.inf, -np.inf
    for value in y:
        if not np.isnan(value):
            observed, lowest, highest = observed + 1, min(lowest, value), max(highest, value)
    return observed, lowest, highest
