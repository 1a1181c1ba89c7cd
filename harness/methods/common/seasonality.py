"""Taking the season out of a series, and putting it back into a forecast."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harness import kernels
from harness.arrays import Floats
from harness.contract.forecast import Forecast

M4_CRITICAL, M4_CYCLES = 1.645, 3  # the M4 competition's test, and the history that it needs


class Adjusted(NamedTuple):
    values: Floats
    factor: Floats  # by step ahead
    shift: Floats

    def restore(
        self, point: Floats, quantiles: Floats | None, model: str | None = None
    ) -> Forecast:
        if quantiles is not None:
            quantiles = quantiles * self.factor[:, None] + self.shift[:, None]
        return Forecast(point * self.factor + self.shift, quantiles, model)


def classical(
    y: Floats, horizon: int, period: int, critical: float = M4_CRITICAL, shortest: int = 0
) -> Adjusted:
    """Adjust y by classical decomposition, if its seasonal autocorrelation is significant."""
    return Adjusted(
        *kernels.classical.adjust(y, horizon, period, critical, shortest or M4_CYCLES * period)
    )


def usable_periods(n: int, periods: Sequence[int]) -> tuple[list[int], str | None]:
    """Those of which n values hold over two cycles, ascending; and the reason if any is left."""
    wanted = set(periods) - {1}
    usable = sorted(period for period in wanted if 2 * period < n)
    return usable, "too short for a season" if len(usable) < len(wanted) else None


def _window(k: int) -> int:
    """Return STL's seasonal window for the k-th shortest period, as in R."""
    return 11 + 4 * k


def stl_variance(remainder: Floats, periods: Sequence[int]) -> float:
    """Return the variance that a forecast misses if it treats STL's seasons as exact.

    Suppose that a seasonal value gives weight w to its own observation. It then removes about w of
    the noise from the history, and adds as much to the forecast. The tricube weights of a window q
    sum to about 0.53 q.
    """
    weight = sum(
        max(1 / (0.53 * _window(k)), period / len(remainder)) for k, period in enumerate(periods)
    )
    return float(np.var(remainder) * 2 * weight / max(1 - 1.2 * weight, 0.25))


def stl(y: Floats, horizon: int, periods: Sequence[int]) -> tuple[Adjusted, Floats]:
    """Adjust y by STL, and return the trend too. `periods` ascend, and are under len(y) / 2.

    With several periods, each season is extracted twice from the series minus the other seasons
    (Bandara et al., 2021).
    """
    seasons, adjusted, trend = np.zeros((len(periods), len(y))), y, y
    for _ in range(min(len(periods), 2)):
        for k, period in enumerate(periods):
            with_this = adjusted + seasons[k]
            trend, seasons[k] = kernels.stl.decompose(with_this, period, _window(k))
            adjusted = with_this - seasons[k]
    shift = np.zeros(horizon)
    for season, period in zip(seasons, periods, strict=True):
        shift += season[np.arange(horizon) % period - period]
    return Adjusted(adjusted, np.ones(horizon), shift), trend
