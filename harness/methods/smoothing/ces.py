"""Complex exponential smoothing."""

import math
from typing import Literal

import numpy as np

from harness import kernels
from harness.arrays import Floats
from harness.contract.forecast import Forecast, simplified
from harness.contract.inputs import NO_LEVELS
from harness.contract.registry import built_in
from harness.methods.common import intervals

type Form = Literal["none", "simple", "partial", "full"]

_FORMS: tuple[Form, ...] = ("none", "simple", "partial", "full")  # as the kernel numbers them
# The likely winners go first, because a fit stops early when it cannot beat the best so far.
_SEARCH_ORDER: tuple[Form, ...] = ("partial", "none", "full", "simple")
_SHORTEST = 5
_LONGEST = 5000
# Backcasting: a sweep forwards and one backwards give the initial states for the last sweep.
_SWEEPS = 3
# On values of order one, a mean square this small is rounding error.
_EXACT = 1e-24


@built_in()
def ces(
    y: Floats,
    horizon: int,
    period: int,
    quantiles: Floats = NO_LEVELS,
    model: Form | None = None,
) -> Forecast:
    """Complex exponential smoothing (Svetunkov, Kourentzes and Ord, 2022)."""
    y = y[-max(_LONGEST, 4 * period) :]
    lowest, highest = float(y.min()), float(y.max())
    size = max(highest, -lowest) or 1.0
    y = y / size
    if highest - lowest <= 1e-14 * size:
        return last_value(y, size, horizon, quantiles, "constant")
    if len(y) < _SHORTEST:
        return last_value(y, size, horizon, quantiles, "too short for CES")

    forms = _SEARCH_ORDER if model is None else (model,)
    reason = None
    if period == 1:
        forms, reason = ("none",), None if model in (None, "none") else "the period is 1"
    elif len(y) < max(2 * period, _SHORTEST + 2) and model != "none":
        forms, reason = ("none",), "too short for a season"

    form, variance, params, seeds = _search(y, period, forms)
    point, growth = kernels.ces.forecast(y, _FORMS.index(form), params, seeds, _SWEEPS, horizon)
    spread = (
        intervals.normal(point, growth * variance, quantiles) * size if len(quantiles) else None
    )
    return Forecast(point * size, spread, simplified(f"CES({form})", reason))


def last_value(y: Floats, size: float, horizon: int, quantiles: Floats, reason: str) -> Forecast:
    """Fall back to a random walk for the history y * size. Its own squares could overflow."""
    point = np.full(horizon, y[-1])
    variances = np.sum(np.diff(y) ** 2) / max(len(y) - 1, 1) * np.arange(1, horizon + 1)
    spread = intervals.normal(point, variances, quantiles) * size if len(quantiles) else None
    return Forecast(point * size, spread, simplified("naive", reason))


def _search(y: Floats, period: int, forms: tuple[Form, ...]) -> tuple[Form, float, Floats, Floats]:
    """Return the form with the lowest AICc, and its error variance, parameters and seeds."""
    n, best = len(y), math.inf
    for form in forms:
        box = _box(form, period, n)
        # Backcasting fits the seasonal states to the data, so we count one for each position.
        states = 0 if form == "none" else period
        penalty = 2 * (len(box) + 1) * n / (n - len(box) - 2) + 2 * states
        target = math.exp((best - penalty) / n)
        squares, params, seeds = kernels.ces.fit(
            y, _FORMS.index(form), period, box, _SWEEPS, target
        )
        aicc = n * math.log(max(squares, n * _EXACT)) + penalty
        if aicc < best:
            best = aicc
            chosen = form, squares / max(n - len(box) - states, 1), params, seeds
    return chosen


def _box(form: Form, period: int, n: int) -> Floats:
    """Return a row per parameter: its start, lower bound and upper bound.

    At a1 = 1, a component is simple smoothing with alpha = a0 - 1. Above that it grows
    exponentially, by less than a1 - 1 per update. We limit growth to 5-fold over three cycles
    (14 steps at least), and to e^2-fold over the length of the history.
    """
    growth = min(math.log(5) / max(3 * period, 14), 2 / n)
    a0, a1 = (1.3, 1.0, 1.9), (1.0, 0.01, 1 + growth)
    seasonal_a1 = (1.0, 0.01, 1 + min(growth * period, 0.3))
    rows = {
        "none": (a0, a1),
        "simple": (a0, seasonal_a1),
        "partial": (a0, a1, (0.1, 0.01, 1.0)),
        "full": (a0, a1, (1.3, 1.0, 1.5), seasonal_a1),
    }
    return np.array(rows[form])
