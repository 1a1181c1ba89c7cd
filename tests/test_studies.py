"""`harness reproduce`: the exact cells of the built-in studies, and the judging of any study."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, command, panel_of, toy, write
from numpy.testing import assert_allclose

import harness
from harness.studies import Cause, Claim, Rank, Score, Study, Tolerance, Trial, beats, finding

HERE = {"workers": 0, "quiet": True}


def counts(cells):
    return cells.status.value_counts().to_dict()


def test_m3_is_exact_but_for_one_known_cell(mirror):
    result = harness.reproduce("m3", **HERE)
    cells = pd.read_parquet(result.folder / "cells.parquet")
    by_step = cells[cells.table.str.startswith("2002")]
    assert counts(by_step[by_step.method != "HKSG"]) == {"exact": 360}
    assert counts(by_step[by_step.method == "HKSG"]) == {"not run": 60}
    assert cells.ours[cells.status == "not run"].isna().all()
    quoted = cells[cells.table == "2000 as quoted"]
    assert counts(quoted) == {"exact": 29, "differs": 1}
    assert quoted.query("status == 'differs'").method.item() == "THETAsm"
    theta = quoted.query("method == 'THETA' and group == 'all'")
    assert theta[["ours", "beside"]].round(2).to_numpy().tolist() == [[13.01, 13.05]]
    assert set(result.claims.status) == {"holds"}
    assert round(result.runs["m3"].table(methods="m3:THETA").smape.iloc[-1], 2) == 12.76

    # With today's sMAPE in place of the original, only 12 of the quoted cells match.
    study = finding.find("m3")
    changed = replace(study, measures=dict.fromkeys(study.measures, Score("smape")))
    cells = harness.reproduce(changed, **HERE).cells
    assert counts(cells[cells.table == "2000 as quoted"]) == {"exact": 12, "differs": 18}


@pytest.mark.parametrize("study", ["bagged-ets-2014", "bagged-ets-2016"])
def test_the_bagging_papers_entrant_means_are_exact(mirror, study):
    result = harness.reproduce(study, refit=False, **HERE)
    assert counts(result.cells.dropna(subset="ours")) == {"exact": 132}
    assert set(result.claims.status) == {"not run"}


@pytest.mark.slow
def test_the_working_papers_monthly_rows_are_reproduced(mirror):
    study = finding.find("bagged-ets-2014")
    cells = harness.reproduce(replace(study, trials={"m": study.trials["monthly"]})).cells
    refitted = cells.query(
        "group == 'monthly' and measure == 'mean sMAPE' and method.str.contains('ETS')"
    )
    assert len(refitted) == 4
    gaps = refitted.set_index("method").difference.abs()
    assert gaps.drop("BaggedETS").max() <= 0.35
    if gaps["BaggedETS"] > 0.35:
        pytest.xfail("BaggedETS is 0.37 better than published: docs/reproduce.md")


def test_m4_runs_on_the_groups_at_hand(mirror, tmp_path, monkeypatch):
    # The real mirror and cache may hold more groups, so the test makes its own with exactly two.
    (folder := tmp_path / "mirror" / "M4-methods").mkdir(parents=True)
    for name in ("Hourly-train.csv", "Hourly-test.csv", "Weekly-train.csv", "Weekly-test.csv"):
        (mirror / "M4-methods" / name).copy_into(folder)
    monkeypatch.setenv("HARNESS_MIRROR", str(folder.parent))
    monkeypatch.setattr("harness.data.downloads.cache_root", lambda: tmp_path / "cache")
    cells = harness.reproduce("m4", refit=False, **HERE).cells.set_index(["method", "group"])
    run = cells.dropna(subset="ours")
    assert counts(run[run.measure != "OWA"]) == {"exact": 12}
    assert run.difference.abs().max() < 0.001
    assert "harness fetch m4/daily" in cells.note.sort_index()["Naive", "daily"].iloc[0]


def test_m4s_totals_follow_from_its_groups():
    """The printed groups, put through our pooling, give the printed totals."""
    study = finding.find("m4")
    printed = {cell: float(value) for cell, value in finding.read_published(study).items()}

    class Printed:
        def find(self, group, method):
            return None, method

        def rows(self, run, group, label, metrics, **options):
            cell = next(
                c
                for c in printed
                if (c.group, c.method, c.measure.lower()) == (group, label, metrics)
            )
            return [{metrics: printed[cell], "n_series": 1}]

    totals = [cell for cell in printed if cell.group == "all"]
    ours = [study.measures[cell.measure](Printed(), cell) for cell in totals]
    assert_allclose(ours, [printed[cell] for cell in totals], atol=0.0011)  # two roundings


def test_tourisms_naive_rows_are_exact_and_another_method_is_not():
    result = harness.reproduce("tourism", refit=False, **HERE)
    assert counts(result.cells.dropna(subset="ours")) == {"exact": 96}
    yearly = result.cells.query("table == 'Table 6' and method == 'SNaive' and steps == '1-4'")
    assert yearly[["ours", "beside"]].round(2).iloc[1].tolist() == [2.50, 3.01]

    changed = replace(result.study, trials={"tourism": Trial("tourism", {"SNaive": "drift"})})
    assert counts(harness.reproduce(changed, **HERE).cells.dropna(subset="ours"))["differs"] > 90


def test_moneyus_has_the_labs_windows_and_conclusions(mirror):
    result = harness.reproduce("moneyus", **HERE)
    assert counts(result.cells.query("measure == 'bias p'")) == {"within tolerance": 8}
    assert set(result.claims.status) == {"holds"}
    starts, origins = np.transpose(result.runs["rolling"].info["protocol"]["windows"])
    assert starts[:6].tolist() == [0, 2, 3, 4, 5, 7]  # 1954Q1, Q3, Q4, 1955Q1, Q2, Q4
    assert (origins - starts)[[0, -1]].tolist() == [124, 115]


def toy_study(rows, **changes):
    write("toy.csv", "table,group,method,measure,steps,published\n" + "\n".join(rows))
    trials = {"toy": Trial(toy(), {"<b>N": "naive"}, {"D": "drift"})}
    measures = {"MAE": Score("mae"), "rank": Rank("mae")}
    study = Study("Toy", "Nobody (2000).", trials, measures, name="toy", published=Path("toy.csv"))
    return replace(study, **changes)


def test_each_status_and_verdict():
    panel = toy()
    series = np.split(panel.values, panel.offsets[1:-1])
    errors = [np.abs(y[-h:] - y[-h - 1]) for y, h in zip(series, [4] * 6 + [2] * 6, strict=True)]
    pooled, first = np.concatenate(errors).mean(), np.mean([e[0] for e in errors])
    study = toy_study(
        [
            f"1,all,<b>N,MAE,1-4,{pooled:.4f}",
            f"1,all,<b>N,MAE,1,{first + 0.05:.3f}",
            f"2,all,<b>N,MAE,1,{first - 0.15:.3f}",
            "2,all,Lost,MAE,1,9.9",
            "2,all,D,rank,,1.5",
        ],
        tolerances=[Tolerance("why", absolute=0.1)],
        causes=[Cause("A misprint.", {"table": "2", "method": "<b>N"})],
        claims=[
            Claim("one way", beats("<b>N", ["D"], "MAE", "all")),
            Claim("the other", beats("D", ["<b>N"], "MAE", "all")),
            Claim("unknowable", beats("D", ["Lost"], "MAE", "all")),
        ],
    )
    result = harness.reproduce(study, **HERE)
    assert result.cells.status.tolist() == [
        "exact",
        "within tolerance",
        "differs",
        *["not run"] * 2,
    ]
    assert_allclose(result.cells.ours[:3], [pooled, first, first])
    assert result.cells.note[2] == "A misprint."
    assert sorted(result.claims.status) == ["does not hold", "holds", "not run"]
    page = (result.folder / "report.html").read_text()
    assert "&lt;b&gt;N" in page
    assert "<b>N" not in page


def test_a_method_that_fails_is_not_run_and_spoils_the_ranks():
    def broken(y, horizon, period):
        return np.full(horizon, np.nan if len(y) == 28 else 1.0)

    trials = {"toy": Trial(toy(), {"N": "naive", "B": broken})}
    rows = ["1,all,N,MAE,,1", "1,all,B,MAE,,1", "1,all,N,rank,,1"]
    result = harness.reproduce(toy_study(rows, trials=trials), **HERE)
    assert result.cells.status.tolist() == ["differs", "not run", "not run"]
    assert not result.ok


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["1,all,D,MAPE,,1"], "line 2: 'MAPE'. Did you mean 'MAE'"),
        (["1,all,D,MAE,,1,5"], "Line 2 must end in one number"),
        (["1,all,D,MAE,,n/a"], "Line 2 must end in one number"),
        (["1,all,D,MAE,1-Mar,1"], "steps must be"),
        (["1,all,D,MAE,,1"] * 2, "Line 3 repeats"),
        (["1,yearly,D,MAE,1-3,1"], "steps 1 to 2"),
        ([], "no published figure"),
    ],
)
def test_bad_figures_are_refused(rows, message):
    with pytest.raises(harness.HarnessError, match=message):
        harness.reproduce(toy_study(rows), **HERE)


def test_the_docs_study_runs_as_a_command():
    text = (ROOT / "docs" / "reproduce.md").read_text(encoding="utf-8")
    write("mine.py", text.split("```python\n")[1].split("```")[0])
    write("mine.csv", text.split("```csv\n")[1].split("```")[0])
    done = command("reproduce", "mine.py", "--workers", 0, "--format", "markdown")
    assert done.returncode == 0, done.stderr
    assert counts(pd.read_parquet("leaderboards/reproduce-mine/cells.parquet"))["exact"] >= 2
    assert "| holds" in done.stdout
    assert "M3Forecast.rda" in command("reproduce").stdout
    assert "Did you mean 'tourism'" in command("reproduce", "torism").stderr


def test_listed_windows_are_what_methods_see():
    def ends(y, horizon, period):
        return np.resize([y[0], y[-1]], horizon)

    data = pd.DataFrame({"unique_id": ["a"] * 30 + ["b"] * 20, "ds": [*range(30), *range(20)]})
    data["y"] = data.ds * 1.0
    run = harness.run(data, ends, horizon=2, windows=[(5, 25), 10, (3, 18)], **HERE)
    assert run.forecasts.forecast.tolist() == [0, 9, 3, 17, 5, 24, 0, 9, 3, 17]
    assert "1 forecast with too few values for a listed window" in run.show()
    for bad in ([], [(4, 4)], [3, 3], [2.5], 7):
        with pytest.raises(harness.HarnessError, match="windows must list"):
            harness.run(data, ends, horizon=2, windows=bad)


def test_targets_choose_series_and_mark_the_run():
    whole = harness.run(toy(), "theta", **HERE).scores.set_index("unique_id")
    run = harness.run(toy(), "theta", targets="s4,s1", **HERE)
    assert run.scores.smape.tolist() == whole.smape[["s1", "s4"]].tolist()
    assert "2 of 12 series (s1, s4)" in run.show()
    assert run.leaderboard.partial.all()
    with pytest.raises(harness.HarnessError, match="Did you mean 's1'"):
        harness.run(toy(), "theta", targets=["S1"])


def test_overrides_are_marked_and_never_stored():
    run = harness.run(toy(), "naive", **HERE)
    y = toy().values[:30]
    expected = np.abs(y[-4:] - y[-5]).mean() / np.abs(y[4:] - y[:-4]).mean()
    one = harness.run(toy(), "naive", targets="s0", **HERE)
    assert_allclose(one.table(overrides="whole_series_scale").mase, expected)
    assert "SCORED WITH whole_series_scale" in run.show(overrides="whole_series_scale")
    assert "SCORED" not in harness.load(run.folder).show()
    with pytest.raises(harness.HarnessError, match="is for a value of m3"):
        run.table(overrides="m3_original_sign")


def test_a_claim_knows_which_way_is_better_and_never_holds_for_want_of_figures():
    def low(y, horizon, period):
        return np.zeros(horizon)

    def narrow(y, horizon, period, quantiles):
        return harness.Forecast(np.full(horizon, y[-1]), np.full((horizon, len(quantiles)), y[-1]))

    methods = {"N": "naive", "Low": low, "Narrow": narrow}
    claims = {
        "holds": [beats("N", "Low", "MAE"), beats("N", "Narrow", "coverage")],
        "does not hold": [beats("Low", "N", "MAE"), beats("Narrow", "N", "coverage")],
        "not run": [beats("N", "Low", "coverage"), beats("Low", "N", "coverage")],
    }
    study = toy_study(
        ["1,all,N,MAE,,1"],
        trials={"toy": Trial(toy(), methods, options={"quantiles": [0.1, 0.9]})},
        measures={"MAE": Score("mae"), "coverage": Score("coverage")},
        claims=[Claim(status, check) for status, checks in claims.items() for check in checks],
    )
    found = harness.reproduce(study, **HERE).claims
    assert found.status.tolist() == found.claim.tolist()


def test_a_range_of_steps_pools_the_points_that_have_an_actual():
    ahead = [[1, np.nan, np.nan, 1], [1, 10, np.nan, 1]]
    panel = panel_of(("g", 4, 1, [[3, 1, 0, *own] for own in ahead]))
    rows = [f"1,g,N,MAE,{steps},2.8" for steps in ("1-4", "3", "4")]
    result = harness.reproduce(toy_study(rows, trials={"t": Trial(panel, {"N": "naive"})}), **HERE)
    assert_allclose(result.cells.ours, [14 / 5, np.nan, 1])
    run = harness.load(result.folder / "t")
    assert run.table("step").query("group == 'g'").n_series.tolist() == [2, 1, 2]
    assert "2.800" in run.show("step", metrics="mae")
