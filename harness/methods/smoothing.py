"""The M4 competition's fitted benchmarks, all made on the seasonally adjusted series."""

from harness import kernels
from harness.arrays import Floats
from harness.methods.contract import Forecast, simplified
from harness.methods.ets_models import SHORT, TOO_SHORT, Choice
from harness.methods.ets_search import search
from harness.methods.registry import built_in

_SES, _HOLT, _DAMPED = Choice("ANN"), Choice("AAN"), Choice("AAdN")


@built_in()
def ses(y: Floats, horizon: int, period: int) -> Forecast:
    """Simple exponential smoothing."""
    return _smooth(y, horizon, period, _SES)


@built_in()
def holt(y: Floats, horizon: int, period: int) -> Forecast:
    """Holt's linear trend."""
    return _smooth(y, horizon, period, _HOLT)


@built_in()
def damped(y: Floats, horizon: int, period: int) -> Forecast:
    """Damped linear trend."""
    return _smooth(y, horizon, period, _DAMPED)


@built_in()
def comb(y: Floats, horizon: int, period: int) -> Forecast:
    """The mean of ses, holt and damped."""
    return _smooth(y, horizon, period, _SES, _HOLT, _DAMPED)


@built_in()
def theta(y: Floats, horizon: int, period: int) -> Floats | Forecast:
    """The Theta method, in the M4 competition's form."""
    short = len(y) <= SHORT
    point = kernels.theta.forecast(y, horizon, period, short)
    return Forecast(point, model=simplified("Theta", TOO_SHORT)) if short else point


def _smooth(y: Floats, horizon: int, period: int, *choices: Choice) -> Forecast:
    adjusted, factor, shift = kernels.classical.adjust(y, horizon, period)
    fits = [search(adjusted, 1, choice) for choice in choices]
    point = sum(fit.forecast(horizon) for fit in fits) / len(fits)
    model = simplified(" + ".join(fit.name for fit in fits), fits[-1].reason)
    return Forecast(point * factor + shift, model=model)
