"""The strongest built-in: a combination that learns, across series, how its members err."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from harness.arrays import Floats, Ints
from harness.contract.forecast import Forecast, simplified
from harness.contract.inputs import Members
from harness.contract.registry import built_in
from harness.methods.combining import network
from harness.methods.combining.combination import with_mean_spread
from harness.methods.combining.examples import Examples, examples
from harness.methods.learning.pooling import trees
from harness.threads import one_thread

# Each member's weight in the base forecast. The others only inform its correction.
_MEMBERS = {
    "dotm": 0.5, "arima": 0.25, "bagged_ets(members=8)": 0.25, "ets_average": 0,
    "ets(box_cox=True)": 0, "theta": 0, "comb": 0, "stl_ets": 0, "naive2": 0,
}  # fmt: skip
_WEIGHTS = np.array([*_MEMBERS.values()])
_ANCHOR = 0.2  # the first member's share of the final forecast
_BACKTESTS, _NETWORKS = 20, 3
# A group's series share their booms and slumps. Turning some examples upside down keeps the
# learners from taking those few events for a law.
_MIRRORED = 0.3
_FEWEST_SERIES, _MOST_SERIES, _MOST_EXAMPLES = 40, 3000, 150_000


def _schedule(horizon: int, params: Mapping[str, Any]) -> Ints:
    """Close together near the origin, and reaching four horizons back."""
    order = np.arange(_BACKTESTS, 0, -1)
    return np.maximum(np.round(4 * horizon * (order / _BACKTESTS) ** 1.4), order).astype(np.int64)


def _inputs(found: Examples) -> Floats:
    return np.concatenate([found.unsigned, found.signed], axis=2).reshape(found.base.size, -1)


class _Corrector:
    """Trees and networks, averaged, under an absolute loss that weighs MASE and sMAPE alike."""

    def __init__(
        self, found: Examples, rows: Ints, levels: Floats, rng: np.random.Generator
    ) -> None:
        x, y = _inputs(found)[rows], found.corrections.ravel()[rows]
        costs = found.scaled.ravel()[rows], found.relative.ravel()[rows]
        weights = sum(cost / (cost @ np.abs(y).clip(1e-9, 10)) for cost in costs) * len(y)
        signs = np.where(rng.random(len(y)) < _MIRRORED, -1, 1)
        mirrored = x.copy()
        mirrored[:, found.unsigned.shape[2] :] *= signs[:, None]
        leaf = max(len(y) // 250, 100)
        training = (mirrored, y * signs, np.asarray(weights))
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
                misses = y - self._correct(x, found.anchors.ravel()[rows])
                logs = np.log(np.abs(misses) + 0.25)
                self._log_width = network.train(x, logs - logs.mean(), np.ones(len(y)), rng)
                median, *others = np.quantile(misses / self._width(x), [0.5, *levels])
                self._deviates = np.array(others) - median

    def forecast(self, found: Examples) -> tuple[Floats, Floats]:
        """The points, and how far from them each quantile lies."""
        x, shape = _inputs(found), found.base.shape
        with one_thread():
            corrections = self._correct(x, found.anchors.ravel()).reshape(shape)
            widths = self._width(x).reshape(shape) if len(self._deviates) else 1
        spreads = (found.unit * widths)[..., None] * self._deviates
        return found.base + found.unit * corrections, spreads

    def _width(self, x: Floats) -> Floats:
        return np.exp(self._log_width(x).clip(-3, 3))

    def _correct(self, x: Floats, anchors: Floats) -> Floats:
        learnt = (self._trees(x) + np.mean([predict(x) for predict in self._networks], axis=0)) / 2
        return learnt + _ANCHOR * (anchors - learnt)


@built_in(panel=True, members=list(_MEMBERS), schedule=_schedule)
def champion(
    series: Sequence[Floats],
    horizon: int,
    period: int,
    targets: Ints,
    quantiles: Floats,
    members: Members,
    rng: np.random.Generator,
) -> Forecast:
    """DOTM, ARIMA and bagged ETS, corrected by what backtests of the whole group show."""

    def examples_of(chosen: Ints, backtests: bool) -> Examples:
        with np.errstate(all="ignore"), one_thread():
            return examples(
                [series[i] for i in chosen], members[chosen], _WEIGHTS, period, backtests
            )

    forecasts, model = members.forecasts[targets], "corrected"
    points = np.einsum("m,nms->ns", _WEIGHTS, forecasts)
    spreads = np.zeros((*points.shape, len(quantiles)))
    # A series that its members have always forecast exactly teaches nothing, and needs nothing.
    missed = np.abs(members.actuals - np.einsum("m,nkms->nks", _WEIGHTS, members.backtests))
    sizes = np.array([np.abs(y).max() for y in series])
    varies = np.array([np.ptp(y) > 0 for y in series])
    errs = (missed > 1e-9 * sizes[:, None, None]).any(axis=(1, 2))
    nearest = members.lags.min()
    teachers = np.flatnonzero(
        errs & [len(y) > nearest + 4 and np.ptp(y[:-nearest]) > 0 for y in series]
    )
    needy = varies & (errs | np.isnan(missed).all(axis=(1, 2)))
    learnt = needy[targets] & (len(teachers) >= _FEWEST_SERIES)

    if learnt.any():
        found = examples_of(np.sort(rng.permutation(teachers)[:_MOST_SERIES]), backtests=True)
        rows = rng.permutation(np.flatnonzero(np.isfinite(found.corrections)))[:_MOST_EXAMPLES]
        corrector = _Corrector(found, rows, quantiles, rng)
        for block in np.array_split(np.flatnonzero(learnt), learnt.sum() // _MOST_SERIES + 1):
            points[block], spreads[block] = corrector.forecast(examples_of(targets[block], False))
    else:
        model = simplified("combination", f"under {_FEWEST_SERIES} series to learn from")

    lowest = np.array([[series[i].min()] for i in targets])
    points = np.maximum(points, np.where(lowest >= 0, lowest / 4, -np.inf))
    spreads += points[..., None]
    for i in np.flatnonzero(~learnt) if len(quantiles) else ():
        spreads[i] = with_mean_spread(points[i], forecasts[i], members.quantiles[targets[i]])
    spreads = np.maximum(spreads, np.where(lowest >= 0, 0, -np.inf)[..., None])
    return Forecast(
        points, spreads, [model if own or not learnt.any() else "combination" for own in learnt]
    )
