"""The training part of a data set, for forecasting elsewhere or for hosting a competition."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from harness.arrays import Ints
from harness.data.panel import Group, Panel, ranges
from harness.data.windows import Windows
from harness.errors import HarnessError
from harness.files import replacing

if TYPE_CHECKING:
    import pandas as pd

_OWN_COLUMNS = ("unique_id", "ds", "y", "step", "forecast", "group", "category")


def write(windows: Windows, path: Path, overwrite: bool) -> tuple[Path, Path]:
    """The histories, and beside them a template with a row for each forecast wanted."""
    if path.suffix not in (".csv", ".parquet"):
        raise HarnessError(f"Cannot write {path}: its name must end in .csv or .parquet.")
    files = {path: False, path.with_stem(f"{path.stem}-template"): True}
    for file in files:
        if file.exists() and not overwrite:
            raise HarnessError(
                f"{file} exists. Choose another --out, or replace it with --overwrite."
            )
    _check_names(windows.panel)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for file, future in files.items():
            parts = [_rows(windows, group, rows, future) for group, rows in windows.by_group()]
            with replacing(file) as temporary:
                save = pyarrow.csv.write_csv if path.suffix == ".csv" else pq.write_table
                save(pa.concat_tables(parts), temporary)
    except OSError as error:
        raise HarnessError(f"Cannot write {path}: {error}. Choose another --out.") from error
    return path, list(files)[1]


def long_table(panel: Panel) -> pd.DataFrame:
    """All of it, laid out like an export."""
    _check_names(panel)
    whole = Windows(panel, np.arange(len(panel)), panel.lengths, np.ones(len(panel), np.int64))
    parts = [_rows(whole, group, rows, future=False) for group, rows in whole.by_group()]
    return pa.concat_tables(parts).to_pandas(date_as_object=False)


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
    first = len(names) - known if future else 0  # the future of a past covariate is held back
    for name, column in zip(names[first:], covariates[first:], strict=True):
        columns[name] = pa.array(column[where], from_pandas=True)
    return pa.table(columns)
