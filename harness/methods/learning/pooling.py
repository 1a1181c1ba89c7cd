"""One regression for all the series of a group (Montero-Manso and Hyndman, 2021)."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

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

BATCH = 2048  # Predicting is cheap, so small batches would mostly cost messages.

type Predict = Callable[[Floats], Floats]  # inputs -> changes, by step
type Rows = Annotated[int, at_least(1000)]


class _Changes(NamedTuple):
    """Series' scaled changes, end to end, with zeros before each series and NaN after it."""

    adjusted: list[seasonality.Adjusted]
    units: Floats
    steps: Floats
    lengths: Ints
    ends: Ints
    lags: int

    @classmethod
    def of(cls, series: Sequence[Floats], horizon: int, period: int, lags: int) -> _Changes:
        adjusted = [seasonality.classical(y, horizon, period) for y in series]
        changes = [np.diff(own.values) for own in adjusted]
        units = np.array([_unit(own.values, period) for own in adjusted])
        units *= units > 1e-13 * np.array([np.abs(y).max() for y in series])
        parts = [
            part
            for own, unit in zip(changes, units, strict=True)
            for part in (np.zeros(lags), own / (unit or np.inf), np.full(horizon, np.nan))
        ]
        steps = np.concatenate(parts).clip(-_MAX_CHANGE, _MAX_CHANGE)
        lengths = np.array([*map(len, changes)])
        return cls(
            adjusted, units, steps, lengths, np.cumsum(lengths + lags + horizon) - horizon, lags
        )

    def inputs(self, at: Ints) -> Floats:
        return self.steps[at[:, None] - np.arange(1, self.lags + 1)].cumsum(axis=1)


def _unit(y: Floats, period: int) -> float:
    """The mean absolute change over one cycle.

    In units of their changes over one step, smooth series would move so far that they ruled the
    fit. Their momentum would then be applied to the noise of all the others.
    """
    lag = min(period, len(y) // 2)
    return float(np.abs(y[lag:] - y[:-lag]).mean()) if lag else 0.0


class Pooled:
    """Forecast seasonally adjusted series from their last changes. Each has its own scale."""

    def __init__(self, lags: PositiveInt | None = None, rows: Rows = ROWS) -> None:
        self.lags, self.rows = lags, rows

    def regress(self, inputs: Floats, ahead: Floats, rng: np.random.Generator) -> Predict:
        """`ahead` has the targets by step, with NaN after a series ends."""
        raise NotImplementedError

    def fit(
        self, series: Sequence[Floats], horizon: int, period: int, rng: np.random.Generator
    ) -> None:
        self._lags = lags = self.lags or min(max(int(1.25 * period) + 1, 4), 32)
        data = _Changes.of(series, horizon, period, lags)
        pairs = zip(data.ends, data.lengths * (data.units > 0), strict=True)
        origins = np.concatenate([np.arange(end - n + 1, end) for end, n in pairs])
        if len(origins) > self.rows:
            origins = np.sort(rng.choice(origins, self.rows, replace=False))
        self._predict: Predict | None = None
        if len(origins) >= _MIN_ROWS * lags:
            ahead = data.steps[origins[:, None] + np.arange(horizon)].cumsum(axis=1)
            steps = np.count_nonzero((~np.isnan(ahead)).sum(axis=0) >= _MIN_ROWS * lags)
            with one_thread():
                self._predict = self.regress(data.inputs(origins), ahead[:, :steps], rng)

    def predict(self, series: Sequence[Floats], horizon: int, period: int) -> Forecast:
        data, paths = _Changes.of(series, horizon, period, self._lags), np.zeros((len(series), 1))
        if self._predict:
            with one_thread():
                paths = self._predict(data.inputs(data.ends))
        # Steps that had too few examples repeat the last one that had enough.
        paths = paths.take(np.arange(horizon), axis=1, mode="clip")
        points = np.array(
            [
                own.restore(own.values[-1] + unit * path, None).point
                for own, unit, path in zip(data.adjusted, data.units, paths, strict=True)
            ]
        )
        points = np.maximum(points, [[0 if y.min() >= 0 else -np.inf] for y in series])
        model = (
            f"{self._lags} lags"
            if self._predict
            else simplified("naive2", "too few values to pool")
        )
        return Forecast(points, None, model)


def with_step_as_input(
    model: Any, inputs: Floats, ahead: Floats, max_rows: int, rng: np.random.Generator
) -> Predict:
    """Use one estimator in scikit-learn's style for all steps, with the step as an input."""
    cells = np.flatnonzero(~np.isnan(ahead))
    if len(cells) > max_rows:
        cells = np.sort(rng.choice(cells, max_rows, replace=False))
    rows, steps = np.divmod(cells, horizon := ahead.shape[1])
    # Divide by the spread of a random walk, so that all steps have the same weight.
    spread = np.sqrt(np.arange(1, horizon + 1))
    model.fit(np.column_stack([inputs[rows], steps]), ahead[rows, steps] / spread[steps])

    def predict(new: Floats) -> Floats:
        each = [
            np.ravel(model.predict(np.column_stack([new, [s] * len(new)]))) for s in range(horizon)
        ]
        return np.transpose(each) * spread

    return predict


def trees(rng: np.random.Generator, iterations: int, **settings: Any) -> Any:
    """Make gradient-boosted trees with absolute loss."""
    fixed = {"early_stopping": False, "random_state": int(rng.integers(2**31))}
    return HistGradientBoostingRegressor("absolute_error", max_iter=iterations, **fixed, **settings)


@built_in(name="pooled_regression", batch_size=BATCH)
class PooledRegression(Pooled):
    """For each step, one linear regression on lags for all the series of the group."""

    def regress(self, inputs: Floats, ahead: Floats, rng: np.random.Generator) -> Predict:
        fit, seen = LEARNERS["linear"].fit, ~np.isnan(ahead.T)
        each = [fit((), inputs[own], y[own], 0) for y, own in zip(ahead.T, seen, strict=True)]
        return lambda new: np.transpose([predict(new)[0] for predict in each])


@built_in(name="pooled_trees", batch_size=BATCH)
class PooledTrees(Pooled):
    """Gradient-boosted trees on lags and the step, for all the series of the group."""

    def __init__(
        self, lags: PositiveInt | None = None, rows: Rows = ROWS, iterations: PositiveInt = 200
    ) -> None:
        super().__init__(lags, rows)
        self.iterations = iterations

    def regress(self, inputs: Floats, ahead: Floats, rng: np.random.Generator) -> Predict:
        settings = {"learning_rate": 0.05, "max_leaf_nodes": 16, "min_samples_leaf": 200}
        return with_step_as_input(
            trees(rng, self.iterations, **settings), inputs, ahead, self.rows, rng
        )
