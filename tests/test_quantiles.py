"""Quantile forecasts and their scores."""

import numpy as np
import pytest
from helpers import board, panel_of, seasonal_series, toy, toy_series
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import harness

LEVELS = [0.025, 0.1, 0.5, 0.9, 0.975]


def from_ets(rng, error, trend, season, n=412, period=4):
    level = 200.0
    slope = 0.3 * (trend != "N")
    index = [*np.array([12, -5, 3, -10]) * (season != "N")]
    index, y = [1 + value / 100 for value in index] if season == "M" else index, []
    for shock in rng.normal(size=n):
        base, s = level + 0.95 * slope, index.pop(0)
        mean = base * s if season == "M" else base + s
        u = shock * (0.02 * mean if error == "M" else 4)
        v = u / s if season == "M" else u
        level, slope = base + 0.3 * v, 0.95 * slope + 0.02 * v * (trend != "N")
        index.append(s + 0.2 * (u / base if season == "M" else u) * (season != "N"))
        y.append(mean + u)
    return y


def from_arima(rng, n=412):
    shocks, y = rng.normal(size=n + 5), np.zeros(n + 5)
    for t in range(5, n + 5):
        y[t] = y[t - 4] + 0.6 * (y[t - 1] - y[t - 5]) + shocks[t] - 0.5 * shocks[t - 4]
    return y[5:]


def from_ar(rng, n=412):
    y = np.zeros(n)
    for t in range(2, n):
        y[t] = 0.9 * y[t - 1] - 0.3 * y[t - 2] + rng.normal()
    return y


def from_fixed_season(rng, n=412):
    return 100 + np.arange(n) / 10 + np.resize([5, -2, 1, -4], n) + rng.normal(size=n)


MODELS = {
    "ets(model='AAdA')": lambda rng: from_ets(rng, "A", "Ad", "A"),
    "ets(model='MNA')": lambda rng: from_ets(rng, "M", "N", "A"),
    "ets(model='MNM')": lambda rng: from_ets(rng, "M", "N", "M"),
    "ets": lambda rng: from_ets(rng, "A", "N", "A"),
    "ets_average": lambda rng: from_ets(rng, "M", "N", "M"),
    **dict.fromkeys(["ses", "theta", "thetaf", "dotm"], lambda rng: from_ets(rng, "A", "N", "N")),
    **dict.fromkeys(["stl_ets", "stl_trend"], from_fixed_season),
    "arima": from_arima,
    "ar": from_ar,
    "conformal(method='naive', windows=300)": from_ar,
    "naive": lambda rng: rng.normal(size=412).cumsum(),
    "drift": lambda rng: rng.normal(1, size=412).cumsum(),
    "seasonal_naive": lambda rng: rng.normal(size=(103, 4)).cumsum(axis=0).ravel(),
    "mean": lambda rng: rng.normal(size=412),
}


@pytest.mark.parametrize("method", MODELS)
def test_intervals_cover_on_series_simulated_from_the_model(method, rng):
    # Even if a series' 12 steps moved as one, 3 points would be two standard errors at 80%.
    period = 1 if method in ("ses", "theta", "thetaf", "dotm") else 4
    data = panel_of(("g", 12, period, [MODELS[method](rng) for _ in range(700)]))
    row = board(harness.run(data, method, quantiles=LEVELS, workers=0)).iloc[0]
    assert_allclose([row.coverage_80, row.coverage], [80, 95], atol=3)


@pytest.mark.parametrize("method", ["bagged_ets(members=20)", "bagged(method='ses', members=20)"])
def test_bagged_intervals_include_the_innovations(method, rng):
    y = from_ets(rng, "A", "N", "N", n=200)
    widths = [
        harness.forecast(m, y, 12, 1, quantiles=[0.1, 0.9]).quantiles @ [-1, 1]
        for m in (method, "ses")
    ]
    assert (widths[0] > 0.85 * widths[1]).all()  # the members' spread alone is under half of it
    assert (widths[0] < 2 * widths[1]).all()


@pytest.mark.parametrize(
    "method", ["ets(model='ANN')", "arima(order=(0, 1, 1))", "drift", "theta", "ar"]
)
def test_gaps_at_the_end_count_as_steps_ahead(method, rng):
    y = seasonal_series(rng, 80, 1)
    late = harness.forecast(method, [*y, np.nan, np.nan], 3, quantiles=LEVELS).quantiles
    assert_allclose(late, harness.forecast(method, y, 5, quantiles=LEVELS).quantiles[2:], rtol=1e-3)


@pytest.mark.parametrize(("group", "published"), [("hourly", 71.245), ("weekly", 26.358)])
def test_naive_msis_on_m4_is_as_published(mirror, group, published):
    run = harness.run(f"m4/{group}", "naive", quantiles="0.025,0.975", workers=0)
    assert_allclose(board(run).msis["naive"], published, rtol=0.01)


def test_conformal_copes_with_a_long_gap_and_with_a_method_that_needs_history(rng):
    def fussy(y, horizon, period):
        return np.full(horizon, y[-20])

    harness.method(fussy)
    y = rng.normal(size=30).cumsum()
    for method, history in [("fussy", y), ("naive", [*y, *[np.nan] * 40])]:
        result = harness.forecast(f"conformal(method={method!r})", history, 2, quantiles=[0.1, 0.9])
        assert (result.quantiles @ [-1, 1] > 2).all()  # a step's own 80% interval is 2.6 wide


def point_only(y, horizon, period):
    return np.full(horizon, y[-1])


def test_quantile_scores_match_a_twin_and_a_point_method_has_none():
    series = toy_series(5, 4)
    series[1][-2] = np.nan
    methods = ["theta", point_only, "conformal(method='point_only')"]
    run = harness.run(
        panel_of(("g", 4, 4, series)), methods, quantiles=LEVELS, origins=3, workers=1
    )

    f = run.forecasts.query("method == 'theta'").copy()
    whole = [series[int(name[1:])] for name in f.unique_id]
    f["y"] = [y[origin + step - 1] for y, origin, step in zip(whole, f.origin, f.step, strict=True)]
    f["scale"] = [np.abs(y[4:o] - y[: o - 4]).mean() for y, o in zip(whole, f.origin, strict=True)]
    f = f.assign(left=[len(y) for y in whole] - f.origin).dropna()
    f["loss"] = np.mean(
        [np.maximum(t * (f.y - f[f"q{t}"]), (t - 1) * (f.y - f[f"q{t}"])) for t in LEVELS], axis=0
    )
    low, high = f["q0.1"], f["q0.9"]
    f["spl"], f["coverage_80"] = f.loss / f.scale, 100 * f.y.between(low, high)
    f["msis_80"] = (
        high - low + 10 * ((low - f.y).clip(lower=0) + (f.y - high).clip(lower=0))
    ) / f.scale
    columns = ["spl", "coverage_80", "msis_80"]
    expected = f.groupby(["unique_id", "origin"])[columns].mean().groupby("unique_id").mean().mean()
    by_origin = f.groupby("left")[["loss", "y"]].sum()

    table = board(run)
    assert_allclose(table.loc["theta", columns].astype(float), expected)
    assert_allclose(table.wql["theta"], (2 * by_origin.loss / by_origin.y).mean())
    assert_allclose(
        run.table("origin", "theta", "wql").wql[:3], (2 * by_origin.loss / by_origin.y)[::-1]
    )
    assert table.loc["point_only", [*columns, "wql"]].isna().all()
    assert table.smape["point_only"] == table.smape["conformal(method='point_only')"]
    assert table.loc["conformal(method='point_only')", [*columns, "wql"]].notna().all()
    assert "point_only gave no quantiles for 15 forecasts" in run.show()
    assert run.table("step", "theta", "coverage,wql").notna().all(axis=None)
    again = harness.run(
        panel_of(("g", 4, 4, series)), "naive", quantiles=LEVELS, origins=3, workers=0
    )
    assert_frame_equal(again.scores.query("method != 'naive'").reset_index(drop=True), run.scores)


@pytest.mark.parametrize(
    ("spread", "message"),
    [
        ([[2, 1], [1, 2]], "crossing at step 1"),
        ([[1, 2], [1, np.nan]], "not finite at step 2"),
        ([1, 2], "expected (2, 2)"),
    ],
)
def test_bad_quantiles_are_invalid(spread, message):
    def mine(y, horizon, period, quantiles):
        return harness.Forecast([1, 1], spread)

    data = panel_of(("g", 2, 1, toy_series(1, 1)))
    assert message in harness.run(data, mine, quantiles=[0.1, 0.9], workers=0).failures.message[0]
    assert harness.run(data, mine, workers=0).ok  # none were asked for


@pytest.mark.parametrize("style", ["ours", "statsforecast"])
def test_outside_quantiles_score_like_our_own(style):
    options = {"quantiles": [0.1, 0.5, 0.9], "origins": 2, "workers": 0}
    frame = harness.run(toy(), "drift", **options).forecasts.drop(columns="method")
    if style == "statsforecast":
        frame = frame.drop(columns="q0.5").rename(
            columns={"forecast": "M", "q0.1": "M-lo-80", "q0.9": "M-hi-80"}
        )
    table = board(harness.run(toy(), [], forecasts=frame.sample(frac=1, random_state=0), **options))
    assert len(table) == 2
    assert_allclose(*table[["mase", "spl", "wql", "msis"]].to_numpy())


def test_levels_and_metrics_that_do_not_fit_are_refused():
    for options, message in [
        ({"quantiles": "10,90"}, "must rise from above 0"),
        ({"metrics": "wql"}, "--quantiles"),
        ({"quantiles": [0.1, 0.5], "metrics": "msis"}, "mirror each other"),
    ]:
        with pytest.raises(harness.HarnessError, match=message):
            harness.run(toy(), "naive", **options)


def test_gaps_inside_the_history_do_not_narrow_the_intervals(rng):
    y = rng.normal(size=4000).cumsum()
    y[1:-1][rng.random(3998) < 0.4] = np.nan
    for method in ("naive", "drift"):
        found = harness.forecast(method, y, 1, quantiles=[0.8413])  # one deviation, which is 1
        assert_allclose(found.quantiles[0] - found.point, 1, rtol=0.05)  # 3.5 standard errors
