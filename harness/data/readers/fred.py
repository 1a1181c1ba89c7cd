"""The transformation codes of FRED-MD and FRED-QD (McCracken and Ng, 2016)."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from harness.arrays import Floats
from harness.data.panel import Panel, gather, offsets_of
from harness.errors import HarnessError

# For each code: the transformation, and how many times its result is differenced.
_TRANSFORMS = {
    "1": ("level", 0),
    "2": ("level", 1),
    "3": ("level", 2),
    "4": ("log", 0),
    "5": ("log", 1),
    "6": ("log", 2),
    "7": ("growth", 1),
}


def split_off_codes(table: pa.Table) -> tuple[pa.Table, dict[str, str]]:
    """Remove the rows of codes under the header. Return the table and each column's code."""
    if table.num_columns < 2:
        return table, {}
    for count, row in enumerate(table[:2].to_pylist(), start=1):
        if str(row.pop(table.column_names[0])).strip().lower().rstrip(":") == "transform":
            return table[count:], {
                name: str(code).strip().removesuffix(".0") for name, code in row.items()
            }
    return table, {}


def transform(panel: Panel, codes: dict[str, str]) -> Panel:
    values, lost = panel.values.copy(), np.zeros(len(panel), dtype=np.int64)
    for i, name in enumerate(panel.ids.to_pylist()):
        y = values[panel.offsets[i] : panel.offsets[i + 1]]
        if codes.get(name) not in _TRANSFORMS:
            raise HarnessError(f"The transform code of {name} is {codes.get(name)!r}, not 1 to 7.")
        base, differences = _TRANSFORMS[codes[name]]
        if (base == "log" and (y <= 0).any()) or (base == "growth" and (y[:-1] == 0).any()):
            raise HarnessError(
                f"{name} has a value that its transform code cannot take. Correct it, "
                "or give --no-transform."
            )
        if base == "log":
            y[:] = np.log(y)
        elif base == "growth":
            y[:] = y / _lagged(y) - 1
        for _ in range(differences):
            y -= _lagged(y)
        lost[i] = differences + (base == "growth")
    note = "transformed by the file's codes (--no-transform keeps the levels)"
    # Differencing removes the first values of a series.
    lost = np.minimum(lost, panel.lengths)
    return replace(
        panel,
        values=gather(values, panel.offsets[:-1] + lost, panel.lengths - lost),
        offsets=offsets_of(panel.lengths - lost),
        starts=panel.starts + lost * panel.calendars[0].step,
        notes=(*panel.notes, note),
    )


def _lagged(y: Floats) -> Floats:
    return np.concatenate([[np.nan], y[:-1]])
