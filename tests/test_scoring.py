"""Scores and leaderboards, against a twin written with loops, pandas and SciPy."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from helpers import board, panel_of, toy, toy_series
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import harness
from harness.scoring.leaderboard import _exceed

METHODS = ["naive", "seasonal_naive", "drift", "naive2", "theta"]
METRICS = ["smape", "mase", "mape", "mae", "rmse", "rmsse", "mean_error"]


def twin_scores(history, actual, forecast, lag):
    pairs = [(y, f) for y, f in zip(actual, forecast, strict=True) if not np.isnan(y)]
    if not pairs:
        return dict.fromkeys(METRICS, np.nan)
    errors = np.array([y - f for y, f in pairs])
    changes = pd.Series(history).diff(lag).dropna()
    scalable = changes.abs().sum() > 0
    return {
        "smape": np.mean([200 * abs(y - f) / (abs(y) + abs(f)) if y or f else 0 for y, f in pairs]),
        "mase": np.abs(errors).mean() / changes.abs().mean() if scalable else np.nan,
        "mape": np.mean([100 * abs((y - f) / y) if y else np.nan for y, f in pairs]),
        "mae": np.abs(errors).mean(),
        "rmse": np.sqrt((errors**2).mean()),
        "rmsse": np.sqrt((errors**2).mean() / (changes**2).mean()) if scalable else np.nan,
        "mean_error": errors.mean(),
    }


def twin_leaderboard(scores, keys):
    scores = pd.concat([scores, scores.assign(group="all")], ignore_index=True)
    for metric in ("smape", "mase"):
        scores[f"rank_{metric}"] = scores.round(10).groupby([*keys, "unique_id"])[metric].rank()
    grouped = scores.groupby([*keys, "method"])
    table = grouped[[*METRICS, "rank_smape", "rank_mase"]].mean()
    table = table.join(grouped[METRICS].median().add_prefix("median_"))
    naive2 = table.xs("naive2", level="method").reindex(table.index.droplevel("method"))
    return table.assign(
        owa=(table.smape / naive2.smape.values + table.mase / naive2.mase.values) / 2
    )


@pytest.fixture(scope="module")
def messy(tmp_path_factory):
    """A run on series with gaps, zeros, negative values and nothing to scale by."""
    quarterly, yearly = toy_series(9, 4), toy_series(7, 1)
    quarterly[0][[0, 7, 8, -2]] = np.nan
    quarterly[1][:-4] = np.resize([1, 2, 3, 4], len(quarterly[1]) - 4)
    quarterly[2] = quarterly[2][:7]
    quarterly[3] -= 105
    yearly[0][:] = 0
    yearly[1][-1] = 0
    data = panel_of(("quarterly", 4, 4, quarterly), ("yearly", 2, 1, yearly))
    run = harness.run(data, METHODS, workers=0, out=tmp_path_factory.mktemp("messy"))
    return run, {f"s{i}": y for i, y in enumerate(quarterly + yearly)}


def twin(run, series, step=None):
    rows, steps = [], slice(step - 1, step) if step else slice(None)
    for (method, name, origin), forecast in run.forecasts.groupby(
        ["method", "unique_id", "origin"]
    ):
        y, lag = series[name], 4 if len(forecast) == 4 else 1
        if (step or 1) <= len(forecast):
            keys = {
                "method": method,
                "unique_id": name,
                "group": "quarterly" if lag == 4 else "yearly",
            }
            keys |= {"category": ("even", "odd")[int(name[1:]) % 2], "step": step}
            rows.append(
                keys
                | twin_scores(y[:origin], y[origin:][steps], forecast.forecast.values[steps], lag)
            )
    return pd.DataFrame(rows)


def assert_agree(ours, expected, keys, columns):
    ours = ours.set_index([*keys, "method"]).sort_index()
    assert ours.index.tolist() == expected.index.tolist()
    assert_allclose(ours[columns], expected[columns], rtol=1e-10, atol=1e-12)  # rounding alone


def test_scores_match_the_twin(messy):
    expected = twin(*messy).set_index(["unique_id", "method"]).sort_index()
    assert_agree(messy[0].scores, expected, ["unique_id"], METRICS)


def test_the_leaderboard_matches_the_twin(messy):
    expected = twin_leaderboard(twin(*messy), ["group"])
    assert_agree(messy[0].leaderboard, expected, ["group"], list(expected.columns))


def test_categories_and_steps_match_the_twin(messy):
    run, columns = messy[0], ["smape", "mase", "owa", "median_rmse", "rank_smape"]
    expected = twin_leaderboard(twin(*messy), ["group", "category"])
    assert_agree(run.table("category", metrics=columns), expected, ["group", "category"], columns)
    steps = pd.concat([twin(*messy, step) for step in (1, 2, 3, 4)])
    expected = twin_leaderboard(steps, ["group", "step"])
    assert_agree(run.table("step", metrics=columns), expected, ["group", "step"], columns)


def test_a_table_of_some_methods_ranks_among_those(messy):
    table = (
        messy[0]
        .table(methods=["drift", "theta"], metrics="smape,owa")
        .set_index(["group", "method"])
    )
    assert_allclose(table.rank_smape.groupby("group").sum(), 3)
    assert table.owa["all", "theta"] == board(messy[0]).owa["theta"]


def test_what_the_data_leave_undefined_is_counted(messy):
    text = messy[0].show(metrics="mase,mape")
    assert "mase is undefined for 3 forecasts" in text
    assert "mape is undefined for 2 forecasts" in text
    assert "1 series with gaps in the history: filled" in text


def test_series_with_no_history_or_no_actuals_are_left_out_for_all():
    nan = np.nan
    data = panel_of(("g", 2, 1, [[1, 2, 4, 3], [1, 2], [nan, nan, 1, 2], [1, 2, nan, nan], [5]]))
    run = harness.run(data, "naive", workers=0)
    assert run.scores.unique_id.tolist() == ["s0"]
    assert "3 forecasts with no history" in run.show()
    assert "1 forecast with no observed value after the origin" in run.show()


def test_owa_does_not_need_naive2_to_be_entered():
    with_it = harness.run(toy(), ["drift", "naive2"], workers=0, out="with")
    without = harness.run(toy(), ["drift"], workers=0, out="without")
    assert board(without).owa.to_dict() == {"drift": board(with_it).owa["drift"]}
    assert set(pd.read_parquet("without/forecasts").method) == {"drift"}


def test_a_users_metric_scores_ranks_and_is_stored():
    @harness.metric
    def own_mase(actual, forecast, history, period):
        return (
            np.abs(actual - forecast).mean() / np.abs(history[period:] - history[:-period]).mean()
        )

    @harness.metric(vectorised=True, best="highest")
    def minus_mase(actual, forecast, scale):
        return -np.abs(actual - forecast).mean(axis=1) / scale

    run = harness.run(toy(), METHODS, metrics="minus_mase,own_mase", workers=0)
    table = board(harness.load(run.folder))
    assert_allclose(table.own_mase, table.mase)
    assert_allclose(table.rank_minus_mase, table.rank_mase)
    assert table.mase.is_monotonic_increasing
    assert_allclose(run.table("step").own_mase, -run.table("step").minus_mase)


def test_a_metric_that_is_nan_for_one_method_only_does_not_flatter_it():
    @harness.metric
    def picky(actual, forecast):
        return np.nan if forecast[0] > forecast[1] else 1.0

    data = panel_of(("g", 2, 1, [[1, 2, 3, 4], [4, 3, 2, 1]]))
    table = board(harness.run(data, ["naive", "drift"], metrics="picky", workers=0))
    assert table.picky["naive"] == 1
    assert np.isnan(table.picky["drift"])


def test_a_broken_metric_is_refused_before_any_work(workspace):
    @harness.metric
    def per_step(actual, forecast):
        return actual - forecast

    with pytest.raises(harness.HarnessError, match=r"Metric 'per_step' failed.*one number"):
        harness.run(toy(), "naive", metrics="per_step")
    assert not list(workspace.iterdir())


def test_validation_scores_the_end_of_the_training_part_and_stores_no_test_value():
    series = toy_series(4, 4)
    run = harness.run(panel_of(("g", 4, 4, series)), "theta", validate=True, workers=0)
    cut = harness.run(panel_of(("g", 4, 4, [y[:-4] for y in series])), "theta", workers=0)
    assert run.folder.name == "toy-validate"
    assert "VALIDATION" in run.show()
    assert_frame_equal(run.scores, cut.scores)
    assert pd.read_parquet(run.folder / "series.parquet")["values"].map(len).tolist() == [
        26,
        27,
        28,
        29,
    ]


def test_a_shorter_horizon_keeps_the_competitions_origin():
    full, short = (harness.run("m3/other", "drift", horizon=h, workers=0) for h in (8, 3))
    assert (full.folder.name, short.folder.name) == ("m3-other", "m3-other-horizon3")
    assert_frame_equal(short.forecasts, full.forecasts.query("step <= 3").reset_index(drop=True))


@pytest.mark.parametrize("format", ["text", "markdown", "csv"])
@pytest.mark.parametrize("by", [None, "step", "category"])
def test_a_subset_is_marked_wherever_it_is_shown(format, by):
    run = harness.run("m3", "naive", limit=10, workers=0)
    assert run.leaderboard.n_series.tolist() == [3, 3, 2, 2, 10]
    assert run.leaderboard.partial.all()
    assert "partial" in run.show(by, format=format).lower()


@pytest.mark.parametrize("freedom", [5, 30, 1427])
def test_the_shortcut_for_t_tests_agrees_with_scipy(freedom):
    for level in (0.95, 0.999):
        critical = scipy.stats.t.ppf(level, freedom)
        for statistic in critical * np.array([0.5, 0.999, 0.999999, 1.000001, 1.001, 2]):
            assert _exceed(np.array([statistic]), freedom, level) == (statistic > critical)
