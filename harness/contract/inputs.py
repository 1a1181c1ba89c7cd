"""What a method receives besides its history."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from harness.arrays import Floats, Ints
from harness.contract import gaps
from harness.errors import HarnessError

NO_LEVELS = np.empty(0)
NO_LEVELS.flags.writeable = False


@dataclass(frozen=True)
class Covariates:
    """Other variables, a row per time. Those known in advance are the last columns of `past`."""

    past: Floats  # beside the history
    future: Floats  # beside the forecast
    past_names: tuple[str, ...] = ()
    future_names: tuple[str, ...] = ()
    times: Any = field(default=None, repr=False)  # of the history, for the built-ins that use them

    def drivers(self) -> Floats:
        """Those known in advance, over the history and then the future, with gaps filled."""
        known = self.past[:, self.past.shape[1] - self.future.shape[1] :]
        return gaps.fill_columns(np.vstack([known, self.future]))

    def cut(self, origin: int, horizon: int) -> Covariates:
        """What was known at an origin within the history. Steps beyond `future` are NaN."""
        known = self.past[origin:, self.past.shape[1] - self.future.shape[1] :]
        unknown = np.full((horizon, self.future.shape[1]), np.nan)
        future = np.vstack([known[:horizon], self.future, unknown])[:horizon]
        return replace(self, past=self.past[:origin], future=future)

    def after(self, steps: int) -> Covariates:
        """With the first steps of the future moved into the past."""
        rows = np.full((steps, self.past.shape[1]), np.nan)
        rows[:, self.past.shape[1] - self.future.shape[1] :] = self.future[:steps]
        return replace(self, past=np.vstack([self.past, rows]), future=self.future[steps:])


@dataclass(frozen=True)
class Members:
    """Other methods' forecasts. For a panel method, all but `names` and `lags` go by series first.

    A backtest is NaN where the history was too short for it, or the member failed. An actual is
    NaN at a gap, and after the origin.
    """

    names: tuple[str, ...]
    lags: Ints  # how many steps before the origin each backtest starts, the earliest first
    forecasts: Floats  # by member and step
    quantiles: Floats  # by member, step and level; NaN if the member has none
    backtests: Floats  # by backtest, member and step
    actuals: Floats  # by backtest and step
    models: NDArray[np.object_]  # by member: the form that it chose at the origin, or None

    @property
    def errors(self) -> Floats:
        """Actuals minus backtests."""
        return self.actuals[..., None, :] - self.backtests

    @classmethod
    def blank(
        cls,
        names: tuple[str, ...],
        lags: Ints,
        values: Floats,
        cuts: Ints,
        lengths: Ints,
        horizon: int,
        levels: int,
    ) -> Members:
        """With only the actuals, for the histories of those lengths that end at `cuts`."""
        n, m = len(cuts), len(names)
        offsets = np.arange(horizon) - lags[:, None]
        inside = (offsets < 0) & (lags[:, None] < lengths[:, None, None])
        actuals = np.where(inside, values.take(cuts[:, None, None] + offsets, mode="clip"), np.nan)
        shapes = (n, m, horizon), (n, m, horizon, levels), (n, len(lags), m, horizon)
        forecasts, quantiles, backtests = (np.full(shape, np.nan) for shape in shapes)
        return cls(names, lags, forecasts, quantiles, backtests, actuals, np.full((n, m), None))

    def __getitem__(self, series: Any) -> Members:
        """A copy of the entries for some series."""
        parts = self.forecasts, self.quantiles, self.backtests, self.actuals, self.models
        return Members(self.names, self.lags.copy(), *(part[series].copy() for part in parts))


def is_complete(values: Floats) -> bool:
    return 0 not in np.isfinite(values).tobytes()  # a third of the cost of .all(), on short arrays


def as_history(y: ArrayLike) -> tuple[Floats, bool]:
    """A float64 copy of a caller's series, with NaN for what was missing, and whether any was."""
    try:
        if type(y) is not np.ndarray:
            if isinstance(y, np.ma.MaskedArray):
                y = np.ma.filled(y.astype(np.float64), np.nan)
            elif hasattr(y, "to_numpy"):
                y = y.to_numpy()
        history = np.array(y, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise HarnessError(f"y must hold numbers, with NaN for a gap: {error}") from error
    if history.ndim != 1:
        raise HarnessError(f"y must be one series, with one dimension; got shape {history.shape}.")
    if has_gaps := not (len(history) and is_complete(history)):
        if np.isinf(history).any():
            raise HarnessError("y holds an infinite value. Replace it, or make it a gap with NaN.")
        if np.isnan(history).all():
            raise HarnessError("y has no observed value to forecast from.")
    return history, has_gaps
