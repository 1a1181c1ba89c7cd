"""Forecasts made elsewhere, joined to a run's windows by id and time, never by row order."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.arrays import Floats, Ints
from harness.data import catalogue, originals, readers
from harness.data.downloads import converted
from harness.data.panel import ranges, unnest
from harness.data.readers import cells, dates, layouts, roles
from harness.data.readers.options import Reading
from harness.data.windows import Windows
from harness.errors import HarnessError, some

COMPETITION = "competition"  # the source of an original entry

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


@dataclass(frozen=True)
class Entry:
    label: str
    source: str
    point: Floats  # a row per window, NaN where no forecast was given
    notes: tuple[str, ...] = ()


def entrants(windows: Windows, validate: bool) -> list[Entry]:
    """The competition's original entries."""
    name = windows.panel.name
    remote = catalogue.ENTRIES[name][0].entrants if name in catalogue.ENTRIES else None
    if remote is None:
        raise HarnessError(
            f"Only m3's original entries are at hand. Enter others for {name} with --forecasts."
        )
    official = {part.group.name: part.group.horizon for part in catalogue.ENTRIES[name][1]}
    moved = len(windows) > len(windows.panel) or any(
        g.horizon > official[g.name] for g in windows.panel.groups
    )
    if validate or moved:
        raise HarnessError(
            "The entrants forecast the official test part only. Drop --entrants, "
            "or what moves the origin."
        )
    table, entries = converted([remote], originals.m3_entrants), []
    for method in table["method"].unique().to_pylist():
        own = table.filter(pc.equal(table["method"], method))
        matrix = unnest(own["values"])[1].reshape(len(own), -1)[:, : windows.longest_horizon]
        rows = pc.index_in(windows.ids, own["unique_id"].combine_chunks()).fill_null(-1).to_numpy()
        entries.append(
            Entry(f"m3:{method}", COMPETITION, np.where(rows[:, None] < 0, np.nan, matrix[rows]))
        )
    return entries


def read(source: Any, windows: Windows, reading: Reading) -> list[Entry]:
    """An entry for each method in a file or DataFrame, labelled by the file's name and its own."""
    name = source.name if isinstance(source, Path) else "dataframe"
    # Enough to tell two files of one name apart, without putting a path in a folder that is shared.
    where = (
        hashlib.sha256(bytes(source.resolve())).hexdigest()[:12]
        if isinstance(source, Path)
        else name
    )
    with readers.naming(source):
        given = cells.read(source)
        table, keys = _long_form(given, windows, reading)
        series = (
            pc.index_in(table["id"], windows.panel.ids).fill_null(-1).to_numpy().astype(np.int64)
        )
        extra = table["id"].filter(series < 0).unique().to_pylist()
        if len(extra) == len(table["id"].unique()):
            raise HarnessError(
                f"None of its ids ({some(extra)}) is one of this run's "
                f"({some(windows.ids[:3].to_pylist(), len(windows.panel))})."
            )
        notes = [f"{len(extra):,} ids that are not in this run were ignored: {some(extra)}"] * bool(
            extra
        )
        table, series = table.filter(series >= 0), series[series >= 0]
        entries = []
        for method, mask in _methods(table).items():
            part = table.filter(mask)
            rows, steps, kept = _locate(part, series[mask], windows, reading, notes)
            if "actual" in part.column_names:
                _check_actuals(part["actual"].to_numpy()[kept], rows, steps, windows)
            for column, key in keys.items():
                point = np.full((len(windows), windows.longest_horizon), np.nan)
                point[rows, steps - 1] = part[column].to_numpy()[kept]
                label = ":".join(filter(None, [name, method, key]))
                entries.append(Entry(label, where, point, tuple(dict.fromkeys(notes))))
    return entries


def _long_form(
    given: cells.Cells, windows: Windows, reading: Reading
) -> tuple[pa.Table, dict[str, str]]:
    """Columns id and whichever it has of method, origin, cutoff, step, time and actual; then the
    forecasts, whose columns are returned with the name, if any, that they had."""
    table = given.whole()
    names = table.column_names
    if len(set(names)) < len(names):
        raise HarnessError("Two of its columns have one name. Rename them.")
    kinds = {name: roles.column_kind(table[name]) for name in names}
    usual = {
        "id": [*filter(None, [(reading.id_column or "").lower()]), *cells.ID_NAMES],
        "method": ("method", "model", ".model"),
        "origin": ("origin",),
        "cutoff": ("cutoff",),
        "step": ("step", "h", "horizon"),
        "time": [*filter(None, [(reading.time_column or "").lower()]), *roles.TIME_NAMES],
    }
    found = {
        key: name
        for key, options in usual.items()
        if (name := roles.named(names, options)) is not None
    }
    for key, kind in (("id", "text"), ("time", "date")):
        if key not in found and (
            free := [n for n in names if kinds[n] == kind and n not in found.values()]
        ):
            found[key] = free[0]
    if "id" not in found and len(windows.panel) > 1:
        raise HarnessError("It has no column of series ids. Name that column unique_id.")
    taken = [*found.values(), *windows.panel.covariates.names]
    numeric = [
        n
        for n in names
        if kinds[n] == "number" and n not in taken and not _NOT_FORECASTS.fullmatch(n)
    ]
    actual = roles.named(numeric, ("y", "actual", "target")) if len(numeric) > 1 else None
    plain = roles.named(
        numeric, _FORECAST_NAMES if len(numeric) > 1 else (*_FORECAST_NAMES, "y", "value", "target")
    )
    forecasts = [plain] if plain else [name for name in numeric if name != actual]
    if not forecasts:
        raise HarnessError("It has no column of forecasts.")

    parsed = layouts.parse_numbers(
        table, [*forecasts, *filter(None, [actual])], [found.get("id")], given, reading.decimal
    )
    columns = {key: table[name] for key, name in found.items()}
    columns["id"] = (
        layouts.as_text(columns["id"])
        if "id" in found
        else windows.panel.ids.take(np.zeros(len(table), np.int64))
    )
    long = pa.table(columns)
    dated = all(cells.kind_of(name) == "date" for name in forecasts)
    steps = roles.step_numbers(forecasts)
    wide = (dated or steps) and not {"step", "time"} & set(found)
    if wide:
        row, column = np.nonzero(~np.isnan(matrix := np.array(parsed[: len(forecasts)]).T))
        key, marks = (
            ("time", pa.array(forecasts))
            if dated
            else ("step", pa.array(np.array(steps) - min(steps or [0]) + 1))
        )
        long, keys = (
            long.take(row)
            .append_column(key, marks.take(column))
            .append_column("0", [matrix[row, column]]),
            {"0": ""},
        )
    else:
        keys = {str(i): "" if plain else name for i, name in enumerate(forecasts)}
        for key, values in zip([*keys, *["actual"] * bool(actual)], parsed, strict=True):
            long = long.append_column(key, [values])
        long = long.filter(pc.or_(long["id"].is_valid(), ~np.isnan(parsed[0])))
    if long["id"].null_count or not len(long):
        raise HarnessError("It has forecasts with no id." if len(long) else "It has no forecasts.")
    return long, keys


def _methods(table: pa.Table) -> dict[str, Any]:
    if "method" not in table.column_names:
        return {"": np.ones(len(table), dtype=bool)}
    names = layouts.as_text(table["method"]).fill_null("").dictionary_encode()
    codes = names.indices.to_numpy()
    return {name: codes == code for code, name in enumerate(names.dictionary.to_pylist())}


def _locate(
    table: pa.Table, series: Ints, windows: Windows, reading: Reading, notes: list[str]
) -> tuple[Ints, Ints, Any]:
    """The window and step of the rows that this run asks for, and which rows those are."""
    panel, has = windows.panel, set(table.column_names)
    last_origin = np.zeros(len(panel), dtype=np.int64)
    last_origin[windows.series] = windows.origins
    if "origin" in has:
        origins = _whole_numbers(table, "origin")
    elif (
        "cutoff" in has
        and (cutoffs := _positions(table, "cutoff", series, windows, reading)) is not None
    ):
        origins = cutoffs + 1
    elif len(np.unique(windows.series)) < len(windows):
        raise HarnessError("This run has several origins, so it needs a column origin or cutoff.")
    else:
        origins = last_origin[series]
    rows = windows.find(series, origins)
    if not (asked := rows >= 0).any():
        raise HarnessError(
            f"Series {table['id'][0]} is forecast from {origins[0]:,} values, "
            "and this run cuts it after "
            f"{last_origin[series[0]]:,}. "
            "Run it under the protocol that the forecasts were made for."
        )
    notes += [f"{np.count_nonzero(~asked):,} rows at other origins were ignored"] * (
        not asked.all()
    )

    positions = _positions(table, "time", series, windows, reading) if "time" in has else None
    if positions is not None:
        steps = positions - origins + 1
        if not panel.has_times and (first := steps[asked].min()) != 1:
            # The data have only positions, so counting from 0 or from the origin is as good.
            steps = positions + 1 if positions[asked].min() == 0 else steps + (first == 0)
    elif "step" in has:
        steps = _whole_numbers(table, "step")
    else:
        times = (
            [dates.parse(layouts.flat(table["time"]), reading.date_format).instants]
            if "time" in has
            else []
        )
        order = np.lexsort([*times, rows])
        steps, sizes = np.empty(len(rows), dtype=np.int64), np.unique(rows, return_counts=True)[1]
        steps[order] = ranges(np.ones_like(sizes), sizes)
        notes.append(
            f"its steps are taken in {'date' if 'time' in has else 'row'} order within each series"
        )

    if (outside := asked & ((steps < 1) | (origins + steps > panel.lengths[series]))).any():
        at = int(outside.argmax())
        time = f" (time {table['time'][at]})" if "time" in has else ""
        raise HarnessError(
            f"Series {table['id'][at]} has a forecast for step {steps[at]}{time}, "
            "outside this run's "
            "test part. `harness export` writes the training part, and the rows to fill in."
        )
    cells_, counts = np.unique((rows * (steps.max() + 1) + steps)[asked], return_counts=True)
    if len(repeated := np.unique(cells_[counts > 1] // (steps.max() + 1))):
        names = windows.ids.take(repeated).unique().to_pylist()
        raise HarnessError(
            f"It has more than one forecast for a step of {some(names)}. Remove the duplicates."
        )
    horizons = np.array([group.horizon for group in panel.groups])[panel.group_codes[series]]
    kept = asked & (steps <= horizons)
    return rows[kept], steps[kept], kept


def _whole_numbers(table: pa.Table, column: str) -> Ints:
    try:
        values = layouts.as_text(table[column]).cast(pa.int64())
        return values.to_numpy(zero_copy_only=True)
    except pa.ArrowInvalid:
        raise HarnessError(f"Every row needs a whole number as its {column}.") from None


def _positions(
    table: pa.Table, column: str, series: Ints, windows: Windows, reading: Reading
) -> Ints | None:
    """Where in its series each row's time falls, from 0. None for dates, if the data have none."""
    if table[column].null_count:
        raise HarnessError(f"A row has no {column}. Fill it in, or remove the row.")
    panel, (distinct, codes) = windows.panel, layouts.encode(table[column])
    stamps = dates.parse(distinct, reading.date_format).take(codes)
    dated, positions = stamps.local.dtype.kind == "M", np.empty(len(series), dtype=np.int64)
    for code, calendar in enumerate(panel.calendars):
        if dated != calendar.is_dated:
            if not panel.has_times:
                return None
            raise HarnessError(
                f"Its {column} holds {'dates' if dated else 'numbers'}, "
                "and the data's times are not. Use a column step instead."
            )
        own = panel.group_codes[series] == code
        positions[own], off = np.divmod(
            calendar.ticks(stamps.take(own)) - panel.starts[series[own]], calendar.step
        )
        if (
            off.any() and calendar.unit != "month"
        ):  # a quarter may go by its first month or its last
            raise HarnessError(
                f"The {column} {stamps.local[own][off.argmax()]} is out of step with the data, "
                f"which are {calendar}."
            )
    return positions


def _check_actuals(given: Floats, rows: Ints, steps: Ints, windows: Windows) -> None:
    """A frame that carries the actuals shows whether it was joined rightly."""
    ours = windows.panel.values[
        windows.panel.offsets[windows.series[rows]] + windows.origins[rows] + steps - 1
    ]
    if (
        differs := np.abs(given - ours) > 0.01 * np.abs(ours) + 0.01 * np.nanmean(np.abs(ours))
    ).mean() > 0.05:
        at = int(differs.argmax())
        raise HarnessError(
            f"Its actual for series {windows.ids[rows[at]]}, step {steps[at]}, is {given[at]:g}, "
            "and "
            f"this run's is {ours[at]:g}. It was made for other data, or under another protocol."
        )
