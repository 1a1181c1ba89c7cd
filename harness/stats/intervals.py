"""Bootstrap intervals, for any statistic and for a regression's coefficients."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
lazy from matplotlib.figure import Figure

from harness.arrays import Floats, Ints
from harness.errors import HarnessError, unknown, whole_number
from harness.methods.bootstrap import stationary
from harness.stats import plots
from harness.stats.result import FEWEST, Regression, TooLittleData


@dataclass(frozen=True)
class Bootstrap:
    estimates: pd.Series[float]
    draws: pd.DataFrame  # a row per resample

    def intervals(self, level: float = 0.95, corrected: bool = False) -> pd.DataFrame:
        """Return percentile intervals or, if `corrected`, Efron's bias-corrected ones."""
        if not 0 < level < 1:
            raise HarnessError(f"level must lie between 0 and 1, such as 0.95; got {level!r}.")
        rows = []
        for name, estimate in self.estimates.items():
            draws = self.draws[name].to_numpy()
            tails = special.ndtri([(1 - level) / 2, (1 + level) / 2])
            below = (np.mean(draws < estimate) + np.mean(draws <= estimate)) / 2
            if corrected and below in (0, 1):
                raise TooLittleData(
                    "All draws lie on one side of the estimate: no bias can be found."
                )
            shift = 2 * special.ndtri(below) if corrected else 0
            rows.append(
                [estimate, draws.std(ddof=1), *np.quantile(draws, special.ndtr(tails + shift))]
            )
        return pd.DataFrame(
            rows, self.estimates.index, ["estimate", "standard_error", "lower", "upper"]
        )

    def plot(self, level: float = 0.95, corrected: bool = False) -> Figure:
        return plots.histograms(self.draws, self.intervals(level, corrected)[["lower", "upper"]])


def _resample(
    statistic: Callable[[Ints], Any], n: int, names: Any, resamples: int, block: float, seed: int
) -> Bootstrap:
    if not 1 <= block <= n / 2:
        raise HarnessError(f"block must be from 1 to half the {n} rows; got {block!r}.")
    rng, rows = np.random.default_rng(seed), np.arange(n)
    estimates = pd.Series(np.ravel(statistic(rows)), names, dtype=float)
    count = whole_number("resamples", resamples, least=20)
    draws = [statistic(stationary(rows, 1, block, rng)[0].astype(np.int64)) for _ in range(count)]
    table = pd.DataFrame(np.reshape(draws, (count, -1)), columns=estimates.index)
    if (defined := np.isfinite(table.to_numpy()).all(axis=1)).mean() < 0.99:
        raise TooLittleData(
            f"The statistic is undefined in {1 - defined.mean():.0%} of the resamples. For a "
            "regression with a rare dummy, use the scheme 'residual'."
        )
    return Bootstrap(estimates, table.iloc[np.flatnonzero(defined)])


def bootstrap(
    data: Any,
    statistic: Callable[[Floats], Any],
    *,
    resamples: int = 1000,
    block: float = 1,
    seed: int = 0,
) -> Bootstrap:
    """Bootstrap a statistic of an array's rows. For time series, set the mean `block` length."""
    values = np.asarray(data, dtype=np.float64)
    if values.ndim == 0 or len(values) < FEWEST:
        raise TooLittleData(f"The bootstrap needs {FEWEST} observations or more.")
    return _resample(
        lambda rows: statistic(values[rows]), len(values), None, resamples, block, seed
    )


def bootstrap_regression(
    y: Any,
    x: Any = None,
    scheme: str = "pairs",
    *,
    resamples: int = 1000,
    block: float = 1,
    seed: int = 0,
) -> Bootstrap:
    """Bootstrap the least-squares coefficients of a regression with a constant.

    "pairs" resamples rows, which allows for unequal variances. "residual" keeps x as it is.
    """
    if scheme not in ("pairs", "residual"):
        raise unknown("scheme", scheme, ["pairs", "residual"])
    data = Regression.of(y, x)
    (n, k), estimates = data.x.shape, data.coefficients(slice(None))
    residuals = data.y - data.x @ estimates
    solve = np.linalg.pinv(data.scaled) / data.sizes[:, None]

    def statistic(rows: Ints) -> Floats:
        if scheme == "pairs":
            return data.coefficients(rows)
        # Fitting k coefficients makes the residuals smaller than the errors, so scale them up.
        return estimates + solve @ residuals[rows] * np.sqrt(n / (n - k))

    return _resample(statistic, n, data.names, resamples, block, seed)
