"""Regression on time, seasons, drivers and breaks, with autoregressive errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

import numpy as np

from harness.arrays import Floats
from harness.contract.forecast import Forecast, simplified
from harness.contract.inputs import Covariates
from harness.contract.parameters import Count, PositiveInt, Rule
from harness.contract.registry import built_in
from harness.methods import arima
from harness.methods.arima.autoregression import Criterion
from harness.methods.common.validation import lagged
from harness.methods.econometric import events
from harness.methods.econometric.events import LEVEL, SLOPE, Event

_MAX_DUMMIES, _HARMONICS = 60, 10  # a longer period gets this many sines and cosines instead
_MAX_BREAKS, _HIGHEST_ORDER = 5, 4


@dataclass(frozen=True)
class _Form:
    degree: int
    seasonal: bool
    order: int
    breaks: tuple[Event, ...]


class _Scored(NamedTuple):
    criterion: float
    form: _Form


class _Search:
    """Compares forms by Cochrane and Orcutt's iteration, which is far quicker than a likelihood."""

    def __init__(
        self, y: Floats, period: int, drivers: Floats, lags: int, criterion: Criterion
    ) -> None:
        self.y = (y - y[0]) / (np.abs(y - y[0]).max() or 1)
        self.period, self.drivers, self.lags = period, drivers, lags
        self.penalty = 2 if criterion == "aic" else np.log(len(y))

    def regressors(self, form: _Form, length: int) -> Floats:
        """Return all regressors except the constant. `length` may extend into the future."""
        time, period = np.arange(length)[:, None], self.period
        parts = [(time / len(self.y)) ** np.arange(1, form.degree + 1)]
        if form.seasonal and period <= _MAX_DUMMIES:
            parts.append(1.0 * (time % period == np.arange(1, period)))
        elif form.seasonal:
            angles = 2 * np.pi * time * np.arange(1, _HARMONICS + 1) / period
            parts += [np.sin(angles), np.cos(angles)]
        return np.hstack([*parts, self.drivers[:length], events.columns(form.breaks, length)])

    def _fit(self, form: _Form) -> tuple[Floats, Floats, Floats]:
        """Return the errors' lag polynomial, and the residuals and regressors after that filter."""
        data = np.column_stack([np.ones(len(self.y)), self.regressors(form, len(self.y)), self.y])
        data /= np.where(data.any(axis=0), np.abs(data).max(axis=0), 1)
        polynomial, stop = np.ones(1), len(data)
        for _ in range(3 if form.order else 1):
            used = polynomial
            filtered = sum(c * data[self.lags - lag : stop - lag] for lag, c in enumerate(used))
            x, y = np.asarray(filtered)[:, :-1], np.asarray(filtered)[:, -1]
            weights = np.linalg.lstsq(x, y, rcond=1e-9)[0]
            errors = lagged(data[:, -1] - data[:, :-1] @ weights, form.order + 1)
            polynomial = np.append(1, -np.linalg.lstsq(errors[:, 1:], errors[:, 0])[0])
        return used, y - x @ weights, x

    def score(self, form: _Form) -> _Scored:
        _, residuals, x = self._fit(form)
        n, count = len(residuals), x.shape[1] + form.order
        if n < 2 * count and count > 1:
            return _Scored(np.inf, form)
        return _Scored(n * np.log(residuals @ residuals / n + 1e-20) + self.penalty * count, form)

    def likeliest_breaks(self, form: _Form) -> list[Event]:
        """Find one break of each kind, at least 5% of the series from its ends and other breaks."""
        polynomial, residuals, x = self._fit(form)
        n, margin, found = len(self.y), max(len(self.y) // 20, 6), []
        positions, basis = np.arange(self.lags, n), np.linalg.qr(x)[0]
        taken = np.array([0, n, *(event.position for event in form.breaks)])
        allowed = (np.abs(positions[:, None] - taken) >= margin).all(axis=1)
        if not allowed.any():
            return []
        for kind in (LEVEL, SLOPE):
            response = np.convolve(Event(kind, 0).column(n), polynomial)
            gains = events.scan(response, residuals, basis)[1]
            found.append(Event(kind, int(positions[allowed][gains[allowed].argmax()])))
        return found

    def best(self, forms: Sequence[_Form], detect: bool) -> _Form:
        def best_with(breaks: tuple[Event, ...]) -> _Scored:
            scores = (self.score(replace(form, breaks=form.breaks + breaks)) for form in forms)
            return min(scores, key=lambda scored: scored.criterion)

        found: tuple[Event, ...] = ()
        best = best_with(found)
        while detect and len(found) < _MAX_BREAKS:
            # Autoregressive errors or a curved trend can hide a break, so look without them too.
            plain = replace(best.form, order=0, degree=min(best.form.degree, 1))
            candidates = dict.fromkeys(
                [*self.likeliest_breaks(best.form), *self.likeliest_breaks(plain)]
            )
            scores = [(best_with((*found, event)), event) for event in candidates]
            better, event = min(scores, key=lambda pair: pair[0].criterion, default=(best, None))
            # The search for the break's date counts as two more parameters under BIC.
            if (
                not event
                or better.criterion + 3 * np.log(len(self.y)) - self.penalty > best.criterion
            ):
                break
            best, found = better, (*found, event)
        return best.form


def _is_date(text: str) -> bool:
    try:
        # NumPy would read '200809' as a year.
        return bool(np.datetime64(text, "s") < np.datetime64("9999"))
    except ValueError:
        return False


type Break = Annotated[str, Rule(_is_date, "a date such as '2008-09'")] | PositiveInt


@built_in(dated=True)
def trend_regression(
    y: Floats,
    horizon: int,
    period: int,
    quantiles: Floats,
    covariates: Covariates,
    degree: Count | None = None,
    order: Count | None = None,
    seasonal: bool | None = None,
    level_breaks: Sequence[Break] = (),
    slope_breaks: Sequence[Break] = (),
    detect: bool = False,
    criterion: Criterion = "bic",
) -> Forecast:
    """Regression on a polynomial trend, seasons, drivers and breaks, with AR errors."""
    n = len(y)
    times: Any = np.arange(1, n + 1) if covariates.times is None else covariates.times
    given = [(LEVEL, when) for when in level_breaks] + [(SLOPE, when) for when in slope_breaks]
    located = (Event(kind, events.locate(when, times)) for kind, when in given)
    breaks = tuple(event for event in located if 0 < event.position < n)
    lags = min(_HIGHEST_ORDER if order is None else order, n // 8)
    cycles = period > 1 and n >= 2 * period
    seasons = [False, True] if cycles else [False]
    forms = [
        _Form(power, season, ar_order, breaks)
        for power in (range(1 + (n > 3) + (n >= 20)) if degree is None else [min(degree, n // 4)])
        for season in (seasons if seasonal is None else [seasonal and cycles])
        for ar_order in (range(lags + 1) if order is None else [lags])
    ]
    search = _Search(y, period, covariates.drivers(), lags, criterion)
    form = search.best(forms, detect)

    regressors = search.regressors(form, n + horizon)
    fit = arima.fit_or_simplify(y, 1, regressors[:n], (form.order, 0, 0), None, True)
    with_seasons = ", seasons" if form.seasonal else ""
    model = f"degree {form.degree}{with_seasons}, AR({form.order}) errors"
    model += events.describe(form.breaks, times)
    reason = fit.reason
    if (degree or 0) > form.degree or (order or 0) > form.order or (seasonal and not cycles):
        reason = reason or "too short for the form asked"
    if len(breaks) < len(given):
        reason = reason or "a break lies outside the history"
    return arima.to_forecast(fit, horizon, quantiles, regressors[n:], simplified(model, reason))
