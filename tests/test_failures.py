"""Methods that misbehave without taking their process down."""

import sys

import numpy as np
import pandas as pd
import pytest
from helpers import board, panel_of, toy, toy_series
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import harness


def flaky(y, horizon, period):
    if period == 4 and len(y) == 27:
        raise ZeroDivisionError("no luck")
    return np.full(horizon, y[-1])


@pytest.mark.parametrize("workers", [0, 1])
def test_an_error_costs_that_method_its_group_and_nobody_else_anything(workers):
    run = harness.run(toy(), [flaky, "naive", "drift"], workers=workers, out="flaky")
    clean = harness.run(toy(), ["naive", "drift"], workers=0, out="clean")

    [failure] = run.failures.itertuples()
    assert (failure.method, failure.unique_id, failure.origin, failure.status) == (
        "flaky",
        "s1",
        27,
        "error",
    )
    assert "in flaky" in failure.message
    assert failure.message.endswith("ZeroDivisionError: no luck")
    columns = ["smape", "mase", "owa", "rank_smape", "rank_mase"]
    for group in ("quarterly", "all"):
        assert board(run, group).loc["flaky", columns].isna().all()
        assert board(run, group).n_failed["flaky"] == 1
        assert_frame_equal(board(run, group).drop("flaky")[columns], board(clean, group)[columns])
    assert board(run, "yearly").smape["flaky"] == board(run, "yearly").smape["naive"]
    assert not run.ok
    assert "all: 12 series; ranks among 2 complete methods" in run.show()
    assert "First, on series s1: ZeroDivisionError: no luck" in run.show()
    assert run.table("step").query("method == 'flaky' and group != 'yearly'").smape.isna().all()


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ([1, np.nan, 1], "nan at step 2"),
        (np.array([1, 1, -np.inf]), "-inf at step 3"),
        (np.ma.masked_equal([1.0, 0, 1], 0), "nan at step 2"),
        (None, "returned None"),
        ([1, None, 1], "expected 3 real numbers"),
        (["1", "2", "3"], "expected 3 real numbers"),
        (pd.Series(["1", "2", "3"]), "expected 3 real numbers"),
        ([1j, 1, 1], "expected 3 real numbers"),
        ([[1], [1, 2]], "expected 3 real numbers"),
        (5.0, "shape (); expected (3,)"),
        (np.ones(1), "shape (1,); expected (3,)"),
        (harness.Forecast(np.ones((3, 1))), "shape (3, 1); expected (3,)"),
    ],
)
def test_anything_but_a_finite_number_per_step_is_invalid(result, message):
    def bad(y, horizon, period):
        return result

    run = harness.run(panel_of(("g", 3, 1, toy_series(2, 1))), bad, workers=0)
    assert run.failures.status.tolist() == ["invalid"] * 2
    assert message in run.failures.message[0]
    assert run.forecasts.empty


def test_lists_series_and_integers_are_forecasts():
    kinds = [
        list,
        tuple,
        pd.Series,
        lambda v: pd.Series(v, dtype="Int64"),
        lambda v: np.array(v, dtype=object),
    ]
    for kind in kinds:

        def constant(y, horizon, period, kind=kind):
            return kind([1, 2])

        assert harness.forecast(constant, [1.0], 2).tolist() == [1, 2]


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("workers", [0, 1])
def test_a_method_sees_its_own_history_only_and_cannot_alter_anothers(workers):
    def a_vandal(y, horizon, period):
        assert y.base is None
        assert y.dtype == np.float64
        y *= 2
        np.seterr(all="raise")
        return np.full(horizon, len(y))

    def witness(y, horizon, period):
        return np.full(horizon, y[-1] + 1 / (np.ones(1) / 0)[0])

    data = toy()
    run = harness.run(data, [a_vandal, witness, "naive"], workers=workers)
    assert run.failures.empty
    forecasts = run.forecasts.groupby("method")
    assert_array_equal(
        forecasts.get_group("a_vandal").forecast, forecasts.get_group("naive").origin
    )
    assert_array_equal(
        forecasts.get_group("witness").forecast, forecasts.get_group("naive").forecast
    )
    assert_array_equal(data.values, toy().values)


def test_no_test_value_reaches_a_forecast_even_through_a_filled_gap():
    series = toy_series(3, 4)
    for y in series:
        y[-6:-4] = np.nan
    changed = [np.r_[y[:-4], -y[-4:]] for y in series]
    runs = [
        harness.run(panel_of(("g", 4, 4, s)), "standard", workers=0, out=str(i))
        for i, s in enumerate((series, changed))
    ]
    assert_frame_equal(runs[0].forecasts, runs[1].forecasts, check_exact=True)


def test_only_a_method_that_asks_gets_the_gaps():
    def count_gaps(y, horizon, period):
        return [np.isnan(y).sum(), len(y)]

    y = [np.nan, 1, np.nan, 3]
    assert harness.forecast(count_gaps, y, 2).tolist() == [0, 3]
    assert harness.forecast(harness.method(missing=True)(count_gaps), y, 2).tolist() == [2, 4]


def test_on_failure_scores_seasonal_naive_and_says_so():
    run = harness.run(toy(), flaky, on_failure="naive", workers=0, out="substituted")
    others = harness.run(toy(), ["naive", "seasonal_naive"], workers=0).scores.set_index(
        ["method", "unique_id"]
    )
    expected = others.smape["naive"].copy()
    expected["s1"] = others.smape["seasonal_naive", "s1"]
    assert board(run).smape.to_dict() == {"flaky": pytest.approx(expected.mean())}
    assert run.table("step").query("group == 'quarterly'").smape.mean() == pytest.approx(
        expected[:6].mean()
    )
    assert run.scores.query("status == 'error'").unique_id.tolist() == ["s1"]
    assert "flaky [+naive]" in run.show()
    assert "s1" not in set(run.forecasts.unique_id)


def test_a_method_may_stay_out_of_a_whole_group_but_not_pick_its_series():
    def seasonal_only(y, horizon, period):
        if period == 1:
            raise harness.NotEntered("needs a season")
        return np.resize(y[-period:], horizon)

    def cherry_picker(y, horizon, period):
        if len(y) % 2:
            raise harness.NotEntered
        return np.full(horizon, y[-1])

    run = harness.run(toy(30), seasonal_only, workers=0)
    assert run.ok
    assert run.leaderboard.smape.isna().tolist() == [False, True, True]
    assert "seasonal_only is not entered in yearly: needs a season." in run.show()
    again = harness.run(toy(30), cherry_picker, workers=0)
    assert board(again).n_failed.to_dict() == {"cherry_picker": 30, "seasonal_only": 0}


@pytest.mark.parametrize("workers", [0, 2])
def test_a_method_that_always_fails_is_given_up_early(workers, capfd):
    def hopeless(y, horizon, period):
        if period == 4:
            sys.exit("goodbye")
        return np.full(horizon, y[-1])

    run = harness.run(toy(200), [hopeless, "naive"], workers=workers)
    assert run.failures.status.value_counts().to_dict() == {"error": 180, "crash": 20}
    assert board(run, "yearly").smape["hopeless"] == board(run, "yearly").smape["naive"]
    shown = capfd.readouterr().err
    assert shown.count("SystemExit: goodbye") == 1
    assert "Giving up hopeless on quarterly" in shown


@pytest.mark.parametrize("workers", [0, 1])
def test_prints_and_warnings_do_not_reach_standard_output(workers, capfd):
    def chatty(y, horizon, period):
        print("chatter " * 20_000)
        return np.full(horizon, y[-1])

    assert harness.run(toy(), chatty, workers=workers).ok
    shown = capfd.readouterr()
    assert shown.out == ""
    assert "chatter" in shown.err
    assert len(shown.err) < 2000 or not workers


def test_an_interrupt_that_lands_in_a_kernel_stops_the_run():
    def interrupted(y, horizon, period):
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()

    with pytest.raises(KeyboardInterrupt):
        harness.run(toy(), interrupted, workers=0)
