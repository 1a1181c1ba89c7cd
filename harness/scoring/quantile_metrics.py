"""The metrics of quantile forecasts. `quantiles` is indexed by forecast, step and level."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from harness.arrays import Floats
from harness.scoring.metrics import Metric, declare, mean_over_steps

WQL_PARTS = ("wql_loss", "wql_weight")


def pinball(actual: Floats, quantiles: Floats, levels: Floats) -> Floats:
    """Pinball loss: the mean over steps and levels of max(t (y - q), (t - 1) (y - q))."""
    errors = actual[:, :, None] - quantiles
    return mean_over_steps((errors * (levels - (errors < 0))).mean(axis=2), actual)


def spl(
    actual: Floats, forecast: Floats, quantiles: Floats, levels: Floats, scale: Floats
) -> Floats:
    """Scaled pinball loss: the mean pinball loss over steps and levels, over MASE's scale."""
    return pinball(actual, quantiles, levels) / scale


def crps(actual: Floats, forecast: Floats, quantiles: Floats, levels: Floats) -> Floats:
    """Continuous ranked probability score, from quantiles: twice the mean pinball loss."""
    return 2 * pinball(actual, quantiles, levels)


def hit(actual: Floats, forecast: Floats, quantiles: Floats, column: int = 0) -> Floats:
    """The percentage of actuals at or below this quantile."""
    return 100 * mean_over_steps((actual <= quantiles[:, :, column]).astype(np.float64), actual)


def hit_names(levels: Sequence[float]) -> dict[str, float]:
    """The name of each level's hit rate, with the percentage that it should be."""
    return {f"hit_{np.format_float_positional(level)}": round(100 * level, 9) for level in levels}


def wql_loss(actual: Floats, forecast: Floats, quantiles: Floats, levels: Floats) -> Floats:
    """The numerator of wql: twice the pinball loss, summed over steps."""
    return 2 * pinball(actual, quantiles, levels) * (~np.isnan(actual)).sum(axis=1)


def wql_weight(actual: Floats, forecast: Floats) -> Floats:
    """The denominator of wql: the sum of |y|."""
    return np.nansum(np.abs(actual), axis=1)


def msis(
    actual: Floats,
    forecast: Floats,
    quantiles: Floats,
    levels: Floats,
    scale: Floats,
    ends: tuple[int, int] = (0, -1),
) -> Floats:
    """Mean scaled interval score of the widest central interval (Gneiting and Raftery, 2007)."""
    lower, upper = quantiles[:, :, ends[0]], quantiles[:, :, ends[1]]
    missed = np.maximum(lower - actual, 0) + np.maximum(actual - upper, 0)
    return mean_over_steps(upper - lower + missed / levels[ends[0]], actual) / scale


def coverage(
    actual: Floats, forecast: Floats, quantiles: Floats, ends: tuple[int, int] = (0, -1)
) -> Floats:
    """The percentage of actuals within the widest central interval, ends included."""
    inside = (quantiles[:, :, ends[0]] <= actual) & (actual <= quantiles[:, :, ends[1]])
    return 100 * mean_over_steps(inside.astype(np.float64), actual)


def central_intervals(levels: Sequence[float]) -> dict[float, tuple[int, int]]:
    """By nominal percentage, widest first: the positions of the two levels that bound it."""
    return {
        round(100 * (high - low), 6): (i, j)
        for i, low in enumerate(levels)
        for j, high in enumerate(levels)
        if i < j and abs(low + high - 1) < 1e-9
    }


def for_levels(levels: Sequence[float]) -> dict[str, Metric]:
    """The metrics that these levels allow. Narrower intervals are named like coverage_80."""
    metrics = [
        declare(f, None, True, "lowest") for f in (spl, crps, wql_loss, wql_weight) if levels
    ]
    for column, (name, percent) in enumerate(hit_names(levels).items()):
        at_level = functools.update_wrapper(functools.partial(hit, column=column), hit)
        metrics.append(replace(declare(hit, name, True, "lowest"), function=at_level, best=percent))
    for position, (percent, ends) in enumerate(central_intervals(levels).items()):
        for function in (msis, coverage):
            metric = declare(function, None, True, "lowest")
            bound = functools.update_wrapper(functools.partial(function, ends=ends), function)
            name = f"{metric.name}_{percent:g}" if position else metric.name
            best = percent if function is coverage else metric.best
            metrics.append(replace(metric, name=name, function=bound, best=best))
    return {metric.name: metric for metric in metrics}
