"""A file or a DataFrame as a table with named columns. The cells of CSV and xlsx stay text."""

import codecs
import csv
import datetime
import itertools
import statistics
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from harness.data import limits
from harness.data.readers import dates, numbers
from harness.errors import HarnessError, unknown

Grid = list[list[str]]

_HEAD_ROWS = 100
_SAMPLE_BYTES = 1 << 22
_BATCH_ROWS = 1 << 19
_DELIMITERS = "\t;|,"
ID_NAMES = ("unique_id", "id", "item_id", "series_id", "series_name", "series")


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


def kind_of(cell: str) -> str:
    if numbers.is_missing(cell):
        return "missing"
    return (
        "number"
        if numbers.looks_numeric(cell) and not dates.looks_dated(cell)
        else "date"
        if dates.looks_dated(cell)
        else "text"
    )


def read(data: Any, sheet: str | None = None) -> Cells:
    if not isinstance(data, Path):
        return Cells(_from_frame(data))
    if data.is_dir() or data.suffix.lower() in (".parquet", ".pq"):
        return _from_parquet(data)
    if data.suffix.lower() in (".xlsx", ".xlsm"):
        return Cells(_from_grid(_read_sheet(data, sheet)), "\t")
    if data.suffix.lower() in (".csv", ".tsv", ".txt", ".tab", ".dat", ""):
        return _from_csv(data)
    raise HarnessError(
        f"Files of type {data.suffix} cannot be read. Save it as CSV, TSV, xlsx or Parquet."
    )


def check_unpacked_size(archive: zipfile.ZipFile) -> None:
    if (
        size := sum(member.file_size for member in archive.infolist())
    ) > limits.MOST_UNPACKED_BYTES:
        raise HarnessError(
            f"It unpacks to {size / 2**30:,.1f} GiB, and the limit is "
            f"{limits.MOST_UNPACKED_BYTES / 2**30:g}. Unpack it yourself, or save it as Parquet."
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
    named = [(name, data.iloc[:, i]) for i, name in enumerate(data.columns)]
    for level, name in enumerate(data.index.names):
        index = data.index.get_level_values(level)
        if name not in data.columns and (
            name is not None or not pd.api.types.is_integer_dtype(index)
        ):
            named.insert(0, (str(name or ""), index.to_series()))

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
        columns: list[str] | None, coded: list[str], rows: int = _BATCH_ROWS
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
                    for key in keys.keys() - set(own):
                        table = table.append_column(key, pa.repeat(keys[key], len(table)))
                    yield table.select(columns) if columns else table

    head = next(stream(None, [], _HEAD_ROWS), None)
    if head is None:
        raise HarnessError("It has no rows.")
    return Cells(head, stream=stream)


def encoding_of(content: bytes) -> str:
    import charset_normalizer

    match = charset_normalizer.from_bytes(
        content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1
    ).best()
    if match is None:
        raise HarnessError("It is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return codecs.lookup(match.encoding).name


def _from_csv(path: Path) -> Cells:
    with path.open("rb") as raw:
        start_of_file = raw.read(_SAMPLE_BYTES)
        encoding = encoding_of(start_of_file.rpartition(b"\n")[0] if raw.read(1) else start_of_file)
    with path.open(encoding=encoding, newline="") as file:
        lines = [line.removeprefix("\ufeff") for line in itertools.islice(file, _HEAD_ROWS)]
    delimiter = max(_DELIMITERS, key=lambda mark: _splits_evenly(lines, mark))
    if not _splits_evenly(lines, delimiter):
        delimiter = ";" if any("," in line for line in lines[1:]) else ","  # one column
    head = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    start, names = _find_header(head)
    if len(names) > 1 and not any(f'{delimiter} "' in line for line in lines):
        width = len(next((row for row in head[start:] if row), names))
        try:
            table = pyarrow.csv.read_csv(
                path,
                pyarrow.csv.ReadOptions(
                    skip_rows=start,
                    column_names=[*map(str, range(width))],
                    encoding=encoding,
                    block_size=1 << 23,
                ),
                pyarrow.csv.ParseOptions(delimiter=delimiter),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(map(str, range(width)), pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
            if len(head) == len(lines):  # else a cell spans lines, and `start` does not count them
                return Cells(_tidy(table.columns, names), delimiter)
        except pa.ArrowInvalid:
            pass  # Arrow takes only rows of one length; Python's reader, though slower, takes any
    with path.open(encoding=encoding, newline="") as file:
        text = (line.removeprefix("\ufeff") for line in file)
        return Cells(
            _from_grid(csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)),
            delimiter,
        )


def _splits_evenly(lines: list[str], delimiter: str) -> bool:
    """Whether the mark parts most lines, and the header like the rest."""
    widths = [len(row) for row in csv.reader(lines, delimiter=delimiter) if "".join(row).strip()]
    parted = [width > 1 for width in widths]
    if sum(parted) <= len(parted) / 2 and not all(parted[-2:] or [False]):
        return False
    # In a single column, the only commas are inside its numbers.
    return (
        parted[0]
        or delimiter != ","
        or not all(kind_of(line) != "text" for line in lines[parted.index(True) :])
    )


def _read_sheet(path: Path, name: str | None) -> Grid:
    import openpyxl

    def text(value: Any) -> str:
        if isinstance(value, float):  # with an exponent, its decimal mark is beyond doubt
            return (
                str(int(value))
                if value.is_integer()
                else f"{value!r}e0"
                if "e" not in repr(value)
                else repr(value)
            )
        return (
            ""
            if value is None
            else value.isoformat()
            if isinstance(value, datetime.date)
            else str(value)
        )

    def grid_of(sheet: Any) -> Grid:
        sheet.reset_dimensions()
        grid, cells = [], 0
        for row in sheet.iter_rows(values_only=True):
            if (cells := cells + len(row)) > limits.MOST_SHEET_CELLS:
                raise HarnessError(
                    f"It has over {limits.MOST_SHEET_CELLS:,} cells. Save it as CSV or Parquet."
                )
            grid.append([text(value) for value in row])
        return grid

    with zipfile.ZipFile(path) as archive:
        check_unpacked_size(archive)
    with path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        if name is not None and name not in book.sheetnames:
            raise unknown("sheet", name, book.sheetnames)
        sheets = (
            [book[name]] if name else [s for s in book.worksheets if s.sheet_state == "visible"]
        )
        grids = {sheet.title: grid_of(sheet) for sheet in sheets}
    tables = {
        title: grid
        for title, grid in grids.items()
        if sum(kind_of(cell) == "number" for row in grid[:_HEAD_ROWS] for cell in row) >= 3
    }
    if len(tables) > 1:
        raise HarnessError(
            f"The sheets {', '.join(map(repr, tables))} all hold numbers. Choose one with --sheet."
        )
    return next(iter((tables or grids).values()), [])


def _extent(row: list[str]) -> int:
    return next((len(row) - i for i, cell in enumerate(reversed(row)) if cell.strip()), 0)


def _find_header(head: Grid) -> tuple[int, list[str]]:
    """The first row of values, past any titles, and the names above it or made-up ones."""
    filled = [
        i for i, row in enumerate(head) if _extent(row) and not row[0].startswith(("#", "sep="))
    ]
    if not filled:
        raise HarnessError("It is empty.")
    usual = statistics.median_high(_extent(head[i]) for i in filled)

    def has_values(i: int) -> int:
        return sum(kind_of(cell) in ("number", "date") for cell in head[i])

    def is_title(i: int, following: int) -> bool:
        count = sum(bool(cell.strip()) for cell in head[i])
        narrow = has_values(i) < 2 and (
            _extent(head[i]) < usual - 1
            or (count == 1 and (usual > 2 or not has_values(following)))
        )
        apart = not has_values(following) and (
            following > i + 1 or _extent(head[i]) < _extent(head[following])
        )
        return (narrow or apart) and kind_of(head[i][0] or "text") == "text"

    at = next((i for i, j in itertools.pairwise(filled) if not is_title(i, j)), filled[-1])
    first = [cell.strip() for cell in head[at][: _extent(head[at])]]
    below = [head[i] for i in filled if i > at]
    one_short = (
        below and all(_extent(row) == len(first) + 1 for row in below) and not has_values(at)
    )
    if one_short and (kind_of(below[0][0]) != "number" or below[0][0].strip() == "1"):
        first.insert(0, "")  # R's write.table gives its row names no header
    if not below or not _is_data(first, below[0]):
        return at + 1, first
    return at, [f"V{i + 1}" for i in range(max(_extent(row) for row in (first, *below)))]


def _is_data(row: list[str], following: list[str]) -> bool:
    """Whether a first row is like the next, and so no header. Years or counts may head columns."""
    kinds = [(kind_of(a), kind_of(b)) for a, b in zip(row, following, strict=False)]
    alike = all(a == b or "missing" in (a, b) for a, b in kinds)
    if not alike or not row[0] or not any(a in ("number", "date") for a, _ in kinds):
        return False
    counted = [int(cell) for cell in row if cell.isdecimal()]
    steps = {b - a for a, b in itertools.pairwise(counted)}
    is_series = (
        len(counted) == sum(a == "number" for a, _ in kinds) > 2
        and len(steps) == 1
        and min(steps) > 0
    )
    return not (is_series or row[0].lower() in ID_NAMES)


def _from_grid(rows: Iterable[list[str]]) -> pa.Table:
    grid = list(rows)
    start, names = _find_header(grid[:_HEAD_ROWS])
    body = [row for row in grid[start:] if len(names) == 1 or len(row) > 1 or _extent(row)]
    if names[0] == "V1" and not any(names == row[: len(names)] for row in grid[:start]):
        names = [f"V{i + 1}" for i in range(max(map(_extent, body), default=1))]
    columns = itertools.zip_longest(
        *([cell.strip() or None for cell in row[: _extent(row)]] for row in body)
    )
    arrays = [pa.chunked_array([column], pa.string()) for column in columns]
    blank = pa.chunked_array([pa.nulls(len(body), pa.string())])
    return _tidy([*arrays, *[blank] * (len(names) - len(arrays))], names)


def _tidy(columns: list[pa.ChunkedArray], names: list[str]) -> pa.Table:
    """Without empty unnamed columns, comment lines, or notes under the table."""
    height, named = len(columns[0]), list(itertools.zip_longest(names, columns[: len(names)]))
    for column in columns[len(names) :]:
        if column.null_count < height:
            row = pc.index(column.is_valid(), True).as_py()
            cells = ", ".join(repr(c[row].as_py() or "") for c in columns[:8])
            raise HarnessError(
                f"A row has more cells than the header has names: {cells}. "
                "Name every column, and quote any cell that contains the delimiter."
            )
    named = [
        (name, column)
        for name, column in named
        if column is not None and (name or column.null_count < height)
    ]
    table = pa.table([column for _, column in named], names=[name for name, _ in named])
    if len(named) == 1 or not all(column.null_count for column in table.columns[1:]):
        return table
    alone = table.column(1).is_null()
    for column in table.columns[2:]:
        alone = pc.and_(alone, column.is_null())
    first, end = table.column(0), height
    while end and alone[end - 1].as_py() and _is_note(first[end - 1].as_py()):
        end -= 1
    comment = pc.and_(alone, pc.starts_with(first, "#").fill_null(False))
    return table.filter(pc.invert(comment))[: end - pc.sum(comment[:end], min_count=0).as_py()]


def _is_note(cell: str | None) -> bool:
    return (
        cell is None or cell == "\x1a" or (kind_of(cell) == "text" and (" " in cell or ":" in cell))
    )
