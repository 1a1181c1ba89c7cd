"""Find the role of each column, and from that the layout of the table."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.data.readers import dates, numbers
from harness.data.readers.cells import Cells
from harness.data.readers.grids import ID_NAMES, kind_of
from harness.data.readers.options import Reading
from harness.errors import HarnessError, some, unknown

TIME_NAMES = ("ds", "timestamp", "date", "datetime", "time")
PERIOD_NAMES = ("period", "day", "week", "month", "quarter", "year", "t", "time_idx")
_MONTHS = {"jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"}
_TARGET_NAMES = ("y", "target", "value", "values")
_ROW_NUMBERS = re.compile(r"|unnamed: 0|__index_level_\d__")


@dataclass(frozen=True)
class Roles:
    layout: str
    id: str | None
    time: str | None
    values: list[str]  # the targets or, if the layout is not long, every column of values
    ignored: list[str]

    def __str__(self) -> str:
        time = "rows in time order" if self.time is None else f"times in {self.time!r}"
        if self.time is not None and _ROW_NUMBERS.fullmatch(self.time.lower()):
            time = "times in the index"
        if self.layout == "rows":
            named_in = "" if self.id is None else f", named in {self.id!r}"
            text = f"a row per series{named_in}"
        elif self.layout == "columns":
            text = f"a column per series, {time}"
        else:
            series = f"series in {self.id!r}" if self.id is not None else "one series"
            text = f"{series}, {time}, values in {_listed(self.values)}"
        return f"{text}, ignoring {_listed(self.ignored)}" if self.ignored else text


def column_kind(column: pa.ChunkedArray) -> str:
    """Return "date", "number" or "text", according to what most of its first cells hold."""
    kind = numbers.value_type(column)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "date"
    if not numbers.is_text(column):
        return "text" if pa.types.is_nested(kind) or pa.types.is_binary(kind) else "number"
    cells = column[:2000].cast(pa.string()).drop_null()[:9].to_pylist()
    kinds = Counter(kind for kind in map(kind_of, cells) if kind != "missing")
    return kinds.most_common(1)[0][0] if kinds else "number"


def find(names: Sequence[str], wanted: str) -> str:
    for name in (wanted, *(n for n in names if n.strip().lower() == wanted.strip().lower())):
        if name in names:
            return name
    raise unknown("column", wanted, names[:30])


def named(names: Sequence[str], usual: Sequence[str]) -> str | None:
    """Find the first of the usual names. Ignore case, and treat spaces as underscores."""
    plain = {re.sub(r"[ -]", "_", name.strip().lower()): name for name in reversed(names)}
    return next((plain[name] for name in usual if name in plain), None)


def targets(names: Sequence[str], numeric: Sequence[str], reading: Reading) -> list[str]:
    """The columns that the user names, or else the one with a usual name, or else all `numeric`."""
    if (given := reading.target_column) is not None:
        parts = [given] if given in names else given.split(",")
        return list(dict.fromkeys(find(names, part) for part in parts))
    if not (found := [usual] if (usual := named(numeric, _TARGET_NAMES)) else [*numeric]):
        raise HarnessError(f"None of the columns {_listed(names)} holds a list of numbers.")
    return found


def assign(cells: Cells, reading: Reading, nested: Sequence[str] = ()) -> Roles:
    """`nested` names the columns that held a list for each series."""
    table, names = cells.table, cells.table.column_names
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise HarnessError(f"More than one column is named {_listed(repeated)}. Rename them.")
    id_, time = (
        None if name is None else find(names, name)
        for name in (reading.id_column, reading.time_column)
    )
    given = [] if reading.target_column is None else targets(names, (), reading)
    target = given[0] if given else None
    extras = filter(None, (reading.group_column, reading.category_column, *reading.covariates))
    taken = [name for name in (id_, time, *given) if name is not None]
    taken += [find(names, name) for name in extras]
    if len(set(taken)) < len(taken):
        raise HarnessError(f"One column cannot have two roles: {_listed(taken)}.")
    kinds = {name: column_kind(table[name]) for name in names if name not in taken}

    def claim(*candidates: str | None) -> str | None:
        name = next((name for name in candidates if name is not None), None)
        kinds.pop(name, None)
        return name

    def of_kind(kind: str) -> list[str]:
        return [name for name in kinds if kinds[name] == kind]

    dated_headers = sum(kind_of(name) == "date" for name in kinds) > 1
    if reading.layout != "rows" and not dated_headers:
        time = claim(
            time,
            named(list(kinds), TIME_NAMES),
            *of_kind("date")[:1],
            named(list(kinds), (*PERIOD_NAMES, "step", "index")),
        )
    if reading.layout != "columns":
        first = [n for n in list(kinds)[:1] if dated_headers and kind_of(n) != "date"]
        id_ = claim(id_, named(list(kinds), ID_NAMES))
        texts = of_kind("text")
        if id_ is None and time is not None and not nested:
            has_target = target or named(list(kinds), _TARGET_NAMES) or len(of_kind("number")) < 2
            texts = [n for n in texts[:1] if _names_series(cells, n, time, bool(has_target))]
        id_ = claim(id_, *texts, *first)
    leading = next(iter(kinds), None)
    spare_numbers = len(of_kind("number")) > (1 if target is None else 0)
    if leading is not None and kinds[leading] == "number" and spare_numbers:
        needs_times = time is None and id_ is None and reading.layout != "rows"
        if needs_times and _may_be_times(table[leading], named=bool(leading)):
            time = claim(leading)
        elif _ROW_NUMBERS.fullmatch(leading.lower()):
            claim(leading)
    for name in [name for name in kinds if name.startswith("__index_level_")]:
        claim(name)

    numeric, usual = of_kind("number"), named(list(kinds), _TARGET_NAMES)
    layout = reading.layout
    if layout is None and {name[:3].lower() for name in numeric} >= _MONTHS:
        raise HarnessError(
            "It has a column for each month. If that is one series, give it a row for each "
            "month instead; if they are twelve, give --layout columns."
        )
    if layout is None and (target is not None or len(numeric) <= 1 or reading.covariates):
        layout = "long"
    elif layout is None and id_ is not None:
        layout = "long" if time is not None or usual is not None else "rows"
    elif layout is None and usual is not None:
        raise HarnessError(
            f"The columns {_listed(numeric)} may be one series with extras (--target-column "
            f"{usual}), several told apart by a number (--id-column), or a series each "
            "(--layout columns). Say which."
        )
    if layout == "long" and len(given) > 1:
        return Roles("long", id_, time, given, list(kinds))
    if (
        layout == "long"
        and not (target or usual)
        and (lists := [n for n in numeric if n in nested])
    ):
        return Roles("long", id_, time, lists, [name for name in kinds if name not in lists])
    if layout == "long":
        if (target := claim(target, usual, numeric[0] if len(numeric) == 1 else None)) is None:
            raise HarnessError(
                f"Cannot tell which of {_listed(list(kinds) or names)} holds the values. Name it "
                "with --target-column or, for a column per series, give --layout columns."
            )
        return Roles("long", id_, time, [target], list(kinds))
    if reading.covariates or (
        layout != "rows" and (reading.group_column or reading.category_column)
    ):
        raise HarnessError("That layout has no place for such extra columns. Use the long one.")
    if layout == "rows" and reading.layout is None and not _are_steps(numeric):
        raise HarnessError(
            f"The columns {_listed(numeric)} are not dates or numbered steps. If they are "
            "successive values, give --layout rows; otherwise --time-column and --target-column."
        )
    values = [
        name for name in kinds if kinds[name] == "number" or kind_of(name) in ("date", "number")
    ]
    if not values:
        raise HarnessError(f"None of the columns {_listed(names)} holds numbers.")
    return Roles(
        layout or "columns", id_, time, values, [name for name in kinds if name not in values]
    )


def step_numbers(names: Sequence[str]) -> list[int] | None:
    """Return the numbers in headers such as V2, V3 or d_1, d_2, or None for other headers."""
    matches = [re.fullmatch(r"(\D*)(\d+)", name) for name in names]
    if len({match and match[1] for match in matches}) == 1 and matches[0]:
        return [int(match[2]) for match in matches if match]
    return None


def _are_steps(names: Sequence[str]) -> bool:
    return all(kind_of(name) == "date" for name in names) or step_numbers(names) is not None


def _names_series(cells: Cells, name: str, time: str, has_target: bool) -> bool:
    """Tell whether a text column holds series ids, or only remarks on the rows of one series."""
    table = cells.first_batch([name, time])
    if table[time].null_count:
        table = table.filter(table[time].is_valid())
    if any(len(times.unique()) < len(times) for times in (table[time][:2000], table[time])):
        return True
    if table[name].null_count:
        return False
    labels = table[name].cast(pa.string())
    count = len(labels.unique())
    if count <= 1:  # the name of the one series, if there is only one
        return has_target
    runs = 1 + pc.sum(pc.not_equal(labels[1:], labels[:-1])).as_py()
    if runs == count and 2 * count <= len(labels):
        raise HarnessError(
            f"{name!r} may name series that follow one another in time (--id-column {name}), "
            "or stretches of one series (--layout columns). Say which."
        )
    return False


def _may_be_times(column: pa.ChunkedArray, named: bool) -> bool:
    """Tell whether a column counts up or down, or is an index of years."""
    try:
        values = pc.cast(column.drop_null(), pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return False
    if not named and dates.are_years(values):
        return True
    steps = np.diff(values)
    return len(values) > 4 and bool((steps == 1).all() or (steps == -1).all())


def _listed(names: Sequence[str]) -> str:
    return some([repr(name) for name in names])
