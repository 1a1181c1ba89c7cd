"""Tests across series. They assume independent series, and pair the methods by series."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats
lazy from statsmodels.stats.multitest import multipletests

from harness.scoring.leaderboard import mean_ranks
from harness.scoring.ties import tied
from harness.stats.result import Result, by_method, complete_rows, t_result


def paired_t(a: ArrayLike, b: ArrayLike) -> Result:
    """Test whether the mean of a - b is zero. The estimate is that mean."""
    differences = np.subtract(*tied(complete_rows(a, b)))
    n = len(differences)
    return t_result("paired t", differences.mean(), differences.std(ddof=1) / np.sqrt(n), n)


def wilcoxon(a: ArrayLike, b: ArrayLike) -> Result:
    """Run the signed-rank test. The estimate is the share of series that a wins, ties as half."""
    differences = np.subtract(*tied(complete_rows(a, b)))
    statistic, p_value = stats.wilcoxon(differences) if differences.any() else (0.0, 1.0)
    wins = float(1 - np.sign(differences).mean()) / 2
    return Result("Wilcoxon signed-rank", float(statistic), float(p_value), len(differences), wins)


def friedman(losses: Any) -> Result:
    """Test whether all methods have the same mean rank, with a correction for ties."""
    values, _ = by_method(losses)
    k, n = values.shape
    spread = np.square(stats.rankdata(values, axis=0) - (k + 1) / 2).sum()
    statistic = (
        (k - 1) * n**2 * np.square(mean_ranks(values) - (k + 1) / 2).sum() / (spread or np.inf)
    )
    return Result("Friedman", float(statistic), float(stats.chi2.sf(statistic, k - 1)), n)


def aligned_friedman(losses: Any) -> Result:
    """Run Hodges and Lehmann's test: subtract each series' mean, then rank all values together."""
    ranks = _aligned_ranks(by_method(losses)[0])
    k, n = ranks.shape
    between = np.square(ranks.sum(axis=1) - ranks.sum() / k).sum()
    statistic = (k - 1) * between / (np.square(ranks - ranks.mean(axis=0)).sum() or np.inf)
    return Result("aligned Friedman", float(statistic), float(stats.chi2.sf(statistic, k - 1)), n)


def _aligned_ranks(values: Any) -> Any:
    return stats.rankdata(values - values[0] - (values - values[0]).mean(axis=0)).reshape(
        values.shape
    )


def against_best(losses: Any, aligned: bool = False, control: Any = None) -> pd.DataFrame:
    """Test each mean rank against the best one, with Holm's and Hochberg's adjusted p-values.

    As is usual, they do not allow for the best having been picked from the same data. Name a
    `control` chosen beforehand, or use `nemenyi`, for a strict error rate.
    """
    values, names = by_method(losses)
    k, n = values.shape
    ranks = _aligned_ranks(values).mean(axis=1) if aligned else mean_ranks(values)
    best = ranks.argmin() if control is None else names.get_loc(control)
    z = (ranks - ranks[best]) / np.sqrt(k * (k * n + 1) / 6 if aligned else k * (k + 1) / (6 * n))
    table = pd.DataFrame({"rank": ranks, "z": z, "p": 2 * stats.norm.sf(np.abs(z))}, index=names)
    others = np.arange(k) != best
    for column, method in (("holm", "holm"), ("hochberg", "simes-hochberg")):
        table[column] = np.nan
        table.loc[others, column] = multipletests(table.p[others], method=method)[1]
    return table.sort_values("rank", kind="stable")


def nemenyi(losses: Any) -> pd.DataFrame:
    """Return the p-value of each pair's difference in mean rank, adjusted for all pairs."""
    values, names = by_method(losses)
    k, n = values.shape
    ranks = mean_ranks(values)
    gaps, where = np.unique(np.abs(ranks[:, None] - ranks), return_inverse=True)
    p_values = stats.studentized_range.sf(gaps / np.sqrt(k * (k + 1) / (12 * n)), k, np.inf)
    return pd.DataFrame(p_values[where].reshape(k, k), index=names, columns=names)


def mcb(losses: Any, level: float = 0.05) -> pd.DataFrame:
    """Compare each method's mean rank with the best one (multiple comparisons with the best).

    Each interval is the mean rank plus or minus half of Nemenyi's critical distance. A method is
    `worse` if its interval does not overlap the best method's. Use this if `friedman` rejects.
    """
    values, names = by_method(losses)
    k, n = values.shape
    ranks = mean_ranks(values)
    distance = stats.studentized_range.ppf(1 - level, k, np.inf) * np.sqrt(k * (k + 1) / (12 * n))
    columns = {"rank": ranks, "lower": ranks - distance / 2, "upper": ranks + distance / 2}
    return pd.DataFrame(
        {**columns, "worse": ranks - ranks.min() >= distance}, index=names
    ).sort_values("rank", kind="stable")
