"""Bagging (Bergmeir, Hyndman and Benitez, 2016): forecast bootstrapped copies, and combine."""

import itertools
from collections.abc import Callable
from typing import Literal

import numpy as np

from harness import kernels
from harness.arrays import Floats
from harness.contract.call import forecast_one
from harness.contract.forecast import Forecast, simplified
from harness.contract.inputs import NO_LEVELS
from harness.contract.method import Method
from harness.contract.parameters import PositiveInt
from harness.contract.registry import built_in
from harness.contract.request import Request
from harness.methods import bootstrap as bootstraps
from harness.methods.common import box_cox as transforms
from harness.methods.common import intervals
from harness.methods.common.box_cox import IDENTITY
from harness.methods.ets.models import SHORT, Candidates, Choice
from harness.methods.ets.search import Fits, search

type Combine = Literal["median", "mean"]
type Bootstrap = Literal["block", "sieve", "stationary"]
type Block = PositiveInt | Literal["auto", "papers"]
type Resample = Callable[[Floats], Floats]  # returns a row for each copy of its argument

_LOESS_WINDOW = 6
_PLAIN_BLOCK = 8


def resampler(
    period: int, count: int, bootstrap: Bootstrap, block: Block, rng: np.random.Generator
) -> Resample:
    def resample(x: Floats) -> Floats:
        if bootstrap == "sieve":
            return bootstraps.sieve(x, count, rng)
        draw = bootstraps.moving_block if bootstrap == "block" else bootstraps.stationary
        if not isinstance(block, str):
            return draw(x, count, block, rng)
        plain = _PLAIN_BLOCK if block == "papers" else min(_PLAIN_BLOCK, len(x) // 2)
        return draw(x, count, 2 * period if _is_seasonal(x, period) else plain, rng)

    return resample


def _is_seasonal(y: Floats, period: int) -> bool:
    return period > 1 and len(y) > 2 * period


def bootstrap_series(w: Floats, period: int, resample: Resample) -> Floats:
    """Make copies of w. Each is its trend and season, plus a resample of its remainder."""
    if _is_seasonal(w, period):
        signal = np.add(*kernels.stl.decompose(w, period, 0))
    else:
        signal = kernels.stl.loess(w, _LOESS_WINDOW)
    return signal + resample(w - signal)


def _around_fit(fits: Fits, resample: Resample) -> Floats:
    """Make copies of the fitted series from its one-step forecasts and resampled innovations."""
    errors = fits.innovations()
    if fits.shortlist.models[fits.best].error == "M":
        return fits.y / (1 + errors) * (1 + resample(errors))
    return fits.y - errors + resample(errors)


def _bag(
    forecast: Callable[[Floats, Floats], Forecast],
    y: Floats,
    period: int,
    levels: Floats,
    resample: Resample,
    combine: Combine,
    box_cox: bool,
    decompose: Callable[[Floats], Fits] | None = None,
) -> Forecast:
    """Call `forecast(series, levels)` for y and for each copy, and combine the results.

    The copies are built on the fit that `decompose` returns, or by default on STL.
    """
    transform, reason = transforms.choose(y, period), None
    # With box_cox, the members stay on the transformed scale and forecasts are transformed back.
    before, after = (IDENTITY, transform) if box_cox else (transform, IDENTITY)
    series = [after.apply(y)]
    if len(y) <= SHORT or y.min() == y.max():
        reason = "too short to bootstrap" if len(y) <= SHORT else "constant"
    elif decompose:
        series += list(_around_fit(decompose(series[0]), resample))
    else:
        series += list(before.invert(bootstrap_series(transform.apply(y), period, resample)))

    # The predictive distribution is the mixture of the members' distributions. Each member gets its
    # share of one even grid of levels, so that their quantiles together sample that mixture.
    share = max(intervals.PATHS // len(series), 1) if len(levels) else 0
    total = share * len(series)
    grid = ((np.arange(total) + 0.5) / max(total, 1)).reshape(share, len(series))
    each = list(map(forecast, series, np.ascontiguousarray(grid.T), strict=True))
    draws = [one.quantiles for one in each]
    points = after.invert(np.array([one.point for one in each]))
    spread = None
    if len(levels) and all(draw is not None for draw in draws):
        spread = intervals.empirical(after.invert(np.hstack(draws)), levels)
    model = f"bagged {each[0].model or ''}".strip()
    point = np.median(points, axis=0) if combine == "median" else points.mean(axis=0)
    return Forecast(point, spread, simplified(model, reason))


@built_in(wraps="theta")
def bagged(
    y: Floats,
    horizon: int,
    period: int,
    rng: np.random.Generator,
    quantiles: Floats,
    request: Request,
    method: Method,
    members: PositiveInt = 100,
    combine: Combine = "median",
    bootstrap: Bootstrap = "block",
    block: Block = "auto",
    box_cox: bool = False,
) -> Forecast:
    """The median of any method's forecasts for the series and 99 bootstrapped copies of it."""
    copies = itertools.count()

    def forecast(series: Floats, levels: Floats) -> Forecast:
        name = request.ids[0]
        if copy := next(copies):  # so that a random method draws other numbers for each
            name = f"{name}, copy {copy}"
        return forecast_one(method, request._replace(histories=[series], ids=[name], levels=levels))

    resample = resampler(period, members - 1, bootstrap, block, rng)
    return _bag(forecast, y, period, quantiles, resample, combine, box_cox)


@built_in()
def bagged_ets(
    y: Floats,
    horizon: int,
    period: int,
    rng: np.random.Generator,
    quantiles: Floats = NO_LEVELS,
    members: PositiveInt = 100,
    combine: Combine = "median",
    bootstrap: Bootstrap = "block",
    block: Block = "auto",
    box_cox: bool = False,
    candidates: Candidates = 15,
    count_variance: bool = True,
    decomposition: Literal["stl", "ets"] = "stl",
    shrink: bool = True,
) -> Forecast:
    """The median of ets forecasts for the series and 99 bootstrapped copies of it."""
    choice = Choice(None, candidates, count_variance, shrink)
    original: Fits | None = None

    def fit(series: Floats) -> Fits:
        return search(series, period, choice, IDENTITY if box_cox else None, like=original)

    def forecast(series: Floats, levels: Floats) -> Forecast:
        nonlocal original
        fits = fit(series)
        original = original or fits
        spread = fits.quantiles(horizon, levels, paths=4 * len(levels)) if len(levels) else None
        return Forecast(fits.forecast(horizon), spread, simplified(fits.name, fits.reason))

    resample = resampler(period, members - 1, bootstrap, block, rng)
    decompose = fit if decomposition == "ets" else None
    return _bag(forecast, y, period, quantiles, resample, combine, box_cox, decompose)
