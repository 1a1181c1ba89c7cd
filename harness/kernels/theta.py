"""The Theta method of Assimakopoulos and Nikolopoulos (2000), in the M4 competition's form."""

import numpy as np

from harness.arrays import Floats
from harness.kernels.classical import adjust, fit_line
from harness.kernels.ets import FIXED_STATES, THOROUGH, describe, project, search
from harness.kernels.ets_model import ADDITIVE, LEVEL, NONE, SEASONS
from harness.kernels.jit import kernel


@kernel("(f8[::1], i8, i8, b1)")
def forecast(y: Floats, horizon: int, period: int, short: bool) -> Floats:
    """The mean of the extended least-squares line and of simple smoothing on 2y - line.

    A `short` series is smoothed from its first value, not from an estimated level.
    """
    adjusted, factor, shift = adjust(y, horizon, period)
    n = len(y)
    intercept, slope = fit_line(adjusted)
    doubled = np.zeros(n)
    for t in range(n):
        doubled[t] = 2 * adjusted[t] - (intercept + slope * (t + 1))

    level = doubled[0]
    _, lowest, highest = describe(doubled)
    if lowest < highest:
        forms, params = np.zeros((1, 5), np.int64), np.zeros((1, SEASONS + 1))
        forms[0, 0], forms[0, 1], forms[0, 3], forms[0, 4] = ADDITIVE, NONE, NONE, 1
        params[0, LEVEL] = level
        mode = FIXED_STATES if short else THOROUGH
        search(doubled, doubled, forms, np.zeros(1), np.zeros(1, np.int64), params, mode)
        level = project(doubled, forms, params, 0, 1)[0][0]

    floor = 0.0 if describe(y)[1] >= 0 else -np.inf
    forecasts = np.zeros(horizon)
    for h in range(horizon):
        line = intercept + slope * (n + h + 1)
        forecasts[h] = max((level + line) / 2 * factor[h] + shift[h], floor)
    return forecasts
