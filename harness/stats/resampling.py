"""Bootstrap comparisons. Every method is resampled on the same rows, so they stay paired.

The model confidence set is arch's procedure. It is written out here because arch resamples the
whole table a thousand times, where one product with the resamples' counts gives the same means.
"""

from typing import Any

import numpy as np
import pandas as pd

from harness.arrays import Floats
from harness.errors import unknown, whole_number
from harness.methods.bootstrap import stationary
from harness.scoring.leaderboard import MOST_RELATIVE
from harness.stats.long_run import cosines
from harness.stats.result import by_method, complete_rows
from harness.threads import in_threads

RESAMPLES = 1000
_CELLS_AT_ONCE = 2_000_000
_MOST_COSINES = 60  # more would hardly change the t distribution


def resampled_means(values: Floats, block: float = 1, seed: int = 0) -> Floats:
    """Return the mean of each row of `values` in RESAMPLES resamples of its columns."""
    n = values.shape[1]
    size = max(min(_CELLS_AT_ONCE // n, RESAMPLES), 1)

    def batch_of_means(first: int) -> Floats:
        rng = np.random.default_rng([seed, first])
        counts = np.empty((min(size, RESAMPLES - first), n))
        for row in counts:  # One row at a time fits in the CPU cache.
            picks = (
                rng.integers(n, size=n) if block == 1 else stationary(np.arange(n), 1, block, rng)
            )
            row[:] = np.bincount(picks.ravel().astype(int, copy=False), minlength=n)
        return counts @ values.T / n

    return np.vstack(list(in_threads(batch_of_means, range(0, RESAMPLES, size))))


def _pairwise_spread(draws: Floats) -> Floats:
    """The root mean square difference of each pair of columns. NaN if they are the same."""
    differences = (draws - draws[..., [j]] for j in range(draws.shape[-1]))
    spread = np.stack([np.sqrt(np.square(each).mean(axis=-2)) for each in differences], axis=-1)
    return np.where(spread > 1e-12 * spread.max(initial=1e-280), spread, np.nan)


def model_confidence_set(
    losses: Any, block: float = 1, seed: int = 0, step: int | None = None
) -> pd.Series[float]:
    """Return each method's MCS p-value, by the range statistic (Hansen, Lunde and Nason, 2011).

    The 95% set is those above 0.05. If the rows are origins in time, give the forecasts' `step`, as
    for the tests along time. A mean `block` length gives arch's block bootstrap instead.
    """
    values, names = by_method(losses)
    means, relative = values.mean(axis=1), values - values[0]
    if step is None:
        noise = resampled_means(relative, block, seed) - relative.mean(axis=1)
        errors = simulated_errors = _pairwise_spread(noise)
    else:  # Each simulation estimates its own standard errors, with as much noise as ours have.
        weights = cosines(relative.T, whole_number("step", step))[:_MOST_COSINES]
        weights, count = weights / np.sqrt(values.shape[1]), len(weights)
        root = np.linalg.qr(weights, mode="r") / np.sqrt(count)
        draws = np.random.default_rng(seed).normal(size=(RESAMPLES, count + 1, len(root))) @ root
        noise, errors = draws[:, 0], _pairwise_spread(weights)
        simulated_errors = _pairwise_spread(draws[:, 1:])
    gaps = means[:, None] - means
    # Identical methods leave together.
    statistics = np.where(
        np.isnan(errors), np.where(gaps > 1e-12 * np.abs(means), np.inf, 0), gaps / errors
    )
    simulated = np.nan_to_num((noise[:, :, None] - noise[:, None, :]) / simulated_errors)
    p_values = np.ones(len(means))
    remaining = np.arange(len(means))
    largest = 0.0
    while (among := statistics[np.ix_(remaining, remaining)]).max() > 0:
        largest = max(
            largest,
            np.mean(simulated[:, remaining[:, None], remaining].max(axis=(1, 2)) > among.max()),
        )
        worst = among.max(axis=1) >= among.max() * (1 - 1e-9)
        p_values[remaining[worst]], remaining = largest, remaining[~worst]
    return pd.Series(p_values, index=names, name="mcs")


def win_rates(losses: Any, seed: int = 0) -> pd.DataFrame:
    """Return how often each method beats another (ties count half), with a 95% interval."""
    values, names = by_method(losses)
    wins = np.array([np.sign(values - row).sum(axis=0) for row in values]) / (len(values) - 1)
    return _with_interval("win_rate", (1 + wins) / 2, names, seed)


def skill_scores(losses: Any, baseline: Any, seed: int = 0) -> pd.DataFrame:
    """Return 1 - the geometric mean of loss / baseline's loss, with a 95% interval.

    Series on which the baseline has no loss give no ratio, and are left out.
    """
    values, names = by_method(losses)
    if baseline not in names:
        raise unknown("baseline", baseline, map(str, names))
    base = values[names.get_loc(baseline)]
    ratios = complete_rows(*values / np.where(base == 0, np.nan, base))
    relative = ratios.clip(1 / MOST_RELATIVE, MOST_RELATIVE)
    return 1 - np.exp(-_with_interval("skill", -np.log(relative), names, seed))


def _with_interval(name: str, values: Floats, names: Any, seed: int) -> Any:
    lower, upper = np.quantile(resampled_means(values, seed=seed), [0.025, 0.975], axis=0)
    return pd.DataFrame({name: values.mean(axis=1), "lower": lower, "upper": upper}, index=names)
