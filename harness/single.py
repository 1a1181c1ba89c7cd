"""One forecast, in this process."""

import functools
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from harness.arrays import Floats
from harness.errors import HarnessError, whole_number
from harness.methods.contract import InvalidForecast, as_history
from harness.methods.registry import METHODS, Method, parse

if TYPE_CHECKING:
    from harness.workspace import MethodSpec


def forecast(
    method: "MethodSpec",
    y: ArrayLike,
    horizon: int,
    period: int = 1,
    *,
    seed: int = 0,
    unique_id: str = "",
) -> Floats:
    """Forecast one series `horizon` steps ahead. NaN in y is a gap.

    With a run's `seed` and the series' `unique_id`, a random method repeats that run's forecast.
    """
    if not (type(horizon) is type(period) is type(seed) is int and horizon > 0 and period > 0):
        horizon, period = whole_number("horizon", horizon), whole_number("period", period)
        seed = whole_number("seed", seed, least=0)
    chosen = _built_in(method) if isinstance(method, str) else None
    history, has_gaps = as_history(y)
    if chosen:
        return chosen.predict(history, horizon, period, has_gaps, seed, unique_id)[0]

    from harness.workspace import Workspace

    methods = Workspace().resolve([method])
    if len(methods) != 1:
        raise HarnessError(f"{method!r} stands for {len(methods)} methods; name one.")
    try:
        return methods[0].predict(history, horizon, period, has_gaps, seed, unique_id)[0]
    except InvalidForecast as error:
        raise InvalidForecast(f"{methods[0].label} {error}") from None


@functools.lru_cache(maxsize=256)
def _built_in(text: str) -> Method | None:
    name, params = (text, {}) if text.endswith(".py") else parse(text)
    return METHODS.built_in[name].with_params(params) if name in METHODS.built_in else None
