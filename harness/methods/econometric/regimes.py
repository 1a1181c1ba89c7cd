"""Autoregressions with two regimes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from harness import kernels
from harness.arrays import Floats
from harness.contract.forecast import Forecast
from harness.contract.parameters import Count, PositiveInt, TwoOrMore
from harness.contract.registry import built_in
from harness.methods.common import intervals
from harness.methods.common.validation import explodes, lagged
from harness.methods.econometric import switching
from harness.methods.econometric.stationarity import (
    Stationary,
    autoregression_instead,
)

_SHORTEST = 40
_HIGHEST_ORDER, _THRESHOLDS, _SMALLEST_SHARE = 4, 200, 0.15


def _simulate(
    step: Callable[[Floats, Floats], Floats], x: Floats, lags: int, horizon: int
) -> Floats:
    """Simulate paths, a row per step. `step` takes the latest values (a row per lag) and shocks."""
    shocks = intervals.shocks(horizon)
    paths = np.vstack([x[len(x) - lags :, None].repeat(shocks.shape[1], axis=1), shocks])
    for t in range(lags, lags + horizon):
        paths[t] = step(paths[t - lags : t][::-1], paths[t])
    return paths[lags:]


class Threshold(NamedTuple):
    """The lower regime holds where the value `delay` steps back is at most the threshold."""

    criterion: float  # BIC
    delay: int
    threshold: float
    coefficients: Floats  # a row per regime: the intercept, and then by lag
    deviations: Floats


def fit_threshold(
    x: Floats, order: int | None = None, delay: int | None = None
) -> Threshold | None:
    """Fit by least squares, and choose the rest by BIC. Return None if no threshold fits."""
    orders = [order] if order else range(1, max(min(_HIGHEST_ORDER, len(x) // 30), 1) + 1)
    rows, found = lagged(x, max(*orders, delay or 0) + 1), []
    n = len(rows)
    for back in [delay] if delay else range(1, max(orders) + 1):
        ordered = rows[np.argsort(rows[:, back], kind="stable")]
        least = max(int(_SMALLEST_SHARE * n), 3 * (max(orders) + 1))
        cuts = 1 + np.flatnonzero(np.diff(ordered[:, back]) > 1e-9)
        cuts = cuts[(cuts >= least) & (cuts <= n - least)]
        if not len(cuts := cuts[:: len(cuts) // _THRESHOLDS + 1]):
            continue
        # The cross products of the value, a constant and the lags, below and above each cut.
        data = np.insert(ordered, 1, 1, axis=1)
        sums = np.cumsum(data[:, :, None] * data[:, None, :], axis=0)
        products = np.stack([sums[cuts - 1], sums[-1] - sums[cuts - 1]], axis=1)
        for p in (p for p in orders if delay or p >= back):
            gram = products[..., 1 : p + 2, 1 : p + 2]
            moments = products[..., 1 : p + 2, 0]
            weights = np.linalg.solve(gram + 1e-9 * np.eye(p + 1), moments[..., None])[..., 0]
            squares = np.maximum(products[..., 0, 0] - (weights * moments).sum(axis=-1), 1e-9)
            i = int(squares.sum(axis=1).argmin())
            criterion = n * np.log(squares[i].sum()) + (2 * p + 3) * np.log(n)
            deviations = np.sqrt(squares[i] / (np.array([cuts[i], n - cuts[i]]) - p - 1))
            threshold = ordered[cuts[i] - 1 : cuts[i] + 1, back].mean()
            found.append(Threshold(criterion, back, threshold, weights[i], deviations))
    return min(found, key=lambda fit: fit.criterion, default=None)


@built_in()
def setar(
    y: Floats,
    horizon: int,
    period: int,
    quantiles: Floats,
    order: PositiveInt | None = None,
    delay: PositiveInt | None = None,
    difference: bool | None = None,
) -> Forecast:
    """Two autoregressions, switched by an earlier value passing a threshold (Tong, 1983)."""
    series = Stationary.of(y, difference)
    x = series.values
    enough = len(y) >= _SHORTEST + max(order or 0, delay or 0)
    if not (enough and (fit := fit_threshold(x, order, delay))):
        return autoregression_instead(
            y, horizon, period, quantiles, "too few values for two regimes"
        )
    p = fit.coefficients.shape[1] - 1

    def step(latest: Floats, shocks: Floats) -> Floats:
        lower, upper = (
            fit.coefficients[:, :1]
            + fit.coefficients[:, 1:] @ latest[:p]
            + fit.deviations[:, None] * shocks
        )
        return np.where(latest[fit.delay - 1] > fit.threshold, upper, lower)

    with np.errstate(all="ignore"):
        paths = _simulate(step, x, max(p, fit.delay), horizon)
        if explodes(paths.mean(axis=1), x):
            return autoregression_instead(y, horizon, period, quantiles, "explosive")
    paths = series.restore(paths)
    spread = intervals.empirical(paths, quantiles) if len(quantiles) else None
    return Forecast(paths.mean(axis=1), spread, f"SETAR({p}){series.suffix}, delay {fit.delay}")


@built_in()
def markov_switching(
    y: Floats,
    horizon: int,
    period: int,
    quantiles: Floats,
    rng: np.random.Generator,
    order: Count = 0,
    regimes: TwoOrMore = 2,
    difference: bool | None = None,
) -> Forecast:
    """An intercept and a variance that follow a hidden Markov chain (Hamilton, 1989)."""
    series = Stationary.of(y, difference)
    x = series.values
    enough = len(y) >= _SHORTEST * regimes // 2 + 5 * order and series.unit
    if not (enough and (fit := switching.fit(x, order, regimes))):
        return autoregression_instead(y, horizon, period, quantiles, "no regimes could be fitted")
    latest_chances = fit.probabilities(lagged(x, order + 1))[-1]
    probabilities, intercepts = latest_chances, np.empty(horizon)
    for step in range(horizon):
        probabilities = fit.transitions @ probabilities
        intercepts[step] = probabilities @ fit.intercepts
    path = kernels.autoregression.extend(fit.coefficients.copy(), x, intercepts)
    if explodes(path, x):
        return autoregression_instead(y, horizon, period, quantiles, "explosive")
    current, deviations = latest_chances[:, None], np.sqrt(fit.variances)

    def draw(latest: Floats, shocks: Floats) -> Floats:
        nonlocal current
        below = np.cumsum(fit.transitions @ current, axis=0)[:-1] < rng.random(len(shocks))
        current = np.eye(regimes)[:, states := below.sum(axis=0)]
        return fit.intercepts[states] + fit.coefficients @ latest + deviations[states] * shocks

    spread = None
    if len(quantiles):
        spread = intervals.empirical(series.restore(_simulate(draw, x, order, horizon)), quantiles)
    return Forecast(series.restore(path), spread, f"{regimes} regimes, AR({order}){series.suffix}")
