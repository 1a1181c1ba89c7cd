"""From a score per forecast to a row per method: means, medians, ranks and OWA."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import stdtrit

from harness.arrays import Bools, Floats, Ints
from harness.contract.forecast import Status
from harness.data.panel import ALL
from harness.data.windows import Windows
from harness.errors import HarnessError
from harness.scoring.metrics import is_root
from harness.scoring.quantile_metrics import WQL_PARTS
from harness.scoring.ties import slack_of, tied

Row = dict[str, Any]
CONTENDER = "contender"  # a row's key: whether it is not significantly worse than the best
MOST_RELATIVE = 100.0  # a score relative to a baseline's is kept within this factor, as in fev

# Columns that are ratios of aggregates, with the metrics that they are made of.
DERIVED = {"owa": ("smape", "mase"), "wql": WQL_PARTS}


@dataclass(frozen=True)
class Scores:
    """Arrays have a row per method and a column per window."""

    windows: Windows
    labels: list[str]
    status: NDArray[np.int8]
    values: dict[str, Floats]  # by metric; sMAPE, if it is there, tells what is only rounding
    baseline: dict[str, Floats]  # by metric, one row: Naive2's, or a suite's own baseline's
    best: Mapping[str, str | float]  # by metric: which scores rank first
    substituted: bool  # whether a failed forecast has a seasonal naive one's scores

    @cached_property
    def undefined(self) -> dict[str, Bools]:
        """By metric, the windows that it cannot score for any method. Only those are left out."""
        return {
            name: np.isnan(values).all(axis=0) & np.isnan(self.baseline[name])
            for name, values in self.values.items()
        }

    def groups(self) -> Iterator[tuple[str, slice]]:
        yield from (
            (group.name, rows) for group, rows in self.windows.by_group() if group.name != ALL
        )
        yield ALL, slice(0, len(self.windows))


def _complete(scores: Scores, group: slice) -> Bools:
    status = scores.status[:, group]
    return (status != Status.NOT_ENTERED if scores.substituted else status == Status.OK).all(axis=1)


def by_series(
    scores: Scores, group: slice, metric: str, among: Bools | None = None, ties: bool = False
) -> tuple[Bools, Floats]:
    """Which methods are complete in the group; their scores and the baseline's, by series.

    With `ties`, scores that differ only by rounding are made equal.
    """
    complete = _complete(scores, group)
    rows: Ints | slice = group if among is None else group.start + np.flatnonzero(among[group])
    if metric == "wql":
        parts = _wql_by_series(scores, rows, complete)
        return complete, tied(parts) if ties else parts
    defined = ~scores.undefined[metric][rows]
    series = scores.windows.series[rows][defined]

    def by_window(name: str) -> Floats:
        values = np.vstack([scores.values[name][:, rows][complete], scores.baseline[name][rows]])
        return values if defined.all() else values[:, defined]

    values = by_window(metric)
    means = _mean_by_series(values, series, is_root(metric))
    if ties and "smape" in scores.values:
        slack = slack_of(metric, values, by_window("smape"))
        return complete, tied(means, _mean_by_series(slack, series))
    return complete, tied(means) if ties else means


def _wql_by_series(scores: Scores, rows: Ints | slice, complete: Bools) -> Floats:
    """Each series' part of WQL, scaled so that their mean is WQL. The baseline's row is last.

    As fev has it, losses are pooled over the series at each origin, and then averaged.
    """
    scored = ~scores.undefined["wql_weight"][rows]
    numbers, series = scores.windows.numbers[rows][scored], scores.windows.series[rows][scored]
    totals = np.bincount(numbers, scores.baseline["wql_weight"][rows][scored])
    shares = 1 / np.where(totals > 0, totals * np.count_nonzero(totals), np.inf)[numbers]
    losses = np.vstack(
        [scores.values["wql_loss"][:, rows][complete], scores.baseline["wql_loss"][rows]]
    )
    counts = np.unique(series, return_counts=True)[1]
    parts = _mean_by_series(losses[:, scored] * shares, series) * counts * len(counts)
    return parts if totals.any() else parts * np.nan


def tested_column(columns: Sequence[str]) -> str | None:
    """The first that is a plain mean over series."""
    return next((c for c in columns if c not in DERIVED and split_column(c)[0] == "mean"), None)


def tested_metric(columns: Sequence[str]) -> str:
    """The metric for tests and figures: that of `tested_column`, or one close to the first."""
    close = {"owa": "smape", "wql": "spl"}.get(columns[0])
    return tested_column(columns) or close or split_column(columns[0])[1]


def mark_contenders(
    rows: list[Row], scores: Scores, group: slice, metric: str | None, among: Bools | None = None
) -> None:
    """Mark the methods whose mean is not significantly worse than the best's (Gupta's subset).

    Each paired t test is one-sided, at 5% shared among the rivals. So the method that is truly
    best goes unmarked at most 5% of the time, although the best seen is picked from these data.
    """
    if metric is None or not rows:
        return
    complete, values = by_series(scores, group, metric, among, ties=True)
    losses = badness(values[:-1], scores.best[metric])
    scored = np.isfinite(losses).all(axis=1)
    losses, n = losses[scored], losses.shape[1]
    # A mean error near zero is no mean of losses, and so the test would not be of the column shown.
    if len(losses) < 2 or n < 6 or scores.best[metric] not in ("lowest", "highest"):
        return
    behind = losses - losses[losses.mean(axis=1).argmin()]
    with np.errstate(all="ignore"):
        statistics = behind.mean(axis=1) / behind.std(axis=1, ddof=1) * np.sqrt(n)
    worse = _exceed(statistics, n - 1, 1 - 0.05 / (len(losses) - 1))
    for position, is_worse in zip(np.flatnonzero(complete)[scored], worse.tolist(), strict=True):
        rows[position][CONTENDER] = not is_worse


def _exceed(statistics: Floats, freedom: int, level: float) -> Bools:
    """Whether t statistics are above that quantile of Student's distribution.

    SciPy takes a tenth of a short run to import, and Wallace's (1959) bounds usually suffice.
    """
    lower = NormalDist().inv_cdf(level)
    upper = np.sqrt(freedom * np.expm1(lower**2 / (freedom - 0.5)))
    undecided = ((lower < statistics) & (statistics <= upper)).any()
    return statistics > (stdtrit(freedom, level) if undecided else lower)


def summarise(
    scores: Scores, group: slice, columns: Sequence[str], among: Bools | None = None
) -> list[Row]:
    """A row per method for one group, or for those of its windows that `among` marks.

    A column is a metric (its mean), `median_` or `rank_` and a metric, or in DERIVED. A method that
    lacks a forecast anywhere in the group has none of them, and takes no part in the ranks.
    """
    complete = _complete(scores, group)
    rows: Ints | slice = group if among is None else group.start + np.flatnonzero(among[group])
    series = scores.windows.series[rows]
    if not len(series):
        return []

    @cache
    def table(name: str, ties: bool = False) -> Floats:
        return by_series(scores, group, name, among, ties)[1]

    def compute(column: str) -> Floats:
        if column == "owa":
            relative = [compute_means(name) / compute_means(name)[-1] for name in ("smape", "mase")]
            owa: Floats = (relative[0] + relative[1])[:-1] / 2
            return np.where(np.isfinite(owa), owa, np.nan)
        kind, name = split_column(column)
        if kind == "mean" or not table(name).size:
            return compute_means(name)[:-1]
        if kind == "median":
            return np.median(table(name)[:-1], axis=1)
        return mean_ranks(badness(table(name, ties=True)[:-1], scores.best[name]))

    def compute_means(name: str) -> Floats:
        return table(name).sum(axis=1) / table(name).shape[1]

    results = np.full((len(scores.labels), len(columns)), np.nan)
    with np.errstate(all="ignore"):
        for position, column in enumerate(columns):
            results[complete, position] = compute(column)
    counts = zip(scores.labels, scores.status[:, rows], results.tolist(), strict=True)
    return [
        {
            "method": label,
            "n_series": _count_distinct(series[status != Status.NOT_ENTERED]),
            "n_failed": _count_distinct(series[status >= Status.ERROR]),
            **dict(zip(columns, result, strict=True)),
        }
        for label, status, result in counts
    ]


def split_column(column: str) -> tuple[str, str]:
    """("mean", "median" or "rank", the metric)."""
    kind, _, name = column.partition("_")
    return (kind, name) if kind in ("median", "rank") else ("mean", column)


def metrics_behind(columns: Sequence[str]) -> list[str]:
    for kind, name in map(split_column, columns):
        if name in DERIVED and kind != "mean":
            raise HarnessError(
                f"{name} is a ratio of aggregates, so it has no {kind}. Ask for {name} itself."
            )
    names = (DERIVED.get(column) or split_column(column)[1:] for column in columns)
    return list(dict.fromkeys(name for pair in names for name in pair))


def with_ranks(chosen: Sequence[str]) -> list[str]:
    """The columns to show for a choice of metrics: those, and the ranks by the first two."""
    plain = [c for c in chosen if c not in DERIVED and split_column(c)[0] == "mean"]
    return list(dict.fromkeys([*chosen, *(f"rank_{name}" for name in plain[:2])]))


def badness(values: Floats, best: str | float) -> Floats:
    if not isinstance(best, str):
        return np.abs(values - best)
    return np.abs(values) if best == "zero" else -values if best == "highest" else values


def in_order(rows: list[Row], column: str, best: Mapping[str, str | float]) -> list[Row]:
    """Best first by `column`, and those without a value last."""
    kind, name = split_column(column)
    values = np.array([row[column] for row in rows])
    keys = badness(values, "lowest" if kind == "rank" else best.get(name, "lowest"))
    names = [row["method"] for row in rows]
    return [rows[i] for i in np.lexsort((names, tied(keys[:, None])[:, 0]))]


def mean_ranks(losses: Floats) -> Floats:
    """Each row's rank among the rows, ties averaged, averaged over the columns."""
    ranked = np.flatnonzero(~np.isnan(losses).any(axis=1))
    ranks = np.full(len(losses), np.nan)
    ranks[ranked] = (len(ranked) + 1) / 2
    # A rank is the middle one, moved half a place by each loss or win: no sorting is needed.
    for position, i in enumerate(ranked):
        for j in ranked[:position]:
            lead = np.count_nonzero(losses[i] < losses[j]) - np.count_nonzero(losses[i] > losses[j])
            ranks[i] -= lead / (2 * losses.shape[1])
            ranks[j] += lead / (2 * losses.shape[1])
    return ranks.round(12)  # so that equal ranks are equal, in whatever order they were summed


def _mean_by_series(values: Floats, series: Ints, root: bool = False) -> Floats:
    """Origins of one series are not independent, so they are averaged before anything else."""
    starts = np.flatnonzero(np.diff(series, prepend=-1))
    if len(starts) == len(series):
        return values
    if root:
        return np.sqrt(_mean_by_series(np.square(values), series))
    return np.add.reduceat(values, starts, axis=1) / np.diff(starts, append=len(series))


def _count_distinct(ascending: Ints) -> int:
    return int(np.count_nonzero(np.diff(ascending, prepend=-1)))
