"""ARIMA with pulses and level shifts (Chen and Liu, 1993)."""

from statistics import NormalDist

import numpy as np

from harness import kernels
from harness.arrays import Floats
from harness.contract.forecast import Forecast
from harness.contract.inputs import Covariates
from harness.contract.parameters import PositiveFloat
from harness.contract.registry import built_in
from harness.methods import arima
from harness.methods.econometric import events
from harness.methods.econometric.events import LEVEL, PULSE, Event

_MAX_EVENTS, _ROUNDS, _SHORTEST = 12, 3, 16


def _responses(fit: arima.Fit) -> dict[str, Floats]:
    """Return what an event of size 1 adds to the innovations, from its start."""
    (ar, ma), impulse = fit.polynomials, np.zeros(len(fit.residuals))
    impulse[: len(ar) + 1] = np.append(1, -ar)[: len(impulse)]
    pulse = kernels.autoregression.extend(-ma[1:], np.empty(0), impulse)
    return {PULSE: pulse, LEVEL: np.cumsum(pulse)}


def _noise(residuals: Floats) -> float:
    """Estimate the noise by the median absolute deviation, unless most residuals are equal."""
    robust = 1.4826 * np.median(np.abs(residuals - np.median(residuals)))
    return float(max(robust, residuals.std() / 3))


def _more_events(fit: arima.Fit, n: int, known: list[Event], critical: float) -> list[Event]:
    residuals = fit.residuals.copy()
    responses = _responses(fit)
    found = list(known)
    first = n - len(residuals)
    while len(found) < min(_MAX_EVENTS, n // 8):
        scans = {kind: events.scan(response, residuals) for kind, response in responses.items()}
        gains = np.array([gain for _, gain in scans.values()])
        # At the last value a pulse and a shift look alike, and at the first a shift is the mean.
        gains[:, -1] = gains[1, 0] = 0
        gains[:, [event.position - first for event in found if event.position >= first]] = 0
        which, at = np.unravel_index(gains.argmax(), gains.shape)
        if not gains[which, at] > (critical * _noise(residuals)) ** 2:
            break
        kind = list(scans)[which]
        residuals[at:] -= scans[kind][0][at] * responses[kind][: len(residuals) - at]
        found.append(Event(kind, first + int(at)))
    return found


def _still_significant(fit: arima.Fit, n: int, found: list[Event], critical: float) -> list[Event]:
    responses = _responses(fit)
    sizes = fit.params["regressors"][: len(found)]
    return [
        event
        for event, size in zip(found, sizes, strict=True)
        if abs(size) * np.linalg.norm(responses[event.kind][: n - event.position])
        > critical * np.sqrt(fit.params["variance"])
    ]


@built_in(dated=True)
def arima_outliers(
    y: Floats,
    horizon: int,
    period: int,
    quantiles: Floats,
    covariates: Covariates,
    critical: PositiveFloat | None = None,
) -> Forecast:
    """Automatic ARIMA, with a regressor for each pulse and level shift that it detects."""
    n, drivers = len(y), covariates.drivers()
    critical = critical or -NormalDist().inv_cdf(0.05 / (4 * n))  # 5% in all, over 2n tests

    def regressors(found: list[Event]) -> Floats:
        return np.hstack([events.columns(found, n + horizon), drivers])

    def refit(found: list[Event]) -> arima.Fit:
        return arima.fit_or_simplify(y, period, regressors(found)[:n], differences=differences)

    found: list[Event] = []
    fit = arima.fit_or_simplify(y, period, drivers[:n])
    # Keep these differences. A new test could mistake a trend for a series of level shifts.
    differences = fit.order[1], fit.seasonal_order[1]
    for _ in range(_ROUNDS):
        exact = np.abs(fit.residuals).max(initial=0) <= 1e-12 * np.abs(y).max()
        if exact or len(fit.residuals) < _SHORTEST:
            break
        before, tried = found, _more_events(fit, n, found, critical)
        if tried == before:
            break
        fit = refit(tried)
        if (found := _still_significant(fit, n, tried, critical)) != tried:
            fit = refit(found)
        if found == before:
            break
    model = fit.name + events.describe(found, covariates.times)
    return arima.to_forecast(fit, horizon, quantiles, regressors(found)[n:], model)
