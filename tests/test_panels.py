"""Panel methods, batches and setup: what they see, and how they fail."""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import board, long_frame, panel_of, seasonal_series, toy
from numpy.testing import assert_allclose

import harness

HERE = {"workers": 0, "overwrite": True}


@harness.method(panel=True)
def total(series, horizon, period):
    """Changes with any value that it is shown."""
    return np.full((len(series), horizon), sum(y.sum() for y in series))


def staggered(rng, count=6):
    """Monthly series that start together, and end five months apart."""
    return long_frame([seasonal_series(rng, 70 + 5 * i, 12) for i in range(count)])


@pytest.mark.parametrize("options", [{}, {"origins": 3, "stride": 2}, {"window": 20}])
def test_a_dated_panel_method_sees_exactly_what_was_known(rng, options):
    frame = staggered(rng)
    run = harness.run(frame, total, horizon=3, **options, **HERE)
    training = frame[frame.groupby("unique_id").cumcount(ascending=False) >= 3]
    for row in run.scores.itertuples():
        first = row.cutoff - pd.DateOffset(months=options.get("window", 999))
        known = training[(training.ds <= row.cutoff) & (training.ds > first)]
        own = run.forecasts.query("unique_id == @row.unique_id and origin == @row.origin")
        assert_allclose(own.forecast, known.y.sum())
    assert "[panel]" not in run.show()


@pytest.mark.parametrize("method", ["pooled_regression", "pooled_trees(iterations=5)"])
def test_values_after_anothers_cutoff_never_change_its_forecast(rng, method):
    frame = staggered(rng, 3)
    before = harness.run(frame, method, horizon=3, refit=1, **HERE)
    cutoff = before.scores.cutoff[0]
    changed = frame.assign(y=frame.y.mask((frame.unique_id == "s2") & (frame.ds > cutoff), 7.0))
    after = harness.run(changed, method, horizon=3, refit=1, **HERE)
    same = (before.forecasts.forecast == after.forecasts.forecast).groupby(
        after.forecasts.unique_id
    )
    assert same.all().to_dict() == {"s0": True, "s1": False, "s2": False}


def test_without_dates_it_sees_every_training_part_and_is_marked():
    data = panel_of(("a", 2, 1, [np.ones(10), np.ones(30)]), ("b", 1, 1, [np.ones(5)]))
    run = harness.run(data, total, origins=2, **HERE)
    assert run.forecasts.query("step == 1").forecast.tolist() == [32, 36, 32, 36, 3, 4]
    assert "total [panel]" in run.show()


def test_ids_times_targets_and_quantiles(rng):
    @harness.method(panel=True)
    def tell(series, horizon, period, ids, times, targets, quantiles):
        assert [len(y) for y in series] == [len(t) for t in times]
        series[0][:] = 0
        point = np.array([[series[i][-1] if i else 0.0] for i in targets])
        models = [f"{ids[i]} {times[i][-1].astype('M8[M]')} of {len(series)}" for i in targets]
        return harness.Forecast(point, point[:, :, None] + quantiles, models)

    run = harness.run(
        staggered(rng), [tell, total], horizon=1, quantiles=[0.5], targets="s1", **HERE
    )
    assert run.scores.model[0] == "s1 2006-02 of 6"
    assert_allclose(run.forecasts["q0.5"][0], run.forecasts.forecast[0] + 0.5)
    assert harness.forecast(total, [1, 2, 3], 2).tolist() == [6, 6]


def test_the_other_series_are_covariates_of_a_target(rng):
    def copy(y, horizon, period, covariates):
        assert covariates.past_names == ("s0", "s2")
        return np.nan_to_num(covariates.past[-1], nan=-1)

    frame = staggered(rng, 3)
    run = harness.run(frame, copy, horizon=2, targets="s1", origins=2, stride=4, **HERE)
    both = harness.run(frame, "glmboost", horizon=2, targets="s0,s1", **HERE).forecasts
    alone = harness.run(frame, "glmboost", horizon=2, targets="s1", **HERE).forecasts
    assert both.forecast[2:].tolist() == alone.forecast.tolist()
    wide = frame.pivot(index="ds", columns="unique_id", values="y").fillna(-1)
    assert_allclose(
        run.forecasts.forecast, wide.loc[run.scores.cutoff, ["s0", "s2"]].to_numpy().ravel()
    )


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda n, h: np.ones(h), "expected (6, 4)"),
        (lambda n, h: np.where(np.eye(n, h, -5), np.nan, 1), "For series s5, bad returned nan"),
        (lambda n, h: harness.Forecast(np.ones((n, h)), model=["a"]), "for all 6 rows"),
    ],
)
def test_a_bad_panel_result_is_invalid(result, message):
    bad = harness.method(lambda s, horizon, period: result(len(s), horizon), panel=True, name="bad")
    failures = harness.run(toy(), bad, **HERE).failures
    assert set(failures.status) == {"invalid"}
    assert message in failures.message[0]


def test_a_batch_method_fails_only_where_it_must_and_loads_once_a_worker():
    def load():
        time.sleep(1.5)  # longer than the timeout, which is not for this
        with Path("loads").open("a") as file:
            file.write(f"{os.getpid()}\n")
        return 2.0

    @harness.method(batch=True, setup=load)
    def network(series, horizon, period, setup):
        firsts = [y[0] for y in series]
        if 7 in firsts:
            raise ValueError("seven")
        if 100 in firsts:
            time.sleep(60)
        return np.outer(firsts, np.full(horizon, setup))

    @harness.method(panel=True)
    def crashes(series, horizon, period):
        os._exit(3)

    data = panel_of(("g", 2, 1, [np.full(9, i) for i in range(200)]))
    run = harness.run(data, network, workers=2, timeout=1)
    assert run.failures.set_index("unique_id").status.to_dict() == {
        "s7": "error",
        "s100": "timeout",
    }
    assert (run.forecasts.forecast == 2 * run.forecasts.unique_id.str[1:].astype(int)).all()
    loads = Path("loads").read_text().split()
    assert len(loads) == len(set(loads)) <= 4  # a timeout costs a process
    assert board(harness.run(data, crashes, workers=1)).n_failed["crashes"] == 200


def test_a_setup_that_fails_says_so():
    broken = harness.method(lambda y, horizon, period: y[-horizon:], setup=lambda: 1 / 0, name="m")
    assert "The setup of m failed: ZeroDivisionError" in harness.run(toy(), broken, **HERE).show()


def test_old_parameter_names_are_still_parameters():
    def mine(y, horizon, period, members=1, times=2, targets=3, setup=4):
        return [members + times + targets + setup]

    assert harness.forecast(mine, [1.0], 1) == 10
