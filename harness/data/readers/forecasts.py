"""Convert a table of forecasts in any layout to one row for each series and step."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.arrays import Floats
from harness.data.panel import Panel
from harness.data.readers import layouts, numbers, roles, split_times
from harness.data.readers.cells import Cells
from harness.data.readers.grids import ID_NAMES, kind_of
from harness.data.readers.options import Reading
from harness.errors import HarnessError, some

_FORECAST_NAMES = (
    "forecast",
    "point_forecast",
    "yhat",
    "y_hat",
    "y_pred",
    "prediction",
    "predictions",
    "pred",
    "mean",
    ".mean",
)
_NOT_FORECASTS = re.compile(
    r"|.*-(lo|hi)-[\d.]+|(lo|hi)[ ._][\d.]+|q?0?\.\d+|unnamed: 0|__index_level_\d__|index",
    re.IGNORECASE,
)


class ForecastTable(NamedTuple):
    # The columns are id, those in `models`, and any of method, origin, cutoff, step, time and
    # actual. If column "3" has all its quantiles, they are in "3 0", "3 1" and so on.
    table: pa.Table
    models: dict[str, str]  # the columns of forecasts, each with its model's name or ""
    notes: list[str]


def long_form(
    cells: Cells, panel: Panel, reading: Reading, levels: Sequence[float]
) -> ForecastTable:
    table = split_times.joined(cells, reading).whole()
    names = table.column_names
    if len(set(names)) < len(names):
        raise HarnessError("Two of its columns have one name. Rename them.")
    kinds = {name: roles.column_kind(table[name]) for name in names}
    keys = _key_columns(kinds, reading)
    if "id" not in keys and len(panel) > 1:
        raise HarnessError("It has no column of series ids. Name that column unique_id.")
    taken = [*keys.values(), *panel.covariates.names]
    numeric = [
        name
        for name in names
        if kinds[name] == "number" and name not in taken and not _NOT_FORECASTS.fullmatch(name)
    ]
    # neuralforecast calls a model's median MODEL-median. Alone, that is its point forecast too.
    numeric = [n for n in numeric if not (n.endswith("-median") and n[:-7] in names)]
    # If it is the only numeric column, one named like the actuals must hold the forecasts.
    values = _preferring(reading.target_column, ("y", "actual", "target"))
    actual = roles.named(numeric, values) if len(numeric) > 1 else None
    numeric = [name for name in numeric if name != actual]
    plain = roles.named(numeric, _FORECAST_NAMES)
    if plain is None and len(numeric) == 1:
        plain = roles.named(numeric, (*values, "value"))
    wanted = [plain] if plain else numeric
    _refuse_blank(table, roles.named(names, _FORECAST_NAMES), numeric)
    if not wanted:
        raise HarnessError("It has no column of forecasts.")
    unused = [repr(name) for name in numeric if name not in wanted]
    notes = [f"{plain!r} was scored, and {some(unused)} ignored"] if unused else []

    used = [*wanted, actual] if actual else wanted
    decimal = _decimal(table, used, cells.delimiter, reading.decimal)
    parsed = layouts.parse_numbers(table, used, [keys.get("id")], cells, decimal)
    columns = {key: table[name] for key, name in keys.items()}
    columns["id"] = (
        layouts.as_text(columns["id"]) if "id" in keys else pa.repeat(panel.ids[0], len(table))
    )
    long = pa.table(columns)
    headers = None if {"step", "time"} & set(keys) else _steps_in_headers(wanted)
    if headers:
        long = _stacked(long, *headers, parsed[: len(wanted)])
        models = {"0": ""}
    else:
        models = {
            str(i): "" if plain else name.removesuffix("-median") for i, name in enumerate(wanted)
        }
        for key, column in zip([*models, "actual"], parsed, strict=False):
            long = long.append_column(key, [column])
        for key, name in zip(models, wanted, strict=True):
            quantiles = _quantile_columns(names, name, len(wanted) == 1, levels)
            by_level = layouts.parse_numbers(table, quantiles, [keys.get("id")], cells, decimal)
            for k, column in enumerate(by_level):
                long = long.append_column(f"{key} {k}", [column])
        long = long.filter(pc.or_(long["id"].is_valid(), ~np.isnan(parsed[0])))
    if long["id"].null_count or not len(long):
        raise HarnessError("It has forecasts with no id." if len(long) else "It has no forecasts.")
    return ForecastTable(long, models, notes)


def _refuse_blank(table: pa.Table, column: str | None, numeric: list[str]) -> None:
    if (
        column is not None
        and len(table)
        and layouts.as_text(table[column]).null_count == len(table)
    ):
        others = [repr(name) for name in numeric if name != column]
        advice = (
            f" If they are in {some(others)}, move them, or remove {column!r}." if others else ""
        )
        raise HarnessError(f"Its column {column!r} is blank. Put the forecasts there.{advice}")


def _preferring(given: str | None, usual: tuple[str, ...]) -> tuple[str, ...]:
    return (given.lower(), *usual) if given else usual


def _quantile_columns(
    names: list[str], model: str, alone: bool, levels: Sequence[float]
) -> list[str]:
    """Find a model's column for each level (q0.1, 0.1 or MODEL-lo-80), or [] if one is missing."""
    found, point, model = [], model, model.removesuffix("-median")
    for level in levels:
        side = f"{model}-{'lo' if level < 0.5 else 'hi'}-{round(abs(200 * level - 100), 6):g}"
        spellings = [f"q{level}", str(level)] if alone else []
        spellings += [side, f"{side}.0"]
        if level == 0.5:
            spellings += [f"{model}-median", point]
        found += [name for name in spellings if name in names][:1]
    return found if len(found) == len(levels) else []


def _key_columns(kinds: dict[str, str], reading: Reading) -> dict[str, str]:
    """Find the columns that say what each row forecasts, and return them by role."""
    usual = {
        "id": _preferring(reading.id_column, ID_NAMES),
        "method": ("method", "model", ".model"),
        "origin": ("origin",),
        "cutoff": ("cutoff",),
        "step": ("step", "h", "horizon"),
        "time": _preferring(reading.time_column, roles.TIME_NAMES),
    }
    names = list(kinds)
    found = {key: name for key in usual if (name := roles.named(names, usual[key])) is not None}
    for key, kind in (("id", "text"), ("time", "date")):
        free = [name for name in names if kinds[name] == kind and name not in found.values()]
        if key not in found and free:
            found[key] = free[0]
    if not {"time", "step"} & set(found) and (name := roles.named(names, roles.PERIOD_NAMES)):
        found["time"] = name
    return found


def _decimal(
    table: pa.Table, names: list[str], delimiter: str | None, given: str | None
) -> str | None:
    """Choose the decimal mark. In a file without commas it is a dot, whatever the data use."""
    if given != "," or delimiter == ";":
        return given
    texts = [table[name].cast(pa.string()) for name in names if numbers.is_text(table[name])]
    return "," if any(pc.any(pc.match_substring(t, ",")).as_py() for t in texts) else "."


def _steps_in_headers(names: list[str]) -> tuple[str, pa.Array] | None:
    """Return what a wide table's headers mean ("time" or "step"), and their values."""
    if all(kind_of(name) == "date" for name in names):
        return "time", pa.array(names)
    if (steps := roles.step_numbers(names)) is None:
        return None
    # F2 is step 2 even with no F1, whereas V2 or d_1914 only says which column comes first.
    from_origin = re.match(r"(f|h|step)[ _]?\d", names[0], re.IGNORECASE) and min(steps) > 0
    return "step", pa.array(np.array(steps) - (0 if from_origin else min(steps) - 1))


def _stacked(keys: pa.Table, role: str, headers: pa.Array, columns: list[Floats]) -> pa.Table:
    matrix = np.array(columns).T
    row, column = np.nonzero(~np.isnan(matrix))
    table = keys.take(row).append_column(role, headers.take(column))
    return table.append_column("0", [matrix[row, column]])
