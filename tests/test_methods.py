"""The benchmarks and bagging, against published figures and slow twins."""

import numpy as np
import pandas as pd
import pytest
from helpers import board, seasonal_series
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from statsmodels.tsa.holtwinters import SimpleExpSmoothing

import harness
from harness import kernels
from harness.contract.method import stream_seed
from harness.contract.registry import METHODS
from harness.methods import ets
from harness.methods.combining import bagging
from harness.methods.common import box_cox

# R's forecast 9.0.2: mean sMAPE and MASE of ets() on M3.
R_ETS = {
    "yearly": (17.0027, 2.8598),
    "quarterly": (9.6844, 1.1701),
    "monthly": (14.1389, 0.8649),
    "other": (4.3723, 1.8144),
}


@pytest.fixture(scope="module")
def m3_run(tmp_path_factory):
    return harness.run("m3", ["naive", "seasonal_naive", "ets"], out=tmp_path_factory.mktemp("m3"))


def test_the_naive_methods_score_as_published_on_m3(m3_run):
    assert round(board(m3_run, "yearly").mase["naive"], 4) == 3.1717
    assert round(board(m3_run, "quarterly").mase["seasonal_naive"], 4) == 1.4253
    assert round(board(m3_run, "monthly").mase["seasonal_naive"], 4) == 1.1461
    assert board(m3_run).n_series.tolist() == [3003] * 3


@pytest.mark.parametrize(
    "group",
    [
        "yearly",
        "quarterly",
        "monthly",
        "other",
    ],
)
def test_ets_is_about_as_accurate_as_rs(m3_run, group):
    # Two optimisers pick different models for some series; these margins allow for that.
    assert board(m3_run, group).smape["ets"] <= R_ETS[group][0] + 0.4
    assert board(m3_run, group).mase["ets"] <= R_ETS[group][1] + 0.03


def test_bagged_ets_beats_every_m3_entrant_on_monthly_data():
    row = board(harness.run("m3/monthly", "bagged_ets")).loc["bagged_ets"]
    assert row.smape <= 13.80  # the best entrants have 13.892 and 0.848
    assert row.mase <= 0.846


def test_tourism_scores_as_published():
    table = harness.run("tourism", "seasonal_naive", workers=0).leaderboard.set_index("group")
    groups = ["yearly", "quarterly", "monthly"]
    assert table.mape[groups].round(2).tolist() == [23.61, 16.46, 22.56]
    assert table.n_series[groups].tolist() == [518, 427, 366]


def test_the_simple_methods_by_hand():
    y = [2, 9, 4, 7, 10]
    assert harness.forecast("naive", y, 2).tolist() == [10, 10]
    assert harness.forecast("seasonal_naive", y, 5, 3).tolist() == [4, 7, 10, 4, 7]
    assert harness.forecast("drift", y, 2).tolist() == [12, 14]
    assert harness.forecast("mean", y, 1).tolist() == [6.4]


def test_ses_and_theta_match_statsmodels(rng):
    y, time = seasonal_series(rng, 80, 1), np.arange(86)

    def smoothed(values):
        return SimpleExpSmoothing(values, initialization_method="estimated").fit().forecast(6)

    line = np.polyval(np.polyfit(time[:80], y, 1), time)
    # Both sides stop near the optimum, not at it; the series' noise is 3%.
    assert_allclose(harness.forecast("ses", y, 6), smoothed(y), rtol=1e-3)
    assert_allclose(
        harness.forecast("theta", y, 6), (smoothed(2 * y - line[:80]) + line[80:]) / 2, rtol=1e-3
    )


def test_theta_is_clipped_at_zero_only_for_a_non_negative_history():
    falling = np.linspace(100, 1, 20)
    assert harness.forecast("theta", falling, 9).min() == 0
    assert harness.forecast("theta", falling - 2, 9).min() < -10


def test_comb_is_the_mean_of_its_three(rng):
    y = seasonal_series(rng, 60, 12)
    three = [harness.forecast(name, y, 18, 12) for name in ("ses", "holt", "damped")]
    assert_allclose(harness.forecast("comb", y, 18, 12), np.mean(three, axis=0))


@pytest.mark.parametrize(
    ("n", "period", "block", "length"),
    [
        (60, 12, "auto", 24),
        (24, 12, "auto", 8),
        (14, 1, "auto", 7),
        (14, 1, "papers", 8),
        (40, 4, 3, 3),
    ],
)
def test_bootstrapped_series_are_the_signal_plus_blocks_of_the_remainder(
    n, period, block, length, rng
):
    w = seasonal_series(rng, n, period)
    signal = (
        sum(kernels.stl.decompose(w, period, 0)) if n > 2 * period > 2 else kernels.stl.loess(w, 6)
    )

    resample = bagging.resampler(period, 4000, "block", block, rng)
    resampled = bagging.bootstrap_series(w, period, resample) - signal

    sources = np.abs(resampled[:, :, None] - (w - signal)).argmin(axis=2)
    assert_allclose(resampled, (w - signal)[sources], atol=1e-9)
    assert len(np.unique(sources[:, 0])) == n  # any value can come first
    # One neighbouring pair in `length` spans two blocks, which now and then follow on by chance.
    assert_allclose((np.diff(sources) != 1).mean(), 1 / length, rtol=0.1)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"members": 30, "combine": "mean", "candidates": 19, "count_variance": False},
        {"members": 30, "combine": "mean", "box_cox": True, "count_variance": False},
    ],
    ids=["default", "BaggedETS", "BaggedETS.BC"],
)
def test_bagging_matches_a_twin_that_fits_every_member_in_full(params, m3):
    method = METHODS.built_in["bagged_ets"].with_params(params)
    p, distances = {**method.defaults, **params}, []
    options = {"candidates": p["candidates"], "count_variance": p["count_variance"]}
    for series in list(m3.values())[::150]:
        y, period = np.array(series.x, dtype=float), series.period
        power = box_cox.choose(y, period).power
        w, rng = (
            special.boxcox(y, power),
            np.random.default_rng(stream_seed(0, "bagged_ets", "", len(y))),
        )
        resample = bagging.resampler(period, p["members"] - 1, "block", "auto", rng)
        members = [w, *bagging.bootstrap_series(w, period, resample)]

        def back(values, power=power):
            base = power * values + 1
            return np.sign(base) * np.abs(base) ** (1 / power) if power else np.exp(values)

        if p["box_cox"]:
            each = [back(ets.fit(m, period, "AZZ", **options).forecast(6)) for m in members]
        else:
            each = [ets.fit(back(m), period, **options).forecast(6) for m in members]
        twin = getattr(np, p["combine"])(each, axis=0)
        distances.append(np.abs(harness.forecast(method.label, y, 6, period) / twin - 1).mean())
    # One start reaches other optima for some members; 1% is a tenth of the typical error.
    assert np.mean(distances) < 0.01


def test_one_member_is_plain_ets_and_the_seed_decides_the_rest(rng):
    y = seasonal_series(rng, 50, 4)
    assert_array_equal(
        harness.forecast("bagged_ets(members=1)", y, 4, 4), harness.forecast("ets", y, 4, 4)
    )
    first, again, other = (harness.forecast("bagged_ets", y, 4, 4, seed=s) for s in (1, 1, 2))
    assert_array_equal(first, again)
    assert (first != other).all()


@pytest.mark.parametrize(
    "y",
    [
        pd.Series([1, None, 3], dtype="Int64", index=[7, 8, 9]),
        np.ma.masked_equal([1, -999, 3], -999),
        [1, None, 3],
        np.array([3, 0, np.nan, 0, 1], dtype=np.float32)[::-2],
    ],
)
def test_forecast_takes_any_one_dimensional_numbers(y):
    assert harness.forecast("mean", y, np.int64(1)).tolist() == [2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("ets", [], 1), "no observed value"),
        (("ets", [1, np.inf], 1), "infinite"),
        (("ets", [[1, 2]], 1), "one dimension"),
        (("ets", ["a"], 1), "must hold numbers"),
        (("ets", [1, 2], 0), "horizon must be a whole number"),
        (("ets", [1, 2], 1, 52.18), "period must be a whole number"),
        (("thta", [1, 2], 1), "Did you mean 'theta'"),
        (("bagged_ets(member=3)", [1, 2], 1), "Did you mean 'members'"),
        (("bagged_ets(members=0)", [1, 2], 1), "members must be a whole number"),
        (("ets(model=MAM)", [1, 2], 1), "text in quotes"),
        (("standard", [1, 2], 1), "stands for 14 methods"),
    ],
)
def test_forecast_refuses_bad_input_with_its_cause(arguments, message):
    with pytest.raises(harness.HarnessError, match=message):
        harness.forecast(*arguments)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("ar(criterion='aicc')", "criterion must be one of 'aic', 'bic'.*Did you mean 'aic'"),
        ("ar(order=True)", "order must be a whole number, 0 or more, or None; got True"),
        ("arima(order=(1, 1))", "order must be three whole numbers"),
        ("arima(seasonal_order=(0, 1, 1))", "needs order too"),
        ("bagged(block='paper')", "block must be a whole number.*Did you mean 'papers'"),
        ("croston(alpha=0)", "alpha must be a number above 0 and at most 1"),
        ("direct(lags=[])", "lags must be"),
        ("direct(learner='ridge', grid={'penalty': [-1]})", "penalty must be a number from 0"),
        ("ets(candidates=15.0)", "candidates must be 15"),
        ("stl_ets(periods=24)", "periods must be a list"),
    ],
)
def test_a_bad_parameter_is_refused_with_the_values_that_it_may_have(method, message):
    with pytest.raises(harness.HarnessError, match=message):
        harness.forecast(method, np.arange(30.0), 1)
