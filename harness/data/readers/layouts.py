"""Convert a table in any layout to batches of observations."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.arrays import Floats, Ints
from harness.data.calendar import Calendar
from harness.data.panel import Panel, ranges
from harness.data.readers import fred, lists, numbers, roles, split_times
from harness.data.readers.assemble import Batch, assemble
from harness.data.readers.cells import BATCH_ROWS, Cells
from harness.data.readers.grids import kind_of
from harness.data.readers.options import Reading
from harness.data.readers.roles import Roles
from harness.errors import HarnessError
from harness.threads import in_threads


def to_panel(name: str, cells: Cells, reading: Reading) -> Panel:
    if reading.layout == "lists" or (reading.layout is None and lists.has_starts(cells.table)):
        return lists.to_panel(name, cells.whole(), reading)
    table, codes = fred.split_off_codes(cells.table)
    cells = replace(cells, table=table)
    if nested := _list_columns(table):
        found = roles.assign(Cells(_unnested(table[:2000])), reading, nested)
    else:
        cells = split_times.joined(cells, reading)
        found = roles.assign(cells, reading)
    build = {"long": _long, "columns": _columns, "rows": _rows}[found.layout]
    panel = assemble(name, build(cells, found, reading), reading)
    if found.time is None and not _headers_are_times(found):  # we made up the positions
        panel = replace(panel, calendars=tuple(Calendar(step=c.step) for c in panel.calendars))
    panel = replace(panel, notes=(str(found), *panel.notes))
    return fred.transform(panel, codes) if codes and reading.transform else panel


def as_text(column: Any) -> pa.Array:
    """Convert ids or labels to text. A whole number that was read as a float loses its ".0"."""
    column = flat(column)
    if pa.types.is_floating(column.type) and pc.all(pc.equal(pc.round(column), column)).as_py():
        column = column.cast(pa.int64())
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    if pc.any(pc.invert(pc.string_is_ascii(text))).as_py():  # an accent can be stored in two ways
        coded = text.dictionary_encode()
        composed = [unicodedata.normalize("NFC", name) for name in coded.dictionary.to_pylist()]
        text = pa.array(composed).take(coded.indices)
    return pc.if_else(pc.equal(text, ""), None, text)


def parse_numbers(
    table: pa.Table,
    names: Sequence[str],
    keys: Sequence[str | None],
    cells: Cells,
    decimal: str | None,
) -> list[Floats]:
    """Parse the named columns. An error identifies its row by the `keys` columns."""

    def where(column: int, row: int) -> str:
        place = ", ".join(str(table[key][row]) for key in keys if key is not None)
        return f"The value of {names[column]!r} at {place or f'row {row + 1}'}"

    return numbers.parse([table[name] for name in names], decimal, cells.delimiter, where)


def flat(column: Any) -> pa.Array:
    column = _whole(column)
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def encode(column: Any) -> tuple[pa.Array, Any]:
    """Return the distinct values of a column without nulls, and each row's position in them."""
    column = _whole(column)
    if pa.types.is_dictionary(column.type):  # which may list values that no row has
        used = np.bincount(codes := column.indices.to_numpy(), minlength=len(column.dictionary)) > 0
        distinct = column.dictionary.filter(used)
        codes = (used.cumsum() - 1)[codes]
    else:
        column = column.dictionary_encode()
        distinct, codes = column.dictionary, column.indices.to_numpy()
    return distinct, codes.astype(np.min_scalar_type(len(distinct)))


def _whole(column: Any) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _list_columns(table: pa.Table) -> list[str]:
    return [f.name for f in table.schema if lists.is_list(f.type)]


def _unnested(table: pa.Table) -> pa.Table:
    """Expand lists into rows. fev stores a series' times and values as lists in one row."""
    if not (nested := _list_columns(table)):
        return table
    lengths = [pc.list_value_length(table[name]).fill_null(0).to_numpy() for name in nested]
    if any((other != lengths[0]).any() for other in lengths):
        raise HarnessError(f"The lists in {', '.join(nested)} differ in length within a row.")
    rows = np.arange(len(table)).repeat(lengths[0])
    return pa.table(
        {
            n: pc.list_flatten(table[n]) if n in nested else table[n].take(rows)
            for n in table.column_names
        }
    )


def _labels(names: Sequence[str], reading: Reading) -> dict[str, str]:
    given = {"group": reading.group_column, "category": reading.category_column}
    return {key: roles.find(names, name) for key, name in given.items() if name}


def _long(cells: Cells, found: Roles, reading: Reading) -> list[Batch]:
    names = cells.table.column_names
    labels = _labels(names, reading)
    numeric = [*found.values, *(roles.find(names, name) for name in reading.covariates)]
    keys = [name for name in (found.id, *labels.values()) if name is not None]
    used = [*keys, *numeric, *([] if found.time is None else [found.time])]

    def with_numbers(table: pa.Table) -> pa.Table:
        table = _unnested(table)
        parsed = parse_numbers(table, numeric, (found.id, found.time), cells, reading.decimal)
        return pa.table(
            {**{name: table[name] for name in used}, **dict(zip(numeric, parsed, strict=True))}
        )

    def batches(table: pa.Table, time: str = found.time or "") -> list[Batch]:
        return [batch(table, time, target) for target in found.values]

    def batch(table: pa.Table, time: str, target: str) -> Batch:
        for name in (found.id, time):
            if name is not None and table[name].null_count:
                table = _without_blank_rows(table, name, target)
        starts = _run_starts(table, keys)
        ids, id_codes = encode(
            pa.repeat(target, len(starts)) if found.id is None else table[found.id].take(starts)
        )
        if (ids := as_text(ids)).null_count:
            raise HarnessError(f"A row has no {found.id!r}. Give every row its series' id.")
        named = {key: as_text(table[name].take(starts)) for key, name in labels.items()}
        if len(found.values) > 1 and found.id is not None:
            ids = pc.binary_join_element_wise(ids, target, "/")
            named.setdefault("category", pa.repeat(target, len(starts)))
        return Batch(
            ids,
            id_codes,
            np.diff(starts, append=len(table)),
            *encode(table[time]),
            [table[name].to_numpy() for name in (target, *numeric[len(found.values) :])],
            named,
        )

    if found.time is None:
        table = with_numbers(cells.whole().select(used))
        return batches(table.append_column("\0", [_count_within(table, found.id)]), "\0")
    if cells.stream:
        made = in_threads(lambda table: batches(with_numbers(table)), cells.stream(used, keys))
    else:
        pieces = with_numbers(cells.table.select(used)).to_batches(BATCH_ROWS)
        made = in_threads(batches, (pa.Table.from_batches([piece]) for piece in pieces))
    return [*in_part for in_part in made]


def _without_blank_rows(table: pa.Table, key: str, target: str) -> pa.Table:
    blank = table.filter(table[key].is_null())
    if (valued := ~np.isnan(blank[target].to_numpy())).any():
        [first] = blank.take([valued.argmax()]).to_pylist()
        row = ", ".join(str(value) for value in first.values() if value is not None)
        raise HarnessError(f"The row with {row} has no {key!r}. Fill it in, or remove the row.")
    return table.filter(table[key].is_valid())


def _run_starts(table: pa.Table, keys: Sequence[str]) -> Ints:
    if not len(table):
        return np.empty(0, np.int64)
    changes = np.zeros(len(table), dtype=bool)
    changes[0] = True
    for key in keys:
        column = _whole(table[key])
        column = column.indices if pa.types.is_dictionary(column.type) else column
        changes[1:] |= (
            pc.not_equal(column[1:], column[:-1]).fill_null(True).to_numpy(zero_copy_only=False)
        )
    return np.flatnonzero(changes)


def _count_within(table: pa.Table, key: str | None) -> Ints:
    """Number the rows of each series from 1."""
    if key is None:
        return np.arange(1, len(table) + 1)
    codes = as_text(table[key]).dictionary_encode(null_encoding="encode").indices.to_numpy()
    counts, sizes = np.empty(len(codes), dtype=np.int64), np.bincount(codes)
    counts[np.argsort(codes, kind="stable")] = ranges(np.ones_like(sizes), sizes)
    return counts


def _columns(cells: Cells, found: Roles, reading: Reading) -> list[Batch]:
    table = cells.whole()
    matrix = np.array(parse_numbers(table, found.values, [found.time], cells, reading.decimal))
    ids = as_text(pa.array(found.values)).fill_null("")
    if found.time is None:
        return [_wide(ids, pa.array(np.arange(1, len(table) + 1)), matrix, {})]
    times = flat(table[found.time])
    blank = times.is_null().to_numpy(zero_copy_only=False)
    if not np.isnan(matrix[:, blank]).all():
        row = np.flatnonzero(blank & ~np.isnan(matrix).all(axis=0))[0]
        raise HarnessError(
            f"Row {row + 1} has values but no {found.time!r}. Fill it in, or remove the row."
        )
    return [_wide(ids, times.drop_null(), matrix[:, ~blank], {})]


def _headers_are_times(found: Roles) -> bool:
    are_times = all(kind_of(name) == "date" or name.isdecimal() for name in found.values)
    return found.layout == "rows" and are_times


def _rows(cells: Cells, found: Roles, reading: Reading) -> list[Batch]:
    table = cells.whole()
    matrix = np.array(parse_numbers(table, found.values, [found.id], cells, reading.decimal)).T
    ids = as_text(pa.array(np.arange(1, len(table) + 1)) if found.id is None else table[found.id])
    if _headers_are_times(found):
        times = pa.array(found.values)
    else:
        steps = np.array(roles.step_numbers(found.values) or range(len(found.values)))
        times = pa.array(steps - steps.min() + 1)
    labels = {
        key: as_text(table[name]) for key, name in _labels(table.column_names, reading).items()
    }
    return [_wide(ids, times, matrix, labels)]


def _wide(ids: pa.Array, times: pa.Array, matrix: Floats, labels: dict[str, pa.Array]) -> Batch:
    """`matrix` has a row per series. Blanks at either end are padding; those between are gaps."""
    known = ~np.isnan(matrix)
    named = ids.is_valid().to_numpy(zero_copy_only=False)
    if (lost := known.any(axis=1) & ~named).any():
        raise HarnessError(
            f"Row {lost.argmax() + 1} has values but no id. Fill it in, or remove the row."
        )
    series, time_codes = np.nonzero(known)
    empty = np.flatnonzero(named & ~known.any(axis=1))  # kept, to be counted as left out
    runs = np.flatnonzero(np.diff(series, prepend=-1))
    kept = np.concatenate([series[runs], empty]) if len(times) else series
    return Batch(
        ids.take(kept),
        np.arange(len(kept)),
        np.concatenate([np.diff(runs, append=len(series)), np.ones(len(empty), dtype=np.int64)]),
        times,
        np.concatenate([time_codes, np.zeros(len(empty) if len(times) else 0, dtype=np.int64)]),
        [np.concatenate([matrix[known], np.full(len(empty), np.nan)])],
        {key: label.take(kept) for key, label in labels.items()},
    )
