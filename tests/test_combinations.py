"""Members and backtests, the kinds of weights, and champion."""

import time
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from helpers import board, long_frame, panel_of, seasonal_series, toy
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression

import harness
from harness.contract.inputs import Members
from harness.methods.combining.combination import combination

HERE = {"workers": 0}
KINDS = ["inverse_error", "bates_granger", "granger_ramanathan", "time_varying", "serial"]


def counted(y, horizon, period):
    with Path("calls").open("a") as file:
        file.write(f"{len(y)}\n")
    return np.full(horizon, y[-1])


def calls():
    found = Path("calls").read_text().split() if Path("calls").exists() else []
    Path("calls").unlink(missing_ok=True)
    return sorted(map(int, found))


@pytest.mark.parametrize("window", [None, 9])
def test_members_are_what_each_method_gives_inside_the_history(window):
    @harness.method(members=["mean", "drift"], backtests=4, stride=3)
    def check(y, horizon, period, members):
        assert members.names == ("mean", "drift")
        assert members.lags.tolist() == [12, 9, 6, 3]
        assert_allclose(members.forecasts[1], harness.forecast("drift", y, horizon))
        for lag, backtests, actuals in zip(
            members.lags, members.backtests, members.actuals, strict=True
        ):
            if lag >= len(y):
                assert np.isnan([*backtests, actuals]).all()
            else:
                assert_allclose(backtests[0], y[:-lag].mean())
                assert_allclose(actuals, np.append(y[-lag:], [np.nan] * horizon)[:horizon])
        return members.forecasts[0]

    run = harness.run(toy(), check, origins=2, window=window, **HERE)
    assert run.ok, run.failures.message[0]
    assert run.methods == ["check"]
    assert harness.forecast(check, np.arange(10.0), 4).tolist() == [4.5] * 4


def test_each_members_forecast_is_made_once_and_kept():
    @harness.method(members=[counted], backtests=2)
    def mine(y, horizon, period, members):
        return members.forecasts[0]

    data, options = panel_of(("g", 2, 1, [np.arange(20.0)])), {"origins": 2, **HERE}
    other = "combination(methods=['counted'], weights='inverse_error', backtests=3)"
    harness.run(data, [counted, mine, other], **options)
    assert calls() == [12, 13, 14, 15, 16, 17, 18]
    more = "combination(methods=['counted'], weights='bates_granger', backtests=5)"
    harness.run(data, [counted, more], resume=True, **options)
    assert calls() == [11]
    harness.run(data, mine, **options)  # it may have read a file that has changed
    assert calls() == [12, 14, 16, 18]
    run = harness.run(data, "naive", drop=["mine", other, more], **options)
    assert not list(run.folder.glob(".work/methods/*"))


def test_an_edited_member_renews_its_combination():
    for factor in (1, 2):
        Path("m.py").write_text(
            "import harness\n@harness.method\n"
            f"def mine(y, horizon, period):\n    return [{factor}] * horizon\n"
        )
        run = harness.run(toy(2), ["m.py", "combination(methods=['mine'])"], workers=1, resume=True)
        assert set(run.forecasts.forecast) == {factor}


def test_a_combination_fails_or_stays_out_with_its_member():
    @harness.method
    def picky(y, horizon, period):
        if period == 1:
            raise harness.NotEntered("no season")
        return np.full(horizon, np.nan if len(y) == 28 else 1.0)

    run = harness.run(toy(), "combination(methods=['naive', 'picky'])", **HERE)
    assert run.failures.unique_id.tolist() == ["s2"]
    assert "its member picky failed" in run.failures.message[0]
    assert "is not entered in yearly: its member picky is not entered: no season" in run.show()

    @harness.method(members=["loop"])
    def loop(y, horizon, period, members): ...

    with pytest.raises(harness.HarnessError, match="among its own members"):
        harness.run(toy(), loop)


def test_nested_and_panel_members_match_a_cluster_and_one_forecast(rng):
    y = [seasonal_series(rng, 50 + i, 12) for i in range(4)]
    inner = "combination(methods=['ses', 'drift'], weights='bates_granger', backtests=6)"
    outer = f"combination(methods=[{inner!r}, 'pooled_regression(lags=2)'], "
    outer += "weights='inverse_error', backtests=4)"
    runs = [
        harness.run(long_frame(y), [inner, outer], horizon=3, workers=n, out=str(n)) for n in (0, 2)
    ]
    assert runs[0].ok
    assert_frame_equal(runs[0].forecasts, runs[1].forecasts, check_exact=True)
    ours = runs[0].forecasts.query("method.str.contains('inverse') == False and unique_id == 's0'")
    assert_allclose(ours.forecast, harness.forecast(inner, y[0][:-3], 3, 12))


def combined(weights, actual, forecasts, **options):
    """One step ahead. `forecasts` has a row more than `actual`."""
    n = len(actual)
    members = Members(
        ("a", "b", "c"),
        np.arange(n, 0, -1),
        forecasts[-1, :, None],
        np.empty((3, 1, 0)),
        forecasts[:-1, :, None],
        actual[:, None],
        np.full(3, None),
    )
    return combination(np.tile(actual, 2), 1, 1, members, weights=weights, **options).point[0]


def test_weights_are_the_textbooks(rng):
    truth = 10 + 3 * rng.normal(size=61)
    f = truth[:, None] + rng.normal(size=(61, 3)) * [0.5, 1, 2] + [0, 0.5, 0]
    y = truth[:-1] + lfilter([0.5], [1, -0.7], rng.normal(size=60))
    x = sm.add_constant(f)
    t = np.arange(61.0)
    errors = y[:, None] - f[:-1]
    inverse = 1 / np.square(errors).mean(0)
    covariance = np.linalg.solve(errors.T @ errors, np.ones(3))
    drifting = np.hstack([x, x * t[:, None]])
    expected = {
        "mean": f[-1].mean(),
        "median": np.median(f[-1]),
        "trimmed": np.median(f[-1]),
        "inverse_error": f[-1] @ inverse / inverse.sum(),
        "bates_granger": f[-1] @ covariance / covariance.sum(),
        "granger_ramanathan": sm.OLS(y, x[:-1]).fit().params @ x[-1],
        "time_varying": sm.OLS(y, drifting[:-1]).fit().params @ drifting[-1],
    }
    assert_allclose([combined(kind, y, f) for kind in expected], list(expected.values()))
    discounted = sm.WLS(y, x[:-1], 0.9 ** -t[:-1]).fit().params @ x[-1]
    assert_allclose(combined("granger_ramanathan", y, f, discount=0.9), discounted)
    serial = sm.tsa.ARIMA(y, f[:-1], (1, 0, 0)).fit().forecast(exog=f[-1:])
    assert_allclose(combined("serial", y, f), serial, atol=0.01)  # two optimisers


@pytest.mark.parametrize("weights", KINDS)
def test_weights_use_nothing_after_the_origin_and_find_the_better_member(weights, rng):
    y = np.arange(90.0) + rng.normal(size=90)
    spec = f"combination(methods=['drift', 'mean'], weights={weights!r})"
    series = [y, np.append(y[:-4], [0] * 4)]
    run = harness.run(panel_of(("g", 4, 1, series)), spec, **HERE)
    first, second = run.forecasts.forecast.to_numpy().reshape(2, 4)
    assert first.tolist() == second.tolist()
    assert np.abs(first - y[-4:]).max() < 6  # the plain mean is 22 too low


def reverting(rng, count, n=30):
    """Series whose trends give out, which no one of them can show."""
    steps = np.arange(n)
    return [
        10 ** rng.normal(2, 1)
        * (1 + 0.3 * np.sin(steps / 3 + rng.uniform(0, 7)) + 0.02 * rng.normal(size=n))
        for _ in range(count)
    ]


def test_champion_learns_across_series_and_never_from_test_values(rng):
    series = [*reverting(rng, 80), np.full(30, 5.0), np.arange(7.0), -reverting(rng, 1)[0]]
    noisy = [np.append(y[:-4], rng.normal(size=4)) for y in series]
    runs = [
        harness.run(
            panel_of(("g", 4, 1, s)),
            ["champion", "combination"],
            quantiles=[0.1, 0.9],
            out=out,
            **HERE,
        )
        for out, s in (("a", series), ("b", noisy))
    ]
    assert runs[0].ok
    assert_frame_equal(runs[0].forecasts, runs[1].forecasts, check_exact=True)
    scores = board(runs[0])
    assert scores.mase["champion"] < 0.8 * scores.mase["combination"]
    assert 70 < scores.coverage["champion"] < 90
    assert_allclose(runs[0].forecasts.query("unique_id == 's80'").forecast, 5)
    assert "champion [panel]" in runs[0].show()


def test_with_few_series_champion_is_a_plain_combination_and_says_so(rng):
    frame = long_frame(reverting(rng, 3))
    run = harness.run(
        frame, ["champion", "dotm", "arima", "bagged_ets(members=8)"], horizon=3, **HERE
    )
    wide = run.forecasts.pivot(index=["unique_id", "step"], columns="method", values="forecast")
    assert_allclose(wide.champion, wide.drop(columns="champion") @ [0.25, 0.25, 0.5])
    assert "champion used a simpler form for 3 forecasts (under 40 series" in run.show()


def test_members_with_one_name_are_refused():
    def entry(value):
        def helper(y, horizon, period):
            return [value] * horizon

        return harness.method(
            lambda y, horizon, period, members: members.forecasts[0],
            members=[helper],
            name=f"e{value}",
        )

    with pytest.raises(harness.HarnessError, match="Two functions are named 'helper'"):
        harness.run(toy(), [entry(1), entry(2)], **HERE)


def test_a_backtest_that_times_out_fails_that_series_until_it_is_made():
    @harness.method
    def moody(y, horizon, period):
        time.sleep(60 * (y[0] == 1 and len(y) == 7 and Path("slow").exists()))
        return [y[-1]] * horizon

    Path("slow").touch()
    data = panel_of(("g", 1, 1, [np.arange(10.0), np.arange(1.0, 11)]))
    spec = "combination(methods=['moody', 'mean'], weights='inverse_error', backtests=4)"
    run = harness.run(data, spec, workers=1, timeout=2)
    assert run.failures.unique_id.tolist() == ["s1"]
    assert "moody failed in a backtest: No forecast within 2 s" in run.failures.message[0]
    Path("slow").unlink()
    assert harness.run(data, spec, resume=True, **HERE).ok


def test_resuming_does_not_bring_back_a_members_older_forecasts():
    @harness.method
    def reader(y, horizon, period):
        if (text := Path("value").read_text()) == "stop":
            raise KeyboardInterrupt
        return [float(text)] * horizon

    spec = "combination(methods=['reader'])"
    Path("value").write_text("1")
    harness.run(toy(), [reader, spec], **HERE)
    Path("value").write_text("stop")
    with pytest.raises(KeyboardInterrupt):
        harness.run(toy(), spec, **HERE)
    Path("value").write_text("2")
    run = harness.run(toy(), spec, resume=True, **HERE)
    assert set(run.forecasts.query("method == @spec").forecast) == {2}


def test_champions_quantiles_survive_series_that_start_with_zeros(rng):
    data = panel_of(("g", 3, 1, list(rng.poisson(0.25, (60, 24)))))
    run = harness.run(data, "champion", quantiles=[0.5, 0.99], **HERE)
    assert 1 < run.forecasts["q0.99"].median() < 8  # the truth is 2


def test_a_combination_tells_of_its_members_simpler_forms_and_filled_gaps(rng):
    y, method = seasonal_series(rng, 20, 1), "combination(methods=['ets', 'garch'])"
    y[5] = np.nan
    run = harness.run(long_frame([y]), method, horizon=2, period=1, **HERE)
    assert "simpler form for 1 forecast (in garch, too short" in run.show()
    assert f"alone for {method}" in run.show()
    assert harness.forecast(method, y[:-2], 2, quantiles=[0.5]).model == run.scores.model[0]


def test_a_named_regressor_is_a_member_by_that_name():
    own = harness.regression(LinearRegression(), name="line")
    methods = [own, "combination(methods=['line', 'naive'])", "conformal(method='line')", "naive"]
    forecasts = harness.run(toy(2), methods, **HERE).forecasts
    wide = forecasts.pivot(index=["unique_id", "step"], columns="method", values="forecast")
    assert_allclose(wide[methods[1]], (wide.line + wide.naive) / 2)
    assert_allclose(wide[methods[2]], wide.line)
