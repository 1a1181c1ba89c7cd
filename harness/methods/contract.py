"""What a method receives, and what it must return."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from harness.arrays import Floats, Ints
from harness.errors import HarnessError
from harness.methods import gaps

# Separates the form that a built-in used from the reason why it could not use its usual one.
SIMPLIFIED = "; simplified: "


NO_LEVELS = np.empty(0)
NO_LEVELS.flags.writeable = False

Prediction = tuple[Floats, Floats | None, str | None]  # a Forecast's fields, once checked
PanelPrediction = tuple[Floats, Floats | None, list[str | None]]


@dataclass(slots=True)
class Forecast:
    """A point forecast with more to say.

    `quantiles` has a row per step and a column per level asked for. `model` names the form chosen.
    From a panel method, each has an entry per target, though one `model` may serve for all.
    """

    point: ArrayLike
    quantiles: ArrayLike | None = None
    model: str | Sequence[str | None] | None = None


@dataclass(frozen=True)
class Covariates:
    """Other variables, a row per time. Those known in advance are the last columns of `past`."""

    past: Floats  # beside the history
    future: Floats  # beside the forecast
    past_names: tuple[str, ...] = ()
    future_names: tuple[str, ...] = ()
    times: Any = field(default=None, repr=False)  # of the history, for the built-ins that use them

    @classmethod
    def none(cls, length: int, horizon: int) -> "Covariates":
        return cls(np.empty((length, 0)), np.empty((horizon, 0)))

    def drivers(self) -> Floats:
        """Those known in advance, over the history and then the future, with gaps filled."""
        known = self.past[:, self.past.shape[1] - self.future.shape[1] :]
        return gaps.fill_columns(np.vstack([known, self.future]))

    def cut(self, origin: int, horizon: int) -> "Covariates":
        """A copy of what was known at an origin within the history."""
        known = self.past[origin:, self.past.shape[1] - self.future.shape[1] :]
        return replace(
            self,
            past=self.past[:origin].copy(),
            times=None if self.times is None else self.times[:origin],
            future=np.vstack([known[:horizon], self.future])[:horizon],
        )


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
        """Actuals less backtests."""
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
    ) -> "Members":
        """With only the actuals, for the histories of those lengths that end at `cuts`."""
        n, m = len(cuts), len(names)
        offsets = np.arange(horizon) - lags[:, None]
        inside = (offsets < 0) & (lags[:, None] < lengths[:, None, None])
        actuals = np.where(inside, values.take(cuts[:, None, None] + offsets, mode="clip"), np.nan)
        shapes = (n, m, horizon), (n, m, horizon, levels), (n, len(lags), m, horizon)
        forecasts, quantiles, backtests = (np.full(shape, np.nan) for shape in shapes)
        return cls(names, lags, forecasts, quantiles, backtests, actuals, np.full((n, m), None))

    def __getitem__(self, series: Any) -> "Members":
        """A copy of the entries for some series."""
        parts = self.forecasts, self.quantiles, self.backtests, self.actuals, self.models
        return Members(self.names, self.lags.copy(), *(part[series].copy() for part in parts))


class InvalidForecast(HarnessError):
    """A method returned something other than one finite number per step."""


class InvalidRow(InvalidForecast):
    """Likewise, for one of a panel method's targets."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


def simplified(model: str, reason: str | None) -> str:
    """The first reason given stands."""
    return f"{model}{SIMPLIFIED}{reason}" if reason and SIMPLIFIED not in model else model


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


def read_result(result: Any, horizon: int, levels: int) -> Prediction:
    """Check whatever a method returned."""
    quantiles = model = None
    if type(result) is Forecast:
        if levels and result.quantiles is not None:
            quantiles = _read_quantiles(result.quantiles, horizon, levels)
        result, model = result.point, None if result.model is None else str(result.model)
    if type(result) is not np.ndarray or result.dtype != np.float64:
        result = _as_floats(result, horizon)
    if result.shape != (horizon,):
        raise InvalidForecast(
            f"returned shape {result.shape}; expected ({horizon},). "
            "Return one value per step ahead, without the history."
        )
    if not is_complete(result):
        step = int(np.argmin(np.isfinite(result)))
        raise InvalidForecast(
            f"returned {result[step]} at step {step + 1}. Every step needs a finite number."
        )
    return result, quantiles, model


def read_panel_result(
    result: Any, rows: int, kept: Ints, horizon: int, levels: int
) -> PanelPrediction:
    """Check a panel method's result, which should have so many rows, and keep some of them."""
    given = result if type(result) is Forecast else Forecast(result)
    points = _as_floats(given.point, rows * horizon)
    spreads = (
        None if given.quantiles is None or not levels else _as_floats(given.quantiles, horizon)
    )
    models = [given.model] * rows if isinstance(given.model, str | None) else list(given.model)
    if points.shape != (rows, horizon):
        raise InvalidForecast(
            f"returned shape {points.shape}; expected ({rows}, {horizon}): a row for each of the "
            "`targets` if it names that keyword, and else for each series."
        )
    if len(models) != rows or (spreads is not None and spreads.shape[:1] != (rows,)):
        raise InvalidForecast(
            f"must return quantiles, and any list of models, for all {rows} rows."
        )
    checked = []
    for row, i in enumerate(kept.tolist()):
        one = Forecast(points[i], None if spreads is None else spreads[i], models[i])
        try:
            checked.append(read_result(one, horizon, levels))
        except InvalidForecast as error:
            raise InvalidRow(str(error), row) from None
    return points[kept], None if spreads is None else spreads[kept], [one[2] for one in checked]


def _read_quantiles(given: Any, horizon: int, levels: int) -> Floats:
    quantiles = _as_floats(given, horizon)
    if quantiles.shape != (horizon, levels):
        raise InvalidForecast(
            f"returned quantiles of shape {quantiles.shape}; expected ({horizon}, {levels}): "
            "a row per step and a column per level."
        )
    with np.errstate(invalid="ignore"):
        faults = {"not finite": ~np.isfinite(quantiles), "crossing": np.diff(quantiles, axis=1) < 0}
    for fault, cells in faults.items():
        if cells.any():
            raise InvalidForecast(
                f"returned quantiles that are {fault} at step {cells.any(axis=1).argmax() + 1}. "
                "They must be finite, and must not fall as the level rises."
            )
    return quantiles


def _as_floats(result: Any, horizon: int) -> Floats:
    try:
        array = np.asanyarray(result)
        if array.dtype == object:  # numbers may be boxed, but text must not pass as numbers
            array = np.array(array.tolist())
    except (TypeError, ValueError, RuntimeError):
        array = np.array(None)
    if array.dtype.kind not in "iuf":
        raise InvalidForecast(
            f"returned {result!r:.60}; expected {horizon} real numbers, one per step ahead."
        )
    return np.asarray(np.ma.filled(array.astype(np.float64), np.nan))
