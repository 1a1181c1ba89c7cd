"""One regression for all the series of a group (Montero-Manso and Hyndman, 2021)."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np
lazy from sklearn.ensemble import HistGradientBoostingRegressor

from harness.arrays import Floats, Ints
from harness.contract.forecast import Forecast, simplified
from harness.contract.parameters import PositiveInt, at_least
from harness.contract.registry import built_in
from harness.methods.common import seasonality
from harness.methods.learning.learners import LEARNERS
from harness.threads import one_thread

ROWS = 200_000  # a larger training set is sampled
_MIN_ROWS = 5  # for each input
_MAX_CHANGE = 20.0  # in a series' units, so that no outlier dominates the fit

# It takes training inputs, their targets by step (NaN after a series ends) and new inputs.
# It returns the forecasts for the new inputs.
type Regress = Callable[[Floats, Floats, Floats], Floats]
type Rows = Annotated[int, at_least(1000)]


def pool(
    regress: Regress,
    series: Sequence[Floats],
    targets: Ints,
    horizon: int,
    period: int,
    lags: int | None,
    max_rows: int,
    rng: np.random.Generator,
) -> Forecast:
    """Forecast seasonally adjusted series from their last changes. Each has its own scale."""
    lags = lags or min(max(int(1.25 * period) + 1, 4), 32)
    adjusted = [seasonality.classical(y, horizon, period) for y in series]
    changes = [np.diff(own.values) for own in adjusted]
    units = np.array([_unit(own.values, period) for own in adjusted])
    units *= units > 1e-13 * np.array([np.abs(y).max() for y in series])
    # Join the series end to end, with zeros before each one and NaN after it.
    parts = [
        part
        for own, unit in zip(changes, units, strict=True)
        for part in (np.zeros(lags), own / (unit or np.inf), np.full(horizon, np.nan))
    ]
    steps = np.concatenate(parts).clip(-_MAX_CHANGE, _MAX_CHANGE)
    lengths = np.array([*map(len, changes)])
    ends = np.cumsum(lengths + lags + horizon) - horizon
    origins = np.concatenate(
        [np.arange(e - n + 1, e) for e, n in zip(ends, lengths * (units > 0), strict=True)]
    )
    if len(origins) > max_rows:
        origins = np.sort(rng.choice(origins, max_rows, replace=False))

    def inputs(at: Ints) -> Floats:
        return steps[at[:, None] - np.arange(1, lags + 1)].cumsum(axis=1)

    paths = np.zeros((len(targets), horizon))
    enough = len(origins) >= _MIN_ROWS * lags
    if enough:
        ahead = steps[origins[:, None] + np.arange(horizon)].cumsum(axis=1)
        max_step = int(np.count_nonzero((~np.isnan(ahead)).sum(axis=0) >= _MIN_ROWS * lags))
        with one_thread():
            paths[:, :max_step] = regress(
                inputs(origins), ahead[:, :max_step], inputs(ends[targets])
            )
        paths[:, max_step:] = paths[:, max_step - 1 : max_step]
    points = np.array(
        [
            adjusted[i].restore(adjusted[i].values[-1] + units[i] * path, None).point
            for i, path in zip(targets.tolist(), paths, strict=True)
        ]
    )
    points = np.maximum(points, [[0 if series[i].min() >= 0 else -np.inf] for i in targets])
    model = f"{lags} lags" if enough else simplified("naive2", "too few values to pool")
    return Forecast(points, None, model)


def _unit(y: Floats, period: int) -> float:
    """The mean absolute change over one cycle.

    In units of their changes over one step, smooth series would move so far that they ruled the
    fit. Their momentum would then be applied to the noise of all the others.
    """
    lag = min(period, len(y) // 2)
    return float(np.abs(y[lag:] - y[:-lag]).mean()) if lag else 0.0


def with_step_as_input(model: Any, max_rows: int, rng: np.random.Generator) -> Regress:
    """Use one estimator in scikit-learn's style for all steps, with the step as an input."""

    def regress(inputs: Floats, ahead: Floats, new: Floats) -> Floats:
        cells = np.flatnonzero(~np.isnan(ahead))
        if len(cells) > max_rows:
            cells = np.sort(rng.choice(cells, max_rows, replace=False))
        rows, steps = np.divmod(cells, horizon := ahead.shape[1])
        # Divide by the spread of a random walk, so that all steps have the same weight.
        spread = np.sqrt(np.arange(1, horizon + 1))
        model.fit(np.column_stack([inputs[rows], steps]), ahead[rows, steps] / spread[steps])
        each = [
            np.ravel(model.predict(np.column_stack([new, [s] * len(new)]))) for s in range(horizon)
        ]
        return np.transpose(each) * spread

    return regress


def trees(rng: np.random.Generator, iterations: int, **settings: Any) -> Any:
    """Make gradient-boosted trees with absolute loss."""
    fixed = {"early_stopping": False, "random_state": int(rng.integers(2**31))}
    return HistGradientBoostingRegressor("absolute_error", max_iter=iterations, **fixed, **settings)


@built_in(panel=True)
def pooled_regression(
    series: Sequence[Floats],
    horizon: int,
    period: int,
    targets: Ints,
    rng: np.random.Generator,
    lags: PositiveInt | None = None,
    rows: Rows = ROWS,
) -> Forecast:
    """For each step, one linear regression on lags for all the series of the group."""

    def regress(inputs: Floats, ahead: Floats, new: Floats) -> Floats:
        fit, seen = LEARNERS["linear"].fit, ~np.isnan(ahead.T)
        each = [
            fit((), inputs[own], y[own], 0)(new)[0] for y, own in zip(ahead.T, seen, strict=True)
        ]
        return np.transpose(each)

    return pool(regress, series, targets, horizon, period, lags, rows, rng)


@built_in(panel=True)
def pooled_trees(
    series: Sequence[Floats],
    horizon: int,
    period: int,
    targets: Ints,
    rng: np.random.Generator,
    lags: PositiveInt | None = None,
    rows: Rows = ROWS,
    iterations: PositiveInt = 200,
) -> Forecast:
    """Gradient-boosted trees on lags and the step, for all the series of the group."""
    regress = with_step_as_input(
        trees(rng, iterations, learning_rate=0.05, max_leaf_nodes=16, min_samples_leaf=200),
        rows,
        rng,
    )
    return pool(regress, series, targets, horizon, period, lags, rows, rng)
