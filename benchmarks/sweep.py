"""Every built-in beside its fastest peer, on simulated series that nothing was tuned to.

    python benchmarks/sweep.py [METHOD ...]

Install the peers first, as docs/learning.md describes.
A cell is how many times faster `harness.forecast` is, warm, in CPU time, and then our milliseconds.
`>` means that the peer was stopped; `-` that it failed. Peers get their gaps filled for free.
"""

import multiprocessing
import sys
import time
import warnings

import arch
import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from statsforecast import models
from statsforecast.utils import ConformalIntervals
from statsmodels.tsa.ar_model import ar_select_order
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression
from threadpoolctl import threadpool_limits

import harness
from harness.contract.registry import METHODS
from harness.methods.econometric.stationarity import Stationary

HORIZON, TIME_LIMIT = 12, 4.0
# By name: the length, the period, the share of gaps, and the quantiles.
CASES = {
    "20 values": (20, 1, 0, None),
    "40,000": (40_000, 1, 0, None),
    "period 7": (400, 7, 0, None),
    "24": (720, 24, 0, None),
    "52": (300, 52, 0, None),
    "168": (1000, 168, 0, None),
    "gaps": (150, 12, 0.05, None),
    "quantiles": (150, 12, 0, [0.1, 0.9]),
}


def from_statsforecast(make):
    return lambda y, period, levels: make(period).forecast(
        y, HORIZON, **({"level": [80]} if levels else {})
    )


def conformal_theta(y, period, levels):
    intervals = ConformalIntervals(min(40, len(y) // HORIZON - 2), HORIZON) if levels else None
    return from_statsforecast(lambda m: models.Theta(m, prediction_intervals=intervals))(
        y, period, levels
    )


def stationary(y):
    return Stationary.of(y, None).values


def autoregression(y, period, levels):
    most = min(max(int(10 * np.log10(len(y))), period + 1), (len(y) - 1) // 4)
    return ar_select_order(y, most, "aic").model.fit().forecast(HORIZON)


def validated(estimators, steps):
    """The same folds and orders as ours, by scikit-learn."""

    def forecast(y, period, levels):
        rows = np.lib.stride_tricks.sliding_window_view(y, 5)
        for step in range(1, steps + 1):
            x, target = rows[:-step], y[4 + step :]
            for cut in np.linspace(0.7 * len(x), len(x), 6)[:-1].astype(int):
                for order in range(1, 6):
                    for estimator in estimators(cut):
                        estimator.fit(x[:cut, :order], target[:cut]).predict(x[cut:, :order][:1000])

    return forecast


PEERS = {
    "naive": from_statsforecast(lambda m: models.Naive()),
    "seasonal_naive": from_statsforecast(models.SeasonalNaive),
    "drift": from_statsforecast(lambda m: models.RandomWalkWithDrift()),
    "mean": from_statsforecast(lambda m: models.HistoricAverage()),
    "croston": lambda y, m, levels: models.CrostonClassic().forecast(y, HORIZON),
    "ses": from_statsforecast(lambda m: models.AutoETS(model="ANN")),
    "holt": from_statsforecast(lambda m: models.Holt()),
    "damped": from_statsforecast(lambda m: models.AutoETS(model="AAN", damped=True)),
    **dict.fromkeys(("theta", "thetaf"), from_statsforecast(models.Theta)),
    "dotm": from_statsforecast(models.DynamicOptimizedTheta),
    **dict.fromkeys(
        ("ets", "ets_average", "bagged_ets"),
        from_statsforecast(lambda m: models.AutoETS(m if m <= 24 else 1)),
    ),
    "stl_ets": from_statsforecast(
        lambda m: models.MSTL([24, 168] if m == 24 else m) if m > 1 else models.AutoETS()
    ),
    **dict.fromkeys(
        ("arima", "arima_outliers"), from_statsforecast(lambda m: models.AutoARIMA(season_length=m))
    ),
    "ar": autoregression,
    "garch": lambda y, m, levels: (
        arch.arch_model(stationary(y)).fit(disp="off").forecast(horizon=HORIZON)
    ),
    "markov_switching": lambda y, m, levels: MarkovRegression(
        stationary(y), 2, switching_variance=True
    ).fit(),
    "conformal": conformal_theta,
    "recursive": validated(lambda rows: [LinearRegression()], 1),
    "direct": validated(lambda rows: [LinearRegression()], HORIZON),
    "rectify": validated(lambda rows: [KNeighborsRegressor(min(96, rows))], HORIZON),
}


def simulate(length, period, gaps, seed):
    rng = np.random.default_rng([seed, length])
    level = 200 + rng.normal(size=length).cumsum() * min(1, 20 / np.sqrt(length))
    y = level * (1 + 0.2 * np.sin(2 * np.pi * np.arange(length) / period)) + 3 * rng.normal(
        size=length
    )
    y[1:-1][rng.random(length - 2) < gaps] = np.nan
    return y


def seconds(call, series):
    """Return the mean CPU time per series, over as many calls as fit in the time allowed."""
    started, count = time.process_time(), 0
    while time.process_time() < started + 0.15:
        call(series[count % len(series)])
        count += 1
    return (time.process_time() - started) / count


def peer_seconds(call, series, time_limit):
    """Time the peer in a child process. Return infinity if it is stopped, and NaN if it fails."""
    result = multiprocessing.Value("d", np.inf)

    def measure():
        try:
            result.value = seconds(call, series)
        except Exception:
            result.value = np.nan

    child = multiprocessing.get_context("fork").Process(target=measure)
    child.start()
    child.join(time_limit)
    child.kill()
    return result.value


def cell(method, length, period, gaps, levels):
    series = [simulate(length, period, gaps, seed) for seed in range(5)]

    def call(y):
        return harness.forecast(method, y, HORIZON, period, quantiles=levels)

    call(series[0][:60])
    ours, ratio = seconds(call, series), ""
    if peer := PEERS.get(method):
        peer(simulate(200, 4, 0, 0), 4, None)
        filled = [pd.Series(y).interpolate().to_numpy().copy() for y in series]
        time_limit = max(TIME_LIMIT, 3 * ours)
        theirs = peer_seconds(lambda y: peer(y, period, levels), filled, time_limit)
        bound = ">" if theirs == np.inf else ""
        ratio = "-" if np.isnan(theirs) else f"{bound}{rounded(min(theirs, time_limit) / ours)}x"
    return f"{ratio} ({rounded(1e3 * ours)})" if ratio else f"({rounded(1e3 * ours)})"


def rounded(value):
    return np.format_float_positional(value, 2, fractional=False, trim="-")


if __name__ == "__main__":
    print(f"| method | {' | '.join(CASES)} |\n|---|{'--:|' * len(CASES)}")
    alone = [name for name, method in METHODS.built_in.items() if not method.panel]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for method in sys.argv[1:] or dict.fromkeys([*PEERS, *alone]):
            print(
                f"| `{method}` | {' | '.join(cell(method, *case) for case in CASES.values())} |",
                flush=True,
            )
