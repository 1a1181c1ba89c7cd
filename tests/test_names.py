"""No row is replaced by, or mistaken for, another method of the same name."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import board, command, long_frame, toy, toy_series, write

import harness
from harness import HarnessError

HERE = {"workers": 0, "quiet": True}


def submission(path, name, value):
    return write(
        path,
        f"""
        import harness

        @harness.method
        def {name}(y, horizon, period, extra=0):
            return [{value} + extra] * horizon
        """,
    )


def forecasts(run):
    return run.forecasts.groupby("method").forecast.first().to_dict()


def test_one_teams_row_is_not_replaced_by_anothers():
    harness.run(toy(), submission("team1.py", "my_method", 1), **HERE)
    with pytest.raises(HarnessError, match=r"from team1\.py, whose row would be lost"):
        harness.run(toy(), submission("team2.py", "my_method", 2), **HERE)
    assert forecasts(harness.load("leaderboards/toy")) == {"my_method": 1}
    edited = submission("team1.py", "my_method", 3)
    assert forecasts(harness.run(toy(), edited, **HERE)) == {"my_method": 3}


@pytest.mark.parametrize("workers", [0, 1])
def test_a_submission_with_a_built_ins_name_keeps_working(workers):
    submission("submissions/mine.py", "theta", 7)
    specs = ["theta", "theta(extra=1)", "builtin:theta", "conformal(method='theta')", "combination"]
    found = forecasts(run := harness.run(toy(), specs, workers=workers))
    assert [found[k] for k in ("user:theta", "user:theta(extra=1)")] == [7, 8]
    assert found["conformal(method='user:theta')"] == 7
    assert min(found["theta"], found["combination"]) > 50
    assert run.table(methods="user:theta( extra = 1 )").method[0] == "user:theta(extra=1)"
    assert harness.forecast("theta", [1, 2, 3], 1) == [7]


def test_a_namesake_of_the_baseline_does_not_become_it():
    def naive2(y, horizon, period):
        return np.full(horizon, 7.0)

    table = board(harness.run(toy(), [naive2, "naive2"], **HERE))
    assert table.owa["naive2"] == 1
    assert table.owa["user:naive2"] > 5


def test_a_script_prints_its_table_once_and_may_use_a_built_ins_name():
    source = """
        import harness

        @harness.method
        def boost(y, horizon, period):
            return [y[-1]] * horizon

        run = harness.run("m3/other", "boost", limit=3, workers=0, quiet=True)
        run.show()
        print("---")
        print(run.show())
        print("---")
        text = run.show(format="latex")
        """
    done = subprocess.run([sys.executable, write("s.py", source)], capture_output=True, text=True)
    bare, printed, kept = done.stdout.split("---\n")
    assert bare == printed
    assert bare.count("user:boost") == 1
    assert not kept


def test_a_template_with_its_numbers_in_another_column_is_refused():
    template = pd.read_csv(harness.export(toy(), "out.csv")[1]).assign(mine=5.0)
    with pytest.raises(HarnessError, match=r"'forecast' is blank.*'mine'"):
        harness.run(toy(), [], forecasts=template, **HERE)
    models = template.drop(columns="forecast").assign(theirs=np.nan)
    run = harness.run(toy(), [], forecasts=models, **HERE)
    assert not run.ok
    assert set(run.failures.method) == {"dataframe:theirs"}


def test_a_terminal_that_lacks_some_letters_gets_escapes_and_a_csv_gets_the_letters():
    data = long_frame(toy_series(1, 12)).assign(region="東京")
    harness.run(data, "naive", horizon=3, group_column="region", out="run", **HERE)
    narrow = {"env": {**os.environ, "PYTHONIOENCODING": "cp1252"}}
    assert r"\u6771\u4eac: 1 series" in command("show", "run", **narrow).stdout
    assert "東京,naive" in command("show", "run", "--format", "csv", **narrow).stdout


def test_a_cards_reading_options_apply_to_forecasts_too():
    days = pd.date_range("2024-01-01", "2024-03-03").strftime("%d/%m/%Y")
    pd.DataFrame({"day": days, "y": np.arange(63.0)}).to_csv("sales.csv", index=False)
    pd.DataFrame({"day": days[-3:], "forecast": [60, 61, 62]}).to_csv("team.csv", index=False)
    write("datasets/cup.toml", 'path = "../sales.csv"\nhorizon = 3\ndate_format = "%d/%m/%Y"')
    assert board(harness.run("cup", [], forecasts="team.csv", **HERE)).mae.tolist() == [0]


@pytest.mark.parametrize("option", ["horizon", "mase_lag"])
def test_zero_is_refused_in_plain_words(option):
    with pytest.raises(HarnessError, match="a whole number, 1 or more"):
        harness.run(toy(), "naive", **{option: 0})


def test_a_row_takes_the_label_that_it_is_given():
    run = harness.run(toy(), ["ours=ets(model='ANN')", "ets(model='ANN')", "naive2=drift"], **HERE)
    assert run.methods == ["ets(model='ANN')", "ours", "user:naive2"]
    assert board(run).mase["ours"] == board(run).mase["ets(model='ANN')"]
    assert "ours is ets(model='ANN')." in run.show()
    again = harness.run(toy(), "ours=drift", **HERE)
    assert board(again).mase["ours"] == board(again).mase["user:naive2"]
    with pytest.raises(HarnessError, match="Two methods are labelled a"):
        harness.run(toy(), ["a=ets", "a=theta"], **HERE)
