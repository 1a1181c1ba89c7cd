"""The run folder: never stale, never lost."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES, board, toy, write
from pandas.testing import assert_frame_equal

import harness

SUBMISSION = """
    from pathlib import Path
    import numpy as np
    import harness
    import helper

    @harness.method
    def mine(y, horizon, period, extra=0):
        import lazy
        read = float(Path("v.txt").read_text())
        return np.full(horizon, {own} + helper.value() + lazy.VALUE + read + extra)
"""


def run(methods=None, data=None, **options):
    return harness.run(data or toy(), methods, **{"out": "out", "workers": 0, **options})


def stamps():
    return {path.name: path.stat().st_mtime_ns for path in Path("out/forecasts").iterdir()}


def test_plain_pandas_reads_the_folder():
    result = run(["ets", "bagged_ets(members=3, combine='mean', block='auto')"])
    assert result.methods == ["bagged_ets(combine='mean', members=3)", "ets"]
    columns = {
        "leaderboard.parquet": "group method n_series n_failed smape mase owa "
        "rank_smape rank_mase cpu_seconds",
        "scores.parquet": "method group unique_id origin cutoff model smape mase",
        "forecasts": "method unique_id origin step forecast",
        "failures.parquet": "method unique_id origin status message",
    }
    for name, expected in columns.items():
        table = pd.read_parquet(f"out/{name}")
        assert list(table.columns[: len(expected.split())]) == expected.split()
        assert_frame_equal(table, getattr(result, name.partition(".")[0]))
    info = json.loads(Path("out/run.json").read_text())
    assert info["format_version"] == 1
    assert info["methods"]["ets"]["params"]["candidates"] == 15
    assert info["versions"]["numpy"] == np.__version__
    assert (result.leaderboard.cpu_seconds > 0).all()


def test_methods_accumulate_and_built_ins_are_reused(capfd):
    first = run(["ets", "theta"])
    before = stamps()
    run(["ets", "drift"])
    assert "Reusing the stored forecasts of ets." in capfd.readouterr().err
    assert before.items() <= stamps().items()
    at_once = run(["drift", "ets", "theta"], out="other")
    for table in ("scores", "forecasts"):
        assert_frame_equal(getattr(harness.load("out"), table), getattr(at_once, table))
    assert set(first.forecasts.method) == {"ets", "theta"}  # as it was when loaded


def test_drop_removes_a_method_and_runs_nothing():
    run(["naive2", "drift", "bagged_ets(members=2)"])
    result = run(drop=["naive2", "bagged_ets( members = 2 )"])
    assert board(result).rank_smape.to_dict() == {"drift": 1}
    assert board(result).owa.notna().all()
    assert list(stamps()) == ["drift.parquet"]
    with pytest.raises(harness.HarnessError, match="Did you mean 'drift'"):
        run(drop="drfit")
    assert run(drop="drift").leaderboard.empty


@pytest.mark.parametrize(
    ("options", "difference"),
    [
        ({"seed": 1}, "seed is 0 there and 1 here"),
        ({"validate": True}, "validate is False there and True here"),
        ({"horizon": 1}, "horizon is the default there and 1 here"),
        ({"data": toy(seed=1)}, "the data of toy have changed"),
        ({"data": "m3/other"}, "the data are toy there and m3/other here"),
    ],
)
def test_another_protocol_is_refused_unless_overwritten(options, difference):
    run("drift")
    write("out/notes.txt", "mine")
    write("out/forecasts/_notes.txt", "mine too")
    with pytest.raises(harness.HarnessError, match=difference):
        run("naive", **options)
    assert harness.load("out").methods == ["drift"]
    assert run("naive", overwrite=True, **options).methods == ["naive"]
    assert sorted(stamps()) == ["_notes.txt", "naive.parquet"]
    assert Path("out/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["scores.parquet", "run.json"])
def test_files_that_no_run_wrote_are_never_replaced(name):
    write(f"out/{name}", "precious")
    with pytest.raises(harness.HarnessError, match="another"):
        run("naive", overwrite=True)
    assert Path(f"out/{name}").read_text() == "precious"


@pytest.mark.parametrize("workers", [0, 1])
def test_no_edit_ever_brings_back_old_forecasts(workers, capfd):
    def value(method="entry/mine.py", **options):
        result = run(["entry/mine.py", method], workers=workers, **options)
        assert result.ok
        return set(result.forecasts.forecast)

    write("entry/mine.py", SUBMISSION.format(own=1))
    write("entry/helper.py", "def value(): return 10")
    write("entry/lazy.py", "VALUE = 100")
    write("v.txt", "1000")
    assert value() == {1111}
    write("v.txt", "2000")
    assert value(resume=True) == {2111}
    assert "Running mine again: it reads v.txt, which has changed" in capfd.readouterr().err
    assert value(resume=True) == {2111}
    assert "Reusing the stored forecasts of mine" in capfd.readouterr().err
    write("entry/mine.py", SUBMISSION.format(own=2))
    assert value(resume=True) == {2112}
    write("entry/helper.py", "def value(): return 20")
    assert value(resume=True) == {2122}
    write("entry/lazy.py", "VALUE = 200")
    assert value(resume=True) == {2222}
    assert value("mine(extra=5)", resume=True) == {2222, 2227}


def test_a_closures_values_count_as_its_code():
    def make(level):
        def constant(y, horizon, period):
            return np.full(horizon, level)

        return constant

    assert set(run(make(1.0)).forecasts.forecast) == {1}
    assert set(run(make(2.0), resume=True).forecasts.forecast) == {2}


def test_a_built_in_is_run_again_when_its_code_has_changed(capfd):
    run(["drift", "mean"])
    before, info = stamps(), json.loads(Path("out/run.json").read_text())
    for label in ("drift", "mean"):
        info["methods"][label]["code"] = "an older release"
    Path("out/run.json").write_text(json.dumps(info))
    run("drift")
    assert stamps()["drift.parquet"] != before["drift.parquet"]
    assert "Other harness code or libraries made the rows of mean" in capfd.readouterr().err


def test_an_interruption_keeps_both_the_old_forecasts_and_the_new_work(capfd):
    def mine(y, horizon, period):
        with Path("calls").open("a") as calls:
            calls.write(".")
        if Path("calls").stat().st_size == 18:
            raise KeyboardInterrupt
        return np.full(horizon, float(Path("v.txt").read_text()))

    write("v.txt", "1")
    run(mine)
    write("v.txt", "2")
    with pytest.raises(KeyboardInterrupt):
        run(mine)
    assert set(harness.load("out").forecasts.forecast) == {1}
    with pytest.raises(harness.HarnessError, match=r"--resume .* --drop mine"):
        run("naive")

    assert set(run(mine, resume=True).forecasts.forecast) == {2}
    assert "of 12 forecasts of mine" in capfd.readouterr().err
    assert Path("calls").stat().st_size < 18 + 12
    assert not Path("out/.work").exists()

    write("calls", "." * 12)
    with pytest.raises(KeyboardInterrupt):
        run(mine)
    assert set(run(drop="mine").forecasts.forecast) == {2}  # only the attempt is discarded
    assert run(drop="mine").methods == []


def test_stored_forecasts_are_matched_by_id_and_damage_is_named():
    expected = board(run("drift")).smape["drift"]
    file = "out/forecasts/drift.parquet"
    pd.read_parquet(file).sample(frac=1, random_state=0).to_parquet(file)
    assert board(run("naive")).smape["drift"] == expected
    pd.read_parquet(file).iloc[1:].to_parquet(file)
    with pytest.raises(harness.HarnessError, match=r"drift\.parquet is missing or damaged"):
        run("mean")
    assert run("mean", drop="drift").methods == ["mean", "naive"]


def test_a_folder_of_format_1_opens_whole():
    """The fixture is never made again: each later release must read it as it is."""
    shutil.copytree(FIXTURES / "run_format_1", "old")
    old = harness.load("old")
    assert old.methods == ["drift", "flaky"]
    assert (len(old.scores), len(old.forecasts), len(old.failures)) == (12, 32, 1)
    assert_frame_equal(old.table(methods=["flaky", "drift"]), old.table())
    steps = old.table("step").query("group == 'yearly' and method == 'drift'")
    assert steps.smape.mean() == pytest.approx(board(old, "yearly").smape["drift"])
    assert "ZeroDivisionError" in old.show("category")


def test_a_stored_folder_with_members_and_targets_opens():
    shutil.copytree(FIXTURES / "run_format_1_members", "old")
    old = harness.load("old")
    assert "2 of 3 series (a, b)" in old.show("step")
    assert old.forecasts.query("method == 'pick'").forecast.tolist() == [22, 24, 111, 122]
    assert old.report().exists()


def test_a_member_that_differs_from_its_own_row_is_pointed_out():
    source = "import harness\n@harness.method\ndef mine(y, h, period): return [{}] * h\n"
    combination = "combination(methods=['mine'])"
    write("submissions/mine.py", source.format(1))
    assert "different versions" not in run(["mine", combination]).show()
    write("submissions/mine.py", source.format(2))
    assert f"{combination} and mine come from different versions" in run(combination).show()


def test_a_newer_format_is_refused():
    run("naive")
    info = json.loads(Path("out/run.json").read_text())
    Path("out/run.json").write_text(json.dumps({**info, "format_version": 99}))
    with pytest.raises(harness.HarnessError, match="Upgrade"):
        harness.load("out")
