"""The panel methods beside their fastest peers, on simulated series that nothing was tuned to.

    python benchmarks/panels.py [METHOD ...]

Install the peers first, as docs/learning.md describes.
A cell is how many times faster we are, and then our milliseconds: the CPU time that a warm run
records for one origin, against that of the peer's own fit and forecast.
"""

import sys
import tempfile
import warnings

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.target_transforms import Differences, LocalStandardScaler
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from statsforecast.models import AutoETS
from statsmodels.tsa.api import VAR, DynamicFactorMQ
from sweep import HORIZON, rounded, seconds, simulate
from threadpoolctl import threadpool_limits

import harness

PERIOD, LAGS = 12, 16  # the lags that our pooled methods take at that period
SHAPES = [(4, 120), (20, 600), (200, 120), (10_000, 60)]  # series, values


def long_table(matrix):
    length, count = matrix.shape
    ids, times = np.arange(count).repeat(length).astype(str), np.tile(np.arange(length), count)
    return pd.DataFrame({"unique_id": ids, "ds": times, "y": matrix.T.ravel()})


def var(matrix):
    length, count = matrix.shape
    most = min(PERIOD + 1, (length - 3) // (3 * count + 1))
    return lambda: VAR(matrix).fit(most, ic="aic").forecast(matrix, HORIZON)


def diffusion(matrix):
    def forecast():
        x = (matrix - matrix.mean(axis=0)) / matrix.std(axis=0)
        common = PCA(1).fit_transform(x)[3:]
        for own in x.T:
            rows = np.hstack([common, np.lib.stride_tricks.sliding_window_view(own, 4)])
            for step in range(1, HORIZON + 1):
                LinearRegression().fit(rows[:-step], own[3 + step :]).predict(rows[-1:])

    return forecast


def dynamic(matrix):
    return lambda: DynamicFactorMQ(matrix).fit(maxiter=100, tolerance=1e-5).forecast(HORIZON)


def pooled(model, **options):
    def prepare(matrix):
        table, transforms = long_table(matrix), [Differences([1]), LocalStandardScaler()]
        peer = MLForecast([model], 1, range(1, LAGS + 1), target_transforms=transforms)
        return lambda: peer.fit(table, **options).predict(HORIZON)

    return prepare


def auto_ets(matrix):
    return lambda: [AutoETS(PERIOD).forecast(y.copy(), HORIZON) for y in matrix.T]


TREES = LGBMRegressor(
    objective="l1", n_estimators=200, num_leaves=16, min_child_samples=200, n_jobs=1, verbose=-1
)
# By method: its peer, and the most series to give it.
PEERS = {
    "var": (var, 20),
    "bvar": (None, 200),
    "factor(difference=False, factors=1)": (diffusion, 200),
    "factor(difference=False, dynamic=True, factors=1)": (dynamic, 20),
    "pooled_regression": (pooled(LinearRegression(), max_horizon=HORIZON), 10_000),
    "pooled_trees": (pooled(TREES, max_horizon=HORIZON), 10_000),
    "champion": (auto_ets, 200),
}


def ours(method, matrix):
    with tempfile.TemporaryDirectory() as out:
        options = {"horizon": HORIZON, "period": PERIOD, "workers": 0, "quiet": True}
        run = harness.run(long_table(matrix), method, out=out, **options)
        assert run.ok
        return run.leaderboard.cpu_seconds.iloc[0]


def cell(method, count, length):
    peer, most = PEERS[method]
    if count > most:
        return ""
    matrix = np.transpose([simulate(length + HORIZON, PERIOD, 0, seed) for seed in range(count)])
    own = min(ours(method, matrix) for _ in range(3))  # the first two still import
    if peer is None:
        return f"({rounded(1e3 * own)})"
    call = peer(matrix[:-HORIZON])
    theirs = min(seconds(lambda _: call(), [None]) for _ in range(2))
    return f"{rounded(theirs / own)}x ({rounded(1e3 * own)})"


if __name__ == "__main__":
    names = [f"{count:,} of {length}" for count, length in SHAPES]
    print(f"| method | {' | '.join(names)} |\n|---|{'--:|' * len(names)}")
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for method in PEERS:
            if method.partition("(")[0] in sys.argv[1:] or not sys.argv[1:]:
                cells = [cell(method, *shape) for shape in SHAPES]
                print(f"| `{method}` | {' | '.join(cells)} |", flush=True)
