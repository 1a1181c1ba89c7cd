"""Starting values for the parameters and states of an ETS model."""

import numpy as np

from harness.arrays import Floats
from harness.kernels.classical import fit_line, normalise, seasonal_indices
from harness.kernels.ets.model import (
    ADDITIVE,
    ALPHA,
    BETA,
    FLOOR,
    GAMMA,
    LEVEL,
    MULTIPLICATIVE,
    NONE,
    PHI,
    SEASONS,
    SLOPE,
    Form,
)
from harness.kernels.jit import helper, hot

# The likelihood often has one optimum with a smoothing parameter at zero and another with it well
# above, so the starts lie far apart. Columns: alpha, beta / alpha, gamma / (1 - alpha), phi.
STARTS = np.array(
    [
        [0.3, 0.1, 0.001, 0.97],  # Mainly the level changes, which is typical.
        [0.7, 0.95, 0.5, 0.95],  # Every component changes quickly.
        [0.01, 0.05, 0.02, 0.98],  # One line and one seasonal pattern fit the whole series.
    ]
)
_WHOLE_SERIES = 2


@hot
def start_smoothing(start: int, row: Floats) -> None:
    alpha = row[ALPHA] = STARTS[start, 0]
    row[BETA] = alpha * STARTS[start, 1]
    row[GAMMA] = (1 - alpha) * STARTS[start, 2]
    row[PHI] = STARTS[start, 3]


@helper
def guess_indices(y: Floats, period: int) -> Floats:
    """Seasonal indices, a row for each of NONE, ADDITIVE and MULTIPLICATIVE.

    They are the classical indices. With under two cycles, we use the first cycle instead.
    """
    indices = np.zeros((3, period))
    if period == 1:
        return indices
    for season in range(ADDITIVE, MULTIPLICATIVE + 1):
        multiplies = season == MULTIPLICATIVE
        guess = seasonal_indices(y, period, multiplies) if len(y) >= 2 * period else y
        for k in range(period):
            indices[season, k] = guess[k]
        normalise(indices[season], multiplies)
    return indices


@hot
def start_states(
    start: int, y: Floats, form: Form, indices: Floats, spare: Floats, row: Floats
) -> None:
    """Fit a level or a line to the first seasonally adjusted values, or to all of them."""
    span = len(y) if start == _WHOLE_SERIES else min(len(y), max(10, 2 * form.period))
    mean, season = 0.0, 0
    for t in range(span):
        index = indices[form.season, season]
        spare[t] = y[t] / index if form.season == MULTIPLICATIVE else y[t] - index
        mean += spare[t]
        season = season + 1 if season + 1 < form.period else 0
    level, slope = (mean / span, 0.0) if form.trend == NONE else fit_line(spare[:span])
    if form.trend == MULTIPLICATIVE:
        first = level + slope
        slope = (first + slope) / first
        level = first / slope
    row[LEVEL], row[SLOPE] = level, slope
    for k in range(form.period):
        row[SEASONS + k] = indices[form.season, k]


@hot
def start_neutral(y: Floats, form: Form, row: Floats) -> None:
    """Simple smoothing from the first value, which keeps a positive series' means positive."""
    row[ALPHA], row[BETA], row[GAMMA], row[PHI] = 0.5, FLOOR, FLOOR, 0.9
    row[LEVEL] = y[0]
    row[SLOPE] = 1.0 if form.trend == MULTIPLICATIVE else 0.0
    for k in range(form.period):
        row[SEASONS + k] = 1.0 if form.season == MULTIPLICATIVE else 0.0
