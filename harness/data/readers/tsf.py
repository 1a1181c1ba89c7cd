"""Read the Monash archive's .tsf format, from a plain file or a zip file."""

import zipfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.arrays import Ints
from harness.data import limits
from harness.data.calendar import Calendar, Stamps
from harness.data.panel import ALL, Group, Panel
from harness.data.readers import numbers
from harness.data.readers.layouts import as_text
from harness.data.readers.options import Reading
from harness.data.readers.text import check_unpacked_size, read_lines
from harness.errors import HarnessError, plural, unknown

_SECOND = 1_000_000
_CALENDARS = {
    "yearly": Calendar("month", 12),
    "quarterly": Calendar("month", 3),
    "monthly": Calendar("month"),
    "weekly": Calendar("day", 7),
    "daily": Calendar("day"),
    "hourly": Calendar("microsecond", 3600 * _SECOND),
    "half_hourly": Calendar("microsecond", 1800 * _SECOND),
    "15_minutes": Calendar("microsecond", 900 * _SECOND),
    "10_minutes": Calendar("microsecond", 600 * _SECOND),
    "minutely": Calendar("microsecond", 60 * _SECOND),
    "4_seconds": Calendar("microsecond", 4 * _SECOND),
}


def read(name: str, path: Path, reading: Reading) -> Panel:
    lines = [line for line in map(str.strip, read_lines(_content(path))) if line and line[0] != "#"]
    header = [line.split() for line in lines if line[0] == "@"]
    settings = {words[0].lower(): words[1] for words in header if len(words) == 2}
    attributes = {
        words[1]: words[2] for words in header if words[0] == "@attribute" and len(words) == 3
    }
    rows = [line.split(":") for line in lines if line[0] != "@"]
    if not attributes or not rows:
        raise HarnessError(
            "A .tsf file needs @attribute lines, and a line for each series after @data."
        )
    if odd := next((row for row in rows if len(row) != len(attributes) + 1), None):
        raise HarnessError(
            f"The line of {odd[0]:.40} should have {plural(len(attributes), 'attribute')} and "
            "then its values, separated by colons."
        )
    fields = dict(zip(attributes, zip(*rows, strict=True), strict=False))

    def field(key: str) -> pa.Array:
        if key not in fields:
            raise unknown("attribute", key, fields)
        return pa.array(fields[key])

    ids = as_text(field(reading.id_column or next(iter(attributes)))).fill_null("")
    if repeated := [id_ for id_, count in Counter(ids.to_pylist()).items() if count > 1]:
        raise HarnessError(
            f"More than one series is named {repeated[0]}. Rename them, or give --id-column."
        )
    series = pc.split_pattern(pa.array([row[-1] for row in rows], pa.large_string()), ",")
    offsets = series.offsets.to_numpy().astype(np.int64)
    limits.check_lengths(ids, np.diff(offsets))
    [values] = numbers.parse(
        [series.values],
        ".",
        None,
        lambda _, at: f"A value of series {ids[np.searchsorted(offsets, at, 'right') - 1]}",
    )

    frequency = settings.get("@frequency", "").lower()
    known = _CALENDARS.get(frequency, Calendar())
    calendar, starts = Calendar(), np.ones(len(ids), dtype=np.int64)
    dated = next((key for key, kind in attributes.items() if kind == "date"), None)
    if dated and frequency in _CALENDARS:
        iso = [f"{t[:10]}T{t[11:].replace('-', ':') or '00'}" for t in fields[dated]]
        stamps = Stamps(np.array(iso, "M8[us]"))
        calendar, starts = known.remembering(stamps), known.ticks(stamps)
    panel = Panel(
        name=name,
        groups=(Group(ALL, int(settings.get("@horizon", 0)), known.period, 0),),
        ids=ids,
        categories=field(reading.category_column)
        if reading.category_column
        else pa.nulls(len(ids), pa.string()),
        group_codes=np.zeros(len(ids), dtype=np.int64),
        values=values,
        offsets=offsets,
        calendars=(calendar,),
        starts=starts,
        notes=(frequency or "no frequency given",),
        has_split="@horizon" in settings,
    )
    if "horizon" in fields and "@horizon" not in settings:
        return _by_horizon(panel, np.array(fields["horizon"], np.int64))
    return panel


def _by_horizon(panel: Panel, horizons: Ints) -> Panel:
    """Series that have their own horizons get a group for each."""
    distinct, codes = np.unique(horizons, return_inverse=True)
    names = [f"horizon {horizon}" if len(distinct) > 1 else ALL for horizon in distinct]
    [group], order = panel.groups, np.argsort(codes, kind="stable")
    return replace(
        panel.take(order),
        groups=tuple(
            replace(group, name=name, horizon=horizon)
            for name, horizon in zip(names, distinct.tolist(), strict=True)
        ),
        group_codes=codes[order],
        calendars=panel.calendars * len(distinct),
        has_split=True,
    )


def _content(path: Path) -> bytes:
    if path.suffix.lower() != ".zip":
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        check_unpacked_size(archive)
        names = (name for name in archive.namelist() if not name.startswith("__MACOSX"))
        members = [name for name in names if name.lower().endswith(".tsf")]
        if len(members) != 1:
            raise HarnessError(
                f"The archive holds {len(members)} .tsf files, not one. Unpack it, "
                "and name the file."
            )
        return archive.read(members[0])
