"""Each file format gives back what was stored in it, or is refused with the cause."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import command
from numpy.testing import assert_array_equal, assert_equal
from reading import load, refused, series

import harness
from harness import HarnessError
from harness.data import limits
from harness.data.protocol import Protocol, split

NAN = np.nan
days = pd.date_range


def test_periods_in_parquet_are_dates_even_where_pandas_is_not_loaded():
    frame = pd.DataFrame({"ds": pd.period_range("2020", periods=30, freq="M"), "y": range(30)})
    frame.to_parquet("a.parquet")
    assert "monthly" in command("export", "a.parquet", "--horizon", 2, "--out", "t.csv").stderr


def saved(frame, format):
    path = Path(f"data.{format}")
    if format == "frame":
        return frame
    if format == "xlsx":
        frame.to_excel(path, index=False)
    elif format == "parquet":
        frame.to_parquet(path, index=False)
    elif format == "txt":
        frame.to_csv(path, index=False, sep=";", decimal=",", encoding="cp1252")
    else:
        frame.to_csv(path, index=False, sep={"csv": ",", "tsv": "\t"}[format])
    return path


@pytest.mark.parametrize("seed", range(5))
def test_a_random_panel_reads_back_from_every_layout_and_format(seed):
    rng = np.random.default_rng(seed)
    frequency, period = [("MS", 12), ("D", 7), ("QE", 4), ("h", 24), ("W", 52)][seed]
    times, expected, parts = days("2001", periods=40, freq=frequency), {}, []
    for id_ in ("007", "NA", "1e3", "caf\xe9 sud", "a, b"):
        y = rng.normal(0, 10.0 ** rng.integers(5), rng.integers(15, 30)).round(4)
        y[rng.integers(1, len(y) - 1, 2)] = NAN
        expected[id_] = y.tolist()
        own = times[rng.integers(10) :][: len(y)]
        parts.append(pd.DataFrame({"unique_id": id_, "ds": own, "y": y}))
    whole = pd.concat(parts)
    long = whole.dropna().sample(frac=1, random_state=seed)
    columns = whole.pivot(index="ds", columns="unique_id", values="y")
    rows = columns.rename(index=str).T.reset_index()
    fev = whole.set_axis(["id", "timestamp", "target"], axis=1).groupby("id").agg(list)
    long.to_parquet("hive", partition_cols=["unique_id"], index=False)

    def check(data):
        panel = load(data)
        assert_equal(series(panel), expected)
        assert panel.groups[0].period == period

    for frame in (long, columns.reset_index(), rows):
        for format in ("csv", "tsv", "txt", "xlsx", "parquet", "frame"):
            check(saved(frame, format))
    check("hive")
    check(saved(fev.reset_index(), "parquet"))
    check(long.astype({"unique_id": pd.CategoricalDtype([*expected, "unused"])}))
    check(long.set_index(["unique_id", "ds"]))


TSF = """# Donn\xe9es \u2013 1990
@attribute series_name string
@attribute start_timestamp date
@frequency monthly
@data
caf\xe9:1990-01-01 00-00-00:1,?,3,4
T2:1990-03-01 00-00-00:5,6,7
"""


@pytest.mark.parametrize("name", ["a.tsf", "a.zip"])
def test_tsf_in_cp1252_is_read_and_its_horizon_asked_for(name):
    Path("a.tsf").write_text(TSF, encoding="cp1252")
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write("a.tsf")
    panel = load(name)
    assert_equal(series(panel), {"caf\xe9": [1, NAN, 3, 4], "T2": [5, 6, 7]})
    assert panel.groups[0].period == 12
    with pytest.raises(HarnessError, match="--horizon"):
        split(panel, Protocol())


@pytest.mark.parametrize(
    ("limit", "name", "cause"),
    [
        ("LONGEST_SERIES", "data.xlsx", "the limit is 3"),
        ("LONGEST_SERIES", "a.zip", "the limit is 3"),
        ("MOST_UNPACKED_BYTES", "data.xlsx", "unpacks to"),
        ("MOST_UNPACKED_BYTES", "a.zip", "unpacks to"),
        ("MOST_SHEET_CELLS", "data.xlsx", "over 3 cells"),
    ],
)
def test_a_file_past_a_limit_is_refused(monkeypatch, limit, name, cause):
    saved(pd.DataFrame({"y": range(9)}), "xlsx")
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a.tsf", TSF)
    monkeypatch.setattr(limits, limit, 3)
    refused(cause, name)


@pytest.mark.parametrize("count", [10, 9000])  # the larger fills more than one of Arrow's blocks
@pytest.mark.parametrize("newline", ["\n", "\r"])
def test_a_quote_left_open_is_refused_and_a_cell_of_two_lines_is_read(count, newline):
    lines = [
        "unique_id,ds,y,note",
        *(f"s{i},{t},{t}.5," for i in range(count) for t in range(1, 91)),
    ]
    lines[450] += '"approx'
    Path("open.csv").write_text(newline.join(lines), newline="")
    refused("Line 451 has a quote", "open.csv")
    lines[450] += f'{newline}only"'
    Path("closed.csv").write_text(newline.join(lines), newline="")
    assert load("closed.csv").lengths.tolist() == [90] * count


@pytest.mark.parametrize("name", ["year", None])
def test_an_index_that_parquet_keeps_as_metadata_gives_the_times(name):
    index = pd.RangeIndex(2020, 1820, -1, name=name)
    pd.DataFrame({"y": np.arange(200.0, 0, -1)}, index).to_parquet("data.parquet", row_group_size=7)
    assert_array_equal(load("data.parquet").values, np.arange(1, 201))


def test_an_index_that_parquet_keeps_as_metadata_gives_the_ids(rng):
    columns = [f"V{i}" for i in range(1, 9)]
    frame = pd.DataFrame(rng.random((3, 8)), pd.RangeIndex(101, 104, name="id"), columns)
    frame.to_parquet("data.parquet")
    assert series(load("data.parquet")) == {str(i): [*row] for i, row in frame.iterrows()}


@pytest.mark.parametrize("coded", [False, True])
def test_text_held_as_views_reads_like_other_text(coded):
    ids = pa.array(["b", "b", "a", "a"], pa.string_view())
    if coded:
        ids = pa.DictionaryArray.from_arrays(pa.array([0, 0, 1, 1], pa.uint32()), ids[1:3])
    table = pa.table({"unique_id": ids, "ds": [1, 2, 1, 2], "y": [1.0, 2, 3, 4]})
    assert series(load(table)) == {"a": [3, 4], "b": [1, 2]}


def test_parquets_old_timestamps_checksums_and_nameless_folders():
    times = np.array(["1600-01-01", "1600-02-01", "1600-03-01"], "M8[us]")
    table = pa.table({"ds": times, "y": [1.5, 2.25, 7.0]})
    pq.write_table(table, "old.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert_array_equal(harness.read("old.parquet").ds, times)

    plain = {"compression": "none", "write_statistics": False, "write_page_checksum": True}
    pq.write_table(table, path := Path("damaged.parquet"), **plain)
    path.write_bytes(path.read_bytes().replace(np.float64(1.5).tobytes(), np.float64(3).tobytes()))
    refused("checksum", path)

    keyed = table.append_column("unique_id", [["a", "a", None]])
    pq.write_to_dataset(keyed, "folder", partition_cols=["unique_id"])
    refused("has no 'unique_id'", "folder")
