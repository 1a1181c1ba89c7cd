"""Join forecasts made elsewhere to a run's windows, by id and time rather than by row order."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.arrays import Bools, Floats, Ints
from harness.data import catalogue, originals, readers
from harness.data.calendar import Stamps
from harness.data.downloads import converted
from harness.data.panel import ranges, unnest
from harness.data.protocol import Protocol
from harness.data.readers import cells, dates, forecasts, layouts
from harness.data.readers.options import Reading
from harness.data.windows import Windows
from harness.errors import HarnessError, plural, some

COMPETITION = "competition"  # the source of an original entry


@dataclass(frozen=True)
class Entry:
    label: str
    source: str
    point: Floats  # a row per window, NaN where no forecast was given
    notes: tuple[str, ...] = ()
    quantiles: Floats | None = None  # by window, step and level


def entrants(windows: Windows, protocol: Protocol) -> list[Entry]:
    """Return the competition's original entries."""
    name = windows.panel.name
    remote = catalogue.ENTRIES[name][0].entrants if name in catalogue.ENTRIES else None
    if remote is None:
        raise HarnessError(
            f"Only m3's original entries are at hand. Enter others for {name} with --forecasts."
        )
    official = {part.group.name: part.group.horizon for part in catalogue.ENTRIES[name][1]}
    longer = any(group.horizon > official[group.name] for group in windows.panel.groups)
    if protocol.validate or protocol.windows or windows.numbers.max() > 1 or longer:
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
    """Read one entry per method from a file or DataFrame. Labels start with the file's name."""
    name = where = "dataframe"
    if isinstance(source, Path):
        # A hash tells two files of one name apart, and keeps private paths out of the run folder.
        name, where = source.name, hashlib.sha256(bytes(source.resolve())).hexdigest()[:12]
    with readers.naming(source):
        table, models, notes = forecasts.long_form(
            cells.read(source), windows.panel, reading, windows.levels
        )
        table, series = _of_this_run(table, windows, notes)
        entries = []
        for method, mask in _methods(table).items():
            part, own_notes = table.filter(mask), list(notes)
            rows, steps, kept = _locate(part, series[mask], windows, reading, own_notes)
            if "actual" in part.column_names:
                _check_actuals(part["actual"].to_numpy()[kept], rows, steps, windows)
            for column, model in models.items():
                values = np.full(windows.shape, np.nan)
                keys = [key for key in part.column_names if key.partition(" ")[0] == column]
                for k, key in enumerate(keys):
                    values[rows, steps - 1, k] = part[key].to_numpy()[kept]
                label = ":".join(filter(None, [name, method, model]))
                entries.append(
                    Entry(label, where, values[:, :, 0], tuple(own_notes), values[:, :, 1:])
                )
    return entries


def _of_this_run(table: pa.Table, windows: Windows, notes: list[str]) -> tuple[pa.Table, Ints]:
    """Keep the rows whose ids are in the run, and return the series of each."""
    series = pc.index_in(table["id"], windows.panel.ids).fill_null(-1).to_numpy().astype(np.int64)
    known = series >= 0
    extra = table["id"].filter(~known).unique().to_pylist()
    if not known.any():
        ours = some(windows.ids[:3].to_pylist(), len(windows.panel))
        raise HarnessError(f"None of its ids ({some(extra)}) is one of this run's ({ours}).")
    if extra:
        notes.append(f"{len(extra):,} ids that are not in this run were ignored: {some(extra)}")
    return table.filter(known), series[known]


def _methods(table: pa.Table) -> dict[str, Any]:
    if "method" not in table.column_names:
        return {"": np.ones(len(table), dtype=bool)}
    names = layouts.as_text(table["method"]).fill_null("").dictionary_encode()
    codes = names.indices.to_numpy()
    return {name: codes == code for code, name in enumerate(names.dictionary.to_pylist())}


def _locate(
    table: pa.Table, series: Ints, windows: Windows, reading: Reading, notes: list[str]
) -> tuple[Ints, Ints, Bools]:
    """Return the window and step of each row that this run needs, and a mask of those rows."""
    panel = windows.panel
    origins = _origins(table, series, windows, reading)
    rows = windows.find(series, origins)
    asked = rows >= 0
    if not asked.any():
        ours = some(windows.origins[windows.series == series[0]].tolist()) or "none"
        raise HarnessError(
            f"Series {table['id'][0]} is forecast from {plural(origins[0], 'value')}, and this "
            f"run cuts it after {ours}. Run it under the protocol that the forecasts were made for."
        )
    if not asked.all():
        notes.append(f"{np.count_nonzero(~asked):,} rows of other series or origins were ignored")

    steps = _steps(table, series, origins, rows, windows, reading, notes)
    outside = asked & ((steps < 1) | (origins + steps > panel.lengths[series]))
    if outside.any():
        at = int(outside.argmax())
        time = f" (time {table['time'][at]})" if "time" in table.column_names else ""
        raise HarnessError(
            f"Series {table['id'][at]} has a forecast for step {steps[at]}{time}, outside this "
            "run's test part. `harness export` writes the training part, and the rows to fill in."
        )
    width = steps.max() + 1
    places, counts = np.unique((rows * width + steps)[asked], return_counts=True)
    if (counts > 1).any():
        names = windows.ids.take(places[counts > 1] // width).unique().to_pylist()
        raise HarnessError(
            f"It has more than one forecast for a step of {some(names)}. Remove the duplicates."
        )
    kept = asked & (steps <= panel.horizons[series])
    return rows[kept], steps[kept], kept


def _origins(table: pa.Table, series: Ints, windows: Windows, reading: Reading) -> Ints:
    """Return the number of values that each row was forecast from."""
    if "origin" in table.column_names:
        return _whole_numbers(table, "origin")
    if "cutoff" in table.column_names:
        cutoffs = _positions(table, "cutoff", series, windows, reading)
        if cutoffs is not None:
            return cutoffs + 1
    if len(np.unique(windows.series)) < len(windows):
        raise HarnessError("This run has several origins, so it needs a column origin or cutoff.")
    only = np.zeros(len(windows.panel), dtype=np.int64)
    only[windows.series] = windows.origins
    return only[series]


def _steps(
    table: pa.Table,
    series: Ints,
    origins: Ints,
    rows: Ints,
    windows: Windows,
    reading: Reading,
    notes: list[str],
) -> Ints:
    """Return each row's step ahead, from its time, or else its step column, or else its order."""
    timed, asked = "time" in table.column_names, rows >= 0
    positions = _positions(table, "time", series, windows, reading) if timed else None
    if positions is not None:
        steps = positions - origins + 1
        if windows.panel.has_times or steps[asked].min() == 1:
            return steps
        # The data have no times, so we also accept counting from the origin or from 0.
        if positions[asked].min() == 0:
            return positions + 1
        if steps[asked].min() == 0:
            notes.append("its times are taken to count from 0")
            return steps + 1
        return steps
    if "step" in table.column_names:
        return _whole_numbers(table, "step")

    notes.append(f"its steps are taken in {'date' if timed else 'row'} order within each series")
    times = [_stamps(table, "time", reading.date_format).instants] if timed else []
    order = np.lexsort([*times, rows])
    # A repeated row would shift every later forecast by one step.
    if timed:
        ordered = times[0][order]
        repeats = (ordered[1:] == ordered[:-1]) & (np.diff(rows[order]) == 0) & asked[order][1:]
        if repeats.any():
            names = table["id"].take(order[1:][repeats]).unique().to_pylist()
            raise HarnessError(
                f"It has more than one forecast for a time of {some(names)}. Remove the duplicates."
            )
    steps = np.empty(len(rows), dtype=np.int64)
    sizes = np.unique(rows, return_counts=True)[1]
    steps[order] = ranges(np.ones_like(sizes), sizes)
    return steps


def _stamps(table: pa.Table, column: str, date_format: str | None) -> Stamps:
    if table[column].null_count:
        raise HarnessError(f"A row has no {column}. Fill it in, or remove the row.")
    distinct, codes = layouts.encode(table[column])
    return dates.parse(distinct, date_format).take(codes)


def _whole_numbers(table: pa.Table, column: str) -> Ints:
    try:
        values = layouts.as_text(table[column]).cast(pa.int64())
        return values.to_numpy(zero_copy_only=True)
    except pa.ArrowInvalid:
        raise HarnessError(f"Every row needs a whole number as its {column}.") from None


def _positions(
    table: pa.Table, column: str, series: Ints, windows: Windows, reading: Reading
) -> Ints | None:
    """Return each row's position in its series, from 0, or None if only the rows have dates."""
    panel = windows.panel
    numbered = panel.calendars[0].unit == "number"  # Then 20011 does not mean 2001 Q1.
    stamps = _stamps(table, column, dates.NUMBER if numbered else reading.date_format)
    dated = stamps.local.dtype.kind == "M"
    positions = np.empty(len(series), dtype=np.int64)
    for code, calendar in enumerate(panel.calendars):
        if dated != calendar.is_dated:
            if not panel.has_times:
                return None
            raise HarnessError(
                f"Its {column} holds {'dates' if dated else 'numbers'}, and the data's times are "
                "not. Write them as the data do, or use a column step instead."
            )
        own = panel.group_codes[series] == code
        if column == "time" and (closed := calendar.is_closed(stamps.take(own))).any():
            raise HarnessError(
                f"It has a forecast for {stamps.local[own][closed.argmax()]}, which is a closed "
                "time in the data. `harness export` writes the times to forecast."
            )
        positions[own], off = np.divmod(
            calendar.ticks(stamps.take(own)) - panel.starts[series[own]], calendar.step
        )
        # A quarter may be labelled with its first month or its last.
        if off.any() and calendar.unit != "month":
            raise HarnessError(
                f"The {column} {stamps.local[own][off.argmax()]} is out of step with the data, "
                f"which are {calendar}."
            )
    return positions


def _check_actuals(given: Floats, rows: Ints, steps: Ints, windows: Windows) -> None:
    """Compare the file's actuals with ours, to check that its rows were joined correctly."""
    ours = windows.panel.values[windows.cuts[rows] + steps - 1]
    both = ~np.isnan(given) & ~np.isnan(ours)
    if not both.any():
        return
    # The tolerances allow for rounded actuals, and for a few revised ones.
    differs = np.abs(given - ours) > 0.01 * (np.abs(ours) + np.abs(ours[both]).mean())
    if differs[both].mean() > 0.05:
        at = int(differs.argmax())
        raise HarnessError(
            f"Its actual for series {windows.ids[rows[at]]}, step {steps[at]}, is {given[at]:g}, "
            f"and this run's is {ours[at]:g}. It was made for other data, or under another "
            "protocol."
        )
