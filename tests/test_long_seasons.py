"""Long and multiple seasons, on simulated series whose signal is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import harness
from harness.methods import ets


def wave(n, period):
    return np.sin(2 * np.pi * np.arange(n) / period)


@pytest.mark.parametrize("period", [52, 96, 288])
def test_ets_follows_a_long_season(period, rng):
    signal = 50 + 10 * wave(9 * period, period)
    y = signal[: 8 * period] + rng.normal(size=8 * period)
    assert np.abs(harness.forecast("ets", y, period, period) - signal[-period:]).mean() < 0.6


def test_a_reverting_level_forecasts_like_the_ar_process_that_made_it(rng):
    y = 20 + lfilter([1], [1, -0.9], rng.normal(size=2000))
    y = y[: 1000 + np.abs(y[1000:] - 20).argmax() + 1]
    fit = ets.fit(y, 1)
    assert fit.name == "ETS(A,Ar,N)"
    assert_allclose(fit.forecast(30), 20 + (y[-1] - 20) * 0.9 ** np.arange(1, 31), atol=1.0)
    spread = np.diff(fit.quantiles(60, [0.1, 0.9])[-1]) / 2 / 1.2816
    assert spread == pytest.approx(1 / np.sqrt(1 - 0.81), rel=0.2)


def test_old_estimates_run_on_from_where_a_long_series_was_cut(rng):
    y = 50 + 10 * wave(3010, 24) + rng.normal(size=3010)
    kept = ets.ets(y, 24, 24, since_refit=7).point
    assert np.abs(kept - 50 - 10 * wave(3034, 24)[-24:]).mean() < 0.5


@pytest.mark.parametrize("method", ["mstl", "mstl(method='theta')", "harmonic_regression", "tbats"])
def test_a_day_and_a_week_are_both_followed(method, rng):
    signal = 50 + 5 * wave(7 * 168, 24) + 8 * wave(7 * 168, 168)
    y = signal[:-168] + rng.normal(size=6 * 168)
    assert np.abs(harness.forecast(method, y, 168, 24) - signal[-168:]).mean() < 0.8


@pytest.mark.parametrize(("freq", "expected"), [("D", [7, 364]), ("h", [24, 168]), ("MS", [12])])
def test_the_calendars_periods_do_not_depend_on_the_protocols(freq, expected):
    def periods(y, horizon, period, calendar_periods):
        return np.resize(calendar_periods, horizon)

    dates = pd.date_range("2020-01-01", periods=30, freq=freq)
    data = pd.DataFrame({"unique_id": "a", "ds": dates, "y": np.arange(30.0)})
    run = harness.run(data, periods, horizon=len(expected), period=1, metrics="mae", workers=0)
    error = np.abs(np.arange(30.0)[-len(expected) :] - expected).mean()
    assert run.scores.query("method == 'periods'").mae.item() == pytest.approx(error)


def test_the_statistical_ensemble_is_the_median_of_its_four_members(rng):
    y, levels = 50 + 10 * wave(1200, 12) + rng.normal(size=1200), [0.1, 0.9]
    each = [
        harness.forecast(name, y[-1000:], 6, 12, quantiles=levels)
        for name in ("ets", "arima", "dotm", "ces")
    ]
    found = harness.forecast("statistical_ensemble", y, 6, 12, quantiles=levels)
    assert_allclose(found.point, np.median([one.point for one in each], axis=0))
    assert_allclose(found.quantiles, np.median([one.quantiles for one in each], axis=0))
