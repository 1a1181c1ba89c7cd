"""A program in another language, entered by a card."""

import gzip
import json
import os
import shutil
import sys

import numpy as np
import pytest
from clusters import Cluster
from helpers import ROOT, board, long_frame, panel_of, toy, write
from numpy.testing import assert_allclose

import harness
from harness import HarnessError

PROGRAM = """
    import csv, itertools, sys, time

    given, wanted, horizon, period, levels = sys.argv[1:]
    levels = [level for level in levels.split(",") if level]
    shift = float(open("shift.txt").read())
    with open(wanted, "w") as file:
        print("series,step,forecast,model", *(f"q{level}" for level in levels), sep=",", file=file)
        table = csv.DictReader(open(given))
        for series, rows in itertools.groupby(table, lambda row: row["series"]):
            y = [float(row["y"]) for row in rows]
            y[-1] == -1 and time.sleep(600)
            y[-1] == -2 and sys.exit("no luck")
            for step in range(int(horizon) - (y[-1] == -3), 0, -1):
                spread = (y[-1] + float(level) for level in levels)
                print(series, step, y[-1] + shift * step, "flat", *spread, sep=",", file=file)
    """


@pytest.fixture
def card():
    write("submissions/program/last.py", PROGRAM)
    write("submissions/shift.txt", "0")
    words = json.dumps([sys.executable, "-S", "program/last.py"])
    return write("submissions/last.toml", f'command = {words}\nfiles = ["shift.txt"]')


def test_a_program_is_a_method_and_resumes_like_one(card, capsys):
    options = {"quantiles": "0.1,0.9", "workers": 1, "resume": True}
    run = harness.run(toy(), ["last", "naive"], **options)
    assert board(run).mase["last"] == board(run).mase["naive"]
    rows = run.forecasts.query("method == 'last'")
    assert_allclose(rows["q0.9"], rows.forecast + 0.9)
    assert set(run.scores.query("method == 'last'").model) == {"flat"}
    harness.run(toy(), card, **options)
    assert "Reusing the stored forecasts of last" in capsys.readouterr().err
    write("submissions/shift.txt", "1")
    assert board(harness.run(toy(), card, **options)).mase.nunique() == 2
    assert harness.forecast("last", [1, 2], 2).tolist() == [3, 4]


def test_a_program_gets_the_datas_own_times():
    script = """
        import csv, sys
        last = list(csv.DictReader(open(sys.argv[1])))[-1]
        print(f"series,step,forecast,model\\n1,1,0,{last['ds']}", file=open(sys.argv[2], "w"))
        """
    card = write("when.toml", f"command = {json.dumps([sys.executable, write('when.py', script)])}")
    run = harness.run(long_frame([np.ones(5)]), card, horizon=1, workers=0)
    assert run.scores.model.tolist() == ["2000-04-01"]


def test_a_hang_an_exit_and_a_wrong_file_are_each_pinned_on_their_series(card):
    data = panel_of(("g", 2, 1, [np.full(9, value) for value in (5, -1, 6, -2, -3, 7)]))
    failures = harness.run(data, "last", workers=1, timeout=1, quiet=True).failures
    assert dict(zip(failures.unique_id, failures.status, strict=True)) == {
        "s1": "timeout", "s3": "crash", "s4": "invalid"
    }  # fmt: skip
    assert "no luck" in failures.message[1]


def test_a_program_runs_on_a_cluster(card, tmp_path):
    cluster = Cluster(tmp_path / "cluster")
    try:
        cluster.add_worker()
        assert harness.run(toy(), "last", scheduler=cluster.address, quiet=True).ok
    finally:
        cluster.close()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('command = "Rscript ets.R"', "a list of words"),
        ('command = ["no-such-program"]', "no program 'no-such-program'"),
        ('command = ["sh"]\nfile = ["x"]', "Did you mean 'files'"),
        ('command = ["sh"]\nfiles = ["x"]', "declares the file"),
        ("command = [", r"bad\.toml"),
    ],
)
def test_a_bad_card_is_refused(text, message):
    with pytest.raises(HarnessError, match=message):
        harness.run(toy(), write("bad.toml", text), workers=0)


@pytest.mark.slow
def test_the_r_example_gives_rs_forecasts(mirror):
    if not shutil.which("Rscript"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs R, with its forecast package")
    run = harness.run("m3/yearly", ROOT / "examples/r/r_ets.toml", workers=2, quiet=True)
    assert round(board(run).smape["r_ets"], 2) == 17.00
    with gzip.open(mirror.parent / "reference/m3_r/ets.jsonl.gz") as file:
        theirs = {row["id"]: row["forecast"] for row in map(json.loads, file)}
    ours = run.forecasts.groupby("unique_id").forecast.agg(list)
    assert_allclose(ours.tolist(), [theirs[name] for name in ours.index], rtol=1e-6)
