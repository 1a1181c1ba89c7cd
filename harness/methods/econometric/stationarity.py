"""Differencing for the models that need a stationary series."""

from typing import NamedTuple

import numpy as np

from harness.arrays import Floats
from harness.contract.forecast import SIMPLIFIED, Forecast, simplified
from harness.methods.arima.autoregression import ar

_DICKEY_FULLER = -2.86  # at 5%, with a constant


def has_unit_root(columns: Floats) -> Floats:
    """Return, for each column, whether the Dickey-Fuller test fails to reject a unit root."""
    x, change = (part - part.mean(axis=0) for part in (columns[:-1], np.diff(columns, axis=0)))
    with np.errstate(all="ignore"):
        r = (x * change).sum(axis=0) / np.linalg.norm(x, axis=0) / np.linalg.norm(change, axis=0)
    # Convert the critical value of the t statistic to one for the correlation.
    return ~(r < _DICKEY_FULLER / np.sqrt(len(x) - 2 + _DICKEY_FULLER**2))


class Stationary(NamedTuple):
    """A series or its differences, standardised. `values` are all 0 if it does not vary."""

    values: Floats
    centre: float
    unit: float
    last: float | None

    @classmethod
    def of(cls, y: Floats, difference: bool | None) -> Stationary:
        difference = len(y) > 3 and (bool(has_unit_root(y)) if difference is None else difference)
        x = np.diff(y) if difference else y
        unit = x.std() if np.ptp(x) > 1e-13 * np.abs(y).max() else 0.0
        # On a flat likelihood, the last digits steer the optimiser. Rounding them away keeps the
        # forecast independent of the data's unit.
        values = np.round((x - x.mean()) / (unit or np.inf), 8)
        return cls(values, x.mean(), unit, y[-1] if difference else None)

    @property
    def suffix(self) -> str:
        return "" if self.last is None else " of differences"

    def restore(self, paths: Floats) -> Floats:
        """Undo the scaling and differencing of `paths`, which has a row per step."""
        paths = self.centre + self.unit * paths
        return paths if self.last is None else self.last + np.cumsum(paths, axis=0)


def autoregression_instead(
    y: Floats, horizon: int, period: int, levels: Floats, reason: str
) -> Forecast:
    forecast = ar(y, horizon, period, levels)
    forecast.model = simplified(str(forecast.model).partition(SIMPLIFIED)[0], reason)
    return forecast
