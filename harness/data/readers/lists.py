"""Read a table that has a row for each item and a list for each variable, by position.

The times are a `start` and a `freq`, as in GluonTS, or a list of their own, as in fev.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.arrays import Floats, Ints
from harness.data import calendar, limits
from harness.data.calendar import DAY, Calendar, Stamps
from harness.data.panel import ALL, CovariateColumns, Group, Panel, gather, offsets_of
from harness.data.readers import roles
from harness.data.readers.grids import ID_NAMES
from harness.data.readers.options import Reading
from harness.errors import HarnessError, some

_SECOND = DAY // 86_400
# By pandas' old and new names for a frequency: the calendar's unit, and the step in it.
_FREQUENCIES: dict[str, tuple[calendar.Unit, int]] = {
    "A|AS|Y|YS|YE": ("month", 12),
    "Q|QS|QE": ("month", 3),
    "M|MS|ME": ("month", 1),
    "W": ("day", 7),
    "D|B": ("day", 1),
    "H|h": ("microsecond", 3600 * _SECOND),
    "T|min": ("microsecond", 60 * _SECOND),
    "S|s": ("microsecond", _SECOND),
}
_GLUONTS_PAST, _GLUONTS_KNOWN = "past_feat_dynamic_real", "feat_dynamic_real"


class Variable(NamedTuple):
    name: str
    values: Floats  # of all rows, end to end
    lengths: Ints


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def has_starts(table: pa.Table) -> bool:
    return "start" in table.column_names and any(map(is_list, table.schema.types))


def to_panel(name: str, table: pa.Table, reading: Reading) -> Panel:
    """Each target of each row is a series. A row's targets share its covariates."""
    if reading.group_column:
        raise HarnessError("A table of lists has one group. Split the file, or use a long table.")
    names = table.column_names
    lists = [field.name for field in table.schema if is_list(field.type)]
    time = next((n for n in lists if pa.types.is_temporal(table[n].type.value_type)), None)
    past = [roles.find(lists, n) for n in reading.past_covariates or {_GLUONTS_PAST} & {*lists}]
    known = [roles.find(lists, n) for n in reading.known_covariates or {_GLUONTS_KNOWN} & {*lists}]
    chosen = roles.targets(names, [n for n in lists if n not in (time, *past, *known)], reading)
    text = [n for n in (*past, *known) if _is_text(table[n].type)]
    targets = [variable for n in chosen for variable in _variables(table, n)]
    earlier, ahead = (
        [variable for n in side if n not in text for variable in _variables(table, n)]
        for side in (past, known)
    )
    id_column = roles.find(names, reading.id_column) if reading.id_column else None
    items = _ids(table, id_column or roles.named(names, ID_NAMES))
    lengths, count = targets[0].lengths, len(targets)
    limits.check_lengths(items, lengths)
    for variable in (*targets, *earlier, *ahead):
        if (odd := np.flatnonzero((variable.lengths != lengths) | (lengths == 0))).size:
            raise HarnessError(
                f"In the row of {items[odd[0]]}, {variable.name} has {variable.lengths[odd[0]]} "
                "values. A row's lists must have one length, above 0: pad them with NaN."
            )

    found, starts, about_times = _times(table, time, lengths)
    ids, categories = items, pa.nulls(len(items), pa.string())
    rows = np.arange(len(items)).repeat(count)
    if reading.category_column:
        categories = table[roles.find(names, reading.category_column)].cast(pa.string())
        categories = categories.combine_chunks().take(rows)
    if count > 1:
        own = pa.array([target.name for target in targets] * len(items))
        ids = pc.binary_join_element_wise(items.take(rows), own, "/")
        categories = categories if reading.category_column else own

    def by_series(parts: Sequence[Variable]) -> Floats:
        if count == 1:
            return parts[0].values
        places = np.tile(np.arange(count) % len(parts), len(items)) * lengths.sum()
        whole = np.concatenate([part.values for part in parts])
        return gather(whole, places + offsets_of(lengths)[rows], lengths[rows])

    notes = [f"a list per series, values in {some([repr(n) for n in chosen])}", about_times]
    if text:
        notes.append(
            f"ignoring {some([repr(n) for n in text])}, because covariates must be numbers"
        )
    covariates = [*earlier, *ahead]
    return Panel(
        name=name,
        groups=(Group(ALL, 0, found.period, 0),),
        ids=ids,
        categories=categories,
        group_codes=np.zeros(len(ids), np.int64),
        values=by_series(targets),
        offsets=offsets_of(lengths[rows]),
        calendars=(found,),
        starts=starts[rows],
        covariates=CovariateColumns(
            tuple(c.name for c in covariates), len(ahead), [by_series([c]) for c in covariates]
        ),
        notes=tuple(notes),
    )


def _is_text(kind: pa.DataType) -> bool:
    inner = kind.value_type
    return pa.types.is_dictionary(inner) or inner in (pa.string(), pa.large_string())


def _variables(table: pa.Table, name: str) -> Iterator[Variable]:
    """A list of lists holds several variables."""
    column, parts = table[name], {name: table[name]}
    if not is_list(column.type) or _is_text(column.type):
        raise HarnessError(f"{name!r} must hold a list of numbers in each row.")
    if is_list(column.type.value_type):
        if len(counts := pc.list_value_length(column).unique()) > 1:
            raise HarnessError(f"{name!r} must hold the same number of lists in each row.")
        parts = {f"{name}_{k}": pc.list_element(column, k) for k in range(counts[0].as_py())}
    for own, part in parts.items():
        values = pc.list_flatten(part).cast(pa.float64(), safe=False).to_numpy()
        if np.isinf(values).any():
            raise HarnessError(
                f"{own} has an infinite value. Replace it, or make it a gap with NaN."
            )
        yield Variable(own, values, pc.list_value_length(part).fill_null(0).to_numpy().astype(int))


def _ids(table: pa.Table, column: str | None) -> pa.Array:
    ids = table[column].combine_chunks() if column else pa.array(np.arange(1, len(table) + 1))
    if (ids := ids.cast(pa.string())).null_count or len(ids.unique()) < len(ids):
        [(name, count)] = Counter(ids.to_pylist()).most_common(1)
        fault = f"More than one row is named {name}" if count > 1 else "A row has no id"
        raise HarnessError(f"{fault}. Correct {column!r}, or give another --id-column.")
    return ids


def _times(table: pa.Table, column: str | None, lengths: Ints) -> tuple[Calendar, Ints, str]:
    """The calendar, each row's first tick, and a note on them."""
    if column:
        if (pc.list_value_length(table[column]).to_numpy() != lengths).any():
            raise HarnessError(f"The lists in {column!r} and those of values differ in length.")
        return regular(as_dates(pc.list_flatten(table[column])), lengths)
    if "start" not in table.column_names or "freq" not in table.column_names:
        return Calendar(), np.ones(len(table), np.int64), "no start and freq, so without dates"
    found = _named_calendar(table["freq"].unique().to_pylist())
    stamps = Stamps(as_dates(table["start"]))
    if found.unit == "day":  # A week's start may be any of its days.
        stamps = Stamps(stamps.local.astype("M8[D]").astype("M8[us]"))
    return found, found.ticks(stamps), str(found)


def regular(times: Any, lengths: Ints) -> tuple[Calendar, Ints, str]:
    """For series end to end. If any time is out of step, the values go by position alone."""
    offsets, longest = offsets_of(lengths), int(lengths.argmax())
    sample = Stamps(times[offsets[longest] : offsets[longest + 1]])
    order = np.arange(len(sample.local))
    found = calendar.infer(sample, order[:-1], order[1:], sparse=False)
    ticks = found.ticks(Stamps(times))
    in_step = np.diff(ticks) == found.step
    in_step[offsets[1:-1] - 1] = True
    if in_step.all():
        return found, ticks[offsets[:-1]], str(found)
    return Calendar(), np.ones(len(lengths), np.int64), "uneven times, so values go by position"


def as_dates(column: pa.ChunkedArray) -> Any:
    if column.null_count:
        raise HarnessError("A time is missing. Fill it in, or remove its row.")
    return column.cast(pa.timestamp("us"), safe=False).to_numpy()


def _named_calendar(names: list[Any]) -> Calendar:
    if len(names) > 1:
        raise HarnessError(
            f"It has several values of freq ({some(names)}). Give each its own file."
        )
    for pattern, (unit, step) in _FREQUENCIES.items():
        if match := re.fullmatch(rf"([1-9]\d*)?({pattern})(-[A-Z]{{3}})?", str(names[0])):
            weekdays = "1111100" if match[2] == "B" else Calendar.weekdays
            return Calendar(unit, step * int(match[1] or 1), weekdays)
    raise HarnessError(f"Its freq {names[0]!r} is unknown. Use one such as M, W-SUN, D, H or 15T.")
