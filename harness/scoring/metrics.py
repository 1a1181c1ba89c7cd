"""The metrics. Each scores one forecast, and is NaN where the data leave it undefined.

The built-ins take a row per forecast and a column per step. An actual may be NaN: that step is
left out.
"""

import inspect
import re
from annotationlib import Format
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args, overload

import numpy as np

from harness.arrays import Floats
from harness.errors import HarnessError
from harness.registry import Registry

Best = Literal["lowest", "highest", "zero"]

# What a metric may ask for, by name, after its first two arguments.
INPUTS = ("history", "period", "scale", "squared_scale", "quantiles", "levels")
# Columns of the tables that a metric's own must not replace.
_TAKEN = ("method", "group", "category", "step", "unique_id", "origin", "cutoff", "model", "status",
          "owa", "wql", "partial", "n_series", "n_failed", "cpu_seconds")  # fmt: skip


@dataclass(frozen=True)
class Metric:
    name: str
    function: Callable[..., Any]
    inputs: tuple[str, ...]
    vectorised: bool
    best: Best | float  # or the score to aim at
    whole_series: bool = False  # it scores all of a series' forecasts as one
    scope: AbstractContextManager[Any] = field(default_factory=nullcontext)  # of its modules

    @property
    def is_built_in(self) -> bool:
        return str(getattr(self.function, "__module__", "")).startswith("harness.")

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]


METRICS = Registry[Metric]("metric")
# Scored only when asked for, where the built-ins always are. A user's metric may take their names.
OPTIONAL: dict[str, Metric] = {}


@overload
def metric[F: Callable[..., Any]](
    function: F, /, *, name: str | None = ..., vectorised: bool = ..., best: Best = ...
) -> F: ...
@overload
def metric[F: Callable[..., Any]](
    *, name: str | None = ..., vectorised: bool = ..., best: Best = ...
) -> Callable[[F], F]: ...
def metric(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    vectorised: bool = False,
    best: Best = "lowest",
) -> Any:
    """Register `function(actual, forecast)`, which scores one forecast, as a metric.

    It may also name `history`, `period` (the MASE lag), `scale` (MASE's) and `squared_scale`
    (RMSSE's), `quantiles` and their `levels`. If `vectorised`, it gets a row for each of many
    forecasts and returns one number for each.
    `best` says which scores rank first: the "lowest", "highest" or nearest "zero".
    """
    if function is None:
        return lambda function: metric(function, name=name, vectorised=vectorised, best=best)
    declared = declare(function, name, vectorised, best)
    if declared.name in METRICS.built_in or re.fullmatch(
        r"spl|wql_.*|(msis|coverage)(_\d+)?", declared.name
    ):
        raise HarnessError(f"{declared.name!r} is a built-in metric. Give yours another name.")
    METRICS.define(declared.name, declared)
    return function


def declare(function: Callable[..., Any], name: str | None, vectorised: bool, best: Best) -> Metric:
    name = name or function.__name__
    if name in _TAKEN or name.startswith(("median_", "rank_")):
        raise HarnessError(
            f"The tables have their own use for {name!r}. Give the metric another name."
        )
    if best not in get_args(Best):
        raise HarnessError(f"Metric {name!r}: best must be one of {get_args(Best)}; got {best!r}.")
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = list(signature.parameters.values())
    unknown = [p for p in parameters[2:] if p.name not in INPUTS and p.default is p.empty]
    if len(parameters) < 2 or unknown:
        raise HarnessError(
            f"Metric {name!r} must take (actual, forecast), and then any of: {', '.join(INPUTS)}."
        )
    inputs = tuple(p.name for p in parameters[2:] if p.name in INPUTS)
    return Metric(name, function, inputs, vectorised, best)


def built_in[F: Callable[..., Any]](
    best: Best = "lowest", optional: bool = False, whole_series: bool = False
) -> Callable[[F], F]:
    def register(function: F) -> F:
        declared = replace(declare(function, None, True, best), whole_series=whole_series)
        (OPTIONAL if optional else METRICS.built_in)[declared.name] = declared
        return function

    return register


def is_whole_series(name: str) -> bool:
    return name in OPTIONAL and OPTIONAL[name].whole_series


def is_root(name: str) -> bool:
    """Whether a metric is a root mean square. Over origins, its squares are averaged."""
    return name in ("rmse", "rmsse")


def mean_over_steps(terms: Floats, actual: Floats) -> Floats:
    """Over the steps that have an actual. Unlike nanmean, this cannot hide a bad forecast."""
    missing, steps = np.isnan(actual), actual.shape[1]
    if missing.any():
        terms = np.where(missing, 0.0, terms)
        steps = steps - missing.sum(axis=1)
    return np.einsum("ij->i", terms) / steps


@built_in()
def smape(actual: Floats, forecast: Floats) -> Floats:
    """Symmetric mean absolute percentage error: mean of 200|y - f| / (|y| + |f|), with 0/0 as 0."""
    size = np.abs(actual) + np.abs(forecast)
    size[size == 0] = 1
    return 200 * mean_over_steps(np.abs(actual - forecast) / size, actual)


@built_in(optional=True)
def smape_m3(actual: Floats, forecast: Floats) -> Floats:
    """sMAPE as M3's tables have it: mean of 200|y - f| / (y + f), but 100 wherever f <= 0.

    The rule was inferred by matching the printed figures. It rewards a forecast of zero.
    """
    terms = np.where(forecast <= 0, 100, 200 * np.abs(actual - forecast) / (actual + forecast))
    return mean_over_steps(terms, actual)


@built_in()
def mase(actual: Floats, forecast: Floats, scale: Floats) -> Floats:
    """Mean absolute scaled error: MAE / mean|history[t] - history[t - lag]|.

    Hyndman and Koehler (2006). NaN when the history leaves nothing to scale by.
    """
    return mae(actual, forecast) / scale


@built_in()
def mape(actual: Floats, forecast: Floats) -> Floats:
    """Mean absolute percentage error: mean of 100|y - f| / |y|.

    NaN when an actual is zero.
    """
    size = np.abs(actual)
    size[size == 0] = np.nan
    return 100 * mean_over_steps(np.abs(actual - forecast) / size, actual)


@built_in()
def mae(actual: Floats, forecast: Floats) -> Floats:
    """Mean absolute error."""
    errors = actual - forecast
    return mean_over_steps(np.abs(errors, out=errors), actual)


@built_in(optional=True)
def mse(actual: Floats, forecast: Floats) -> Floats:
    """Mean squared error."""
    errors = actual - forecast
    return mean_over_steps(np.square(errors, out=errors), actual)


@built_in()
def rmse(actual: Floats, forecast: Floats) -> Floats:
    """Root mean squared error, over all of a series' steps and origins."""
    return np.sqrt(mse(actual, forecast))


@built_in()
def rmsse(actual: Floats, forecast: Floats, squared_scale: Floats) -> Floats:
    """Root mean squared scaled error: RMSE / sqrt(mean (history[t] - history[t - lag])^2).

    NaN when the history leaves nothing to scale by.
    """
    return rmse(actual, forecast) / np.sqrt(squared_scale)


@built_in(best="zero")
def mean_error(actual: Floats, forecast: Floats) -> Floats:
    """Mean of y - f: positive when the forecasts are too low."""
    return mean_over_steps(actual - forecast, actual)
