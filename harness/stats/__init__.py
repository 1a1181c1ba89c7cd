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
from harness.stats.direction import additive_noise
from harness.stats.intervals import bootstrap, bootstrap_regression
from harness.stats.resampling import model_confidence_set, skill_scores, win_rates
from harness.stats.result import Result, TooLittleData
from harness.stats.stability import chow, cusum, recursive_estimates

__all__ = [
    "Result",
    "TooLittleData",
    "additive_noise",
    "against_best",
    "aligned_friedman",
    "autocorrelations",
    "bias",
    "bootstrap",
    "bootstrap_regression",
    "chow",
    "cusum",
    "diebold_mariano",
    "encompassing",
    "friedman",
    "mcb",
    "mincer_zarnowitz",
    "model_confidence_set",
    "nemenyi",
    "paired_t",
    "recursive_estimates",
    "skill_scores",
    "wilcoxon",
    "win_rates",
]
