"""Files with a list for each series, several targets, or a horizon for each series."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from helpers import long_frame, write

import harness
from harness import HarnessError
from harness.data import sources


def stream(path, **columns):
    table = pa.table(columns)
    with pa.ipc.new_stream(str(path), table.schema) as file:
        file.write_table(table)
    return str(path)


def gluonts(freq="M", start="2020-01-31", ids=("a", "b"), **more):
    columns = {"item_id": ids, "start": [pd.Timestamp(start)] * 2, "freq": [freq] * 2}
    return columns | {"target": [[1.0, np.nan, 3.0], [4.0, 5.0]]} | more


def by_id(frame, column="y"):
    return frame.fillna({column: -1}).groupby("unique_id")[column].agg(list).to_dict()


@pytest.mark.parametrize(
    ("freq", "start", "second", "period"),
    [
        ("M", "2020-01-31", "2020-02-01", 12),
        ("Q-DEC", "2020-01-01", "2020-04-01", 4),
        ("A-DEC", "1750-01-01", "1751-01-01", 1),
        ("W-SUN", "2020-01-05", "2020-01-12", 52),
        ("B", "2020-01-03", "2020-01-06", 5),
        ("15T", "2020-01-01", "2020-01-01 00:15", 96),
        ("2h", "2020-01-01", "2020-01-01 02:00", 12),
    ],
)
def test_start_and_freq_give_the_times(freq, start, second, period):
    frame = harness.read(path := stream("a.arrow", **gluonts(freq, start)))
    assert by_id(frame) == {"a": [1, -1, 3], "b": [4, 5]}
    assert pd.Timestamp(frame.ds[1]) == pd.Timestamp(second)
    assert sources.load(path, {}).groups[0].period == period


def test_every_container_reads_alike(workspace):
    table = pa.table(gluonts())
    (workspace / "shards").mkdir()
    for i in (0, 1):
        stream(f"shards/data-0000{i}-of-00002.arrow", **table.slice(i, 1).to_pydict())
    stream("shards/cache-1.arrow", indices=[0])
    write("shards/state.json", "{}")
    pyarrow.feather.write_feather(table, "file.arrow")
    pq.write_table(table, "table.parquet")
    data = stream("one.arrow", **gluonts()), "shards", "file.arrow", "table.parquet", table
    assert len({sources.load(each, {}).fingerprint for each in data}) == 1


def test_each_variate_is_a_series_with_its_items_covariates():
    target = [[[1.0, 2], [3, 4]], [[5.0, 6, 7], [8, 9, 10]]]
    past, known = [[[0.1, 0.2]], [[0.3, 0.4, 0.5]]], [[1.0, 0], [0.0, 1, 0]]
    columns = gluonts(target=target, past_feat_dynamic_real=past, feat_dynamic_real=known)
    frame = harness.read(path := stream("a.arrow", **columns))
    assert by_id(frame) == {
        "a/target_0": [1, 2], "a/target_1": [3, 4],
        "b/target_0": [5, 6, 7], "b/target_1": [8, 9, 10],
    }  # fmt: skip
    assert by_id(frame, "past_feat_dynamic_real_0")["b/target_1"] == [0.3, 0.4, 0.5]
    assert sources.load(path, {}).covariates[:2] == (
        ("past_feat_dynamic_real_0", "feat_dynamic_real"),
        1,
    )


@pytest.mark.parametrize("layout", [None, "lists"])
def test_several_targets_read_alike_from_lists_and_from_a_long_table(rng, layout):
    long = long_frame(rng.normal(size=(2, 9))).rename(columns={"y": "u"})
    long = long.assign(v=rng.normal(size=18), x=rng.normal(size=18))
    long.groupby("unique_id").agg(list).reset_index().to_parquet("lists.parquet")
    expected = harness.read(long, target_column="u,v", known_covariates="x")
    assert by_id(expected)["s1/v"] == long.v[9:].tolist()
    assert by_id(expected, "x")["s1/v"] == long.x[9:].tolist()
    found = harness.read("lists.parquet", known_covariates="x", layout=layout)
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ids": ["a", "a"]}, "More than one row is named a"),
        ({"freq": "fortnightly"}, "freq 'fortnightly' is unknown"),
        ({"feat_dynamic_real": [[1.0], [1.0, 2]]}, "row of a, feat_dynamic_real has 1 values"),
        ({"target": [[1.0], None]}, "row of b, target has 0 values"),
        ({"target": [[1.0], [np.inf]]}, "infinite"),
    ],
)
def test_a_wrong_table_of_lists_is_refused_with_the_cause(changes, message):
    with pytest.raises(HarnessError, match=f"a.arrow: .*{message}"):
        harness.read(stream("a.arrow", **gluonts(**changes)))


def test_a_tsf_file_may_give_each_series_its_horizon():
    header = "@attribute name string\n@attribute horizon numeric\n@frequency monthly\n@data\n"
    path = write("a.tsf", f"{header}A:3:1,2,3,4,5,6\nB:1:7,8,9\nC:3:9,8,7,6,5\n")
    forecasts = harness.run(path, "naive", workers=0, quiet=True).forecasts
    assert by_id(forecasts, "forecast") == {"A": [3, 3, 3], "B": [8], "C": [8, 8, 8]}
