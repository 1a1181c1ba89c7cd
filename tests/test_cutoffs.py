"""Series that share a clock share a cutoff, so that no export gives test values away."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import board, long_frame
from numpy.testing import assert_allclose

import harness
from harness import HarnessError

OPTIONS = {"horizon": 6, "quiet": True}
HERE = {"workers": 0, **OPTIONS}


def shop(*lengths):
    rng = np.random.default_rng(0)
    return long_frame([50 + rng.normal(size=n) for n in lengths])


RAGGED = (48, 48, 48, 48, 30, 45, 52)  # Most end in December 2003.


def exported(data, **options):
    paths = harness.export(data, "out.csv", overwrite=True, **OPTIONS, **options)
    return [pd.read_csv(path) for path in paths]


def test_an_export_holds_nothing_after_the_common_cutoff():
    training, template = exported(shop(*RAGGED))
    assert training.groupby("unique_id").size().tolist() == [42, 42, 42, 42, 30, 42, 42]
    assert (training.ds.max(), template.ds.min()) == ("2003-06-01", "2003-07-01")
    assert "s4" not in set(template.unique_id)
    last = training.groupby("unique_id").y.last()
    filled = template.assign(forecast=template.unique_id.map(last))
    run = harness.run(shop(*RAGGED), "naive", forecasts=filled, **HERE)
    assert_allclose(*board(run).mase)


def test_a_series_that_ended_earlier_is_whole_context_and_is_counted():
    @harness.method(panel=True)
    def lengths(series, horizon, period):
        return [[len(y) for y in series][1:]] * len(series)

    data = shop(*RAGGED)
    run = harness.run(data, [lengths, "naive"], **HERE)
    assert run.forecasts.forecast[:6].tolist() == [42, 42, 42, 30, 42, 42]
    assert set(run.scores.cutoff) == {pd.Timestamp("2003-06-01")}
    assert "one cutoff, 2003-06-01" in run.show()
    assert "1 series ended earlier" in run.show()
    y = data.query("unique_id == 's5'").y.to_numpy()  # It ends inside the test part.
    mae = run.scores.query("method == 'naive' and unique_id == 's5'").mae
    assert_allclose(mae, np.abs(y[42:] - y[41]).mean())


@pytest.mark.parametrize(
    ("options", "cutoffs"),
    [
        ({"origins": 3}, ["2002-06", "2002-12", "2003-06"]),
        ({"validate": True}, ["2002-12"]),
        ({"limit": 2}, ["2003-06"]),
        ({"targets": "s4"}, ["2001-12"]),
        ({"cutoff": "2002"}, ["2002-12"]),
        ({"cutoff": pd.Timestamp("2002-03-15")}, ["2002-03"]),
        ({"cutoff": "each"}, ["2001-12", "2003-03", "2003-06", "2003-10"]),
    ],
)
def test_the_other_options_count_from_the_cutoff(options, cutoffs):
    run = harness.run(shop(*RAGGED), "naive", **options, **HERE)
    assert sorted(set(run.scores.cutoff.dt.strftime("%Y-%m"))) == cutoffs


def test_scattered_ends_are_exported_only_with_a_cutoff():
    data = shop(30, 36, 42, 48)
    assert harness.run(data, "naive", **HERE).scores.origin.tolist() == [24, 30, 36, 42]
    with pytest.raises(HarnessError, match=r"end at different times.*--cutoff"):
        exported(data)
    assert not Path("out.csv").exists()
    assert exported(data, cutoff="2002-10")[0].ds.max() == "2002-10-01"
    assert len(exported(data, cutoff="each")[0]) == 24 + 30 + 36 + 42


def test_groups_and_numbered_times_cannot_leak_either():
    grouped = shop(48, 48, 30, 30).assign(region=lambda d: d.unique_id.isin(["s0", "s1"]))
    numbered = shop(*RAGGED).assign(ds=lambda d: d.groupby("unique_id").cumcount())
    for data, options in ((grouped, {"group_column": "region"}), (numbered, {})):
        with pytest.raises(HarnessError, match="--cutoff"):
            exported(data, **options)
    assert exported(numbered, cutoff=41)[0].ds.max() == 41


def test_a_folder_that_cuts_each_series_at_its_end_takes_new_methods_that_way():
    first = harness.run(shop(*RAGGED), "naive", cutoff="each", out="old", **HERE)
    content = json.loads(Path("old/run.json").read_text())
    del content["protocol"]["cutoff"], content["data"]["cutoff"], content["data"]["n_context"]
    Path("old/run.json").write_text(json.dumps(content))  # as 0.2.0 wrote it
    second = harness.run(shop(*RAGGED), "drift", out="old", **HERE)
    assert second.scores.origin.tolist() == first.scores.origin.tolist() * 2
    with pytest.raises(HarnessError, match="cutoff is each there and 2002-12-01 here"):
        harness.run(shop(*RAGGED), "drift", cutoff="2002", out="old", **HERE)


@pytest.mark.parametrize(
    ("data", "cutoff", "message"),
    [
        ("m3/other", "2001-01", "has no times"),
        (shop(48), "03/04/2002", "a date such as"),
        (shop(48), "2030", "another --cutoff"),
        (shop(48), "1990", "another --cutoff"),
    ],
)
def test_a_cutoff_that_cannot_apply_is_refused(data, cutoff, message):
    with pytest.raises(HarnessError, match=message):
        harness.run(data, "naive", cutoff=cutoff, **HERE)


def test_a_quarters_total_is_not_exported_before_its_months_are():
    months = shop(48).assign(kind="months")
    quarters = long_frame([np.ones(16)], freq="QS").assign(unique_id="total", kind="quarters")
    paths = harness.export(
        pd.concat([months, quarters]), "out.csv", horizon=2, group_column="kind", cutoff="2002-11"
    )
    last = pd.read_csv(paths[0]).groupby("group").ds.max()
    assert last.to_dict() == {"months": "2002-11-01", "quarters": "2002-07-01"}
