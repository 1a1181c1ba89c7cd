"""The strongest built-in: a combination that learns its members' errors across series."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from harness.arrays import Bools, Floats, Ints
from harness.contract.forecast import Forecast, simplified
from harness.contract.inputs import Members
from harness.contract.registry import built_in
from harness.methods.combining import network
from harness.methods.combining.combination import with_mean_spread
from harness.methods.combining.examples import Examples, examples
from harness.methods.learning.pooling import BATCH, trees
from harness.threads import one_thread

# Each member's weight in the base forecast. The others are only inputs to its correction.
_MEMBERS = {
    "dotm": 0.5, "arima": 0.25, "bagged_ets(members=8)": 0.25, "ets_average": 0,
    "ets(box_cox=True)": 0, "theta": 0, "comb": 0, "stl_ets": 0, "naive2": 0,
}  # fmt: skip
_WEIGHTS = np.array([*_MEMBERS.values()])
_ANCHOR = 0.2  # the first member's share of the final forecast
_BACKTESTS, _NETWORKS = 20, 3
# We flip the sign of 30% of the training examples. This stops the model from learning a trend that
# all series happened to share.
_FLIPPED = 0.3
_MIN_SERIES, _MAX_SERIES, _MAX_EXAMPLES = 40, 3000, 150_000


def _schedule(horizon: int, params: Mapping[str, Any]) -> Ints:
    """Place the backtests up to four horizons back, and closer together near the origin."""
    order = np.arange(_BACKTESTS, 0, -1)
    return np.maximum(np.round(4 * horizon * (order / _BACKTESTS) ** 1.4), order).astype(np.int64)


def _inputs(data: Examples) -> Floats:
    return np.concatenate([data.unsigned, data.signed], axis=2).reshape(data.base.size, -1)


class _Corrector:
    """The mean of trees and networks. Their absolute loss gives MASE and sMAPE equal weight."""

    def __init__(
        self, data: Examples, rows: Ints, levels: Floats, rng: np.random.Generator
    ) -> None:
        x, y = _inputs(data)[rows], data.corrections.ravel()[rows]
        costs = data.scaled.ravel()[rows], data.relative.ravel()[rows]
        weights = sum(cost / (cost @ np.abs(y).clip(1e-9, 10)) for cost in costs) * len(y)
        signs = np.where(rng.random(len(y)) < _FLIPPED, -1, 1)
        flipped = x.copy()
        flipped[:, data.unsigned.shape[2] :] *= signs[:, None]
        leaf = max(len(y) // 250, 100)
        training = (flipped, y * signs, np.asarray(weights))
        forest = trees(
            rng,
            120,
            learning_rate=0.08,
            max_leaf_nodes=16,
            min_samples_leaf=leaf,
            max_features=0.3,
            max_bins=63,
        )
        with one_thread():
            self._trees = forest.fit(*training).predict
            self._networks = [network.train(*training, rng) for _ in range(_NETWORKS)]
            self._deviates = levels
            if len(levels):
                residuals = y - self._correct(x, data.anchors.ravel()[rows])
                logs = np.log(np.abs(residuals) + 0.25)
                self._log_width = network.train(x, logs - logs.mean(), np.ones(len(y)), rng)
                median, *others = np.quantile(residuals / self._width(x), [0.5, *levels])
                self._deviates = np.array(others) - median

    def forecast(self, data: Examples) -> tuple[Floats, Floats]:
        """Return the point forecasts, and the offset of each quantile from them."""
        x, shape = _inputs(data), data.base.shape
        with one_thread():
            corrections = self._correct(x, data.anchors.ravel()).reshape(shape)
            widths = self._width(x).reshape(shape) if len(self._deviates) else 1
        spreads = (data.unit * widths)[..., None] * self._deviates
        return data.base + data.unit * corrections, spreads

    def _width(self, x: Floats) -> Floats:
        return np.exp(self._log_width(x).clip(-3, 3))

    def _correct(self, x: Floats, anchors: Floats) -> Floats:
        mean = (self._trees(x) + np.mean([predict(x) for predict in self._networks], axis=0)) / 2
        return mean + _ANCHOR * (anchors - mean)


def _has_errors(series: Sequence[Floats], members: Members) -> tuple[Bools, Bools]:
    """Whether the base has missed each series in a backtest, and whether it had no backtest.

    If the members have always forecast a series exactly, we neither train on it nor correct it.
    """
    errors = np.abs(members.actuals - np.einsum("m,nkms->nks", _WEIGHTS, members.backtests))
    sizes = np.array([np.abs(y).max() for y in series])
    return (errors > 1e-9 * sizes[:, None, None]).any(axis=(1, 2)), np.isnan(errors).all(
        axis=(1, 2)
    )


def _examples(
    series: Sequence[Floats], members: Members, chosen: Ints, period: int, backtests: bool
) -> Examples:
    with np.errstate(all="ignore"), one_thread():
        return examples([series[i] for i in chosen], members[chosen], _WEIGHTS, period, backtests)


@built_in(name="champion", members=list(_MEMBERS), schedule=_schedule, batch_size=BATCH)
class Champion:
    """DOTM, ARIMA and bagged ETS, corrected by what backtests of the whole group show."""

    def __init__(self) -> None:
        self._corrector: _Corrector | None = None

    def fit(
        self,
        series: Sequence[Floats],
        horizon: int,
        period: int,
        quantiles: Floats,
        members: Members,
        rng: np.random.Generator,
    ) -> None:
        nearest = members.lags.min()
        long_enough = [len(y) > nearest + 4 and np.ptp(y[:-nearest]) > 0 for y in series]
        trainable = np.flatnonzero(_has_errors(series, members)[0] & long_enough)
        if len(trainable) >= _MIN_SERIES:
            chosen = np.sort(rng.permutation(trainable)[:_MAX_SERIES])
            data = _examples(series, members, chosen, period, backtests=True)
            rows = rng.permutation(np.flatnonzero(np.isfinite(data.corrections)))[:_MAX_EXAMPLES]
            self._corrector = _Corrector(data, rows, quantiles, rng)

    def predict(
        self,
        series: Sequence[Floats],
        horizon: int,
        period: int,
        quantiles: Floats,
        members: Members,
    ) -> Forecast:
        points = np.einsum("m,nms->ns", _WEIGHTS, members.forecasts)
        spreads = np.zeros((*points.shape, len(quantiles)))
        varies = np.array([np.ptp(y) > 0 for y in series])
        corrected = varies & np.logical_or(*_has_errors(series, members)) & bool(self._corrector)
        if self._corrector and len(chosen := np.flatnonzero(corrected)):
            data = _examples(series, members, chosen, period, backtests=False)
            points[chosen], spreads[chosen] = self._corrector.forecast(data)

        lowest = np.array([[y.min()] for y in series])
        points = np.maximum(points, np.where(lowest >= 0, lowest / 4, -np.inf))
        spreads += points[..., None]
        if len(quantiles):
            for i in np.flatnonzero(~corrected):
                spreads[i] = with_mean_spread(points[i], members.forecasts[i], members.quantiles[i])
        reason = None if self._corrector else f"under {_MIN_SERIES} series to learn from"
        plain = simplified("combination", reason)
        return Forecast(points, spreads, ["corrected" if done else plain for done in corrected])
