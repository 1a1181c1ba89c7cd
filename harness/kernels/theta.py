"""The Theta method of Assimakopoulos and Nikolopoulos (2000), in the M4 competition's form."""

import numpy as np

from harness.arrays import Floats
from harness.kernels.classical import adjust, fit_line
from harness.kernels.ets.fitting import FIXED_STATES, THOROUGH, describe, project, search
from harness.kernels.ets.model import ADDITIVE, ALPHA, LEVEL, NONE, SEASONS
from harness.kernels.jit import kernel


@kernel("(f8[::1], i8, i8, f8, i8, b1, f8[::1])")
def forecast(
    y: Floats,
    horizon: int,
    period: int,
    critical: float,
    shortest: int,
    short: bool,
    normal: Floats,
) -> Floats:
    """The mean of the extended least-squares line and of simple smoothing on 2y - line.

    Row 0 is the point forecast. The other rows are the quantiles at the z-scores in `normal`.
    `critical` and `shortest` go to the seasonality test. A `short` series is smoothed from its
    first value, not from an estimated level.
    """
    adjusted, factor, shift = adjust(y, horizon, period, critical, shortest)
    n = len(y)
    intercept, slope = fit_line(adjusted)
    doubled = np.zeros(n)
    for t in range(n):
        doubled[t] = 2 * adjusted[t] - (intercept + slope * (t + 1))

    level, alpha, squares = doubled[0], 0.0, 0.0
    _, lowest, highest = describe(doubled)
    if lowest < highest:
        forms, params = np.zeros((1, 5), np.int64), np.zeros((1, SEASONS + 1))
        forms[0, 0], forms[0, 1], forms[0, 3], forms[0, 4] = ADDITIVE, NONE, NONE, 1
        params[0, LEVEL] = level
        mode = FIXED_STATES if short else THOROUGH
        search(doubled, doubled, forms, np.zeros(1), np.zeros(1, np.int64), params, mode, False)
        ahead, errors = project(doubled, forms, params, 0, 1)
        level, alpha = ahead[0], params[0, ALPHA]
        for error in errors:
            squares += error * error / 4  # Only half of the forecast is smoothed.

    floor = 0.0 if describe(y)[1] >= 0 else -np.inf
    forecasts = np.zeros((1 + len(normal), horizon))
    for h in range(horizon):
        middle = (level + intercept + slope * (n + h + 1)) / 2
        spread = np.sqrt(squares / max(n - 2, 1) * (1 + h * alpha * alpha))
        for k in range(len(forecasts)):
            value = middle + spread * normal[k - 1] if k else middle
            forecasts[k, h] = max(value * factor[h] + shift[h], floor)
    return forecasts
