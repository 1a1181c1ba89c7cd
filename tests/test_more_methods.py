"""The Theta family, STL methods, autoregression, Croston, bootstraps and wrappers."""

import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES, board, seasonal_series, toy, write
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from statsmodels.tsa.ar_model import AutoReg, ar_select_order
from statsmodels.tsa.stattools import acf

import harness
from harness.methods import bootstrap
from harness.methods.common import seasonality


def test_thetaf_matches_r(m3):
    r = pd.read_csv(FIXTURES / "r_thetaf_m3.csv")
    ours = [harness.forecast("thetaf", m3[i].x, m3[i].h, m3[i].period)[[0, -1]] for i in r.id]
    # Simple smoothing has two optima on a few series, and R may stop at the other.
    assert (np.abs(ours / r[["first", "last"]].to_numpy() - 1).max(axis=1) < 0.005).mean() > 0.9


def test_dotm_matches_a_slow_twin(rng):
    y = seasonal_series(rng, 40, 1) + np.arange(40)

    def means(level, alpha, weight, horizon):
        values, result = list(y), []
        for t in range(len(y) + horizon):
            slope, intercept = (
                np.polyfit(np.arange(1, t + 1), values[:t], 1) if t > 1 else (0, y[0])
            )
            result.append(
                level
                + weight
                * ((1 - alpha) ** t * intercept + slope * (1 - (1 - alpha) ** (t + 1)) / alpha)
            )
            values += result[-1:] * (t >= len(y))
            level = alpha * values[t] + (1 - alpha) * level
        return np.array(result)

    best = optimize.minimize(
        lambda p: np.square(y - means(*p, 0))[2:].sum(),
        [y[0] / 2, 0.5, 0.5],
        bounds=[(None, None), (0.1, 0.99), (0, 1)],
    )
    # The noise is 3%.
    assert_allclose(harness.forecast("dotm", y, 6), means(*best.x, 6)[40:], rtol=1e-3)


def test_dotm_scores_as_published_on_m3_monthly():
    assert abs(board(harness.run("m3/monthly", "dotm", workers=0)).smape["dotm"] - 13.74) <= 0.1


def test_several_seasons_match_rs_mstl():
    t = np.arange(900)
    y = (
        100
        + t / 9
        + 10 * np.sin(t * np.pi / 12) * (1 + t / 900)
        + 15 * (t % 168 < 48)
        + 5 * np.sin(t * t)
    )
    adjusted, _ = seasonality.stl(y, 3, [24, 168])
    assert_allclose(
        adjusted.values[[0, 449, 899]], [107.72070085, 149.310116879, 205.079930844], rtol=1e-10
    )


@pytest.mark.parametrize("method", ["stl_ets", "stl_trend"])
def test_hourly_data_get_a_daily_and_a_weekly_season(method):
    time = np.arange(1200)
    truth = 100 + time / 50 + 10 * np.sin(time * np.pi / 12) + 20 * (time % 168 < 48)
    result = harness.forecast(method, truth[:1000], 200, 24, quantiles=[0.5])
    assert result.model.startswith("STL[24, 168]")
    assert np.abs(result.point - truth[1000:]).mean() < 2  # a tenth of the weekly swing


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_ar_matches_statsmodels(criterion, rng):
    for _ in range(5):
        y = seasonal_series(rng, 150, 6)
        lags = ar_select_order(y, 10, ic=criterion).ar_lags
        oracle = AutoReg(y, lags).fit().get_prediction(150, 157)
        ours = harness.forecast(
            f"ar(max_order=10, criterion={criterion!r})", y, 8, quantiles=[0.5, 0.841345]
        )
        assert ours.model == f"AR({len(lags)})"
        assert_allclose(ours.point, oracle.predicted_mean, rtol=1e-9)
        correction = np.sqrt((150 - len(lags)) / (149 - 2 * len(lags)))
        assert_allclose(ours.quantiles @ [-1, 1], oracle.se_mean * correction, rtol=1e-5)


def test_croston_and_its_variants_by_hand():
    y = [0, 0, 4, 0, 6, 0]
    size, interval = 4 + 0.1 * 2, 3 - 0.1 * 1
    chance = 0.1 * 0.9**3 + 0.1 * 0.9
    for variant, expected in [
        ("classic", size / interval),
        ("sba", 0.95 * size / interval),
        ("tsb", size * chance),
    ]:
        assert_allclose(harness.forecast(f"croston(variant={variant!r})", y, 2), expected)
    assert harness.forecast("croston", y, 1, quantiles=[0.5, 0.7, 0.9]).quantiles.tolist() == [
        [0, 4, 6]
    ]


def test_the_bootstraps_keep_the_dependence_that_they_should(rng):
    x = np.zeros(2000)
    for t in range(1, 2000):
        x[t] = 0.7 * x[t - 1] + rng.normal()
    x += 5
    # One pair in 20 straddles two blocks, and is independent.
    kept = {bootstrap.moving_block: 0.95, bootstrap.stationary: 0.95, bootstrap.sieve: 1}
    for resample, share in kept.items():
        rows = resample(x, 100, *[20] * (share < 1), rng=1)
        assert rows.shape == (100, 2000)
        assert_array_equal(rows, resample(x, 100, *[20] * (share < 1), rng=1))
        # Five standard errors of a mean over 100 resamples.
        assert_allclose(
            np.mean([acf(row, nlags=1)[1] for row in rows]), share * acf(x, nlags=1)[1], atol=0.01
        )
        assert_allclose([rows.mean(), rows.std()], [x.mean(), x.std()], atol=0.04)


def test_bagging_takes_any_method_and_follows_edits_to_it():
    source = (
        "import harness\n@harness.method\ndef mine(y, h, m, k=0): return [y.mean() + k + {}] * h"
    )
    methods = ["bagged(method='mine(k = 1)', members=9)", "bagged(members=9, method='mean')"]
    write("submissions/mine.py", source.format(0))
    first = harness.run(toy(2), methods, workers=1)
    write("submissions/mine.py", source.format(100))
    second = harness.run(toy(2), methods, workers=1, resume=True)
    assert first.methods == [
        "bagged(members=9, method='mean')",
        "bagged(members=9, method='mine(k=1)')",
    ]
    assert_allclose(second.forecasts.forecast - first.forecasts.forecast, np.repeat([0, 100], 12))
    mean, mine = first.forecasts.forecast.to_numpy().reshape(2, 12)
    assert_allclose(mine, mean + 1, rtol=0.02)  # other resamples of the same series
