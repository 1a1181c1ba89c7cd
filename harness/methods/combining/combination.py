"""Combinations of any methods' forecasts."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from harness.arrays import Floats, Ints
from harness.contract.forecast import SIMPLIFIED, Forecast, simplified
from harness.contract.inputs import Members
from harness.contract.parameters import PositiveInt, Rule, Share, one_of
from harness.contract.registry import built_in
from harness.methods import arima

_EXTRA_BACKTESTS = 24  # beyond the horizon, so that the last step has as many errors
_ROWS_PER_WEIGHT = 3


class Sample(NamedTuple):
    """Backtest forecasts, as deviations from the members' mean, scaled by their step's error."""

    deviations: Floats  # a column per member
    means: Floats
    errors: Floats  # of the mean
    ones: Floats  # the constant term, on the same scale
    times: Floats  # of the target, from the origin
    weights: Floats


class TooFewBacktests(Exception):
    """There are not enough backtest errors to estimate the weights."""


def _regress(columns: Callable[[Sample], Floats]) -> Callable[[Sample, Sample], Floats]:
    """Fit by least squares. If several sets of weights tie, take the one nearest to equal."""

    def correction(past: Sample, new: Sample) -> Floats:
        x, root = columns(past), np.sqrt(past.weights)
        if len(x) < _ROWS_PER_WEIGHT * x.shape[1]:
            raise TooFewBacktests
        return columns(new) @ np.linalg.lstsq(x * root[:, None], past.errors * root, rcond=1e-8)[0]

    return correction


def _inverse_error(past: Sample, new: Sample) -> Floats:
    if len(past.errors) < _ROWS_PER_WEIGHT:
        raise TooFewBacktests
    weights = 1 / (past.weights @ np.square(past.errors[:, None] - past.deviations) + 1e-20)
    return new.deviations @ weights / weights.sum()


def _unrestricted(sample: Sample) -> Floats:
    return np.column_stack([sample.deviations, sample.means, sample.ones])


def _drifting(sample: Sample) -> Floats:
    return np.hstack([_unrestricted(sample), _unrestricted(sample) * sample.times[:, None]])


def _serial(past: Sample, new: Sample) -> Floats:
    """Correct one step h by ARMA regression. Errors h steps ahead overlap, so need MA terms."""
    x, step = _unrestricted(past)[:, 1:-1], round(new.times[0]) + 1
    if len(x) < _ROWS_PER_WEIGHT * (x.shape[1] + 2):
        raise TooFewBacktests
    rows = (past.times - past.times[0]).astype(np.int64)
    errors = np.full(-int(past.times[0]), np.nan)
    columns = np.zeros((-int(past.times[0]), x.shape[1]))
    errors[rows], columns[rows] = past.errors, x
    fit = arima.fit_or_simplify(errors, 1, columns, (1, 0, min(step - 1, len(x) // 10)), None, True)
    return fit.forecast(step, _unrestricted(new)[:, 1:-1].repeat(step, axis=0))[-1:]


def _trimmed(forecasts: Floats) -> Floats:
    """Average without the highest and lowest fifth. Three or more always lose one of each."""
    cut = max(len(forecasts) // 5, len(forecasts) > 2)
    return np.sort(forecasts, axis=0)[cut : len(forecasts) - cut].mean(axis=0)


_FIXED: dict[str, Callable[[Floats], Floats]] = {
    "mean": lambda forecasts: forecasts.mean(axis=0),
    "median": lambda forecasts: np.median(forecasts, axis=0),
    "trimmed": _trimmed,
}
# Each gives the correction to the members' mean.
_ESTIMATED = {
    "inverse_error": _inverse_error,
    "bates_granger": _regress(lambda sample: sample.deviations),
    "granger_ramanathan": _regress(_unrestricted),
    "time_varying": _regress(_drifting),
    "serial": _serial,
}
type Weights = Annotated[str, one_of([*_FIXED, *_ESTIMATED])]
# A member may be given as a name, a function or another library's model.
type Methods = Annotated[Sequence[Any], Rule(bool, "a list, such as ['ets', 'theta']")]


def _estimate(y: Floats, members: Members, weights: str, by_step: bool, discount: float) -> Floats:
    horizon, observed = members.forecasts.shape[1], y[~np.isnan(y)]
    forecasts = np.concatenate([members.backtests, members.forecasts[None]]).transpose(0, 2, 1)
    means = forecasts.mean(axis=2)
    lags = np.append(members.lags, 0)[:, None]
    errors = np.vstack([members.actuals, np.full(horizon, np.nan)]) - means
    # A fit to under a third of the history says little about a fit to all of it.
    known = ~np.isnan(errors) & (3 * lags <= 2 * len(y))
    rmse = np.sqrt(np.square(np.where(known, errors, 0)).sum(axis=0) / known.sum(axis=0).clip(1))
    if not rmse.max() > 1e-12 * np.abs(observed).max():
        if known.any():  # the mean has always been exact
            return means[-1]
        raise TooFewBacktests
    units = np.where(rmse > 1e-6 * rmse.max(), rmse, rmse.max())
    times = np.arange(horizon, dtype=np.float64) - lags
    whole = Sample(
        (forecasts - means[..., None]) / units[:, None],
        (means - observed[-1]) / units,
        errors / units,
        np.broadcast_to(units.max() / units, times.shape),
        times,
        discount ** -times.clip(max=0),
    )
    corrections = np.empty(horizon)
    for steps in np.eye(horizon, dtype=bool) if by_step else [np.ones(horizon, dtype=bool)]:
        past, new = (
            Sample(*(part[cells] for part in whole))
            for cells in (known & steps, (lags == 0) & steps)
        )
        corrections[steps] = _ESTIMATED[weights](past, new)
    return means[-1] + units * corrections


def with_mean_spread(point: Floats, forecasts: Floats, quantiles: Floats) -> Floats | None:
    """Put the members' mean quantile offsets around `point`. Return None if no member has any."""
    has_quantiles = ~np.isnan(quantiles).any(axis=(1, 2))
    if not (quantiles.size and has_quantiles.any()):
        return None
    return np.sort(point[:, None] + (quantiles - forecasts[:, :, None])[has_quantiles].mean(axis=0))


def _schedule(horizon: int, params: Mapping[str, Any]) -> Ints:
    count = params["backtests"] or horizon + _EXTRA_BACKTESTS
    return np.arange(count if params["weights"] in _ESTIMATED else 0, 0, -1)


@built_in(missing=True, schedule=_schedule, members=["ets", "arima", "theta", "dotm"])
def combination(
    y: Floats,
    horizon: int,
    period: int,
    members: Members,
    methods: Methods = (),
    weights: Weights = "mean",
    backtests: PositiveInt | None = None,
    by_step: bool = False,
    discount: Share = 1.0,
) -> Forecast:
    """Any methods' forecasts, averaged or weighted by how they did at earlier origins."""
    point = _FIXED.get(weights, _FIXED["mean"])(members.forecasts)
    model = weights
    if weights in _ESTIMATED:
        try:
            weighted = _estimate(y, members, weights, by_step or weights == "serial", discount)
            limit = np.ptp(members.forecasts, axis=0) + np.nanmax(y) - np.nanmin(y)
            if (np.abs(weighted - point) <= limit).all():
                point = weighted
            else:
                model = simplified("mean", "explosive weights")
        except TooFewBacktests:
            model = simplified("mean", "too few backtests")
    for name, form in zip(members.names, members.models, strict=True):
        if reason := (form or "").partition(SIMPLIFIED)[2]:
            model = simplified(model, f"in {name}, {reason}")
    return Forecast(point, with_mean_spread(point, members.forecasts, members.quantiles), model)
