"""Rolling origins and covariates."""

import os
import time

import numpy as np
import pandas as pd
import pytest
from helpers import board, panel_of, seasonal_series
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import harness
from harness.contract.registry import METHODS


def ends(y, horizon, period):
    return np.resize([y[0], y[-1]], horizon)


def seen(run):
    """By series: the first and last values that the method was given at each origin."""
    pairs = run.forecasts.groupby(["unique_id", "origin"]).forecast.agg(lambda f: tuple(f)[:2])
    return {name: list(part) for name, part in pairs.groupby("unique_id")}


COUNTING = panel_of(("g", 2, 1, [np.arange(1, 13), np.arange(1, 7)]))


@pytest.mark.parametrize(
    ("options", "expected", "note"),
    [
        (
            {},
            {"s0": [(1, 6), (1, 8), (1, 10)], "s1": [(1, 2), (1, 4)]},
            "1 forecast with no history",
        ),
        (
            {"stride": 1},
            {"s0": [(1, 8), (1, 9), (1, 10)], "s1": [(1, 2), (1, 3), (1, 4)]},
            "3 origins, 1 apart",
        ),
        (
            {"window": 3},
            {"s0": [(4, 6), (6, 8), (8, 10)], "s1": [(2, 4)]},
            "2 forecasts with fewer than 3 values",
        ),
        ({"validate": True}, {"s0": [(1, 2), (1, 4)]}, "VALIDATION"),
    ],
)
def test_origins_count_back_from_the_last_split(options, expected, note):
    run = harness.run(COUNTING, ends, origins=3, workers=0, **options)
    assert seen(run) == expected
    assert note in run.show()


def test_each_origin_has_its_own_scale_and_series_weigh_equally():
    squares = np.arange(1.0, 13) ** 2
    data = panel_of(("g", 2, 1, [squares, squares[:6]]))
    run = harness.run(data, ["naive", "mean"], origins=3, window=2, workers=0)

    def mase(origin):
        return (
            np.mean(squares[origin : origin + 2] - squares[origin - 1])
            / np.diff(squares[:origin]).mean()
        )

    long, short = [mase(6), mase(8), mase(10)], [mase(2), mase(4)]
    assert_allclose(board(run).mase["naive"], (np.mean(long) + np.mean(short)) / 2)
    assert board(run).n_series["naive"] == 2
    by_origin = run.table("origin", "naive", "mase").query("group == 'all'")
    assert_allclose(by_origin.mase, [long[0], (long[1] + short[0]) / 2, (long[2] + short[1]) / 2])
    assert by_origin.n_series.tolist() == [1, 2, 2]
    assert "MASE by origin" in run.show("origin")


def test_one_long_series_uses_every_worker():
    def whoami(y, horizon, period):
        time.sleep(0.02)
        return [os.getpid()] * horizon

    run = harness.run(panel_of(("g", 1, 1, [np.arange(500)])), whoami, origins=100, workers=2)
    assert run.forecasts.forecast.nunique() == 2


@pytest.mark.parametrize("window", [None, 30])
def test_values_after_an_origin_never_change_its_forecast_or_scale(window, rng):
    frames = []
    for i in range(3):
        y = seasonal_series(rng, 60, 4)
        y[rng.integers(60, size=6 * i)] = np.nan
        y[49:52] = np.where(i == 1, np.nan, y[49:52])  # a gap across the origin
        frames.append(
            pd.DataFrame(
                {
                    "unique_id": i,
                    "ds": range(60),
                    "y": y,
                    "past": rng.normal(size=60),
                    "known": rng.normal(size=60),
                }
            )
        )
    frame = pd.concat(frames, ignore_index=True)
    later = frame.ds >= 50
    changed = frame.assign(
        y=frame.y.mask(later, frame.y * -3),
        past=frame.past.mask(later, 0),
        known=frame.known.mask(frame.ds >= 54, 0),
    )

    def peeker(y, horizon, period, covariates):
        return np.full(horizon, covariates.past.sum() + covariates.future.sum())

    options = {
        "horizon": 4,
        "period": 4,
        "origins": 4,
        "stride": 3,
        "window": window,
        "quantiles": [0.1, 0.9],
        "workers": 0,
    }
    options |= {"past_covariates": "past", "known_covariates": "known"}
    ours = [name for name, method in METHODS.built_in.items() if not method.requires]
    runs = [harness.run(data, [*ours, peeker], **options) for data in (frame, changed)]
    assert runs[0].ok
    assert_frame_equal(*(run.forecasts.query("origin <= 50") for run in runs), check_exact=True)
    assert_allclose(*(run.scores.query("origin <= 50").eval("mae / mase") for run in runs))
    assert not runs[0].forecasts.query("origin > 50").equals(runs[1].forecasts.query("origin > 50"))


@pytest.mark.parametrize("workers", [0, 1])
def test_covariates_are_cut_at_the_origin_unless_known(workers):
    time = np.arange(20.0)
    frame = pd.DataFrame(
        {"ds": time, "y": np.where(time < 2, np.nan, time), "a": 100 + time, "b": 200 + time}
    )

    def check(y, horizon, period, covariates):
        assert (covariates.past_names, covariates.future_names) == (("a", "b"), ("b",))
        assert covariates.past.tolist() == [[100 + t, 200 + t] for t in y]
        assert covariates.future.tolist() == [[200 + y[-1] + h] for h in (1, 2, 3)]
        covariates.past[:] = covariates.future[:] = 0
        return np.zeros(horizon)

    run = harness.run(
        frame,
        [check, "conformal(method='check')"],
        horizon=3,
        origins=2,
        quantiles=[0.1, 0.9],
        past_covariates="a",
        known_covariates="b",
        workers=workers,
    )
    assert run.ok, run.failures.message[0]


def test_an_export_has_one_origin():
    with pytest.raises(harness.HarnessError, match="give away test values"):
        harness.export("m3/other", "train.csv", origins=2)
