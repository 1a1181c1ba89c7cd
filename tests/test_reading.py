"""Users' files and frames give the series they mean, or a refusal that names the cause."""

import numpy as np
import pandas as pd
import pytest
from helpers import write
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from reading import load, refused, series

import harness
from harness import HarnessError
from harness.data.audit import audit
from harness.data.protocol import Protocol, split

NAN = np.nan
days = pd.date_range


def timed(times):
    """One series whose values are 0, 1, 2, ..."""
    return "ds,y\n" + "".join(f"{time},{i}\n" for i, time in enumerate(times))


def test_a_skipped_time_is_a_reported_gap():
    panel = load(timed(["2020-01", "2020-02", "2020-04", "2020-05"]))
    assert_array_equal(panel.values, [0, 1, NAN, 2, 3])
    assert "1 skipped times are missing values" in panel.notes


def test_a_duplicate_is_refused_by_series_and_time():
    rows = "id,ds,y\na,2020-01-01,1\nb,2020-01-01,1\nb,2020-01-02,2\nb,2020-01-02,3\n"
    refused("more than one row for series b at 2020-01-02", rows)


def test_rows_are_sorted_by_time_and_ids_stay_text():
    ids = ["007", "7", "NA", "1e3", "1000"]
    rows = "".join(f"{id_},{t},{10 * i + t}\n" for t in (10, 8, 9) for i, id_ in enumerate(ids))
    expected = {id_: [10 * i + 8, 10 * i + 9, 10 * i + 10] for i, id_ in enumerate(ids)}
    assert series(load("unique_id,ds,y\n" + rows)) == expected


def test_an_id_is_one_however_its_accent_is_stored_and_lookalikes_are_named():
    panel = load("id,ds,y\ncaf\xe9,1,1\ncafe\u0301,2,2\nCAF\xc9,3,3\n")
    assert series(panel) == {"caf\xe9": [1, 2], "CAF\xc9": [3]}
    assert "look alike" in panel.notes[-1]


FRIDAYS = days("2020-01-03", periods=30, freq="7D")
MONTHS = days("2019-01-01", periods=30, freq="MS")
LONDON = days("2020-03-01", periods=300, tz="Europe/London")
REGULAR = {
    "month ends": (days("2020", periods=30, freq="ME").date, 12),
    "month starts": (MONTHS.date, 12),
    "last business days": (days("2020", periods=30, freq="BME").date, 12),
    "quarter ends": (days("2020", periods=9, freq="QE").date, 4),
    "quarters": (pd.period_range("2020", periods=9, freq="Q"), 4),
    "years": (days("1990", periods=9, freq="YE").date, 1),
    "business days": (days("2020", periods=30, freq="B").date, 5),
    "weeks moved by holidays": (FRIDAYS - pd.to_timedelta(1 * (np.arange(30) % 9 == 4), "D"), 52),
    "hours in spring": (days("2020-03-28", periods=60, freq="h", tz="Europe/Berlin"), 24),
    "hours in autumn": (days("2020-10-24", periods=60, freq="h", tz="Europe/Berlin"), 24),
    "local six hours": (days("2020-03-25", periods=40, freq="6h").tz_localize("CET"), 4),
    "local midnights": (LONDON, 7),
    "local midnights in UTC": (LONDON.tz_convert("UTC"), 7),
    "day first": (days("2020", periods=40).strftime("%d/%m/%Y"), 7),
    "month first": (days("2020", periods=40).strftime("%m/%d/%Y"), 7),
    "day first, short years": (days("2020", periods=400, freq="B").strftime("%d/%m/%y"), 5),
    "day first, by spacing": (MONTHS.strftime("%d/%m/%Y"), 12),
    "across a century": (days("1998", periods=40, freq="MS").strftime("%b-%y"), 12),
    "digits only": (MONTHS.strftime("%Y%m"), 12),
}


@pytest.mark.parametrize(("times", "period"), REGULAR.values(), ids=REGULAR)
def test_stamps_give_the_regular_series_meant(times, period):
    header, *rows = timed(times).splitlines(keepends=True)
    panel = load("".join([header, *rows[::-1]]))
    assert_array_equal(panel.values, np.arange(len(times)))
    assert panel.groups[0].period == period


@pytest.mark.parametrize(
    ("times", "cause", "date_format", "period"),
    [
        (MONTHS[:12].strftime("%d/%m/%Y"), "day/month or month/day", "%d/%m/%Y", 12),
        (MONTHS[:12].strftime("%d/%m/%Y"), "day/month or month/day", "%m/%d/%Y", 7),
        (days("2021", periods=90).strftime("%y/%m/%d"), "year first or last", "%y/%m/%d", 7),
        ((MONTHS - pd.Timestamp("1899-12-30")).days, "stand for 2019-01-01", "excel", 12),
        (range(1_600_000_000, 1_600_100_000, 3600), "stand for 2020-09-13", "unix", 24),
        (range(44_000, 44_020), "plain number", "number", 1),
    ],
)
def test_doubtful_times_are_refused_until_a_format_is_given(times, cause, date_format, period):
    refused(cause, timed(times))
    panel = load(timed(times), date_format=date_format)
    assert_array_equal(panel.values, np.arange(len(times)))
    assert panel.groups[0].period == period


@pytest.mark.parametrize(
    ("header", "times", "period"),
    [
        ("year,month", MONTHS.strftime("%Y,%m"), 12),
        ("Year,Month", MONTHS.strftime("%Y,%B"), 12),
        ("year,quarter", [f"{2000 + i // 4},Q{i % 4 + 1}" for i in range(9)], 4),
        ("year,week", days("2020-10-05", periods=30, freq="7D").strftime("%G,%V"), 52),
        ("date,time", days("2020", periods=60, freq="h").strftime("%Y-%m-%d,%H:%M"), 24),
        ("date,weekday", days("2020", periods=30).strftime("%Y-%m-%d,%a"), 7),
    ],
)
def test_a_second_column_about_the_time_does_not_split_a_series(header, times, period):
    panel = load(timed(times).replace("ds", header, 1))
    assert series(panel) == {"y": list(range(len(times)))}
    assert panel.groups[0].period == period


TABLES = {
    "no times": ("y\n1\n2\n\n4\n", {"y": [1, 2, NAN, 4]}),
    "padded rows": ("V1,V2,V3,V4,V5\nA,1,,3,4\nB,5,6,,\n", {"A": [1, NAN, 3, 4], "B": [5, 6]}),
    "padded columns": ("year,a,b\n2001,,1\n2002,2,\n2003,3,3\n", {"a": [2, 3], "b": [1, NAN, 3]}),
    "no header": ("A,1\nB,5,6,1,2\nC,1,2,9,4\n", {"A": [1], "B": [5, 6, 1, 2], "C": [1, 2, 9, 4]}),
    "decimal commas": ("ds;y\n1;1.234,5\n2;-0,5\n", {"y": [1234.5, -0.5]}),
    "titles and notes": ("Sales by year\n\nds,y\n1,5\n2,6\n\nSource: us\n", {"y": [5, 6]}),
    "units": ("ds,a,b,unit\n1,1,2,kg\n2,3,4,kg\n", {"a": [1, 3], "b": [2, 4]}),
    "remarks": ("ds,a,b,note\n1,1,2,\n2,3,4,strike\n", {"a": [1, 3], "b": [2, 4]}),
}


@pytest.mark.parametrize(("text", "expected"), TABLES.values(), ids=TABLES)
def test_tables_as_people_write_them(text, expected):
    assert_equal(series(load(text)), expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ds;y\n1;1.234\n2;987\n", "decimals or thousands"),
        ("ds,y\n1,5\n2,about 6\n3,7\n", "'about 6', is not a number"),
        ("ds,a,b\n1,5%,1\n2,6%,2\n", "'5%', is not a number"),
        ("ds,y\n1,5\n2,inf\n3,7\n", "infinite"),
        ("ds,shop,y\n1,a,1\n2,a,2\n3,b,3\n4,b,4\n", "--id-column shop"),
        (timed([*FRIDAYS[:9].date, "Total"]), "'Total' as a time"),
        (f"year,{','.join(MONTHS[:12].strftime('%b'))}\n2000{',1' * 12}\n", "each month"),
    ],
)
def test_doubtful_tables_are_refused_with_the_cause(text, cause):
    refused(cause, text)


@pytest.mark.parametrize(
    ("index", "period"),
    [
        (days("2020", periods=30, freq="ME"), 12),
        (pd.period_range("2020", periods=30, freq="Q"), 4),
        (days("2020-10-24 12:00", periods=30, freq="h", tz="Europe/Berlin"), 24),
        (pd.Index(np.arange(1990, 2020)), 1),
    ],
)
def test_a_frames_index_gives_its_times(index, period):
    y = pd.Series(np.arange(30.0), index, name="a").iloc[::-1]
    y.rename_axis("ds").to_frame().to_parquet("a.parquet")
    for data in (y, y.to_frame(), "a.parquet"):
        panel = load(data)
        assert series(panel) == {"a": list(range(30))}
        assert panel.groups[0].period == period


def test_declared_columns_follow_their_rows():
    def part(id_, frequency, kind):
        values = {"y": range(8), "temp": range(10, 18), "price": range(20, 28)}
        times = days("2020", periods=8, freq=frequency)
        return pd.DataFrame({"id": id_, "ds": times, "g": frequency, "kind": kind, **values})

    frame = pd.concat([part("a", "QS", "food"), part("b", "MS", "toys")]).iloc[::-1]
    extras = {"past_covariates": "temp", "known_covariates": "price"}
    panel = load(frame, group_column="g", category_column="kind", **extras)
    assert [(group.name, group.period) for group in panel.groups] == [("MS", 12), ("QS", 4)]
    assert (panel.ids.to_pylist(), panel.categories.to_pylist()) == (["b", "a"], ["toys", "food"])
    assert_array_equal(panel.covariates.columns, [panel.values + 10, panel.values + 20])
    refused("--group-column", frame)


def test_fred_codes_match_their_definitions(rng):
    x = rng.uniform(50, 150, 15)
    rows = [f"{t.month}/1/{t.year}{f',{v}' * 7}\n" for t, v in zip(MONTHS, x, strict=False)]
    text = "sasdate,a,b,c,d,e,f,g\nTransform:,1,2,3,4,5,6,7\n" + "".join(rows)
    log = np.log(x)
    twins = [x, np.diff(x), np.diff(x, 2), log, np.diff(log), np.diff(log, 2)]
    twins.append(np.diff(x[1:] / x[:-1] - 1))
    panel = load(text)
    for ours, twin in zip(series(panel).values(), twins, strict=True):
        assert_allclose(ours, twin, atol=1e-12)  # only the order of rounding can differ
    last = panel.stamps(0, np.arange(7), panel.lengths - 1)
    assert (last == MONTHS[14].to_datetime64()).all()
    assert series(load(text, transform=False))["g"] == x.tolist()


def test_a_card_gives_a_file_its_name_columns_and_protocol():
    write("datasets/s.csv", "shop,t,cost,sold\n1,1,9,5\n1,2,9,6\n2,1,9,7\n2,2,9,8\n")
    card = 'path = "s.csv"\nid_column = "shop"\ntarget_column = "sold"\nhorizon = 1\nperiod = 3\n'
    write("datasets/mine.toml", card)
    panel = load("mine")
    assert series(panel) == {"1": [5, 6], "2": [7, 8]}
    assert (panel.name, panel.groups[0].horizon, panel.groups[0].period) == ("mine", 1, 3)
    write("datasets/mine.toml", card + "mase_lags = 1\n")
    refused("Did you mean 'mase_lag'?", "mine")


def test_the_audit_names_troubled_histories():
    rising = np.arange(12.0) ** 2
    gappy, short = np.where(rising == 9, NAN, rising), np.where(rising > 40, rising, NAN)
    frame = pd.DataFrame({"fine": rising, "gappy": gappy, "flat": [1] * 11 + [2], "short": short})
    assert audit(split(load(frame), Protocol(horizon=2))[0]) == [
        "1 series with gaps: gappy",
        "1 series with a constant history: flat",
        "1 series with under two cycles or 7 values: short",
    ]


def test_a_huge_gap_in_time_is_refused_before_it_is_filled():
    refused("mistyped date", timed([*days("2020", periods=9, freq="s"), "2200-01-01 00:00:00"]))


def test_too_long_a_horizon_is_refused():
    with pytest.raises(HarnessError, match="limit is 100,000"):
        harness.run(pd.Series(range(9)), "naive", horizon=100_001, workers=0)
