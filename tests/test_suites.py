"""Suites of a user's own, and lists of data sets."""

import io
import json
import re
import shutil
import time
from dataclasses import replace
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import FIXTURES, ROOT, board, command, long_frame, panel_of, toy, toy_series, write
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import harness
from harness import HarnessError

HERE = {"workers": 0, "quiet": True}
LEVELS = np.arange(1, 10) / 10


def several(count=3):
    return [replace(toy(seed=i), name=f"set{i}") for i in range(count)]


def noisy(y, horizon, period, rng):
    return y[-1] * rng.lognormal(0, 0.1, horizon)


def test_each_group_is_a_task_with_the_score_of_its_own_run():
    run = harness.run(several(), ["theta", "drift"], **HERE)
    alone = [harness.run(data, ["theta", "drift", "seasonal_naive"], **HERE) for data in several()]
    expected = pd.DataFrame(
        {
            f"set{i}/{group}": board(own, group).mase
            for i, own in enumerate(alone)
            for group in ("quarterly", "yearly")
        }
    ).T
    found = run.tasks.pivot(index="task", columns="method", values="mase")
    assert_allclose(found, expected[found.columns])
    table = pd.read_parquet(run.folder / "leaderboard.parquet").set_index("method")
    ratios = expected.div(expected.seasonal_naive, axis=0)
    assert_allclose(table.relative_mase, stats.gmean(ratios[table.index]))
    assert_allclose(table["rank"], expected.rank(axis=1).mean()[table.index])
    rivals = expected.drop(columns="theta")
    assert table.win_rate.theta == pytest.approx(rivals.gt(expected.theta, axis=0).mean(axis=None))
    assert table.relative_mase.is_monotonic_increasing
    assert_frame_equal(harness.load(run.folder).leaderboard, run.leaderboard)
    assert board(run.task("set1/yearly")).mase.theta == found.theta["set1/yearly"]


def test_the_intervals_are_those_of_a_bootstrap_over_tasks():
    run = harness.run(several(8), "drift", **HERE)
    ratios = run.table("task").query("method == 'drift'").relative_mase
    oracle = stats.bootstrap([ratios], stats.gmean, method="percentile", rng=0)
    [row] = run.leaderboard.query("method == 'drift'").itertuples()
    # With 1,000 resamples, a 2.5% quantile has a standard error of 0.085 standard deviations.
    ends = row.relative_mase_lower, row.relative_mase_upper
    assert_allclose(ends, oracle.confidence_interval, atol=0.3 * oracle.standard_error)


def test_tables_tests_and_report_by_command():
    done = command(
        "run", "m1", "m3", "--limit", 4, "-m", "drift", "-m", "a<b>&=naive", "--out", "run"
    )
    assert "m1+m3: 7 tasks; PARTIAL" in done.stdout, done.stderr
    table = pd.read_csv(
        io.StringIO(command("show", "run", "--by", "frequency", "--format", "csv").stdout)
    )
    assert table.groupby("frequency").n_tasks.max().to_dict() == {
        "yearly": 2, "quarterly": 2, "monthly": 2, "other": 1,
    }  # fmt: skip
    assert table.partial.all()
    latex = command("show", "run", "--by", "horizon", "--format", "latex").stdout
    assert r"a\textless{}b\textgreater{}\&" in latex
    assert "have no domain" in command("show", "run", "--by", "domain").stderr
    assert "--group applies only to one run" in command("show", "run", "--group", "x").stderr
    scores = harness.load("run").tasks.pivot(index="task", columns="method", values="mase")
    test = stats.ttest_rel(np.log(scores.drift), np.log(scores["a<b>&"]))
    assert f"p = {test.pvalue:.3f}" in " ".join(
        command("compare", "run", "drift", "a<b>&").stdout.split()
    )
    # Demšar (2006), Table 5: q is 2.343 for three methods.
    assert f"{2.343 * np.sqrt(3 * 4 / (6 * 7)):.2f}" in command("compare", "run").stdout
    assert command("report", "run", "--figures", "pdf").returncode == 0
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert "a&lt;b&gt;&amp;" in page
    assert "data:image/svg+xml" in page
    assert Path("run/report-figures/critical-difference.pdf").stat().st_size > 1000


def test_a_method_that_fails_on_one_task_has_no_place():
    def brittle(y, horizon, period):
        return np.full(horizon, y[-1] if period == 1 else np.nan)

    run = harness.run(several(2), [brittle, "drift"], **HERE)
    assert not run.ok
    for table in (run.leaderboard, run.table(methods="brittle")):
        assert table.iloc[-1][["relative_mase", "rank", "place"]].isna().all()
    assert "brittle failed on series of 2 tasks (set0/quarterly, set1/quarterly)" in run.show()
    run = harness.run(several(2), brittle, on_failure="naive", **HERE)
    assert run.leaderboard.relative_mase.notna().all()
    assert "brittle [+naive]" in run.show()


def test_methods_and_tasks_accumulate_until_they_are_dropped_or_overwritten():
    def counts(run):
        return run.leaderboard.set_index("method").n_tasks.to_dict()

    options = {"out": "run", **HERE}
    harness.run(several(), "drift", tasks="set0", **options)
    second = harness.run(several(), "mean", tasks="set1", **options)
    assert counts(second) == {"mean": 2, "seasonal_naive": 2}
    assert counts(harness.load("run")) == {"drift": 2, "mean": 2, "seasonal_naive": 4}
    assert counts(harness.run(several(), drop="drift", **options)) == {
        "mean": 2,
        "seasonal_naive": 4,
    }
    with pytest.raises(HarnessError, match="validate is the default there and True here"):
        harness.run(several(), "mean", validate=True, **options)
    mine = Path(write("run/set2/yearly/notes.txt", "mine"))
    harness.run(several(1), "naive", overwrite=True, **options)
    assert counts(harness.load("run")) == {"naive": 2, "seasonal_naive": 2}
    assert len(list(Path("run").rglob("run.json"))) == 2
    assert mine.exists()


def test_a_suite_and_a_run_keep_out_of_each_others_folders():
    harness.run(toy(), "naive", out="one", **HERE)
    harness.run(several(1), "naive", out="many", **HERE)
    for data, out in ((several(1), "one"), (toy(), "many")):
        with pytest.raises(HarnessError, match="another --out"):
            harness.run(data, "naive", out=out, overwrite=True, **HERE)


def test_a_method_that_was_edited_between_tasks_is_not_one_row():
    for factor, tasks in ((1, "set0"), (2, "set1")):
        source = (
            f"import harness\n@harness.method\ndef ours(y, h, m): return [{factor} * y[-1]] * h"
        )
        harness.run(several(2), write("ours.py", source), tasks=tasks, out="run", **HERE)
    table = harness.load("run").leaderboard.set_index("method")
    assert table.relative_mase.isna().to_dict() == {
        "seasonal_naive": False, "ours [version 1]": True, "ours [version 2]": True,
    }  # fmt: skip


def test_seeds_give_a_mean_and_a_spread():
    run = harness.run(several(), [noisy, "drift"], seeds=[0, 1, 2], **HERE)
    assert len(run.tasks) == 6 * 3 * 3
    scores = run.tasks.pivot(index=["task", "seed"], columns="method", values="mase")
    alone = harness.run(several()[1], noisy, seed=2, **HERE)
    assert scores.noisy["set1/yearly", 2] == board(alone, "yearly").mase.noisy
    ratios, table = (
        (scores.noisy / scores.seasonal_naive).unstack(),
        run.leaderboard.set_index("method"),
    )
    assert table.relative_mase.noisy == pytest.approx(stats.gmean(ratios.mean(axis=1)))
    assert table.relative_mase_sd.noisy == pytest.approx(stats.gmean(ratios).std(ddof=1))
    assert table.relative_mase_sd.drift == pytest.approx(0, abs=1e-12)
    assert run.task("set0/yearly", seed=1).methods == ["noisy", "seasonal_naive"]
    assert "From seed to seed" in run.compare("noisy", "drift").sections[0].text


def test_the_spread_over_seeds_widens_the_interval():
    twins = [replace(panel_of(("g", 4, 1, toy_series(2, 1))), name=name) for name in "abc"]
    [one, many] = (harness.run(twins, noisy, seeds=s, out=str(s), **HERE) for s in ([0], [0, 1, 2]))
    widths = [
        r.leaderboard.eval("relative_mase_upper - relative_mase_lower").max() for r in (one, many)
    ]
    assert widths[0] < 1e-9 < 0.01 < widths[1]


def test_tasks_share_one_queue():
    """Each task is one long forecast, which goes on only once the other's has begun."""

    def meeting(y, horizon, period):
        (place / str(y[0])).touch()
        deadline = time.monotonic() + 60
        while len(list(place.iterdir())) < 2:
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return np.full(horizon, y[-1])

    (place := Path("met").absolute()).mkdir()
    data = [replace(panel_of(("g", 2, 1, toy_series(1, 1, i))), name=f"set{i}") for i in (0, 1)]
    assert harness.run(data, meeting, workers=2, quiet=True).ok


def test_the_manuals_own_suite_runs():
    page = (ROOT / "docs/suites.md").read_text(encoding="utf-8")
    write("datasets/mine.toml", re.search("```toml\n(.*?)```", page, re.DOTALL)[1])
    table = harness.run("mine", "drift", limit=5, **HERE).table("domain")
    assert table.groupby("domain").relative_wql.count().to_dict() == {"Industry": 2, "Tourism": 2}


def test_a_stored_suite_opens():
    shutil.copytree(FIXTURES / "suite_format_1", "old")
    run = harness.load("old")
    stored = pd.read_parquet("old/leaderboard.parquet")
    assert_frame_equal(run.leaderboard[stored.columns], stored)
    assert run.tuning.chosen.sum() == 1
    assert "rival [published]" in run.show()
    assert len(run.task("a").forecasts)


def awkward_items(rng):
    """Items by targets: with gaps, a late start, a constant history and a short one."""
    items = [10 + rng.normal(size=(2, n)).cumsum(axis=1) for n in (60, 45, 50, 40, 17)]
    items[0][0, [5, 47, 53, 58]] = items[1][1, :36] = np.nan
    items[2][0, :44], items[3][1] = 3.0, items[3][1] / 100
    return items


def benchmark_twin(items, horizon, origins, season, pad):
    """Seasonal naive's terms, point by point."""
    for i, item in enumerate(items):
        for target, y in enumerate(item):
            for origin in range(len(y) - origins * horizon, len(y), horizon):
                past, changes = y[:origin], np.abs(y[season:origin] - y[: origin - season])
                scale = pd.Series(changes).mean() or np.nan
                filled = pd.Series(past).ffill()
                filled = (filled if pad else filled.bfill()).fillna(0).to_numpy()
                spread = np.sqrt(np.mean(np.square(filled[season:] - filled[:-season])))
                for step, actual in enumerate(y[origin : origin + horizon]):
                    point = filled[-season + step % season]
                    z = np.array([NormalDist().inv_cdf(level) for level in LEVELS])
                    quantiles = point + z * spread * np.sqrt(step // season + 1)
                    loss = (
                        2 * np.abs((actual - quantiles) * ((actual <= quantiles) - LEVELS)).mean()
                    )
                    error = abs(actual - point)
                    yield {
                        "item": i, "target": target, "origin": origin - len(y), "size": abs(actual),
                        "loss": loss, "error": error, "mase": error / scale, "sql": loss / scale,
                    }  # fmt: skip


def lists_file(items, ends=None):
    ends = ends or ["2024-03-31"] * len(items)
    times = [
        pd.date_range(end=e, periods=item.shape[1]) for e, item in zip(ends, items, strict=True)
    ]
    columns = {"id": [f"i{i}" for i in range(len(items))], "timestamp": [t.tolist() for t in times]}
    columns |= {name: [item[k] for item in items] for k, name in enumerate("ab")}
    pq.write_table(pa.table(columns), "items.parquet")


def own_suite(rules, task):
    return write(
        "own.toml",
        f"{rules}\nquantiles = {LEVELS.tolist()}\n"
        f'[tasks]\nt = {{ path = "items.parquet", layout = "lists", cutoff = "each", {task} }}',
    )


def test_pooling_by_points_is_gluontss(rng):
    lists_file(items := awkward_items(rng))
    rules = (
        'metrics = ["mase", "wql"]\npooling = "points"\nversions.seasonal_naive = "benchmark_naive"'
    )
    run = harness.run(own_suite(rules, "horizon = 4, origins = 3, period = 3"), [], **HERE)
    terms = pd.DataFrame(benchmark_twin(items, 4, 3, 3, pad=False))
    expected = terms.mase.mean(), terms.loss.sum() / terms["size"].sum()
    assert_allclose(run.tasks[["mase", "wql"]].iloc[0], expected)


def test_pooling_by_origins_is_fevs(rng):
    lists_file(items := awkward_items(rng))
    rules = (
        'metrics = ["sql", "mase", "wql", "wape"]\npooling = "origins"\n'
        'versions.seasonal_naive = "benchmark_naive(pad_with_zeros=True)"'
    )
    run = harness.run(own_suite(rules, "horizon = 4, origins = 3, period = 3"), [], **HERE)
    terms = pd.DataFrame(benchmark_twin(items, 4, 3, 3, pad=True))
    cells = terms.groupby(["origin", "target"]).mean()
    sizes = cells["size"].clip(lower=1)
    expected = [
        each.mean() for each in (cells.sql, cells.mase, cells.loss / sizes, cells.error / sizes)
    ]
    assert_allclose(run.tasks[["sql", "mase", "wql", "wape"]].iloc[0], expected)


def test_a_first_cutoff_keeps_only_whole_windows_with_enough_history(rng):
    items = [rng.normal(size=(2, n)) for n in (40, 40, 40, 12)]
    lists_file(items, ["2024-03-31", "2024-03-26", "2024-03-01", "2024-03-29"])
    task = 'horizon = 4, origins = 2, first_cutoff = "2024-03-20", min_history = 5'
    scores = harness.run(own_suite("", task), [], **HERE).task("t").scores
    cutoffs = scores[scores.unique_id.str.endswith("/a")].groupby("unique_id").cutoff
    assert cutoffs.agg(lambda own: own.dt.day.tolist()).to_dict() == {
        "i0/a": [20, 24], "i1/a": [20], "i3/a": [24],
    }  # fmt: skip


def test_conventions_score_the_median_and_give_a_point_forecast_quantiles(rng):
    def skewed(y, horizon, period, quantiles):
        return harness.Forecast(np.full(horizon, 1e6), np.full((horizon, len(quantiles)), y[-1]))

    def plain(y, horizon, period):
        return np.full(horizon, y[-1])

    lists_file([rng.normal(size=(2, 30))])
    rules = 'metrics = ["mase", "wql"]\nconventions = ["median", "point_as_quantiles"]'
    run = harness.run(own_suite(rules, "horizon = 4"), [skewed, plain], **HERE)
    scores = run.tasks.set_index("method")[["mase", "wql"]]
    assert_allclose(scores.loc["skewed"], scores.loc["plain"], equal_nan=False)
    by_step = (
        run.task("t")
        .table("step", metrics="mae")
        .pivot(index="step", columns="method", values="mae")
    )
    assert_allclose(by_step.skewed, by_step.plain)


def test_a_suites_own_version_does_not_change_a_combinations_members(rng):
    lists_file([10 + rng.normal(size=(2, 30))])
    suite = own_suite('versions = { mean = "drift" }', "horizon = 4")
    both = "combination(methods=['mean', 'naive'])"
    own, plain = harness.run(suite, ["mean", both], **HERE), own_suite("", "horizon = 4")
    usual = harness.run(plain, ["drift", both], out="usual", **HERE)
    assert sorted(own.tasks.mase) == sorted(usual.tasks.mase)


def test_published_rows_join_only_where_the_check_passes():
    for name in "abc":
        long_frame(toy_series(3, 12, ord(name))).to_csv(f"{name}.csv", index=False)
    tasks = "".join(f'{name} = {{ path = "{name}.csv", horizon = 4 }}\n' for name in "abc")
    source = '[published]\nfile = "theirs.csv"\nsource = "A paper"\ndate = "2026"\n'
    check = 'check = { ours = "seasonal_naive", theirs = "SN", within = 0.001 }\n'
    suite = write("own.toml", f"{source}{check}[tasks]\n{tasks}")
    base = harness.run(suite, [], **HERE).tasks.set_index("task").mase
    theirs = pd.concat({"SN": base * [1, 1, 1.15], "NA": base * [0.5, 0.8, 0.1]}, names=["method"])
    theirs.to_csv("theirs.csv")
    run = harness.run(suite, [], published=True, **HERE)
    assert set(run.tasks.query("source == 'published'").task) == {"a", "b"}
    assert run.leaderboard.set_index("method").relative_mase["NA"] == pytest.approx(0.4**0.5)
    assert all(part in run.show() for part in ("2 of 3 tasks", "c (13.04%)", "A paper, as of 2026"))
    assert json.loads((run.folder / "suite.json").read_text())["published"]["file"] == "theirs.csv"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tasks]\nt = { data = 'm3/other', horizn = 3 }", "Did you mean 'horizon'"),
        ("[tasks]\nt = { data = 'm3/other', origins = 0 }", "In task t: origins must be"),
        ("[tasks]\nt = { horizon = 3 }", "needs one of data, path and url"),
        ("[tasks]\nt = { path = 'no.csv' }", "Task t: There is no file"),
        ("[tasks]\nt = { url = 'http://a/b', mirror_path = '../b' }", "a relative path"),
        ("pooling = 'all'\n[tasks]\nt = { data = 'm3/other' }", "pooling must be one of"),
        ("metrics = ['mean_error']\n[tasks]\nt = { data = 'm3/other' }", "of a loss"),
        ("tasks = 3", "needs a table"),
    ],
)
def test_a_wrong_suite_is_refused_with_the_cause(text, message):
    with pytest.raises(HarnessError, match=message):
        harness.run(write("own.toml", text), "naive", **HERE)
    assert not Path("leaderboards").exists()
