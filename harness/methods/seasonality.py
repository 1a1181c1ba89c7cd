"""Taking the season out of a series, and putting it back into a forecast."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harness import kernels
from harness.arrays import Floats
from harness.methods.contract import Forecast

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
    """By classical decomposition, if the autocorrelation at the period is significant."""
    return Adjusted(
        *kernels.classical.adjust(y, horizon, period, critical, shortest or M4_CYCLES * period)
    )


def stl(y: Floats, horizon: int, periods: Sequence[int]) -> tuple[Adjusted, Floats]:
    """By STL for each of some ascending periods, all under half the length; and the trend.

    With several, each is extracted twice from the series less the others (Bandara et al., 2021).
    """
    seasons, adjusted, trend = np.zeros((len(periods), len(y))), y, y
    for _ in range(min(len(periods), 2)):
        for k, period in enumerate(periods):
            with_this = adjusted + seasons[k]
            trend, seasons[k] = kernels.stl.decompose(with_this, period, 11 + 4 * k)
            adjusted = with_this - seasons[k]
    shift = np.zeros(horizon)
    for season, period in zip(seasons, periods, strict=True):
        shift += season[-period:].take(np.arange(horizon), mode="wrap")
    return Adjusted(adjusted, np.ones(horizon), shift), trend
