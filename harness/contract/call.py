"""The one place that calls a method: for a run, for `harness.forecast` and for a wrapper."""

import copy
import functools
import itertools
import random
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from types import TracebackType
from typing import Any

import numpy as np

from harness.arrays import Floats, Ints
from harness.contract import bounds, checks, gaps, seasons
from harness.contract.forecast import Forecast, Forecasts
from harness.contract.inputs import Covariates, Members
from harness.contract.method import Method, stream_seed
from harness.contract.request import Fitted, Request
from harness.errors import tolerating_failure


def call(method: Method, request: Request) -> Generator[Forecast | BaseException]:
    """For each target in turn: its checked forecast, or what the method raised."""
    result: Any
    with _isolated(method):
        if method.panel:
            batches = request.batches
            for _, own in itertools.groupby(request.targets, lambda i: batches and batches[i]):
                yield from _call_panel(method, request._replace(targets=[*own]))
            return
        needs_more = request.slots or (method.schedule and request.members is None)
        horizon, levels, has_gaps = request.horizon, len(request.levels), request.has_gaps
        for i in request.targets:
            try:
                if needs_more or (has_gaps[i] and not method.missing):
                    [result] = _forecast(method, request.only([i]))
                else:  # the same, without the cost of a request for each series
                    result = _invoke(method, request, i)
                    result = checks.checked(result, horizon, levels, method.label)
                result = _finished(method, request, i, result)
            except BaseException as error:
                result = error
            yield result


def call_at_once(method: Method, request: Request, found: Forecasts) -> bool:
    """Fill `found` for an instant built-in, which would take less time than `call` does around it.

    Returns False if any series needs more care, or any forecast is invalid.
    """
    has_gaps = not method.missing and any(request.has_gaps)
    if not method.instant or request.slots or has_gaps:
        return False
    function = functools.partial(method.function, quantiles=request.levels, **method.params)
    points, quantiles = found.values[:, :, 0], found.values[:, :, 1:]
    for row, i in enumerate(request.targets):
        result = function(request.histories[i], request.horizon, request.period)
        if type(result) is not Forecast:
            points[row] = result
            continue
        points[row], found.notes[row] = result.point, result.model
        if result.quantiles is not None:
            quantiles[row] = result.quantiles
    return bool(np.isfinite(found.values).all())


def forecast_one(method: Method, request: Request) -> Forecast:
    """The checked forecast for a request with one series. The method's exceptions pass through."""
    if method.built_in:
        return _finished(method, request, 0, _forecast(method, request)[0])
    with _isolated(method):
        return _forecast(method, request)[0]


def train(method: Method, request: Request) -> Fitted:
    """Make an instance of the method's class, and fit it to all the request's series."""
    horizon = request.horizon
    with _isolated(method):
        if request.slots and not method.schedule and (aligned := seasons.in_step(request)):
            request = aligned[0]
        if not method.missing and any(request.has_gaps):
            request = request.filled()
        return Fitted(_invoke(method, request.within(horizon), 0), horizon)


def backtest(method: Method, request: Request, lags: Ints) -> Floats:
    """For one series: point forecasts from so many steps before its origin, a row for each lag.

    A row is NaN where nothing had been observed, or the method failed: it may need more history.
    """
    y, points = request.histories[0], np.full((len(lags), request.horizon), np.nan)
    for row in np.flatnonzero(len(y) - lags > gaps.leading(y)).tolist():
        with tolerating_failure():
            points[row] = forecast_one(method, request.earlier(int(lags[row]))).point
    return points


def own_traceback(error: BaseException) -> TracebackType | None:
    """The traceback from the method's own code on."""
    entry = error.__traceback__
    while entry and entry.tb_frame.f_code is not _invoke.__code__:
        entry = entry.tb_next
    return entry.tb_next if entry else error.__traceback__


@contextmanager
def keeping_generators() -> Iterator[None]:
    """Put NumPy's and Python's global generators back as they were."""
    numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)


@contextmanager
def _isolated(method: Method) -> Iterator[None]:
    if method.built_in:
        yield
        return
    with keeping_generators(), method.scope:
        yield


def _finished(method: Method, request: Request, i: int, forecast: Forecast) -> Forecast:
    if request.unbounded or not method.bounded:
        return forecast
    return bounds.bounded(forecast, request.histories[i], request.period)


def _call_panel(method: Method, request: Request) -> Iterator[Forecast | BaseException]:
    results: Sequence[Any]
    try:
        results = _forecast(method, request.only(request.targets) if method.batch else request)
        pairs = zip(request.targets, results, strict=True)
        results = [_finished(method, request, i, forecast) for i, forecast in pairs]
    except BaseException as error:
        results = [error] * len(request.targets)
    if method.batch and len(results) > 1 and isinstance(results[0], Exception | SystemExit):
        for i in request.targets:  # to find the series that is to blame
            yield from _call_panel(method, request._replace(targets=[i]))
    else:
        yield from results


def _forecast(method: Method, request: Request) -> list[Forecast]:
    """Call the method once, for a panel or for the request's only series."""
    if method.schedule and request.members is None:
        request = request._replace(members=_members(method, request))
    if method.trained and request.fitted is None:
        request = request._replace(fitted=train(method, request))
    if request.slots and not method.schedule and (aligned := seasons.in_step(request)):
        pairs = zip(request.targets, _forecast(method, aligned[0]), strict=True)
        return [_at_steps(forecast, aligned[1][i]) for i, forecast in pairs]
    if not method.missing and any(request.has_gaps):
        return _forecast_filled(method, request)
    if request.fitted and request.horizon > request.fitted.horizon:
        return _forecast_in_pieces(method, request, request.fitted.horizon)
    horizon, levels, targets = request.horizon, len(request.levels), request.targets
    result = _invoke(method, request, 0)
    if not method.panel:
        return [checks.checked(result, horizon, levels, method.label)]
    # A method that does not ask for the targets forecasts every series.
    answered = targets if "targets" in method.supplied else range(len(request.ids))
    rows = checks.rows_of(result, len(answered), horizon, levels, method.label)
    found = dict(zip(answered, rows, strict=True))
    return [
        checks.checked(found[i], horizon, levels, f"For series {request.ids[i]}, {method.label}")
        for i in targets
    ]


def _forecast_in_pieces(method: Method, request: Request, size: int) -> list[Forecast]:
    """A model may only know the horizon that it was fitted for. Gaps can call for a longer one."""
    first = _forecast(method, request.within(size))
    rest = request.after(np.array([each.point for each in first]))
    pairs = zip(first, _forecast(method, rest.within(max(rest.horizon, size))), strict=True)
    joined = (
        Forecast(
            np.append(a.point, b.point),
            None if a.quantiles is None else np.vstack([a.quantiles, b.quantiles]),
            a.model,
        )
        for a, b in pairs
    )
    return [_at_steps(forecast, slice(request.horizon)) for forecast in joined]


def _at_steps(forecast: Forecast, steps: Ints | slice) -> Forecast:
    quantiles = None if forecast.quantiles is None else forecast.quantiles[steps]
    return Forecast(forecast.point[steps], quantiles, forecast.model)


def _forecast_filled(method: Method, request: Request) -> list[Forecast]:
    filled = request.filled()
    assert filled.steps_cut is not None
    forecasts = []
    for i, whole in zip(request.targets, _forecast(method, filled), strict=True):
        steps = slice(filled.steps_cut[i], filled.steps_cut[i] + request.horizon)
        forecasts.append(forecast := _at_steps(whole, steps))
        if (quantiles := forecast.quantiles) is None:
            continue
        point = forecast.point
        observed = np.count_nonzero(~np.isnan(request.histories[i])) / len(filled.histories[i])
        if observed < 1 and method.built_in and not method.schedule:
            # Filled values have no errors of their own, so variances are that much too small.
            forecast.quantiles = point[:, None] + (quantiles - point[:, None]) / np.sqrt(observed)
    return forecasts


def _members(method: Method, request: Request) -> Members:
    """For one series that the engine has not supplied with its members' forecasts."""
    y, lags = request.histories[0], method.backtest_lags(request.horizon)
    size = np.array([len(y)])
    names = tuple(member.label for member in method.members)
    members = Members.blank(names, lags, y, size, size, request.horizon, len(request.levels))
    for m, member in enumerate(method.members):
        forecast = forecast_one(member, request)
        members.forecasts[0, m], members.models[0, m] = forecast.point, forecast.model
        if forecast.quantiles is not None:
            members.quantiles[0, m] = forecast.quantiles
        members.backtests[0, :, m] = backtest(member, request, lags)
    return members


def _invoke(method: Method, request: Request, i: int) -> Any:
    """Call the function on series i, or a panel method on all series, with copies of its inputs.

    For a class, call `predict`; or `fit`, if the request has no model yet, and return the model.
    """
    keywords, supplied = dict(method.params), method.supplied
    if "rng" in supplied or not method.built_in:
        seed = stream_seed(request.seed, method.stream, request.ids[i], request.origins[i])
        if "rng" in supplied:
            keywords["rng"] = np.random.default_rng(seed)
        if not method.built_in:  # many libraries draw from these, and order must not matter
            np.random.seed(seed % 2**32)  # noqa: NPY002
            random.seed(seed)
            if method.trained and "torch" in sys.modules:
                sys.modules["torch"].manual_seed(seed % 2**63)
    if "quantiles" in supplied:
        keywords["quantiles"] = request.levels
    if "calendar_periods" in supplied:
        keywords["calendar_periods"] = request.calendar_periods
    if request.since_refit and "since_refit" in supplied:
        keywords["since_refit"] = request.since_refit[i]
    if method.inner:
        keywords["method"] = method.inner
    if method.setup:
        keywords |= method.setup_keyword()
    if "request" in supplied:
        keywords["request"] = (
            request if len(request.ids) == 1 or method.panel else request.only([i])
        )
    if request.members is not None and "members" in supplied:
        keywords["members"] = request.members[slice(None) if method.panel else i]
    if method.panel:
        given: Any = [y if method.reads_only else y.copy() for y in request.histories]
        keywords |= _panel_keywords(method, request)
    else:
        given = request.histories[i] if method.reads_only else request.histories[i].copy()
        if "covariates" in supplied:
            keywords["covariates"] = _covariates(method, request, i)
    if not method.stages:
        return method.function(given, request.horizon, request.period, **keywords)
    step = "predict" if request.fitted else "fit"
    model = (
        request.fitted.model if request.fitted else method.function(**copy.deepcopy(method.params))
    )
    keywords = {key: value for key, value in keywords.items() if key in method.stages[step]}
    result = getattr(model, step)(given, request.horizon, request.period, **keywords)
    return result if request.fitted or isinstance(result, type(model)) else model


def _panel_keywords(method: Method, request: Request) -> dict[str, Any]:
    series = range(len(request.ids))
    offered: dict[str, Callable[[], Any]] = {
        "ids": lambda: list(request.ids),
        "targets": lambda: np.array(request.targets, np.int64),
        "times": lambda: [request.times_of(i).copy() for i in series],
        "covariates": lambda: [_covariates(method, request, i) for i in series],
    }
    return {name: make() for name, make in offered.items() if name in method.supplied}


def _covariates(method: Method, request: Request, i: int) -> Covariates:
    times = request.times_of(i) if method.dated else None
    if request.covariates is None:
        past, future = np.empty((len(request.histories[i]), 0)), np.empty((request.horizon, 0))
        return Covariates(past, future, times=times)
    given, first = request.covariates[i], 0 if method.takes_predictors else request.n_predictors
    past, future = given.past[:, first:].copy(), given.future.copy()
    return Covariates(past, future, given.past_names[first:], given.future_names, times)
