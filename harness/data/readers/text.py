"""Read CSV and xlsx files as tables of text."""

import codecs
import csv
import datetime
import itertools
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
lazy import charset_normalizer
lazy import openpyxl

from harness.data import limits
from harness.data.readers import grids
from harness.data.readers.grids import HEAD_ROWS, Grid, kind_of
from harness.errors import HarnessError, unknown

_SAMPLE_BYTES = 1 << 22
_DELIMITERS = "\t;|,"


def check_unpacked_size(archive: zipfile.ZipFile) -> None:
    size = sum(member.file_size for member in archive.infolist())
    if size > limits.MOST_UNPACKED_BYTES:
        raise HarnessError(
            f"It unpacks to {size / 2**30:,.1f} GiB, and the limit is "
            f"{limits.MOST_UNPACKED_BYTES / 2**30:g}. Unpack it yourself, or save it as Parquet."
        )


def encoding_of(content: bytes) -> str:
    match = charset_normalizer.from_bytes(
        content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1
    ).best()
    if match is None:
        raise HarnessError("It is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return codecs.lookup(match.encoding).name


def read_lines(content: bytes) -> list[str]:
    return content.decode(encoding_of(content)).removeprefix("\ufeff").splitlines()


def read_csv(path: Path) -> tuple[pa.Table, str]:
    """Return the table and its delimiter."""
    with path.open("rb") as raw:
        start_of_file = raw.read(_SAMPLE_BYTES)
        encoding = encoding_of(start_of_file.rpartition(b"\n")[0] if raw.read(1) else start_of_file)
    with path.open(encoding=encoding, newline="") as file:
        lines = [line.removeprefix("\ufeff") for line in itertools.islice(file, HEAD_ROWS)]
    delimiter = max(_DELIMITERS, key=lambda mark: _splits_evenly(lines, mark))
    if not _splits_evenly(lines, delimiter):
        delimiter = ";" if any("," in line for line in lines[1:]) else ","  # one column
    head = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    start, names = grids.find_header(head)
    # Arrow skips lines, not rows, and takes a quote after a space as part of the cell.
    plain = len(head) == len(lines) and not any(f'{delimiter} "' in line for line in lines)
    if plain and len(names) > 1:
        width = len(next((row for row in head[start:] if row), names))
        try:
            columns = _read_with_arrow(path, encoding, delimiter, start, width)
            # After a quote that is never closed, Arrow takes the rest of the file for one cell.
            if not any(map(_spans_lines, columns)):
                return grids.tidy(columns, names), delimiter
        except pa.ArrowInvalid:
            pass  # Arrow takes only rows of one length; Python's reader, though slower, takes any
    with path.open(encoding=encoding, newline="") as file:
        text = (line.removeprefix("\ufeff") for line in file)
        return grids.to_table(_strict_rows(text, delimiter)), delimiter


def _strict_rows(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    rows, done = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), 0
    try:
        for row in rows:
            done = rows.line_num
            yield row
    except csv.Error as error:
        raise HarnessError(
            f"Line {done + 1:,} has a quote that does not end with its cell ({error}). "
            "Close it, or remove it."
        ) from None


def _spans_lines(column: pa.ChunkedArray) -> bool:
    texts = (chunk.buffers()[2].to_pybytes() for chunk in column.chunks)
    return any(b"\n" in text or b"\r" in text for text in texts)


def _read_with_arrow(
    path: Path, encoding: str, delimiter: str, start: int, width: int
) -> list[pa.ChunkedArray]:
    names = [str(i) for i in range(width)]
    return pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(
            skip_rows=start, column_names=names, encoding=encoding, block_size=1 << 23
        ),
        pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    ).columns


def _splits_evenly(lines: list[str], delimiter: str) -> bool:
    """Tell whether the delimiter splits most lines, including the header."""
    widths = [len(row) for row in csv.reader(lines, delimiter=delimiter) if "".join(row).strip()]
    is_split = [width > 1 for width in widths]
    if sum(is_split) <= len(is_split) / 2 and not all(is_split[-2:] or [False]):
        return False
    # In a single column, the only commas are inside its numbers.
    return (
        is_split[0]
        or delimiter != ","
        or not all(kind_of(line) != "text" for line in lines[is_split.index(True) :])
    )


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime.date):
        return value.isoformat().removesuffix("T00:00:00")
    if not isinstance(value, float):
        return str(value)
    if value.is_integer():
        return str(int(value))
    # An exponent makes it clear that the dot is a decimal mark.
    return repr(value) if "e" in repr(value) else f"{value!r}e0"


def read_sheet(path: Path, name: str | None) -> pa.Table:
    def grid_of(sheet: Any) -> Grid:
        sheet.reset_dimensions()
        grid, cells = [], 0
        for row in sheet.iter_rows(values_only=True):
            if (cells := cells + len(row)) > limits.MOST_SHEET_CELLS:
                raise HarnessError(
                    f"It has over {limits.MOST_SHEET_CELLS:,} cells. Save it as CSV or Parquet."
                )
            grid.append([_as_text(value) for value in row])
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
        by_title = {sheet.title: grid_of(sheet) for sheet in sheets}
    tables = {
        title: grid
        for title, grid in by_title.items()
        if sum(kind_of(cell) == "number" for row in grid[:HEAD_ROWS] for cell in row) >= 3
    }
    if len(tables) > 1:
        raise HarnessError(
            f"The sheets {', '.join(map(repr, tables))} all hold numbers. Choose one with --sheet."
        )
    return grids.to_table(next(iter((tables or by_title).values()), []))
