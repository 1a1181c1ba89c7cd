"""A file or a DataFrame as a table with named columns. The cells of CSV and xlsx stay text."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from harness.data.readers import dates, text
from harness.data.readers.grids import HEAD_ROWS
from harness.errors import HarnessError

BATCH_ROWS = 1 << 19


@dataclass(frozen=True)
class Cells:
    table: pa.Table  # only its first rows, if there is a `stream`
    delimiter: str | None = None
    # Yields the named columns in batches, the second argument's as codes where that is quicker.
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
    if data.is_dir() or data.suffix.lower() in (".parquet", ".pq"):
        return _from_parquet(data)
    if data.suffix.lower() in (".xlsx", ".xlsm"):
        return Cells(text.read_sheet(data, sheet), "\t")
    if data.suffix.lower() in (".csv", ".tsv", ".txt", ".tab", ".dat", ""):
        return Cells(*text.read_csv(data))
    raise HarnessError(
        f"Files of type {data.suffix} cannot be read. Save it as CSV, TSV, xlsx or Parquet."
    )


def _from_frame(data: Any) -> pa.Table:
    import pandas as pd

    if isinstance(data, pd.Series):
        data = data.to_frame(data.name if data.name is not None else "y")
    if not isinstance(data, pd.DataFrame):
        if not hasattr(data, "__arrow_c_stream__"):
            raise HarnessError(
                f"Data are a name, a path or a DataFrame; got {type(data).__name__}."
            )
        return pa.table(data)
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
        except (pa.ArrowInvalid, pa.ArrowTypeError):  # numbers among text, as from read_excel
            return pa.array(column.astype("string"))

    return pa.table(
        [convert(column) for _, column in named], names=[str(name) for name, _ in named]
    )


def _from_parquet(path: Path) -> Cells:
    """Read batch by batch: a data set scan runs far ahead of its reader, and fills memory."""
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    parts = {file: file.relative_to(path).parts for file in found if file.is_file()}
    # Folders named unique_id=007 stand for a column, of text.
    files = {
        file: {
            key: unquote(value)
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
            own = pq.read_schema(file).names
            if absent := [name for name in columns or () if name not in (*own, *keys)]:
                raise HarnessError(f"{file} has no column {absent[0]!r}, as the other files do.")
            with pq.ParquetFile(
                file, read_dictionary=[n for n in coded if n in own], pre_buffer=False
            ) as source:
                for batch in source.iter_batches(
                    rows, columns=[n for n in columns or own if n in own]
                ):
                    table = pa.Table.from_batches([batch])  # pa.table would tie its columns' memory
                    table = _periods_as_dates(table)
                    for key in sorted(keys.keys() - set(own)):
                        table = table.append_column(key, pa.repeat(keys[key], len(table)))
                    yield table.select(columns) if columns else table

    head = next(stream(None, [], HEAD_ROWS), None)
    if head is None:
        raise HarnessError("It has no rows.")
    return Cells(head, stream=stream)


def _periods_as_dates(table: pa.Table) -> pa.Table:
    """pandas stores a period as a count, which has its own type only if pandas is loaded."""
    for position, field in enumerate(table.schema):
        about = field.metadata or {}
        if getattr(field.type, "extension_name", None) == "pandas.period":
            frequency = field.type.freq
        elif about.get(b"ARROW:extension:name") == b"pandas.period":
            frequency = json.loads(about[b"ARROW:extension:metadata"])["freq"]
        else:
            continue
        import pandas as pd

        counts = table.column(position).cast(pa.int64()).fill_null(pd.NaT.value).to_numpy()
        periods = pd.PeriodIndex.from_ordinals(counts, freq=frequency)
        table = table.set_column(position, field.name, pa.array(periods.to_timestamp()))
    return table
