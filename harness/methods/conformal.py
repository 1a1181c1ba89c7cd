"""Prediction intervals for any method, from its own errors inside the history."""

from typing import Any

import numpy as np

from harness.arrays import Floats
from harness.errors import whole_number
from harness.methods import intervals
from harness.methods.contract import NO_LEVELS, SIMPLIFIED, Covariates, Forecast, simplified
from harness.methods.registry import Method, built_in


def _check(method: Any, windows: int) -> None:
    whole_number("windows", windows)


@built_in(missing=True, check=_check, wraps="theta")
def conformal(
    y: Floats,
    horizon: int,
    period: int,
    rng: np.random.Generator,
    quantiles: Floats,
    covariates: Covariates,
    method: Method,
    windows: int = 40,
) -> Forecast:
    """Any method's forecast, with intervals as wide as its errors at the last 40 origins."""

    def forecast(origin: int) -> tuple[Floats, str | None]:
        history = y[:origin].copy()
        point, _, model = method.predict(
            history,
            horizon,
            period,
            bool(np.isnan(history).any()),
            NO_LEVELS,
            rng,
            covariates.cut(origin, horizon),
        )
        return point, model

    point, model = forecast(len(y))
    if not len(quantiles):
        return Forecast(point, None, model)
    # A fit to under a third of the history says little about a fit to all of it.
    begun = int(np.argmin(np.isnan(y)))
    origins = range(max(len(y) - horizon - windows + 1, begun + (len(y) - begun + 2) // 3), len(y))
    padded = np.append(y, np.full(horizon, np.nan))
    errors = np.reshape(
        [np.abs(padded[at : at + horizon] - forecast(at)[0]) for at in origins], (-1, horizon)
    )

    coverage = np.abs(2 * quantiles - 1)
    radii, reached, reason = np.zeros((horizon, len(quantiles))), 0, None
    for step in range(horizon):
        known = np.sort(errors[~np.isnan(errors[:, step]), step][-windows:])
        ranks = np.ceil(coverage * (len(known) + 1) - 1e-9).astype(int)
        if ranks.max() > len(known):
            reason = "too few errors for that level, so extrapolated"
        if len(known) > (2 if reached else 0):
            # Beyond the largest error, the tail is taken as normal.
            largest = intervals.deviates(np.array([1 - 0.5 / (len(known) + 1)]))
            stretch = np.where(
                ranks > len(known), np.abs(intervals.deviates(quantiles)) / largest, 1
            )
            radii[step], reached = (
                np.append(0, known)[np.minimum(ranks, len(known))] * stretch,
                step + 1,
            )
        elif reached:  # too far ahead to have been seen: grow like a random walk's
            radii[step] = radii[reached - 1] * np.sqrt((step + 1) / reached)
    if reason and SIMPLIFIED not in (model or ""):
        model = simplified(model or "conformal", reason)
    return Forecast(point, point[:, None] + np.sign(quantiles - 0.5) * radii, model)
