"""The competitions' data and entrants, against published tables."""

import ctypes.util
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import KNOWN_MISS, ROOT, board
from numpy.testing import assert_allclose

import harness

# The M4 organisers' workbook: sMAPE and MASE, hourly and then weekly.
M4 = {
    "naive": (43.003, 11.608, 9.161, 2.777),
    "seasonal_naive": (13.912, 1.193, 9.161, 2.777),
    "naive2": (18.383, 2.395, 9.161, 2.777),
    "ses": (18.094, 2.385, 9.012, 2.685),
    "damped": (19.265, 2.956, 8.866, 2.404),
    "theta": (18.138, 2.455, 9.093, 2.637),
    "comb": (22.053, 4.582, 8.944, 2.432),
}


def test_m3s_entrants_are_entered_where_they_took_part(mirror):
    run = harness.run("m3", [], entrants=True, workers=0)
    table = run.leaderboard.set_index(["group", "method"])
    assert len(run.methods) == 24
    assert run.ok
    assert table.n_series["all", "m3:AAM1"] == 2184
    assert table.smape.xs("m3:AAM2", level="method").isna().tolist() == [
        True,
        False,
        False,
        True,
        True,
    ]
    with pytest.raises(harness.HarnessError, match="official test part"):
        harness.run("m3", [], entrants=True, validate=True)


@pytest.fixture(scope="module")
def m4_runs(mirror, tmp_path_factory):
    folder = tmp_path_factory.mktemp("m4")
    return {
        g: harness.run(f"m4/{g}", list(M4), out=folder / g, workers=0) for g in ("hourly", "weekly")
    }


def test_a_real_m4_submission_scores_as_published(mirror):
    if not ctypes.util.find_library("archive"):
        pytest.skip("needs libarchive, to unpack a RAR file")
    import libarchive

    with libarchive.file_reader(str(mirror / "M4-methods" / "submission-024.rar")) as archive:
        Path("024.csv").write_bytes(b"".join(next(iter(archive)).get_blocks()))
    rows = [
        board(harness.run(f"m4/{g}", [], forecasts="024.csv", workers=0))
        for g in ("hourly", "weekly")
    ]
    assert tuple(pd.concat(rows)[["smape", "mase"]].round(3).to_numpy().ravel()) == (
        13.135,
        1.149,
        8.035,
        2.259,
    )


@pytest.mark.parametrize("method", M4)
@pytest.mark.parametrize("group", ["hourly", "weekly"])
def test_m4_scores_as_published(m4_runs, method, group, request):
    if (method, group) == ("comb", "hourly"):
        request.applymarker(KNOWN_MISS)
    ours = board(m4_runs[group]).loc[method, ["smape", "mase"]].to_numpy(dtype=float)
    published = M4[method][:2] if group == "hourly" else M4[method][2:]
    if method in ("ses", "damped", "theta", "comb"):  # fitted by another optimiser
        assert_allclose(ours, published, rtol=0.03)
    else:
        assert tuple(ours.round(3)) == published


def test_nn5_scores_every_series_and_states_its_rule(mirror):
    run = harness.run("nn5", "seasonal_naive", workers=0)
    assert run.scores.smape.notna().sum() == 111
    assert "missing actuals are left out, and zeros are scored" in run.show()
    tests = np.array([y[-56:] for y in pd.read_parquet(run.folder / "series.parquet")["values"]])
    assert (np.isnan(tests).sum(), (tests == 0).sum()) == (4, 27)
    assert set(run.scores.cutoff) == {pd.Timestamp("1998-03-22")}


def test_nn3s_series_are_m3s(mirror, m3):
    run = harness.run("nn3", "naive", workers=0)
    known = {tuple(series.y) for series in m3.values()}
    assert (
        sum(tuple(y) in known for y in pd.read_parquet(run.folder / "series.parquet")["values"])
        == 111
    )


@pytest.mark.parametrize(
    ("name", "count", "period"),
    [
        ("moneyus", 5, 4),
        ("{root}/datasets/gold.toml", 1, 12),
        ("{root}/datasets/house-prices.toml", 23, 12),
        ("monash/car_parts_dataset_without_missing_values.tsf", 2674, 12),
        ("monash/fred_md_dataset.tsf", 107, 12),
        ("monash/hospital_dataset.tsf", 767, 12),
        ("monash/m3_monthly_dataset.tsf", 1428, 12),
        ("monash/nn5_daily_dataset_with_missing_values.tsf", 111, 7),
        ("monash/sample.tsf", 299, 52),
        ("monash/tourism_monthly_dataset.tsf", 366, 12),
        ("monash/tourism_quarterly_dataset.tsf", 427, 4),
        ("fred/MORTGAGE30US.csv", 1, 52),
        ("fred/USREC.csv", 1, 12),
        ("fred-md/current.csv", 127, 12),  # One more has ended before the cutoff.
        ("gold-prices/monthly.csv", 1, 12),
        ("house-prices-us/cities-month.csv", 23, 12),
    ],
)
def test_real_files_run_as_they_are(mirror, name, count, period):
    data = mirror / name.format(root=ROOT) if "/" in name else name
    run = harness.run(data, ["ets", "theta"], horizon=4, workers=0)
    assert run.ok
    assert board(run).n_series.tolist() == [count] * 2
    assert run.info["data"]["groups"][0]["period"] == period


def test_the_tsf_copy_of_tourism_scores_like_the_catalogues(mirror):
    runs = [
        harness.run(data, "theta", workers=0)
        for data in ("tourism/quarterly", mirror / "monash/tourism_quarterly_dataset.tsf")
    ]
    assert runs[0].scores.mase.tolist() == runs[1].scores.mase.tolist()
