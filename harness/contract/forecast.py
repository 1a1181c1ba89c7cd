"""What a method must return."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from harness.arrays import Floats, Ints
from harness.contract.inputs import is_complete
from harness.errors import HarnessError

# Separates the form that a built-in used from the reason why it could not use its usual one.
SIMPLIFIED = "; simplified: "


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
    except TypeError, ValueError, RuntimeError:
        array = np.array(None)
    if array.dtype.kind not in "iuf":
        raise InvalidForecast(
            f"returned {result!r:.60}; expected {horizon} real numbers, one per step ahead."
        )
    return np.asarray(np.ma.filled(array.astype(np.float64), np.nan))
