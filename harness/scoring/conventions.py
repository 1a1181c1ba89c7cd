"""A benchmark's own rules for what is scored. Unlike overrides, they are stored with a run."""

from collections.abc import Sequence

import numpy as np

from harness.arrays import Floats

CONVENTIONS = {
    "median": "Where a method gives a median, that is scored as its point forecast.",
    "point_as_quantiles": "A method without quantiles is scored with its point forecast as each.",
    "rounded": "Forecasts are rounded to whole numbers.",
    "short_scale": "A history with no two values a season apart is scaled at lag 1.",
}


def as_scored(forecasts: Floats, levels: Sequence[float], names: Sequence[str]) -> Floats:
    """`forecasts` are by window and step: the point forecast, and then the quantiles."""
    if not levels:
        return forecasts.round() if "rounded" in names else forecasts
    point_only = np.isnan(forecasts[:, :1, -1:])
    if "point_as_quantiles" in names and point_only.any():
        forecasts = np.where(point_only, forecasts[:, :, :1], forecasts)
    if "median" in names and 0.5 in levels:
        point, median = forecasts[:, :, 0], forecasts[:, :, 1 + levels.index(0.5)]
        if (np.abs(point - median) > 0).any():
            forecasts = forecasts.copy()
            forecasts[:, :, 0] = np.where(np.isnan(median), point, median)
    return forecasts.round() if "rounded" in names else forecasts
