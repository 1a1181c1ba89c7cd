"""Join times that are spread over columns, such as year and month, or date and time of day."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from harness.data.readers import roles
from harness.data.readers.cells import Cells
from harness.data.readers.options import Reading

# The columns that make up a date, and what goes between them.
_PARTS = {
    ("year", "month", "day"): "/",
    ("year", "week"): "W",
    ("year", "month"): "/",
    ("year", "quarter"): "Q",
}


def joined(cells: Cells, reading: Reading) -> Cells:
    """Replace any such columns with a single column named date."""
    declared = {reading.id_column, reading.target_column, reading.group_column}
    declared |= {reading.category_column, *reading.covariates}
    names = [name for name in cells.table.column_names if name not in declared]
    if reading.time_column or reading.layout == "rows" or len(set(names)) < len(names):
        return cells
    day = roles.named(names, ["date"])
    clock = roles.named(names, ["time", "hour"])
    if day and clock and _is_time_of_day(cells.table[clock]):
        table = cells.whole()
        days = pc.replace_substring_regex(_text(table[day]), r"[ T]00:00:00[.0]*$", "")
        return _with_date(cells, table, [day, clock], [days, _text(table[clock])], " ")
    for parts, mark in _PARTS.items():
        found = [name for part in parts if (name := roles.named(names, [part]))]
        if len(found) == len(parts) and not _has_dates(cells.table, names):
            table = cells.whole()
            pieces = [pc.utf8_ltrim(_text(table[name]), "QqWw") for name in found]
            return _with_date(cells, table, found, pieces, mark)
    return cells


def _is_time_of_day(column: pa.ChunkedArray) -> bool:
    return any(re.match(r"\s*\d\d?:\d\d", str(cell)) for cell in column[:5].to_pylist())


def _has_dates(table: pa.Table, names: list[str]) -> bool:
    kinds = (roles.column_kind(table[name]) for name in names)
    return roles.named(names, roles.TIME_NAMES) is not None or "date" in kinds


def _text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim_whitespace(column.cast(pa.string()))


def _with_date(
    cells: Cells, table: pa.Table, names: list[str], pieces: list[Any], mark: str
) -> Cells:
    dates = pc.binary_join_element_wise(*pieces, mark)
    return Cells(table.drop_columns(names).add_column(0, "date", dates), cells.delimiter)
