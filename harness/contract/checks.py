"""Checking what a method returned."""

from typing import Any

import numpy as np

from harness.arrays import Floats
from harness.contract.forecast import Forecast
from harness.contract.inputs import is_complete
from harness.errors import HarnessError


class InvalidForecast(HarnessError):
    """A method returned something other than one finite number per step."""


def checked(result: Any, horizon: int, levels: int, name: str) -> Forecast:
    """One series' forecast, with float arrays. `name` starts any message."""
    quantiles = model = None
    if type(result) is Forecast:
        if levels and result.quantiles is not None:
            quantiles = _checked_quantiles(result.quantiles, horizon, levels, name)
        result, model = result.point, None if result.model is None else str(result.model)
    if type(result) is not np.ndarray or result.dtype != np.float64:
        result = _as_floats(result, horizon, name)
    if result.shape != (horizon,):
        raise InvalidForecast(
            f"{name} returned shape {result.shape}; expected ({horizon},). "
            "Return one value per step ahead, without the history."
        )
    if not is_complete(result):
        step = int(np.argmin(np.isfinite(result)))
        raise InvalidForecast(
            f"{name} returned {result[step]} at step {step + 1}. Every step needs a finite number."
        )
    return Forecast(result, quantiles, model)


def rows_of(result: Any, rows: int, horizon: int, levels: int, name: str) -> list[Forecast]:
    """Split a panel method's result into its rows, which are not yet checked."""
    given = result if type(result) is Forecast else Forecast(result)
    points = _as_floats(given.point, rows * horizon, name)
    if points.shape != (rows, horizon):
        raise InvalidForecast(
            f"{name} returned shape {points.shape}; expected ({rows}, {horizon}): a row for each "
            "of the `targets` if it names that keyword, and else for each series."
        )
    quantiles: Any = np.full(rows, None)
    if levels and given.quantiles is not None:
        quantiles = _as_floats(given.quantiles, horizon, name)
    models = [given.model] * rows if isinstance(given.model, str | None) else list(given.model)
    if len(models) != rows or quantiles.shape[:1] != (rows,):
        raise InvalidForecast(
            f"{name} must return quantiles, and any list of models, for all {rows} rows."
        )
    return list(map(Forecast, points, quantiles, models, strict=True))


def _checked_quantiles(given: Any, horizon: int, levels: int, name: str) -> Floats:
    is_ready = type(given) is np.ndarray and given.dtype == np.float64
    quantiles = given if is_ready else _as_floats(given, horizon, name)
    if quantiles.shape != (horizon, levels):
        raise InvalidForecast(
            f"{name} returned quantiles of shape {quantiles.shape}; expected "
            f"({horizon}, {levels}): a row per step and a column per level."
        )
    if is_complete(quantiles) and 1 not in (quantiles[:, 1:] < quantiles[:, :-1]).tobytes():
        return quantiles
    fault, cells = "not finite", ~np.isfinite(quantiles)
    if not cells.any():
        fault, cells = "crossing", quantiles[:, 1:] < quantiles[:, :-1]
    raise InvalidForecast(
        f"{name} returned quantiles that are {fault} at step {cells.any(axis=1).argmax() + 1}. "
        "They must be finite, and must not fall as the level rises."
    )


def _as_floats(result: Any, count: int, name: str) -> Floats:
    try:
        array = np.asanyarray(result)
        if array.dtype == object:  # numbers may be boxed, but text must not pass as numbers
            array = np.array(array.tolist())
    except TypeError, ValueError, RuntimeError:
        array = np.array(None)
    if array.dtype.kind not in "iuf":
        raise InvalidForecast(
            f"{name} returned {result!r:.60}; expected {count} real numbers, one per step ahead."
        )
    return np.asarray(np.ma.filled(array.astype(np.float64), np.nan))
