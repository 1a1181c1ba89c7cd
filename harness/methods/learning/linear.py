"""NLinear (Zeng et al., 2023), solved exactly by least squares."""

from collections.abc import Sequence

import numpy as np

from harness.arrays import Floats
from harness.contract.forecast import Forecast, simplified
from harness.contract.parameters import PositiveFloat, PositiveInt
from harness.contract.registry import built_in

_MIN_ROWS = 5  # for each weight
_KEPT_ROWS = 0.5  # More lags leave fewer rows, and those only of the longest series.
_MOST_WIDTH = 4096  # of the lags and the horizon together; the work grows with its square


@built_in(name="linear", batch_size=2048, reads_only=True)
class Linear:
    """One linear map for all series, from the last `lags` values to every step, as in NLinear.

    Inputs and outputs are differences from the last value, in each series' standard deviations.
    Short series get fewer lags. A ridge penalty pulls towards the last value. It counts as
    `penalty` rows for each lag, so it matters only where there are few rows.
    """

    def __init__(self, lags: PositiveInt = 336, penalty: PositiveFloat = 10.0) -> None:
        self.lags, self.penalty = lags, penalty

    def fit(self, series: Sequence[Floats], horizon: int, period: int, ids: Sequence[str]) -> None:
        self.units = dict(zip(ids, map(_unit, series), strict=True))
        varying = [
            (y - y.mean()) / u for y, u in zip(series, self.units.values(), strict=True) if u
        ]
        lengths = np.array([*map(len, varying)], np.int64)
        longest = min(self.lags, _MOST_WIDTH - horizon, int(lengths.max(initial=0)))

        def rows(lags: int) -> int:
            return int((lengths - lags - horizon + 1).clip(0).sum())

        enough = (
            lags
            for lags in range(longest, 0, -1)
            if rows(lags) >= max(_MIN_ROWS * lags, _KEPT_ROWS * rows(1))
        )
        self.weights = None
        if lags := next(enough, 0):
            usable = [y for y in varying if len(y) >= lags + horizon]
            self.weights = _solve(_products(usable, lags, horizon), self.penalty)

    def predict(
        self, series: Sequence[Floats], horizon: int, period: int, ids: Sequence[str]
    ) -> Forecast:
        last = np.array([y[-1] for y in series])[:, None]
        if self.weights is None:
            return Forecast(last.repeat(horizon, axis=1), None, simplified("naive", "too short"))
        lags = len(self.weights)
        inputs = np.empty((len(series), lags))
        for row, y in zip(inputs, series, strict=True):
            row[: max(lags - len(y), 0)] = y[0]
            row[-len(y) :] = y[-lags:]
        inputs -= last
        # The last value's own difference is zero, so its column carries the intercept.
        known = self.units
        inputs[:, -1] = [
            known[i] if i in known else _unit(y) for i, y in zip(ids, series, strict=True)
        ]
        return Forecast(last + inputs @ self.weights[:, :horizon], None, f"linear({lags} lags)")


def _unit(y: Floats) -> float:
    spread = float(y.std())
    return spread if spread > 1e-13 * np.abs(y).max() else 0.0


def _products(series: Sequence[Floats], lags: int, horizon: int) -> Floats:
    """X'[X Y], where a row of [X Y] is any stretch of a series, minus its last input.

    That input's column holds ones. One step along a diagonal of the matrix drops one product and
    adds one, so only its first row needs a pass over the data.
    """
    width = lags + horizon
    first, sums, count = np.zeros(width), np.zeros(width), 0
    for y in series:
        rows = len(y) - width + 1
        running = np.append(0, y.cumsum())
        first += np.correlate(y, y[:rows])
        sums += running[rows:] - running[:width]
        count += rows
    heads = np.array([y[: width - 1] for y in series])
    tails = np.array([y[len(y) - width + 1 :] for y in series])
    changes = tails[:, : lags - 1].T @ tails - heads[:, : lags - 1].T @ heads
    raw = np.empty((lags, width))
    raw[0], raw[:, 0] = first, first[:lags]
    for i in range(1, lags):
        raw[i, 1:] = raw[i - 1, :-1] + changes[i - 1]
    last = lags - 1
    products = raw - raw[last] - raw[:, [last]] + raw[last, last]
    sums -= sums[last]
    products[last], products[:, last], products[last, last] = sums, sums[:lags], count
    return products


def _solve(products: Floats, penalty: float) -> Floats:
    lags = len(products)
    *squares, rows = products.diagonal()
    ridge = np.full(lags, penalty * max(sum(squares) / rows, 1e-9))
    ridge[-1] = 0
    return np.linalg.solve(products[:, :lags] + np.diag(ridge), products[:, lags:])
