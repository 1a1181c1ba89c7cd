"""What a forecast may see of the other series of its group.

Where there are times, that is nothing later than its cutoff. Where there are none, as in most
competitions, each series is cut as far before its own last origin as the forecast's is. No test
part of the last origin is ever seen.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from harness.arrays import Floats, Ints
from harness.data.panel import Panel
from harness.data.windows import Windows


def moments(windows: Windows, rows: Ints) -> Iterator[Ints]:
    """The rows, in sets that see the same."""
    spans = np.zeros_like(rows) if windows.spans is None else windows.spans[rows]
    keys = np.stack([spans, _ticks(windows, rows), windows.group_codes[rows]])
    order = np.lexsort(keys)
    if len(rows):
        yield from np.split(rows[order], 1 + np.flatnonzero(np.diff(keys[:, order]).any(axis=0)))


def seen_from(windows: Windows, row: int) -> Windows:
    """A window for each series of which the one at `row` may see something, its own included."""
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
    """Each cutoff on its group's clock; without times, counted from the series' last origin."""
    panel, series, origins = windows.panel, windows.series[rows], windows.origins[rows]
    if not panel.has_times:
        return origins - windows.ends[series]
    steps = np.array([calendar.step for calendar in panel.calendars])[panel.group_codes[series]]
    return panel.starts[series] + (origins - 1) * steps


def predictors_of(windows: Windows, code: int) -> Ints:
    """The series of a group, if the run names targets and they can be laid side by side."""
    panel = windows.panel
    if not windows.has_targets:
        return np.empty(0, np.int64)
    own = panel.group_codes == code
    aligned = panel.has_times or np.ptp(panel.lengths[own]) == 0
    return np.flatnonzero(own & aligned)


def beside(panel: Panel, others: Ints, series: int, start: int, origin: int) -> Floats:
    """A column for each of the `others`, with its latest value at each time of one history."""
    step = panel.calendars[panel.group_codes[series]].step
    positions = (
        np.arange(start, origin)[:, None] + (panel.starts[series] - panel.starts[others]) // step
    )
    inside = (positions >= 0) & (positions < panel.lengths[others])
    return np.where(
        inside, panel.values.take(panel.offsets[others] + positions, mode="clip"), np.nan
    )
