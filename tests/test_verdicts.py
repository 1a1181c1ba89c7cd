"""Under default settings, a table or a test names the right winner."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import board, command, long_frame, panel_of, toy, write
from numpy.testing import assert_allclose, assert_array_equal

import harness
from harness import stats

HERE = {"workers": 0, "quiet": True}


def test_the_settings_of_a_method_share_their_random_numbers():
    def ours(y, horizon, period, rng, alpha=1.0):
        return y[-1] + rng.normal(size=horizon) + np.random.normal()  # noqa: NPY002

    def other(y, horizon, period, rng):
        return ours(y, horizon, period, rng)

    run = harness.run(toy(), [ours, "ours(alpha=2.0)", other], **HERE)
    found = {label: rows.forecast.to_numpy() for label, rows in run.forecasts.groupby("method")}
    assert_array_equal(found["ours"], found["ours(alpha=2.0)"])
    assert (found["ours"] != found["other"]).all()


def nudged(y, horizon, period, by=1e-15):
    return np.full(horizon, y[-1] * (1 + by))


def rising(rng):
    return [100 + rng.gamma(2, size=30).cumsum() for _ in range(40)]


@pytest.mark.parametrize("metric", ["smape", "mase", "rmse"])
@pytest.mark.parametrize("kind", ["plain", "far from zero", "often exact"])
def test_differences_of_rounding_size_are_ties(rng, metric, kind):
    series = [y + 1e9 * (kind == "far from zero") for y in rising(rng)]
    if kind == "often exact":
        series = [np.minimum(y, y[10]) for y in series[:30]] + series[30:]
    run = harness.run(panel_of(("g", 4, 1, series)), ["naive", nudged], metrics=metric, **HERE)
    assert board(run).contender.all()
    assert (board(run)[f"rank_{metric}"] == 1.5).all()
    assert (run.table("step", metrics=f"rank_{metric}").iloc[:, -1] == 1.5).all()
    text = " ".join(run.compare("nudged", "naive").show().split())
    assert "cannot be told apart" in text
    assert "wins on 50.0% of the series (Wilcoxon, p = 1.000)" in text
    assert "The model confidence set is naive, nudged." in " ".join(run.compare().show().split())


def test_a_small_real_difference_is_no_tie(rng):
    data = panel_of(("g", 4, 1, rising(rng)))
    run = harness.run(data, ["naive", "nudged(by=1e-8)", nudged], **HERE)
    assert board(run).rank_smape.to_dict() == {"nudged(by=1e-08)": 1, "naive": 2.5, "nudged": 2.5}


def test_rounding_is_a_tie_along_time_and_in_the_plain_functions(rng):
    data = panel_of(("g", 2, 1, rising(rng)[:1]))
    run = harness.run(data, ["naive", nudged], origins=20, stride=1, **HERE)
    assert "is better" not in " ".join(run.compare("naive", "nudged").show().split())
    a = rng.gamma(2, size=50)
    for test in (stats.paired_t, stats.wilcoxon, stats.diebold_mariano):
        assert test(a, a * (1 + 1e-14)).p_value == 1
    assert stats.win_rates(np.column_stack([a, a * (1 + 1e-14)])).win_rate.tolist() == [0.5, 0.5]


KINDS = {
    "positive": ("smape", lambda rng: rng.gamma(2, size=80)),
    "both signs": ("mase", lambda rng: rng.normal(size=80).round()),
    "a few zeros": ("mase", lambda rng: rng.poisson(2.5, 80)),
    "launched late": ("mase", lambda rng: np.r_[np.zeros(50), 1 + rng.poisson(9, 30)]),
    "intermittent": ("rmsse", lambda rng: rng.poisson(0.4, 80)),
    "counts, as the test part shows": ("rmsse", lambda rng: np.r_[rng.random(79) < 0.3, 2]),
    "events": ("brier", lambda rng: rng.random(80) < 0.3),
    "zeros only in the test part": ("smape", lambda rng: np.r_[rng.gamma(2, size=74), [0] * 6]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_training_data_choose_the_leading_metric(rng, kind):
    metric, make = KINDS[kind]
    run = harness.run(
        panel_of(("g", 6, 1, [make(rng) for _ in range(9)])), ["naive", "mean"], **HERE
    )
    assert run.table().columns[4] == metric
    assert board(run)[metric].is_monotonic_increasing
    assert f"ordered by {metric}, because the training data" in run.show().lower()
    assert f"mean {metric}:" in " ".join(run.compare("naive", "mean").show().lower().split())
    assert "Ordered by" not in run.show(metrics="mae")


def test_a_forecast_of_zero_does_not_win_on_intermittent_sales(rng):
    def zero(y, horizon, period):
        return np.zeros(horizon)

    sales = panel_of(("g", 14, 1, rng.poisson(0.4, (60, 120))))
    assert board(harness.run(sales, [zero, "ets"], **HERE)).index[0] == "ets"


def test_an_official_metric_is_kept(mirror):
    long_frame([[0, 1, 0, 0, 2, 0, 0, 1]]).to_csv("sales.csv", index=False)
    write("datasets/cup.toml", 'path = "../sales.csv"\nhorizon = 2\nmetrics = "mae,smape"')
    for data, metric in {
        "nn5": "smape",
        "tourism": "mase",
        "m4/hourly": "owa",
        "cup": "mae",
    }.items():
        assert harness.run(data, "naive", limit=3, **HERE).table().columns[4] == metric


@pytest.mark.parametrize("metric", ["rmse", "rmsse"])
def test_rmse_is_a_root_mean_square_over_origins_and_steps(rng, metric):
    series = rng.normal(size=(3, 60)).cumsum(axis=1) * [[1], [3], [9]]
    options = {"origins": 20, "stride": 1, "metrics": metric}
    run = harness.run(panel_of(("g", 4, 1, series)), ["naive", "mean"], **options, **HERE)
    squares = np.array([(series[:, o : o + 4] - series[:, [o - 1]]) ** 2 for o in range(37, 57)])
    if metric == "rmsse":
        squares /= [[[np.mean(np.diff(y[:o]) ** 2)] for y in series] for o in range(37, 57)]
    by_series = np.sqrt(squares.mean(axis=(0, 2)))
    assert_allclose(board(run)[metric]["naive"], by_series.mean())
    steps = run.table("step", "naive").query("group == 'g'")
    assert_allclose(steps[metric], np.sqrt(squares.mean(axis=0)).mean(axis=0))
    [row] = (line for line in run.show("step").splitlines() if line.startswith("  naive"))
    assert row.endswith(f"{by_series.mean():.3f}")  # the range of all steps
    assert f"{by_series[0]:.3f}" in run.compare(series="s0").show()


def combined(runs, **options):
    text = harness.combine(runs, format="csv", **options)
    return pd.read_csv(io.StringIO(text), index_col="method")


def test_several_runs_combine_group_by_group():
    methods = ["theta", "naive2", "drift"]
    runs = [harness.run(toy(seed=i), methods, out=f"run{i}", **HERE) for i in (0, 1)]
    tasks = pd.DataFrame([board(run, g).mase for run in runs for g in ("quarterly", "yearly")])
    table = combined(runs, metrics="mase")
    by_task = combined(runs, metrics="mase", by="task").loc["theta"]
    assert by_task.task[:2].tolist() == ["run0/quarterly", "run0/yearly"]
    assert_allclose(by_task.mase, tasks.theta)
    relative = np.exp(np.log(tasks.div(tasks.naive2, axis=0)).mean())
    assert_allclose(table.relative_mase, relative[table.index])
    assert_allclose(table["rank"], tasks.rank(axis=1).mean().sort_values())
    assert "tasks weigh equally" in command("show", "run0", "run1").stdout


def test_a_method_that_lost_everywhere_is_last_though_its_rivals_lack_tasks():
    def poor(y, horizon, period):
        return np.full(horizon, 3 * y[-1])

    rivals = enumerate(["theta", "drift"])
    runs = [harness.run(toy(seed=i), [poor, rival], out=rival, **HERE) for i, rival in rivals]
    table = combined(runs, metrics="mase")
    assert table["rank"].to_dict() == {"theta": 1.5, "drift": 1.5, "poor": 3}
    assert table.index[-1] == "poor"


def test_different_code_under_one_label_gets_a_row_each():
    runs = []
    for i, factor in enumerate([1, 2, 1]):
        source = (
            f"import harness\n@harness.method\ndef ours(y, h, m): return [{factor} * y[-1]] * h"
        )
        runs.append(harness.run(toy(seed=i), write("ours.py", source), out=f"run{i}", **HERE))
    table = combined(runs, metrics="mase", methods="ours").n_tasks
    assert table.to_dict() == {"ours [version 1]": 4, "ours [version 2]": 2}


def test_several_runs_lead_with_a_metric_that_suits_them_all(rng):
    sales = panel_of(("g", 4, 1, rng.poisson(0.4, (9, 50))))
    runs = [harness.run(d, "naive", out=f"run{i}", **HERE) for i, d in enumerate([toy(), sales])]
    assert combined(runs).columns[3] == "relative_rmsse"


def test_the_fev_export_pools_the_defined_terms_as_fev_does(rng):
    series = rng.poisson(0.5, (12, 40)).astype(float)
    series[0, -2] = np.nan
    run = harness.run(panel_of(("g", 4, 1, series)), "naive", origins=2, **HERE)
    smape, mase = [], []
    for origin in (32, 36):
        y, f = series[:, origin : origin + 4], series[:, [origin - 1]]
        with np.errstate(invalid="ignore"):
            smape.append(np.nanmean(2 * np.abs(y - f) / (y + f)))
        scale = np.abs(np.diff(series[:, :origin])).mean(axis=1, keepdims=True)
        mase.append(np.nanmean(np.abs(y - f) / scale))
    [row] = run.to_fev().itertuples()
    assert_allclose([row.SMAPE, row.MASE, row.test_error], np.mean([smape, mase, mase], axis=1))


@pytest.mark.parametrize("method", ["ets", "bagged_ets(members=5)"])
def test_the_statsforecast_export_reads_back_as_it_was(method):
    options = {"quantiles": "0.1,0.5,0.9", **HERE}
    frame = harness.run(toy(), method, **options).to_statsforecast()
    table = board(harness.run(toy(), [], forecasts=frame, **options))
    assert sorted(table.index) == sorted([method, f"dataframe:{method}"])
    assert_allclose(*table[["smape", "spl"]].to_numpy())


def test_pooled_regression_beats_naive2_on_m3s_monthly_validation_windows():
    table = board(harness.run("m3/monthly", ["pooled_regression", "naive2"], validate=True, **HERE))
    assert table.mase["pooled_regression"] < table.mase["naive2"]
