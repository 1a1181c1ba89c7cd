"""A time with no row: a zero, a gap, or a time when the market or shop was closed."""

import arch
import numpy as np
import pandas as pd
import pytest
from helpers import board, long_frame
from numpy.testing import assert_allclose, assert_array_equal

import harness
from harness import HarnessError

HERE = {"workers": 0, "quiet": True}


def frame_at(times, *series):
    parts = (
        pd.DataFrame({"unique_id": f"s{i}", "ds": times, "y": y}) for i, y in enumerate(series)
    )
    return pd.concat(parts, ignore_index=True)


@pytest.mark.parametrize("freq", ["D", "B"])
def test_sales_with_no_row_for_a_day_without_one_need_a_word_on_that(rng, freq):
    sales = rng.poisson(0.4, (8, 200))
    sales[:, 0] = sales[0, -1] = 1
    dense = long_frame(sales, "2024-01-01", freq)
    sparse = dense[dense.y > 0]
    with pytest.raises(HarnessError, match=r"--absent zero.*--absent missing"):
        harness.run(sparse, "croston", horizon=7)
    pd.testing.assert_frame_equal(harness.read(sparse, absent="zero"), harness.read(dense))
    assert harness.read(sparse, absent="missing").y.isna().mean() > 0.6


def test_other_absences_are_gaps(rng):
    counts = long_frame(1 + rng.poisson(3, (8, 200)), "2024-01-01", "D")
    many = counts[rng.random(len(counts)) < 0.7]
    cases = [
        counts[rng.random(len(counts)) < 0.95],
        many.assign(y=many.y - 1),
        many.assign(y=many.y + 0.5),
        counts[(counts.ds.dt.day_of_week < 6) | (counts.unique_id == "s0")],
    ]
    for data in cases:
        assert harness.read(data).y.isna().any()


def business_days(rng, n):
    return pd.bdate_range("2020-01-06", periods=n).delete(rng.choice(n - 2, n // 25, False) + 1)


@pytest.mark.parametrize("holidays", ["no row", "blank"])
def test_garch_gets_no_returns_for_holidays(rng, holidays):
    days = business_days(rng, 800)
    returns = rng.standard_t(6, len(days)) * np.exp(np.sin(np.arange(len(days)) / 30))
    data = frame_at(days, returns)
    if holidays == "blank":
        data = data.set_index("ds").asfreq("B").assign(unique_id="s0").reset_index()
    seen = []

    def spy(y, horizon, period):
        seen.append(y)
        return [0]

    run = harness.run(data, ["garch", spy], horizon=1, quantiles=[0.01], **HERE)
    assert_array_equal(seen[0], returns[:-1])
    assert run.scores.cutoff[0] == days[-2]
    assert "gaps" not in run.show()
    theirs = arch.arch_model(returns[:-1]).fit(disp="off").forecast()
    quantile = theirs.mean.iloc[0, 0] - 2.326348 * theirs.variance.iloc[0, 0] ** 0.5
    assert_allclose(run.forecasts["q0.01"][0], quantile, rtol=1e-3)  # two optimisers' tolerance


def test_a_day_that_only_one_series_lacks_is_a_gap(rng):
    data = frame_at(business_days(rng, 100), *rng.normal(size=(2, 96)))
    assert harness.read(data.drop(40)).y.isna().sum() == 1


def test_holidays_do_not_put_weekdays_out_of_step(rng):
    days = business_days(rng, 300).drop(["2021-02-10", "2021-02-23"], errors="ignore")
    pattern = np.array([10.5, 30, 20, 50, 90])[days.day_of_week]

    def last_week(y, horizon, period):
        assert np.isin(y, [pattern, 2 * pattern]).all()
        return np.resize(y[-period:], horizon)

    methods = ["seasonal_naive", "theta", "ets", "pooled_regression", "combination", last_week]
    methods += ["conformal(method='seasonal_naive')"]
    options = {"horizon": 7, "origins": 9, "stride": 2, "quantiles": "0.1,0.9"}
    run = harness.run(frame_at(days, pattern, 2 * pattern), methods, **options, **HERE)
    assert run.ok
    assert (board(run).mae < 0.01).all()


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_hours_that_are_absent_every_day_are_closed(rng, zone):
    hours = pd.date_range("2024-10-07", "2024-11-09", freq="h", tz=zone)  # The clocks go back.
    hours = hours[
        (hours.day_of_week < 5) & (hours.hour >= 9) & (hours.hour < 17) & (hours.day != 1)
    ]
    data = frame_at(hours, hours.hour + 0.5)
    run = harness.run(data, "seasonal_naive", horizon=16, metrics="mae", **HERE)
    assert run.info["data"]["groups"][0]["period"] == 8
    assert board(run).mae.tolist() == [0]
    stamps = hours.tz_convert(None) if zone else hours
    assert harness.read(data).ds.tolist() == stamps.tolist()
    assert harness.load(run.folder).to_statsforecast().ds.tolist() == stamps[-16:].tolist()


def test_shorter_hours_on_saturday_make_the_week_the_cycle():
    hours = pd.date_range("2024-01-01", "2024-02-11", freq="h")
    closing = np.array([17] * 5 + [12, 0])[hours.day_of_week]
    hours = hours[(hours.hour >= 9) & (hours.hour < closing)]
    run = harness.run(frame_at(hours, hours.hour + 0.5), "seasonal_naive", horizon=9, **HERE)
    assert run.info["data"]["groups"][0]["period"] == 43
    assert board(run).mae.tolist() == [0]


@pytest.mark.parametrize("seed", range(20))
def test_random_gaps_in_hourly_data_are_not_taken_for_closed_hours(seed):
    rng = np.random.default_rng(seed)
    hours = pd.date_range("2024-01-01", periods=24 * rng.integers(3, 20), freq="h")
    kept = np.r_[True, rng.random(len(hours) - 2) > 0.15, True]
    assert harness.read(frame_at(hours[kept], 0.5)).ds.tolist() == hours.tolist()


def test_a_template_has_only_open_days_and_a_forecast_for_a_closed_one_is_refused(rng):
    days = pd.bdate_range("2024-10-01", "2024-12-31").drop("2024-12-25")
    data = frame_at(days, rng.normal(size=len(days)))
    template = pd.read_csv(harness.export(data, "out.csv", horizon=6)[1]).assign(forecast=0.0)
    assert template.ds.str[-2:].tolist() == ["23", "24", "26", "27", "30", "31"]
    assert harness.run(data, [], forecasts=template, horizon=6, **HERE).ok
    with pytest.raises(HarnessError, match=r"2024-12-25.*closed"):
        harness.run(data, [], forecasts=template.replace("2024-12-26", "2024-12-25"), horizon=6)


def test_mase_pairs_the_same_weekdays_across_a_holiday(rng):
    days = business_days(rng, 300)
    y = np.array([10, 30, 20, 50, 90])[days.day_of_week] + rng.normal(size=len(days))
    run = harness.run(frame_at(days, y), ["seasonal_naive"], horizon=5, **HERE)
    scale = pd.Series(y, days)[:-5].asfreq("B").diff(5).abs().mean()
    assert_allclose(run.scores.mase, run.scores.mae / scale)


@pytest.mark.parametrize("saturdays", [0, 1, 2])
@pytest.mark.parametrize("layout", ["long", "blank rows", "wide"])
def test_weekends_are_closed_even_if_they_have_blank_rows_or_a_special_session(saturdays, layout):
    days = pd.bdate_range("2020-01-06", periods=300).drop("2021-02-10")
    days = days.union(pd.to_datetime(["2021-02-13", "2020-06-06"][:saturdays]))
    y = np.array([10.5, 30, 20, 50, 90, 7])[days.day_of_week]
    data = frame_at(days, y)
    if layout != "long":
        data = data.set_index("ds").asfreq("D").assign(unique_id="s0").reset_index()
    if layout == "wide":
        data = pd.DataFrame({"ds": data.ds, "a": data.y, "b": data.y})
    assert harness.read(data).ds[: len(days)].tolist() == days.tolist()
    run = harness.run(data, ["theta", "seasonal_naive"], horizon=7, window=20, **HERE)
    assert run.info["data"]["groups"][0]["period"] == 5
    assert (board(run).mae < 0.01).all()


def test_one_slow_item_among_fast_ones_is_noticed_too(rng):
    dense = long_frame([*(1 + rng.poisson(20, (19, 200))), rng.poisson(0.4, 200)], freq="D")
    with pytest.raises(HarnessError, match="series s19"):
        harness.read(dense[dense.y > 0])


@pytest.mark.parametrize("seed", range(8))
def test_a_very_slow_item_is_daily(seed):
    dense = long_frame([np.random.default_rng(seed).poisson(0.1, 200)], freq="D")
    sold = dense[dense.y > 0]
    expected = dense.y[sold.index[0] : sold.index[-1] + 1].tolist()
    assert harness.read(sold, absent="zero").y.tolist() == expected


def test_known_covariates_that_would_mark_the_days_with_a_sale_are_refused(rng):
    dense = long_frame(rng.poisson(0.4, (3, 200)), freq="D").assign(price=2.5)
    with pytest.raises(HarnessError, match="give the test values away"):
        harness.read(dense[dense.y > 0], absent="zero", known_covariates="price")
