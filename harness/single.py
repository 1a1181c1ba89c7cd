"""One forecast, in this process."""

import functools
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike

from harness import methods  # noqa: F401
from harness.arrays import Floats, as_levels
from harness.contract.forecast import Forecast, InvalidForecast, Prediction
from harness.contract.inputs import NO_LEVELS, Covariates, as_history
from harness.contract.labels import parse
from harness.contract.method import Method
from harness.contract.registry import METHODS
from harness.errors import HarnessError, whole_number

if TYPE_CHECKING:
    from harness.workspace import MethodSpec


@overload
def forecast(
    method: MethodSpec,
    y: ArrayLike,
    horizon: int,
    period: int = ...,
    *,
    covariates: Covariates | None = ...,
    seed: int = ...,
    unique_id: str = ...,
) -> Floats: ...
@overload
def forecast(
    method: MethodSpec,
    y: ArrayLike,
    horizon: int,
    period: int = ...,
    *,
    quantiles: ArrayLike,
    covariates: Covariates | None = ...,
    seed: int = ...,
    unique_id: str = ...,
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
) -> Floats | Forecast:
    """Forecast one series `horizon` steps ahead: an array or, given `quantiles`, a Forecast.

    NaN in y is a gap. With a run's `seed` and the series' `unique_id`, a method that draws from
    `rng` repeats that run's forecast.
    """
    if not (type(horizon) is type(period) is type(seed) is int and horizon > 0 and period > 0):
        horizon = whole_number("horizon", horizon)
        period = whole_number("period", period)
        seed = whole_number("seed", seed, least=0)
    chosen = (_built_in(method) if isinstance(method, str) else None) or _resolve(method)
    history, has_gaps = as_history(y)
    if covariates is not None:
        if (len(covariates.past), len(covariates.future)) != (len(history), horizon):
            raise HarnessError(
                f"covariates need {len(history)} past rows and {horizon} future ones."
            )
        covariates = covariates.cut(len(history), horizon)
    rng = None
    if "rng" in chosen.supplied or chosen.members:
        rng = np.random.default_rng(chosen.stream_seed(seed, unique_id, len(history)))
    levels = NO_LEVELS if quantiles is None else as_levels(quantiles)
    arguments = (history, horizon, period, has_gaps, levels, rng, covariates)
    try:
        prediction = (
            _with_its_modules(chosen, arguments) if chosen.modules else chosen.predict(*arguments)
        )
    except InvalidForecast as error:
        raise InvalidForecast(f"{chosen.label} {error}") from None
    return prediction[0] if quantiles is None else Forecast(*prediction)


def _with_its_modules(method: Method, arguments: Any) -> Prediction:
    from harness.engine.entrants import prepare
    from harness.engine.local_code import CarriedModules

    with CarriedModules(prepare(method, False).parcel.sources, method.modules).active():
        return method.predict(*arguments)


@functools.lru_cache(maxsize=256)
def _built_in(text: str) -> Method | None:
    name, params = (text, {}) if text.endswith(".py") else parse(text)
    known = METHODS.built_in.get(name)
    return known.with_params(params) if known and not (known.naming or known.schedule) else None


def _resolve(spec: MethodSpec) -> Method:
    from harness.workspace import Workspace

    return Workspace().one(spec)
