"""What a method receives, and what it must return."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from harness.arrays import Floats
from harness.errors import HarnessError

# Separates the form that a built-in used from the reason why it could not use its usual one.
SIMPLIFIED = "; simplified: "


@dataclass(slots=True)
class Forecast:
    """A point forecast with more to say: `model` names the form chosen, for `scores.parquet`."""

    point: ArrayLike
    quantiles: ArrayLike | None = None
    model: str | None = None


class InvalidForecast(HarnessError):
    """A method returned something other than one finite number per step."""


def simplified(model: str, reason: str | None) -> str:
    return f"{model}{SIMPLIFIED}{reason}" if reason else model


def is_complete(values: Floats) -> bool:
    return bool(np.count_nonzero(np.isfinite(values)) == len(values))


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


def read_result(result: Any, horizon: int) -> tuple[Floats, str | None]:
    """The point forecast and model name in whatever a method returned."""
    model = None
    if type(result) is Forecast:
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
    return result, model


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
