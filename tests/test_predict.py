"""Forecasts of the real future."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import command, long_frame, toy_series
from numpy.testing import assert_allclose

import harness
from harness import HarnessError

HERE = {"workers": 0, "quiet": True}


@pytest.mark.parametrize("method", ["ets", "bagged_ets(members=3)", "combination"])
def test_predict_forecasts_each_series_from_its_end(method):
    series = toy_series(3, 12)
    found = harness.predict(long_frame(series), method, horizon=2, quantiles=[0.1, 0.9], workers=2)
    assert found.columns.tolist() == ["unique_id", "ds", "forecast", "q0.1", "q0.9"]
    assert found.ds.dt.strftime("%y-%m").tolist() == [
        "02-07",
        "02-08",
        "02-08",
        "02-09",
        "02-09",
        "02-10",
    ]
    alone = harness.forecast(method, series[2], 2, 12, quantiles=[0.1, 0.9], unique_id="s2")
    assert_allclose(found.iloc[4:, 2:], np.column_stack([alone.point, alone.quantiles]))


def test_a_trained_method_learns_from_all_the_data():
    class Total:
        def fit(self, series, horizon, period):
            self.count = sum(map(len, series))

        def predict(self, series, horizon, period):
            return np.full((len(series), horizon), self.count)

    found = harness.predict(long_frame(toy_series(3, 12)), Total, horizon=1, **HERE)
    assert found.forecast.tolist() == [93] * 3


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (pd.date_range("2020-01-31", "2023-12-31", freq="ME"), ["2024-01-31", "2024-02-29"]),
        (pd.date_range("2020-01-01", "2023-10-01", freq="QS"), ["2024-01-01", "2024-04-01"]),
        (pd.date_range("2023-01-01", "2023-12-31", freq="W"), ["2024-01-07", "2024-01-14"]),
        (
            pd.bdate_range("2023-10-02", "2023-12-29").drop("2023-12-25"),
            ["2024-01-01", "2024-01-02"],
        ),
        (
            pd.date_range("2023-12-01", "2023-12-29 16:00", freq="bh"),
            ["2024-01-01 09:00", "2024-01-01 10:00"],
        ),
    ],
)
def test_the_dates_go_on_as_the_data_have_them(times, expected):
    found = harness.predict(pd.DataFrame({"ds": times, "y": 1.5}), "naive", horizon=2, **HERE)
    assert found.ds.tolist() == pd.to_datetime(expected).tolist()


def test_rows_that_hold_only_known_covariates_are_the_future(rng):
    x = rng.normal(size=60)
    y = 50 + 9 * x + rng.normal(0, 0.01, 60)
    data = long_frame([np.append(y[:57], [np.nan] * 3)]).assign(x=x)
    options = {"known_covariates": "x", **HERE}
    found = harness.predict(data, "arima", **options)
    assert found.ds.tolist() == data.ds[57:].tolist()
    assert_allclose(found.forecast, y[57:], atol=0.05)
    assert harness.run(data, "arima", horizon=3, **options).scores.origin.tolist() == [54]
    with pytest.raises(HarnessError, match="'x' is known in advance, but it has no value"):
        harness.predict(data, "arima", horizon=4, **options)


def test_a_series_that_ends_early_is_forecast_from_its_own_rows_of_the_future():
    data = long_frame([[1, 2, 3, np.nan, np.nan], [1, 2, 3, 4, 5, np.nan, np.nan]]).assign(x=1.0)
    found = harness.predict(data, "naive", horizon=1, known_covariates="x", **HERE)
    assert found.ds.dt.month.tolist() == [4, 6]


def test_a_failure_is_named_and_the_other_forecasts_are_kept():
    def picky(y, horizon, period):
        assert len(y) != 31
        return [1] * horizon

    with pytest.warns(UserWarning, match=r"no forecast for 1 series \(s1\)"):
        found = harness.predict(long_frame(toy_series(3, 12)), picky, horizon=1, **HERE)
    assert found.forecast.isna().tolist() == [False, True, False]
    assert "AssertionError" in found.attrs["failures"]["s1"]


def test_the_command_writes_or_prints_and_replaces_nothing():
    long_frame(toy_series(2, 12)).to_csv("sales.csv", index=False)
    arguments = ["predict", "sales.csv", "-m", "naive", "--horizon", 2]
    assert command(*arguments, "--out", "next.csv").returncode == 0
    printed = pd.read_csv(io.StringIO(command(*arguments).stdout))
    pd.testing.assert_frame_equal(pd.read_csv("next.csv"), printed)
    assert "next.csv exists" in command(*arguments, "--out", "next.csv").stderr


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("naive", {}, "--horizon"),
        ("naive", {"horizon": 2, "origins": 3}, "origins is for scoring"),
        ("standard", {"horizon": 2}, "takes one method"),
        ("recursive", {"horizon": 2, "quantiles": [0.1]}, "gives no quantiles"),
    ],
)
def test_what_cannot_be_predicted_is_refused(method, options, message):
    with pytest.raises(HarnessError, match=message):
        harness.predict(long_frame(toy_series(2, 12)), method, **options, **HERE)
