"""Autoregression by least squares."""

from typing import Literal

import numpy as np

from harness import kernels
from harness.arrays import Floats
from harness.contract.forecast import Forecast, simplified
from harness.contract.inputs import NO_LEVELS
from harness.contract.parameters import Count
from harness.contract.registry import built_in
from harness.methods.common import intervals
from harness.methods.common.validation import lagged, moves_too_fast

type Criterion = Literal["aic", "bic"]

_NONE = np.empty(0)
_LONGEST_SEASON = 200  # by default, the lags do not extend to a longer period


def psi_variances(ar: Floats, ma: Floats, horizon: int) -> Floats:
    """Return each step's error variance, for innovations of variance 1. `ma` starts with 1."""
    impulse = np.zeros(horizon)
    impulse[: len(ma)] = ma[:horizon]
    return np.cumsum(np.square(kernels.autoregression.extend(ar, _NONE, impulse)))


@built_in()
def ar(
    y: Floats,
    horizon: int,
    period: int,
    quantiles: Floats = NO_LEVELS,
    order: Count | None = None,
    max_order: Count | None = None,
    criterion: Criterion = "aic",
) -> Forecast:
    """Autoregression with an intercept, by least squares, with its order chosen by AIC or BIC."""
    n, centre = len(y), y[0] + (y - y[0]).mean()
    unit = np.abs(y - centre).max() or 1.0
    x, max_lags = (y - centre) / unit, (n - 1) // 4  # leaves three equations for each coefficient
    if order is None:
        usual = max(int(10 * np.log10(n)), period + 1 if period <= _LONGEST_SEASON else 0)
        chosen = _select(x, min(usual if max_order is None else max_order, max_lags), criterion)
        reason = None
    else:
        chosen = order if n >= 3 * order + 2 else min(order, max_lags)
        reason = "too short for that order" if chosen < order else None

    while True:
        design = _design(x, chosen)
        solution = np.linalg.lstsq(design[:, :-1], design[:, -1], rcond=1e-12)[0]
        coefficients = solution[1:].astype(np.float64)
        path = kernels.autoregression.extend(coefficients, x, np.full(horizon, solution[0]))
        # Least squares may give an explosive model. Unless the user chose the order, lower it.
        if (order is not None and not reason) or not moves_too_fast(path, x):
            break
        chosen, reason = chosen - 1, reason or "explosive"
    point = centre + unit * path
    spread = None
    if len(quantiles):
        squares = np.square(design[:, -1] - design[:, :-1] @ solution).sum() * unit**2
        variance = squares / max(len(design) - len(solution), 1)
        spread = intervals.normal(
            point, variance * psi_variances(coefficients, np.ones(1), horizon), quantiles
        )
    return Forecast(point, spread, simplified(f"AR({chosen})", reason))


def _design(x: Floats, order: int) -> Floats:
    """Return the regression's columns: a constant, lags 1 to `order`, and the value itself."""
    rows = lagged(x, order + 1)
    return np.column_stack([np.ones(len(rows)), rows[:, 1:], rows[:, 0]])


def _select(x: Floats, max_lags: int, criterion: Criterion) -> int:
    """Choose the order. All orders use the same rows, so one QR gives every sum of squares."""
    if not max_lags:
        return 0
    design = _design(x, max_lags)
    n = len(design)
    explained = np.square(np.asarray(np.linalg.qr(design, mode="r"))[:, -1])
    squares = np.maximum(np.cumsum(explained[::-1])[::-1][1:], n * 1e-24)
    penalty = 2 if criterion == "aic" else np.log(n)
    return int(np.argmin(n * np.log(squares) + np.arange(max_lags + 1) * penalty))
