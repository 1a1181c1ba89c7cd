"""From a score for each forecast to one for the task, as each benchmark defines that."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from harness.arrays import Floats, Ints
from harness.contract.forecast import Status
from harness.data.windows import Windows
from harness.errors import HarnessError
from harness.scoring import leaderboard
from harness.scoring.leaderboard import Row, Scores
from harness.suites.definition import Rules

# The benchmarks' metrics that a run knows under another name: that name, and a factor.
_FROM = {"sql": ("spl", 2.0), "wape": ("mae", 1.0), "wql": ("wql_loss", 1.0)}
_POOLABLE = ("mase", "smape", "mae", "mse", "spl", "crps", *_FROM)


def run_columns(rules: Rules) -> list[str]:
    """What each task's run has to score."""
    if rules.pooling == "series":
        return list(rules.metrics)
    if odd := [name for name in rules.metrics if name not in _POOLABLE]:
        raise HarnessError(f"{odd[0]} cannot be pooled. Choose from: {', '.join(_POOLABLE)}.")
    needs = {"sql": ["spl"], "wape": ["mae", "wql"]}
    return list(dict.fromkeys(each for name in rules.metrics for each in needs.get(name, [name])))


def check_losses(columns: Sequence[str], best: Mapping[str, Any]) -> None:
    """Only losses have a meaningful ratio to the baseline's."""
    ranked = any(column.startswith("rank_") for column in columns)
    if ranked or any(best[name] != "lowest" for name in leaderboard.metrics_behind(columns)):
        raise HarnessError(
            "Only means or medians of a loss, such as mase, combine across data sets."
        )


def figures(scores: Scores, unforecast: Windows, rules: Rules, metrics: Sequence[str]) -> list[Row]:
    """A row for each method. One that lacks a forecast has no score."""
    everything = slice(0, len(scores.windows))
    if rules.pooling == "series":
        return leaderboard.summarise(scores, everything, metrics)
    rows = leaderboard.summarise(scores, everything, [])
    complete = scores.substituted or (scores.status == Status.OK).all(axis=1)
    for metric in metrics:
        with np.errstate(all="ignore"):
            found = np.where(complete, _pooled(scores, unforecast, metric, rules.pooling), np.nan)
        for row, value in zip(rows, found.tolist(), strict=True):
            row[metric] = value
    return rows


def _pooled(scores: Scores, unforecast: Windows, metric: str, pooling: str) -> Floats:
    """All terms of a cell count alike, and then the cells do.

    With "points", a task is one cell. With "origins", each origin of each target column is one.
    """
    windows, (name, factor) = scores.windows, _FROM.get(metric, (metric, 1.0))
    counts = np.where(scores.undefined[name], 0, windows.observed[1])
    totals = np.where(counts, scores.values[name], 0) * (1 if metric == "wql" else factor * counts)
    cells, divisors = _cells(windows, pooling), counts.astype(np.float64)
    if is_weighted := metric in ("wql", "wape"):
        # The benchmarks count a window with no history too. Its forecast can only be zero.
        sizes = np.nansum(np.abs(actuals_of(unforecast)), axis=1)
        totals = np.hstack([totals, np.tile(sizes, (len(totals), 1))])
        divisors = np.append(scores.baseline["wql_weight"], sizes)
        counts = np.append(counts, unforecast.observed[1])
        cells = np.append(cells, _cells(unforecast, pooling))
    divisors, counts = np.bincount(cells, divisors), np.bincount(cells, counts)
    if is_weighted and pooling == "origins":  # fev-bench keeps the mean of |y| at 1 or more
        divisors = np.maximum(divisors, counts)
    means = np.array([np.bincount(cells, own) for own in totals])[:, divisors > 0]
    return (means / divisors[divisors > 0]).sum(axis=1) / means.shape[1]


def actuals_of(windows: Windows) -> Floats:
    return windows.actuals(slice(None), windows.longest_horizon)


def _cells(windows: Windows, pooling: str) -> Ints:
    if pooling == "points":
        return np.zeros(len(windows), np.int64)
    columns = windows.panel.categories.dictionary_encode(null_encoding="encode")
    return windows.numbers * len(columns.dictionary) + columns.indices.to_numpy()[windows.series]
