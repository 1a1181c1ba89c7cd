"""Origins one apart: shared histories, runs that keep scores only, and `linear`."""

import os

import numpy as np
import pytest
from helpers import board, panel_of, toy
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import harness
from harness import HarnessError

HERE = {"workers": 0, "quiet": True}
ROLLING = {"origins": 12, "stride": 1, "metrics": "mase,mse,wql", "quantiles": "0.1,0.5,0.9"}


def flaky(y, horizon, period):
    return np.full(horizon, np.nan if len(y) == 25 else y[-1])


def test_scores_only_gives_the_scores_of_a_whole_run():
    both = "combination(methods=['drift', 'naive'])"
    tables = []
    for scores_only in (False, True):
        options = {**ROLLING, **HERE, "scores_only": scores_only, "on_failure": "naive"}
        harness.run(toy(), ["drift", flaky], **options)
        run = harness.run(toy(), both, **options)  # the others' scores now come from the tables
        tables.append(run.table()[["group", "method", "n_failed", "mase", "mse", "wql"]])
    assert_frame_equal(*tables)
    assert not list(run.folder.glob("forecasts/*"))
    assert "drift" in run.compare().show()
    for ask in (lambda: run.forecasts, lambda: run.table("step"), lambda: run.table(metrics="mae")):
        with pytest.raises(HarnessError, match="keeps only their scores"):
            ask()
    with pytest.raises(HarnessError, match="it keeps scores only, in mase"):
        harness.run(toy(), "drift", **{**options, "metrics": "mae"})


def test_each_origin_has_the_scale_of_its_own_history(rng):
    series = [rng.normal(size=n) * 10.0**k for k, n in ((12, 40), (-6, 25), (0, 9))]
    series[1][[3, 12]] = np.nan
    run = harness.run(panel_of(("g", 2, 4, series)), "naive", origins=20, stride=1, **HERE)
    for row in run.scores.itertuples():
        y = series[int(row.unique_id[1])][: row.origin]
        scale = np.nanmean(np.abs(y[4:] - y[:-4])) if len(y) > 4 else np.nan
        assert row.mase == pytest.approx(row.mae / scale, nan_ok=True)


@pytest.mark.parametrize("workers", [0, 2])
def test_no_call_sees_a_later_origin_though_a_chunk_holds_many(workers):
    @harness.method(batch=True)
    def longest(series, horizon, period):
        assert all(y.base is None for y in series)
        return np.full((len(series), horizon), max(y.max() for y in series) + len(series) / 10)

    data = panel_of(("g", 1, 1, [np.arange(400.0)] * 3))
    forecasts = harness.run(data, longest, origins=300, workers=workers, quiet=True).forecasts
    assert_allclose(forecasts.forecast, forecasts.origin - 1 + 0.3)


def test_a_crash_in_one_batch_leaves_the_others_whole():
    @harness.method(batch=True)
    def fragile(series, horizon, period):
        if any(y[-1] == 1350 for y in series):
            os._exit(1)
        return np.full((len(series), horizon), len(series))

    data = panel_of(("g", 1, 1, [np.arange(400.0) + 1000 * i for i in range(3)]))
    run = harness.run(data, fragile, origins=300, workers=1, quiet=True)
    assert run.failures[["unique_id", "origin"]].to_numpy().tolist() == [["s1", 351]]
    assert set(run.forecasts.query("origin != 351").forecast) == {3}


def test_linear_is_least_squares_on_every_stretch(rng):
    series = [
        10.0**k * (rng.normal(size=n).cumsum() + np.arange(n)) for k, n in enumerate((90, 70, 9))
    ]
    run = harness.run(panel_of(("g", 5, 1, series)), "linear(lags=8, penalty=1e-12)", **HERE)
    past = [y[:-5] for y in series]
    rows = np.vstack([np.lib.stride_tricks.sliding_window_view(y / y.std(), 13) for y in past[:2]])
    rows = rows - rows[:, [7]]
    inputs = np.column_stack([rows[:, :7], np.ones(len(rows))])
    weights = np.linalg.lstsq(inputs, rows[:, 8:])[0]
    for i, y in enumerate(past):
        latest = np.pad(y, (8, 0), "edge")[-8:-1] - y[-1]
        expected = y[-1] + np.append(latest, y.std()) @ weights
        assert_allclose(run.forecasts.query(f"unique_id == 's{i}'").forecast, expected, rtol=1e-7)


def test_linear_learns_a_season(rng):
    series = np.sin(np.arange(600) * np.pi / 12) + rng.normal(0, 0.1, (4, 600))
    table = board(
        harness.run(panel_of(("g", 48, 24, series)), ["linear", "seasonal_naive"], **HERE)
    )
    assert table.mase.linear < 0.9 * table.mase.seasonal_naive
