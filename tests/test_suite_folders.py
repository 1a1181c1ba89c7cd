"""A suite's folder over several commands: what stays, what goes, and what is refused."""

import pandas as pd
import pytest
from helpers import long_frame, toy_series, write
from pandas.testing import assert_frame_equal

import harness
from harness import HarnessError

HERE = {"workers": 0, "quiet": True}
MODEL = """
import harness

@harness.method
def noisy(y, horizon, period, rng, size=0.1):
    if size < 0 and y[0] > 0:
        raise ValueError("no")
    return y[-1] * rng.lognormal(0, abs(size), horizon)
"""


def data(*names):
    for i, name in enumerate(names):
        series = [y[i : 30 + i] for y in toy_series(5, 1)]
        write(f"{name}.csv", long_frame(series).to_csv(index=False))


def suite(*names, keys="horizon = 3"):
    data("a", "b", "c")
    tasks = "\n".join(f'{name} = {{ path = "{name}.csv", {keys} }}' for name in names)
    return write("own.toml", f"[tasks]\n{tasks}\n")


def experiment(sizes, kind="tune", **options):
    data("a", "b")
    write("model.py", MODEL)
    head = 'data = ["a.csv", "b.csv"]\nhorizon = 3\nseeds = [0, 1]\nout = "run"\n'
    write("e.toml", f'{head}[methods.ours]\nmethod = "model.py"\n{kind} = {{ size = {sizes} }}\n')
    return harness.run("e.toml", **HERE, **options)


def test_seeds_of_another_grid_are_not_averaged_in():
    experiment([0.01, 0.02])
    later = experiment([0.3, 0.4], seeds=[0])
    fresh = experiment([0.3, 0.4], seeds=[0], out="fresh")
    assert harness.load(later.folder).leaderboard.relative_mase.equals(
        fresh.leaderboard.relative_mase
    )


def test_tasks_that_were_tuned_over_different_grids_are_different_versions():
    experiment([0.01, 0.02])
    experiment([0.3, 0.4], tasks="a")
    assert {"ours [version 1]", "ours [version 2]"} < {*harness.load("run").leaderboard.method}


def test_an_experiments_table_has_only_the_rows_of_its_file():
    experiment([0.1, 0.2], "grid")
    experiment([0.1], "grid")
    assert harness.load("run").methods == ["ours(size=0.1)", "seasonal_naive"]


def test_a_setting_that_fails_is_not_chosen_for_the_score_of_its_stand_in():
    run = experiment([-1.0, 2.0], on_failure="naive")
    assert run.tuning.setting[run.tuning.chosen].str.contains("2.0").all()


def test_a_new_seed_must_have_the_windows_of_the_others():
    harness.run(suite("a"), "drift", out="run", **HERE)
    with pytest.raises(HarnessError, match="holds another run: horizon is 3 there and 4 here"):
        harness.run(suite("a", keys="horizon = 4"), "drift", out="run", seeds=[1], **HERE)


def test_a_task_that_left_the_suite_leaves_its_table():
    harness.run(suite("a", "b"), "drift", out="run", **HERE)
    run = harness.run(suite("a", "c"), "drift", out="run", **HERE)
    assert run.show().startswith("own: 2 tasks")
    assert harness.load("run").show() == run.show()


def test_the_title_names_every_data_set_of_a_list_that_grew():
    data("a", "b", "c")
    harness.run(["a.csv", "b.csv"], "drift", horizon=3, out="run", **HERE)
    harness.run(["c.csv"], "drift", horizon=3, out="run", **HERE)
    assert sorted(harness.load("run").show().split(": 3 tasks")[0].split("+")) == ["a", "b", "c"]


@pytest.mark.parametrize("keys", ['horizon = 3, target_column = "typo"', "horizon = 300"])
def test_overwriting_loses_nothing_if_a_task_is_refused(keys):
    before = harness.run(suite("a"), "drift", out="run", **HERE).leaderboard
    with pytest.raises(HarnessError):
        harness.run(suite("a", keys=keys), "drift", out="run", overwrite=True, **HERE)
    assert_frame_equal(harness.load("run").leaderboard, before)


def test_dropping_touches_only_the_stored_tasks():
    harness.run(suite("a", "b"), ["drift", "mean"], tasks="a", out="run", **HERE)
    run = harness.run("own.toml", drop="mean", out="run", **HERE)
    assert run.tasks[["task", "method"]].values.tolist() == [
        ["a", "drift"],
        ["a", "seasonal_naive"],
    ]


def test_a_window_would_weaken_a_suites_baseline():
    with pytest.raises(HarnessError, match="sets its own window"):
        harness.run(suite("a"), "drift", window=5, **HERE)


def test_files_of_one_name_are_told_apart_by_their_folders():
    data("x/W", "y/W")
    run = harness.run(["x/W.csv", "y/W.csv"], "drift", horizon=3, **HERE)
    assert run.tasks.task.unique().tolist() == ["x/W", "y/W"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [('first_cutoff = "banana"', "must be a date"), ("test = 2", "at least the horizon's 3")],
)
def test_bad_keys_of_a_task_are_explained(keys, message):
    with pytest.raises(HarnessError, match=message):
        harness.run(suite("a", keys=f"horizon = 3, {keys}"), "drift", **HERE)


def test_published_rows_stay_and_a_submission_is_of_one_version(mirror):
    first = harness.run("gift-eval", "ours=naive", tasks="ett1/W", published=["tide"], **HERE)
    with pytest.warns(UserWarning, match="1 of the 97 tasks"):
        first.submission("ours")
    harness.run("gift-eval", "ours=drift", tasks="ett2/W", **HERE)
    rows = pd.read_parquet(first.folder / "tasks.parquet")
    assert rows.task[rows.method == "tide"].tolist() == ["ett1/W/short", "ett2/W/short"]
    with pytest.raises(HarnessError, match="Different code made"):
        harness.load(first.folder).submission("ours")
