"""Series that break fitting. Every built-in is taken from the registry, so new ones join in."""

import numpy as np
import pytest
from helpers import panel_of, seasonal_series
from numpy.testing import assert_allclose

import harness
from harness.contract.registry import METHODS

BUILT_INS = [name for name, method in METHODS.built_in.items() if not method.requires]
VARIANTS = [
    "ets(candidates=30)",
    "ets(box_cox=True)",
    "ets(model='MMdM')",
    "ets_average(candidates=19)",
    "bagged_ets(members=12, box_cox=True)",
    "bagged(method='ses', members=8, bootstrap='sieve')",
    "bagged(method='naive2', members=8, bootstrap='stationary')",
    "arima(order=(1, 1, 1), seasonal_order=(0, 1, 1))",
    "arima(stepwise=False)",
    "ar(order=12)",
    "combination(methods=['ses', 'theta', 'drift'], weights='granger_ramanathan')",
    "combination(methods=['ses', 'theta'], weights='serial', backtests=30)",
    "trend_regression(detect=True)",
    "garch(in_mean=True, errors='t')",
    "recursive(learner='pls', prepare='log')",
    "recursive(learner='lasso', lags=[3], folds=1)",
    "direct(learner='pcr', lags=[2], folds=1)",
]
POINT_ONLY = {"recursive", "direct", "rectify", "boost", "glmboost", "gamboost"}
POINT_ONLY |= {"pooled_regression", "pooled_trees", "logit_boost", "linear"}
UNSEASONAL = {"garch", "setar", "markov_switching"}
HORIZON = 14
CYCLE = np.array([12.0, 15, 19, 17, 22, 30, 34, 31, 24, 18, 14, 11])
NOISY = seasonal_series(np.random.default_rng(1), 72, 12)


def spike(at):
    return np.where(np.arange(140) == at, 50.0, 0)


AWKWARD = {
    **{f"{n} values": NOISY[:n] for n in (1, 2, 3, 4, 5, 6, 7, 12, 13, 17, 23, 24, 25)},
    **{f"zeros and a spike at {at}": spike(at) for at in (0, 70, 139)},
    "mostly zeros": np.random.default_rng(2).poisson(0.2, 60) * 3.0,
    "negative": NOISY - 200,
    "mixed signs": NOISY - NOISY.mean(),
    "a gap": np.where(np.arange(72) // 6 == 5, np.nan, NOISY),
    "gaps at both ends": np.r_[np.nan, np.nan, NOISY, np.nan],
    "two values among gaps": np.r_[4, [np.nan] * 30, 5, np.nan],
    "ripples on a high level": 1e9 + NOISY / 100,
}
FLAT = {
    "constant": np.full(50, 0.1),
    "all zeros": np.zeros(50),
    "one value among gaps": np.r_[[np.nan] * 20, -7, [np.nan] * 20],
}

every_method = pytest.mark.parametrize("method", [*BUILT_INS, *VARIANTS])
every_period = pytest.mark.parametrize("period", [1, 4, 12, 52])


@every_method
@every_period
def test_awkward_series_get_a_sensible_forecast(method, period):
    for name, y in AWKWARD.items():
        result = harness.forecast(method, y, HORIZON, period, quantiles=[0.025, 0.5, 0.975])
        forecast = result.point
        # Quantiles were checked to be finite and to rise.
        assert (result.quantiles is None) == (method.partition("(")[0] in POINT_ONLY), name
        # No further out than a line as steep as the whole range in one step could go.
        low, high = np.nanmin(y), np.nanmax(y)
        reach = (high - low) * (HORIZON + 1) * 1.001
        if method not in VARIANTS:  # some allow exponential growth, which outruns any line
            assert (forecast >= low - reach).all(), name
            assert (forecast <= high + reach).all(), name
        assert np.isfinite(forecast).all(), name
    for name, y in FLAT.items():
        assert_allclose(
            harness.forecast(method, y, HORIZON, period), np.nanmax(y), rtol=1e-12, err_msg=name
        )
    assert (harness.forecast(method, AWKWARD["negative"], 1, period) < 0).all()


@every_method
@pytest.mark.parametrize("factor", [1e-9, 1e12])
def test_the_forecast_scales_with_the_series(method, factor):
    for y in (NOISY, NOISY - 100, NOISY[:5], NOISY[:2]):
        scaled = harness.forecast(method, y * factor, HORIZON, 12) / factor
        # The solver stops within 0.001 of the best AICc, some 1% of the noise, which is 3 here.
        assert_allclose(scaled, harness.forecast(method, y, HORIZON, 12), atol=0.03)


SLOW_WHEN_LONG = (
    "bagged",
    "boost",
    "champion",
    "combination",
    "gamboost",
    "markov",
    "rectify",
    "trend",
)


@pytest.mark.parametrize(
    "method",
    [
        pytest.param(name, marks=[pytest.mark.slow] * name.startswith(SLOW_WHEN_LONG))
        for name in (*BUILT_INS, *VARIANTS)
    ],
)
def test_40000_values(method, rng):
    y = 1000 + np.resize(CYCLE, 40_000) + rng.normal(size=40_000)
    assert_allclose(harness.forecast(method, y, HORIZON, 12), 1020, atol=25)


@pytest.mark.parametrize("method", ["drift", "holt", "ets", "ets_average", "arima", "ar"])
@every_period
def test_a_line_is_continued(method, period):
    forecast = harness.forecast(method, np.arange(1, 101), HORIZON, period)
    assert_allclose(forecast, np.arange(101, 101 + HORIZON), rtol=1e-6)


@pytest.mark.parametrize(
    "method", sorted(set(BUILT_INS) - {"naive", "drift", "mean", "croston", "linear", *UNSEASONAL})
)
@pytest.mark.parametrize("shift", [0, -20])
def test_an_exactly_repeating_season_is_continued(method, shift):
    truth = np.tile(CYCLE + shift, 7)
    assert_allclose(
        harness.forecast(method, truth[:-HORIZON], HORIZON, 12), truth[-HORIZON:], atol=1e-6
    )


def test_stepping_down_is_recorded_and_counted():
    data = panel_of(("weekly", 2, 52, [NOISY, NOISY[:7], np.ones(9)]))
    run = harness.run(data, ["ets", "seasonal_naive"], workers=0)
    models = run.scores.set_index(["method", "unique_id"]).model
    assert models["ets", "s0"].endswith("N); simplified: too short for a season")
    assert "too short" in models["ets", "s1"]
    assert models["ets", "s2"] == "ETS(A,N,N); simplified: constant"
    assert "ets used a simpler form for 3 forecasts" in run.show()
    assert "seasonal_naive used a simpler form for 2 forecasts (under one cycle: 2)" in run.show()
