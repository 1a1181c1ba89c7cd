"""The stored series and forecasts: Parquet files that plain pandas reads, and the way back."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from harness.arrays import Floats, Ints
from harness.contract.forecast import Forecasts, Status
from harness.data.calendar import Calendar
from harness.data.panel import Group, Panel, offsets_of, unnest
from harness.data.windows import Windows

TEXT = pa.dictionary(pa.int32(), pa.string())
STATUSES = [status.text for status in Status]


def forecast_columns(levels: Sequence[float]) -> list[str]:
    return ["forecast", *(f"q{np.format_float_positional(level)}" for level in levels)]


def forecast_schema(levels: Sequence[float]) -> pa.Schema:
    keys = {"method": TEXT, "unique_id": TEXT, "origin": pa.int64(), "step": pa.int64()}
    return pa.schema(keys | dict.fromkeys(forecast_columns(levels), pa.float64()))


def writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    """Text goes in as codes, which is quick, and reads back as plain text, which merges."""
    path.parent.mkdir(exist_ok=True)
    text = [f.name for f in schema if f.type in (TEXT, pa.string())]
    whole = {f.name: "DELTA_BINARY_PACKED" for f in schema if f.type == pa.int64()}
    return pq.ParquetWriter(
        path,
        schema,
        store_schema=False,
        use_dictionary=text,
        column_encoding=whole,
        write_statistics=False,
        compression=dict.fromkeys(text, "snappy"),
        write_batch_size=1 << 16,
    )


def coded(codes: Any, names: Any) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(
        np.asarray(codes, dtype=np.int32), pa.array(names, pa.string()), safe=False
    )


def write_series(path: Path, windows: Windows) -> None:
    """A row per series: its values, test part included, and the origins at which it was cut."""
    panel = windows.panel
    cuts = offsets_of(np.bincount(windows.series, minlength=len(panel)))
    table = pa.table(
        {
            "unique_id": panel.ids,
            "group": coded(panel.group_codes, [group.name for group in panel.groups]),
            "category": panel.categories,
            "start": panel.starts,
            "origins": pa.LargeListArray.from_arrays(cuts, windows.origins),
            "origin_numbers": pa.LargeListArray.from_arrays(cuts, windows.numbers),
            "values": pa.LargeListArray.from_arrays(panel.offsets, panel.values),
        }
    )
    with writer(path, table.schema) as file:
        file.write_table(table, row_group_size=1 << 14)
        file.add_key_value_metadata(
            {"calendars": json.dumps([c.as_json() for c in panel.calendars])}
        )


def read_series(source: Any, name: str, groups: tuple[Group, ...], values: bool) -> Windows:
    """Without `values`, the panel has only its ids, groups and categories."""
    file = pq.ParquetFile(source)
    table = file.read([name for name in file.schema_arrow.names if values or name != "values"])
    calendars = json.loads(file.metadata.metadata[b"calendars"])
    codes = pc.index_in(table["group"], pa.array([group.name for group in groups]))
    lengths, numbers = (
        unnest(table["values"]) if values else (np.zeros(len(table), int), np.empty(0))
    )
    panel = Panel(
        name,
        groups,
        table["unique_id"].combine_chunks(),
        table["category"].combine_chunks(),
        codes.to_numpy().astype(np.int64),
        numbers,
        offsets_of(lengths),
        tuple(map(Calendar.from_json, calendars)),
        table["start"].to_numpy(),
    )
    counts, origins = unnest(table["origins"])
    return Windows(
        panel, np.repeat(np.arange(len(panel)), counts), origins, unnest(table["origin_numbers"])[1]
    )


def write_forecasts(path: Path, label: str, forecasts: Forecasts, windows: Windows) -> None:
    """A row per step of each forecast that succeeded."""
    with writer(path, schema := forecast_schema(windows.levels)) as file:
        for group, block in windows.blocks():
            rows = block.start + np.flatnonzero(forecasts.status[block] == Status.OK)
            if len(rows):
                series, codes = np.unique(windows.series[rows], return_inverse=True)
                ids, horizon = windows.panel.ids.take(series), group.horizon
                layers = (forecasts.values[rows, :horizon, k] for k in range(windows.shape[2]))
                columns = [
                    coded(np.zeros(len(rows) * horizon, np.int32), [label]),
                    coded(codes.astype(np.int32).repeat(horizon), ids),
                    windows.origins[rows].repeat(horizon),
                    np.tile(np.arange(1, horizon + 1), len(rows)),
                    *(pa.array(each.ravel(), from_pandas=k > 0) for k, each in enumerate(layers)),
                ]
                file.write_table(pa.table(columns, schema=schema))


def read(source: Any, columns: list[str] | None = None) -> pa.Table:
    """A table with its text as codes."""
    names = pq.read_schema(source).names
    text = [name for name in ("method", "unique_id", "status", "model") if name in names]
    return pq.ParquetFile(source, read_dictionary=text).read(columns)


def positions_in(column: pa.ChunkedArray, names: Any) -> Ints:
    """Where in `names` each of a coded column's values stands, or -1."""
    distinct = pa.chunked_array([chunk.dictionary for chunk in column.chunks], pa.string())
    found = pc.index_in(distinct, pa.array(names, pa.string())).fill_null(-1).to_numpy()
    starts = offsets_of([len(chunk.dictionary) for chunk in column.chunks])
    parts = [
        found[start:][c.indices.to_numpy()] for start, c in zip(starts, column.chunks, strict=False)
    ]
    return np.concatenate([np.empty(0, np.int64), *parts])


def find_rows(table: pa.Table, windows: Windows) -> Ints:
    """The window of each of a table's rows: by id and origin, because rows may have moved."""
    series = positions_in(table["unique_id"], windows.panel.ids)
    origins = table["origin"].to_numpy()
    runs = np.flatnonzero(np.diff(series, prepend=-2) | np.diff(origins, prepend=-1))
    if ((rows := windows.find(series[runs], origins[runs])) < 0).any():
        raise ValueError("it has series or origins that are not this run's")
    return rows.repeat(np.diff(runs, append=len(series)))


def read_forecasts(source: Any, windows: Windows) -> Floats:
    """In the windows' shape, NaN where there is no forecast."""
    columns = forecast_columns(windows.levels)
    table = read(source, ["unique_id", "origin", "step", *columns])
    values = np.full(windows.shape, np.nan)
    rows, steps = find_rows(table, windows), table["step"].to_numpy() - 1
    for k, column in enumerate(columns):
        values[rows, steps, k] = table[column].to_numpy()
    return values
