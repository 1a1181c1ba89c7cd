"""Read a file or DataFrame as a table with named columns. Cells of CSV and xlsx stay text."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
lazy import pandas as pd

from harness.arrays import Ints
from harness.data.readers import dates, text
from harness.data.readers.grids import HEAD_ROWS
from harness.errors import HarnessError, some

BATCH_ROWS = 1 << 19


@dataclass(frozen=True)
class Cells:
    table: pa.Table  # only its first rows, if there is a `stream`
    delimiter: str | None = None
    # Yields the named columns in batches. Those in the second argument may be dictionary-encoded.
    stream: Callable[[list[str], list[str]], Iterator[pa.Table]] | None = None

    def whole(self) -> pa.Table:
        if self.stream is None:
            return self.table
        return pa.concat_tables([self.table[:0], *self.stream(self.table.column_names, [])])

    def first_batch(self, columns: list[str]) -> pa.Table:
        if self.stream is None:
            return self.table.select(columns)[:BATCH_ROWS]
        return next(self.stream(columns, []))


def read(data: Any, sheet: str | None = None) -> Cells:
    if not isinstance(data, Path):
        return Cells(_from_frame(data))
    if arrow := [data] if data.suffix.lower() == ".arrow" else sorted(data.glob("*.arrow")):
        # A folder that Hugging Face's `datasets` saved may hold its cache beside the shards.
        shards = [file for file in arrow if not file.name.startswith("cache-")] or arrow
        return Cells(_without_views(pa.concat_tables(map(_from_arrow, shards))))
    if inner := sorted({file.parent.name for file in data.glob("*/*.arrow")}):
        raise HarnessError(f"It holds several data sets. Name one of its folders: {some(inner)}.")
    if data.is_dir() or data.suffix.lower() in (".parquet", ".pq"):
        return _from_parquet(data)
    if data.suffix.lower() in (".xlsx", ".xlsm"):
        return Cells(text.read_sheet(data, sheet), "\t")
    if data.suffix.lower() in (".csv", ".tsv", ".txt", ".tab", ".dat", ""):
        return Cells(*text.read_csv(data))
    raise HarnessError(
        f"Files of type {data.suffix} cannot be read. Save it as CSV, TSV, xlsx, Parquet or Arrow."
    )


def _from_frame(data: Any) -> pa.Table:
    if isinstance(data, pd.Series):
        data = data.to_frame(data.name if data.name is not None else "y")
    if not isinstance(data, pd.DataFrame):
        if not hasattr(data, "__arrow_c_stream__"):
            raise HarnessError(
                f"Data are a name, a path or a DataFrame; got {type(data).__name__}."
            )
        return _without_views(pa.table(data))
    if not len(data.columns):
        raise HarnessError("It has no columns.")
    named: list[tuple[Any, Any]] = [(name, data.iloc[:, i]) for i, name in enumerate(data.columns)]
    for level, name in enumerate(data.index.names):
        index = data.index.get_level_values(level)
        several = data.index.nlevels > 1
        row_numbers = pd.api.types.is_integer_dtype(index) and not dates.are_years(index)
        if name is None and (several or not row_numbers):
            named.insert(0, (f"level_{level}" if several else "", index.to_series()))
        elif name is not None and name not in data.columns:
            named.insert(0, (name, index.to_series()))

    def convert(column: Any) -> pa.Array:
        if isinstance(column.dtype, pd.PeriodDtype):
            column = column.dt.to_timestamp()
        try:
            return pa.array(column, from_pandas=True)
        except pa.ArrowInvalid, pa.ArrowTypeError, OverflowError:  # mixed types, or huge ids
            return pa.array(column.astype("string"))

    return pa.table(
        [convert(column) for _, column in named], names=[str(name) for name, _ in named]
    )


def _from_arrow(path: Path) -> pa.Table:
    """Arrow's two formats, for files and for streams, share one suffix."""
    with pa.OSFile(str(path)) as source:
        is_file = source.read_at(6, 0) == b"ARROW1"
        source.seek(0)
        return (pa.ipc.open_file if is_file else pa.ipc.open_stream)(source).read_all()


def _from_parquet(path: Path) -> Cells:
    """Read one batch at a time, because Arrow's dataset scanner reads ahead and fills memory."""
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    parts = {file: file.relative_to(path).parts for file in found if file.is_file()}
    # A folder named like unique_id=007 stands for a text column.
    files = {
        file: {
            key: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for key, sign, value in (part.partition("=") for part in names[:-1])
            if sign
        }
        for file, names in parts.items()
        if not any(part.startswith(("_", ".")) for part in names)
    }
    if not files:
        raise HarnessError("The folder has no Parquet files.")

    def stream(
        columns: list[str] | None, coded: list[str], rows: int = BATCH_ROWS
    ) -> Iterator[pa.Table]:
        for file, keys in files.items():
            for table in _batches(file, columns, coded, rows):
                for key in sorted(keys.keys() - set(table.column_names)):
                    table = table.append_column(
                        key, pa.repeat(pa.scalar(keys[key], pa.string()), len(table))
                    )
                if absent := [name for name in columns or () if name not in table.column_names]:
                    raise HarnessError(f"{file} has no column {absent[0]!r}, as other files do.")
                yield table.select(columns) if columns else table

    head = next(stream(None, [], HEAD_ROWS), None)
    if head is None:
        raise HarnessError("It has no rows.")
    return Cells(head, stream=stream)


def _batches(
    file: Path, columns: list[str] | None, coded: list[str], rows: int
) -> Iterator[pa.Table]:
    """Yield batches with the file's index and whichever of `columns` it has."""
    own, start = pq.read_schema(file).names, 0
    with pq.ParquetFile(
        file,
        read_dictionary=[name for name in coded if name in own],
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # In nanoseconds, Spark's dates before 1677 overflow.
    ) as source:
        index = _range_index(source)
        for batch in source.iter_batches(rows, columns=[n for n in columns or own if n in own]):
            table = pa.Table.from_batches(
                [batch]
            )  # With pa.table, columns are freed only together.
            table = _without_views(_periods_as_dates(table))
            for name, values in index.items():
                table = table.add_column(0, name, [values[start : start + len(table)]])
            start += len(table)
            yield table


def _range_index(source: pq.ParquetFile) -> dict[str, Ints]:
    """Read a RangeIndex, such as years or ids, which pandas stores only in the metadata."""
    schema = source.schema_arrow
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"] not in schema.names:
            span = range(index["start"], index["stop"], index["step"])
            meant = index["name"] is not None or dates.are_years(np.array([*span[:1], *span[-1:]]))
            if meant and len(span) == source.metadata.num_rows:
                return {str(index["name"] or ""): np.arange(span.start, span.stop, span.step)}
    return {}


def _without_views(table: pa.Table) -> pa.Table:
    """Convert Polars' string views to strings, because few Arrow functions accept views."""
    for position, field in enumerate(table.schema):
        kind = field.type
        if pa.types.is_dictionary(kind) and kind.value_type == pa.string_view():
            kind = pa.dictionary(pa.int32(), pa.string())
        elif kind == pa.string_view():
            kind = pa.string()
        if kind != field.type:
            table = table.set_column(position, field.name, table.column(position).cast(kind))
    return table


def _periods_as_dates(table: pa.Table) -> pa.Table:
    """Convert pandas periods to dates. Arrow knows their type only if pandas is imported."""
    for position, field in enumerate(table.schema):
        about = field.metadata or {}
        if getattr(field.type, "extension_name", None) == "pandas.period":
            frequency = field.type.freq
        elif about.get(b"ARROW:extension:name") == b"pandas.period":
            frequency = json.loads(about[b"ARROW:extension:metadata"])["freq"]
        else:
            continue
        counts = table.column(position).cast(pa.int64()).fill_null(pd.NaT.value).to_numpy()
        periods = pd.PeriodIndex.from_ordinals(counts, freq=frequency)
        table = table.set_column(position, field.name, pa.array(periods.to_timestamp()))
    return table
