"""Experiments: grids, tuning and seeds from one file."""

import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from clusters import wait_until
from helpers import HARNESS, ROOT, board, command, long_frame, toy_series, write
from pandas.testing import assert_frame_equal

import harness
from harness import HarnessError

HERE = {"workers": 0, "quiet": True}
MODELS = """
import time
import numpy as np
import harness

@harness.method
class Window:
    def __init__(self, size=3, noise=0.01, pause=0.0):
        self.size, self.noise, self.pause = size, noise, pause

    def fit(self, series, horizon, period, rng):
        time.sleep(self.pause)
        self.factor = rng.lognormal(0, self.noise)

    def predict(self, series, horizon, period):
        return [[self.factor * y[-self.size :].mean()] * horizon for y in series]
"""
EXPERIMENT = """
data = ["a.csv", "b.csv"]
horizon = 3
origins = 2
seeds = [0, 1]

[methods.ours]
method = "models.py"
tune = { size = [1, 4, 12] }

[methods.ablation]
method = "Window(noise=0.1)"
grid = { size = [2, 6] }
"""


def prepare(folder=".", change=lambda y: y):
    for name, period in (("a", 12), ("b", 1)):
        series = [change(y[:30]) for y in toy_series(5, period)]
        write(f"{folder}/{name}.csv", long_frame(series).to_csv(index=False))
    write(f"{folder}/models.py", MODELS)
    return write(f"{folder}/paper.toml", EXPERIMENT)


def test_a_tuned_method_is_one_row_with_each_tasks_best_setting():
    run = harness.run(prepare("elsewhere"), workers=2, quiet=True)
    assert run.folder == Path("leaderboards/paper")
    rows = {"ours", "ablation(size=2)", "ablation(size=6)", "seasonal_naive"}
    assert set(run.leaderboard.method) == rows
    chosen = run.tuning[run.tuning.chosen].set_index("task").setting
    assert chosen.a != chosen.b
    settings = ["elsewhere/models.py", *(f"Window(size={size})" for size in (1, 4, 12))]
    for task in "ab":
        options = {"horizon": 3, "origins": 2, **HERE}
        trial = board(harness.run(f"elsewhere/{task}.csv", settings, validate=True, **options))
        assert chosen[task] == trial.mase.drop("Window").idxmin()
        test = board(harness.run(f"elsewhere/{task}.csv", settings, seed=1, **options))
        [row] = run.tasks.query("task == @task and method == 'ours' and seed == 1").itertuples()
        assert (row.setting, row.mase) == (chosen[task], test.mase[chosen[task]])
    assert_frame_equal(harness.load(run.folder).tuning, run.tuning)


@pytest.mark.parametrize(("validate", "hidden"), [(False, 6), (True, 12)])
def test_the_values_that_are_scored_change_no_tuning_choice(rng, validate, hidden):
    def spoiled(y):
        return np.append(y[:-hidden], rng.normal(0, 1e4, hidden))

    one = harness.run(prepare("one"), out="1", validate=validate, **HERE)
    other = harness.run(prepare("other", spoiled), out="2", validate=validate, **HERE)
    assert_frame_equal(one.tuning, other.tuning)
    assert one.tuning.score.notna().all()
    assert not np.isclose(one.tasks.mase, other.tasks.mase).any()


def test_validation_on_a_suite_ends_before_its_first_test_origin():
    prepare()
    suite = write("own.toml", '[tasks]\nt = { path = "a.csv", horizon = 2, origins = 6 }')
    test, trial = (harness.run(suite, [], validate=v, **HERE) for v in (False, True))
    assert test.task("t").scores.origin.min() == 18
    assert sorted(set(trial.task("t").scores.origin)) == [10, 12, 14, 16]  # each keeps half of 18
    assert {*map(len, pd.read_parquet(trial.folder / "t/series.parquet")["values"])} == {18}
    assert "VALIDATION" in trial.show()
    assert trial.leaderboard.validation.all()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_an_experiment_killed_halfway_resumes_to_the_same_tables(number):
    prepare()
    write("models.py", MODELS.replace("pause=0.0", "pause=0.3"))
    arguments = ["run", "paper.toml", "--workers", "1"]
    with subprocess.Popen([*HARNESS, *arguments, "--out", "cut"], stderr=subprocess.DEVNULL) as run:
        wait_until(lambda: len(list(Path().glob("cut/a/models/*/fit*"))) > 1)
        run.send_signal(number)
    assert "has not finished" in command("show", "cut").stderr
    fits = {path: path.stat().st_mtime_ns for path in Path().glob("cut/a-tuning/models/*/fit*")}
    assert command(*arguments, "--out", "cut", "--resume").returncode == 0
    assert len(fits) == 3
    assert fits == {path: path.stat().st_mtime_ns for path in fits}
    harness.run("paper.toml", out="whole", **HERE)
    for name in ("tasks", "leaderboard", "tuning"):
        cut, whole = (pd.read_parquet(f"{folder}/{name}.parquet") for folder in ("cut", "whole"))
        assert_frame_equal(*(t.drop(columns="cpu_seconds", errors="ignore") for t in (cut, whole)))


def test_a_setting_that_fails_is_never_chosen():
    prepare()
    write("paper.toml", EXPERIMENT.replace("[1, 4, 12]", '["many", 4]'))
    run = harness.run("paper.toml", **HERE)
    assert run.ok
    assert set(run.tuning[run.tuning.chosen].setting) == {"Window(size=4)"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tune = { size = [1, 4, 12] }", "tune = { size = 4 }", "must list each parameter's"),
        ("tune = { size", "tune = { sise", "Did you mean 'size'"),
        ("tune =", "tuned =", "Did you mean 'tune'"),
        ("origins = 2", "origns = 2", "Did you mean 'origins'"),
        ("grid = { size = [2, 6] }", "grid = { size = [2] }\ntune = { size = [1] }", "both grid"),
        ("horizon = 3", "horizon = 14", "Task a, in tuning"),
    ],
)
def test_a_wrong_experiment_is_refused_with_the_cause(old, new, message):
    prepare()
    with pytest.raises(HarnessError, match=message):
        harness.run(write("paper.toml", EXPERIMENT.replace(old, new)), **HERE)


def test_the_manuals_paper_needs_one_file_and_one_command(mirror):
    """On three of its nine data sets, with two of its five seeds."""
    page = (ROOT / "docs/experiments.md").read_text(encoding="utf-8")
    write("submissions/ridge.py", re.search("```python\n(.*?)```", page, re.DOTALL)[1])
    write("paper.toml", re.search("```toml\n(.*?)```", page, re.DOTALL)[1])
    done = command("run", "paper.toml", "--tasks", "monash_m*_yearly,*m1_q*", "--seeds", "0,1")
    assert done.returncode == 0, done.stderr
    table = harness.load("leaderboards/paper").leaderboard.set_index("method")
    assert table.relative_mase.notna().all()
    assert table.source.value_counts().to_dict() == {"ours": 5, "published": 4}
    assert table.relative_mase_sd["ours"] > 0
