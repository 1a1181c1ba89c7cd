"""Significance tests, as plain functions.

Across series, `losses` has a row per series and a column per method, and lower is better. Along
time, errors are actual - forecast, from consecutive origins at one step ahead.
"""

from harness.stats.across import (
    against_best,
    aligned_friedman,
    friedman,
    mcb,
    nemenyi,
    paired_t,
    wilcoxon,
)
from harness.stats.along import (
    autocorrelations,
    bias,
    diebold_mariano,
    encompassing,
    mincer_zarnowitz,
)
from harness.stats.resampling import model_confidence_set, skill_scores, win_rates
from harness.stats.result import Result, TooLittleData

__all__ = [
    "Result",
    "TooLittleData",
    "against_best",
    "aligned_friedman",
    "autocorrelations",
    "bias",
    "diebold_mariano",
    "encompassing",
    "friedman",
    "mcb",
    "mincer_zarnowitz",
    "model_confidence_set",
    "nemenyi",
    "paired_t",
    "skill_scores",
    "wilcoxon",
    "win_rates",
]
