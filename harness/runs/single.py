"""One forecast, in this process."""

import functools
import os
from dataclasses import replace
from typing import TypedDict, Unpack, overload

from numpy.typing import ArrayLike

import harness.methods  # noqa: F401 (it registers the built-ins)
from harness.arrays import Floats, as_levels
from harness.contract.call import forecast_one
from harness.contract.forecast import Forecast
from harness.contract.inputs import NO_LEVELS, Covariates, as_history
from harness.contract.labels import parse
from harness.contract.method import Method
from harness.contract.registry import METHODS
from harness.contract.request import Request
from harness.errors import HarnessError, whole_number
from harness.workspace import namesakes
lazy from harness.workspace.finding import MethodSpec, Workspace


class Options(TypedDict, total=False):
    covariates: Covariates | None
    seed: int
    unique_id: str
    window: int | None
    unbounded: bool


@overload
def forecast(
    method: MethodSpec, y: ArrayLike, horizon: int, period: int = ..., **options: Unpack[Options]
) -> Floats: ...
@overload
def forecast(
    method: MethodSpec,
    y: ArrayLike,
    horizon: int,
    period: int = ...,
    *,
    quantiles: ArrayLike,
    **options: Unpack[Options],
) -> Forecast: ...
def forecast(
    method: MethodSpec,
    y: ArrayLike,
    horizon: int,
    period: int = 1,
    *,
    quantiles: ArrayLike | None = None,
    covariates: Covariates | None = None,
    seed: int = 0,
    unique_id: str = "",
    window: int | None = None,
    unbounded: bool = False,
) -> Floats | Forecast:
    """Forecast one series `horizon` steps ahead: an array or, given `quantiles`, a Forecast.

    NaN in y is a gap. Given all of a series up to an origin, its `unique_id`, and a run's `seed`
    and `window`, this repeats that run's forecast.
    """
    if not (type(horizon) is type(period) is type(seed) is int and horizon > 0 and period > 0):
        horizon = whole_number("horizon", horizon)
        period = whole_number("period", period)
        seed = whole_number("seed", seed, least=0)
    simple = isinstance(method, str) and _built_in(method, len(METHODS.defined), os.getcwd())  # noqa: PTH109
    chosen = simple or Workspace().one(method)
    history, has_gaps = as_history(y)
    origin = len(history)
    if covariates is not None and (len(covariates.past), len(covariates.future)) != (
        origin,
        horizon,
    ):
        raise HarnessError(f"covariates need {origin} past rows and {horizon} future ones.")
    if window is not None:
        history, has_gaps = as_history(history[-whole_number("window", window) :])
        covariates = covariates and replace(covariates, past=covariates.past[-window:])
    levels = NO_LEVELS if quantiles is None else as_levels(quantiles)
    request = Request(
        (history,),
        (has_gaps,),
        (unique_id,),
        (origin,),
        horizon,
        period,
        levels,
        seed,
        unbounded=unbounded,
    )
    if covariates is not None:
        times = None if covariates.times is None else [covariates.times[-len(history) :]]
        request = request._replace(covariates=[covariates], times=times)
    found = forecast_one(chosen, request)
    return found.point if quantiles is None else found


@functools.lru_cache(maxsize=256)
def _built_in(text: str, *workspace: object) -> Method | None:
    """The built-in that the text means, if it has no methods inside it."""
    name, params = (text, {}) if text.endswith((".py", ".toml")) else parse(text)
    known = METHODS.built_in.get(name)
    if not known or known.naming or known.schedule or namesakes.may_exist(name):
        return None
    return known.with_params(params)
