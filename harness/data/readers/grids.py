"""Turn rows of text into a table. Find its header, and drop the titles and notes around it."""

import itertools
import statistics
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from harness.data.readers import dates, numbers
from harness.errors import HarnessError

type Grid = list[list[str]]

HEAD_ROWS = 100
ID_NAMES = ("unique_id", "id", "item_id", "series_id", "series_name", "series")


def kind_of(cell: str) -> str:
    if numbers.is_missing(cell):
        return "missing"
    if dates.looks_dated(cell):
        return "date"
    return "number" if numbers.looks_numeric(cell) else "text"


def _extent(row: list[str]) -> int:
    return next((len(row) - i for i, cell in enumerate(reversed(row)) if cell.strip()), 0)


def find_header(head: Grid) -> tuple[int, list[str]]:
    """Return the number of the first data row, and the column names (made up if missing)."""
    filled = [
        i for i, row in enumerate(head) if _extent(row) and not row[0].startswith(("#", "sep="))
    ]
    if not filled:
        raise HarnessError("It is empty.")
    usual = statistics.median_high(_extent(head[i]) for i in filled)

    def has_values(i: int) -> int:
        return sum(kind_of(cell) in ("number", "date") for cell in head[i])

    def is_title(i: int, following: int) -> bool:
        row, extent = head[i], _extent(head[i])
        if kind_of(row[0] or "text") != "text":
            return False
        set_apart = following > i + 1
        above_header = not has_values(following)
        if above_header and (set_apart or extent < _extent(head[following])):
            return True
        if not (above_header or set_apart) and "number" in map(kind_of, row):
            return False  # a short series, in a file with no header
        alone = sum(bool(cell.strip()) for cell in row) == 1
        return has_values(i) < 2 and (extent < usual - 1 or (alone and (usual > 2 or above_header)))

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
    """Tell whether the first row is data like the next. Years or counts can still be headers."""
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


def to_table(rows: Iterable[list[str]]) -> pa.Table:
    grid = list(rows)
    start, names = find_header(grid[:HEAD_ROWS])
    body = [row for row in grid[start:] if len(names) == 1 or len(row) > 1 or _extent(row)]
    if names[0] == "V1" and not any(names == row[: len(names)] for row in grid[:start]):
        names = [f"V{i + 1}" for i in range(max(map(_extent, body), default=1))]
    columns = itertools.zip_longest(
        *([cell.strip() or None for cell in row[: _extent(row)]] for row in body)
    )
    arrays = [pa.chunked_array([column], pa.string()) for column in columns]
    blank = pa.chunked_array([pa.nulls(len(body), pa.string())])
    return tidy([*arrays, *[blank] * (len(names) - len(arrays))], names)


def tidy(columns: list[pa.ChunkedArray], names: list[str]) -> pa.Table:
    """Build a table without empty unnamed columns, comment lines and footnotes."""
    height = len(columns[0])
    named = list(itertools.zip_longest(names, columns[: len(names)]))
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
    if cell is None or cell == "\x1a":  # DOS's end-of-file character
        return True
    return kind_of(cell) == "text" and (" " in cell or ":" in cell)
