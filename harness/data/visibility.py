"""What a forecast may see of the other series of its group.

If the data have times, a forecast sees nothing later than its cutoff. Most competitions have no
times. There, a forecast made k steps before its series' last origin sees every other series up to
k steps before that series' last origin. The test part after the last origin is always hidden.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from harness.arrays import Floats, Ints
from harness.data.panel import Panel
from harness.data.windows import Windows


def moments(windows: Windows, rows: Ints) -> Iterator[Ints]:
    """Split the rows into sets whose forecasts may see the same data."""
    spans = np.zeros_like(rows) if windows.spans is None else windows.spans[rows]
    keys = np.stack([spans, _ticks(windows, rows), windows.group_codes[rows]])
    order = np.lexsort(keys)
    if len(rows):
        yield from np.split(rows[order], 1 + np.flatnonzero(np.diff(keys[:, order]).any(axis=0)))


def seen_from(windows: Windows, row: int) -> Windows:
    """Return what the forecast at `row` may see: one window per visible series, its own too."""
    panel = windows.panel
    ends = windows.ends
    [tick] = _ticks(windows, np.array([row]))
    code = windows.group_codes[row]
    series = np.arange(*np.searchsorted(panel.group_codes, [code, code + 1]))
    if panel.has_times:
        reach = (tick - panel.starts[series]) // panel.calendars[code].step + 1
    else:
        reach = ends[series] + tick
    origins = np.clip(reach, 0, ends[series])
    spans = None if windows.spans is None else (windows.spans[row] - (reach - origins)).clip(0)
    seen = replace(windows, series=series, origins=origins, numbers=origins * 0 + 1, spans=spans)
    return seen.only(seen.observed[0] > 0)


def _ticks(windows: Windows, rows: Ints) -> Ints:
    """Return each cutoff as a tick. Without times, count from the series' last origin."""
    panel, series, origins = windows.panel, windows.series[rows], windows.origins[rows]
    if not panel.has_times:
        return origins - windows.ends[series]
    steps = np.array([calendar.step for calendar in panel.calendars])[panel.group_codes[series]]
    return panel.starts[series] + (origins - 1) * steps


def predictors_of(windows: Windows, code: int) -> Ints:
    """Return a group's series, if the run names targets and the series can be aligned."""
    panel = windows.panel
    if not windows.has_targets:
        return np.empty(0, np.int64)
    own = panel.group_codes == code
    aligned = panel.has_times or np.ptp(panel.lengths[own]) == 0
    return np.flatnonzero(own & aligned)


def beside(panel: Panel, others: Ints, series: int, start: int, origin: int) -> Floats:
    """Return a column for each of `others`, with its latest value at each time in a history."""
    step = panel.calendars[panel.group_codes[series]].step
    positions = (
        np.arange(start, origin)[:, None] + (panel.starts[series] - panel.starts[others]) // step
    )
    inside = (positions >= 0) & (positions < panel.lengths[others])
    return np.where(
        inside, panel.values.take(panel.offsets[others] + positions, mode="clip"), np.nan
    )
