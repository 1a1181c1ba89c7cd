"""Export the training part of a data set, to forecast elsewhere or to host a competition."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
lazy import pandas as pd

from harness.arrays import Ints
from harness.data.panel import Group, Panel, ranges
from harness.data.windows import Windows
from harness.errors import HarnessError
from harness.files import replacing, writing

_OWN_COLUMNS = ("unique_id", "ds", "y", "step", "forecast", "group", "category")


def write(windows: Windows, path: Path, overwrite: bool) -> tuple[Path, Path]:
    """Write the histories, and a template with one row for each forecast that is needed."""
    template = path.with_stem(f"{path.stem}-template")
    for file in (path, template):
        check_target(file, overwrite)
    _check_names(windows.panel)
    save(table(_training(windows), future=False), path)
    save(table(windows, future=True), template)
    return path, template


def check_target(path: Path, overwrite: bool) -> None:
    if path.suffix not in (".csv", ".parquet"):
        raise HarnessError(f"Cannot write {path}: its name must end in .csv or .parquet.")
    if path.exists() and not overwrite:
        raise HarnessError(f"{path} exists. Choose another --out, or replace it with --overwrite.")


def save(rows: pa.Table, path: Path) -> None:
    with writing(path), replacing(path) as temporary:
        (pyarrow.csv.write_csv if path.suffix == ".csv" else pq.write_table)(rows, temporary)


def _training(windows: Windows) -> Windows:
    """Series that are not scored go in too, as context, unless the run names its targets."""
    if windows.has_targets:
        return windows
    series = np.flatnonzero(windows.ends)
    return Windows(windows.panel, series, windows.ends[series], np.ones_like(series))


def long_table(panel: Panel) -> pd.DataFrame:
    """Return the whole panel, test parts included, in the layout of an export."""
    _check_names(panel)
    whole = Windows(panel, np.arange(len(panel)), panel.lengths, np.ones(len(panel), np.int64))
    return table(whole, future=False).to_pandas(date_as_object=False)


def table(windows: Windows, future: bool) -> pa.Table:
    return pa.concat_tables(_rows(windows, *block, future) for block in windows.by_group())


def _check_names(panel: Panel) -> None:
    if clashes := [name for name in panel.covariates.names if name in _OWN_COLUMNS]:
        raise HarnessError(f"The table needs the name {clashes[0]!r}. Rename that covariate.")


def _rows(windows: Windows, group: Group, rows: slice, future: bool) -> pa.Table:
    panel, origins = windows.panel, windows.origins[rows]
    firsts, lengths = (
        (origins, np.full_like(origins, group.horizon)) if future else (0 * origins, origins)
    )
    series: Ints = windows.series[rows].repeat(lengths)
    positions = ranges(firsts, lengths)
    where = panel.offsets[series] + positions
    stamps = pa.array(panel.stamps(panel.groups.index(group), series, positions))
    by_day = all(calendar.unit in ("month", "week", "day") for calendar in panel.calendars)
    columns: dict[str, Any] = {
        "unique_id": panel.ids.take(series),
        "ds": stamps.cast(pa.date32()) if by_day else stamps,
    }
    if future:
        columns |= {
            "step": positions - origins.repeat(lengths) + 1,
            "forecast": pa.nulls(len(series), pa.float64()),
        }
    else:
        columns["y"] = pa.array(panel.values[where], from_pandas=True)
        if len(panel.groups) > 1:
            columns["group"] = pa.repeat(group.name, len(series))
        if panel.categories.null_count < len(panel):
            columns["category"] = panel.categories.take(series)
    names, known, covariates = panel.covariates
    first = len(names) - known if future else 0  # Future values of past covariates stay hidden.
    for name, column in zip(names[first:], covariates[first:], strict=True):
        columns[name] = pa.array(column[where], from_pandas=True)
    return pa.table(columns)
