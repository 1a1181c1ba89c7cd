"""The built-in suites, against their published figures."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES, command, write
from numpy.testing import assert_allclose

import harness
from harness import HarnessError
from harness.data.catalogue import SUITES
from harness.suites import definition, published, records, standings

HERE = {"workers": 0, "quiet": True}


def declared(name):
    return definition.read(SUITES[name])


def their_rows(name):
    suite = declared(name)
    return published.read(suite.published, suite.rules)


def their_leaderboard(name):
    suite = declared(name)
    rows = records.as_frame(their_rows(name), suite.rules)
    field = standings.Field.of(rows, suite.rules, suite.published)
    return standings.leaderboard(field).set_index("method")


def ties_in(scores):
    """How far a mean rank can move if ties are broken.

    We have eight digits of each score. The expected ranks break some ties that we see.
    """
    return (scores.rank(axis=1, method="max") - scores.rank(axis=1)).mean()


def test_every_task_is_declared():
    counts = {name: len(declared(name).tasks) for name in SUITES}
    assert counts == {
        "gift-eval": 97, "fev-bench": 100, "fev-bench-mini": 20, "chronos-zeroshot": 27,
        "monash": 43, "long-horizon": 36,
    }  # fmt: skip
    for name in SUITES.keys() - {"fev-bench-mini"}:
        assert set(their_rows(name).task) <= {task.name for task in declared(name).tasks}


def test_the_aggregates_are_gift_evals():
    expected = pd.read_csv(FIXTURES / "suites/gift_eval_leaderboard_recomputed.csv", index_col=0)
    board = their_leaderboard("gift-eval").loc[expected.index]
    assert len(board) == 121
    ours = board[["relative_mase", "relative_wql"]]
    assert_allclose(ours, expected[["MASE", "CRPS"]], atol=5.1e-5)  # four decimals
    scores = their_rows("gift-eval").pivot(index="task", columns="method", values="wql")
    assert_allclose(board["rank"], scores.rank(axis=1).mean()[board.index])
    doubt = ties_in(scores)[board.index]
    assert (doubt == 0).sum() == 84
    assert ((board["rank"] - expected.CRPS_rank).abs() <= doubt + 5.1e-5).all()
    assert (board.n_leaked > 0).tolist() == (expected.testdata_leakage == "Yes").tolist()


@pytest.mark.parametrize(
    ("name", "file"), [("fev-bench", "fev_bench"), ("chronos-zeroshot", "fev_chronos_zeroshot")]
)
def test_the_aggregates_are_fevs(name, file):
    expected = pd.read_csv(FIXTURES / f"suites/{file}_leaderboard_recomputed.csv", index_col=0)
    board = their_leaderboard(name).loc[expected.index]
    assert board.n_leaked.tolist() == expected.leaked_tasks.tolist()
    for metric in declared(name).rules.metrics:
        skill, wins = (expected[f"{metric.upper()}_{end}"] for end in ("skill", "win_rate"))
        assert_allclose(100 * (1 - board[f"relative_{metric}"]), skill, atol=5.1e-3)  # two decimals
        scores = their_rows(name).pivot(index="task", columns="method", values=metric)
        doubt = 100 * ties_in(scores)[board.index] / (len(board) - 1)
        assert ((100 * board[f"win_rate_{metric}"] - wins).abs() <= doubt + 5.1e-3).all()


@pytest.mark.parametrize(
    ("name", "count"), [("gift-eval", 32), ("fev-bench", 9), ("chronos-zeroshot", 20)]
)
def test_seasonal_naive_has_the_published_scores(mirror, name, count):
    run = harness.run(name, [], available=True, published=True, **HERE)
    checked = [task.name for task in declared(name).tasks if task.checked]
    metrics = declared(name).rules.metrics
    ours = run.tasks.query("source == 'ours'").set_index("task").loc[checked, metrics]
    theirs = their_rows(name).query("method in ['seasonal_naive', 'Seasonal Naive']")
    assert len(ours) == count
    assert_allclose(ours, theirs.set_index("task").loc[checked, metrics], rtol=1e-5)
    assert (run.leaderboard.source == "published").sum() == their_rows(name).method.nunique()
    assert run.leaderboard.partial.all()


def test_one_command_says_where_a_method_stands(mirror):
    write(
        "submissions/mine.py",
        "import harness\n@harness.method\ndef mine(y, h, m): return [y[-1]] * h",
    )
    tasks = ["--tasks", "ett1/W,hospital,us_births/M"]
    done = command("run", "gift-eval", "--available", "--published", "-m", "mine", *tasks)
    assert done.returncode == 0, done.stderr
    assert "PARTIAL, 3 of 97 tasks" in done.stdout
    assert "Of 121 published models" in done.stdout
    assert "[published] [leak]" in done.stdout
    board = pd.read_parquet("leaderboards/gift-eval/leaderboard.parquet").set_index("method")
    rows = their_rows("gift-eval").pivot(index="task", columns="method", values="mase")
    rows = rows.loc[["ett1/W/short", "hospital/M/short", "us_births/M/short"]]
    expected = np.exp(np.log(rows.div(rows.seasonal_naive, axis=0)).mean())
    assert_allclose(board.relative_mase["chronos-2"], expected["chronos-2"])
    assert_allclose(board.relative_mase["mine"], expected["naive"], rtol=1e-6)


def test_monashs_ses_decides_which_tasks_get_published_rows(mirror):
    tasks = ["CIF 2016", "Tourism Yearly", "Hospital", "Carparts", "Vehicle Trips"]
    run = harness.run("monash", "theta", tasks=tasks, published=True, **HERE)
    table = run.tasks.pivot(index="task", columns="method", values="mase")
    assert table.SES.isna().to_dict() == {task: task == "Vehicle Trips" for task in tasks}
    assert_allclose(table.ses.drop("Vehicle Trips"), table.SES.dropna(), rtol=0.02)
    assert table.seasonal_naive["Tourism Yearly"] == pytest.approx(3.552, abs=5e-4)
    assert run.leaderboard.n_tasks.max() == 4
    assert "Vehicle Trips" in run.show()


def repeat_cells(tasks):
    run = harness.run(
        "long-horizon", "naive", tasks=tasks, available=True, published=True, quiet=True
    )
    table = run.table("task", overrides="drop_last_batch").set_index("task")
    ours, theirs = (table[table.method == name][["mse", "mae"]] for name in ("naive", "Repeat"))
    assert_allclose(ours, theirs, atol=5.1e-4)  # three decimals
    return run, ours.size


def test_naive_is_repeat_once_the_last_batch_is_dropped(mirror):
    run, cells = repeat_cells("ILI,ETTh1/720,Exchange/720")
    assert cells == 12
    whole = run.tasks.query("task == 'ILI/24'")  # too far from Repeat to get published rows
    assert whole.mse.tolist() == pytest.approx([6.21332], abs=1e-5)
    assert "SCORED WITH drop_last_batch" in run.show(overrides="drop_last_batch")
    assert not list(run.folder.rglob("forecasts"))
    assert "forecasts themselves are not" in run.show()


@pytest.mark.slow
def test_naive_is_repeat_in_all_56_cells(mirror):
    assert repeat_cells("ETT*,Weather,Exchange,ILI")[1] == 56


@pytest.mark.slow
def test_linear_is_within_5_percent_of_nlinear(mirror):
    run = harness.run("long-horizon", "linear", tasks="ETT*", published=True, quiet=True)
    table = run.tasks.pivot(index="task", columns="method", values="mse")
    assert len(table) == 16
    assert (table.linear / table.NLinear).mean() <= 1.05


def test_the_submission_for_gift_eval_has_its_eleven_metrics(mirror):
    expected = pd.read_csv(FIXTURES / "suites/gift_eval_seasonal_naive.csv", index_col=0)
    harness.run("gift-eval", [], tasks=expected.index.tolist(), out="run", **HERE)
    done = command("show", "run", "-m", "seasonal_naive", "--format", "submission")
    table = pd.read_csv(io.StringIO(done.stdout), index_col="dataset").loc[expected.index]
    assert_allclose(table.iloc[:, 1:12], expected.iloc[:, 1:], rtol=1e-5)
    assert table.loc["ett1/H/short"].iloc[-2:].tolist() == ["Energy", 7]


def test_the_submission_for_fev_spells_each_task_as_fev_does(mirror):
    expected = pd.read_csv(FIXTURES / "suites/fev_bench_tasks.csv", index_col=0)
    expected = expected.drop(columns=["dataset_fingerprint", "in_mini"])
    run = harness.run("fev-bench", [], tasks=expected.index.tolist(), **HERE)
    text = run.submission("seasonal_naive").to_csv(index=False)
    table = pd.read_csv(io.StringIO(text), index_col="task_name")
    pd.testing.assert_frame_equal(table.loc[expected.index, expected.columns], expected)
    assert table.test_error["hospital"] == pytest.approx(0.8075126, rel=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 3}, "gift-eval sets its own horizon"),
        ({"published": True, "validate": True}, "Give --published or --validate"),
        ({"published": ["chronos2"]}, "Did you mean 'chronos-2'"),
        ({"tasks": "ett3/*"}, "Unknown task 'ett3/\\*'"),
        ({"seeds": "0,x"}, "Each seed must be a whole number"),
        ({"id_column": "a"}, "A suite says how its files are read"),
    ],
)
def test_a_wrong_option_is_refused_before_any_download(options, message):
    with pytest.raises(HarnessError, match=message):
        harness.run("gift-eval", "naive", **options)


def test_a_suite_shares_no_table_with_other_data():
    with pytest.raises(HarnessError, match="its own definitions"):
        harness.run(["gift-eval", "m3"], "naive")
    with pytest.raises(HarnessError, match="no published results"):
        harness.run(["m1", "m3"], "naive", published=True)
