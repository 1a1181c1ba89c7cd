"""What a forecast may see of the other series of its group.

If the data have times, a forecast sees nothing later than its cutoff. Most competitions have no
times. There, a forecast made k steps before its series' last origin sees every other series up to
k steps before that series' last origin. The test part after the last origin is always hidden.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from harness.arrays import Floats, Ints
from harness.data.panel import Panel
from harness.data.windows import Windows


class Moment(NamedTuple):
    """The forecasts of one moment may all see the same."""

    group: int
    tick: int  # the cutoff or, if not `by_time`, its distance from each series' last origin
    span: int  # the most values that they see of a series, or 0 for all
    by_time: bool


def moments(windows: Windows, rows: Ints, by_time: bool | None = None) -> Iterator[Ints]:
    """Split the rows into sets whose forecasts may see the same data."""
    by_time = windows.panel.has_times if by_time is None else by_time
    spans = np.zeros_like(rows) if windows.spans is None else windows.spans[rows]
    keys = np.stack([spans, ticks(windows, rows, by_time), windows.group_codes[rows]])
    order = np.lexsort(keys)
    if len(rows):
        yield from np.split(rows[order], 1 + np.flatnonzero(np.diff(keys[:, order]).any(axis=0)))


def moment_of(windows: Windows, row: int, by_time: bool) -> Moment:
    [tick] = ticks(windows, np.array([row]), by_time)
    span = 0 if windows.spans is None else windows.spans[row]
    return Moment(int(windows.group_codes[row]), int(tick), int(span), by_time)


def seen_from(windows: Windows, row: int) -> Windows:
    """Return what the forecast at `row` may see: one window per visible series, its own too."""
    return seen_at(windows, moment_of(windows, row, windows.panel.has_times))


def seen_at(windows: Windows, moment: Moment) -> Windows:
    panel, ends, (code, tick, span, by_time) = windows.panel, windows.ends, moment
    series = np.arange(*np.searchsorted(panel.group_codes, [code, code + 1]))
    if by_time:
        reach = (tick - panel.starts[series]) // panel.calendars[code].step + 1
    else:
        reach = ends[series] + tick
    origins = np.clip(reach, 0, ends[series])
    spans = (span - (reach - origins)).clip(0) if span else None
    seen = replace(windows, series=series, origins=origins, numbers=origins * 0 + 1, spans=spans)
    return seen.only(seen.observed[0] > 0)


def ticks(windows: Windows, rows: Ints, by_time: bool) -> Ints:
    panel, series, origins = windows.panel, windows.series[rows], windows.origins[rows]
    if not by_time:
        return origins - windows.ends[series]
    return panel.starts[series] + (origins - 1) * panel.steps[series]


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
