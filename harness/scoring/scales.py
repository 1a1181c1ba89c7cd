"""The scales of MASE and RMSSE, from each window's own history."""

import numpy as np

from harness.arrays import Floats, Ints
from harness.contract import seasons
from harness.data.panel import ranges
from harness.data.windows import Windows

SCALES = ("scale", "squared_scale")
_BLOCK_VALUES = 1 << 19  # so that temporaries stay in the cache


def scales(windows: Windows, lag_one_if_short: bool = False) -> dict[str, Floats]:
    """Mean absolute and squared difference at the MASE lag, over each history's observed pairs.

    NaN where there are none, or all are zero.
    """
    found = np.empty((2, len(windows)))
    for group, block in windows.by_group():
        rows = np.arange(block.start, block.stop)
        places = windows.panel.offsets[windows.series[block]] // _BLOCK_VALUES
        for own in np.split(rows, 1 + np.flatnonzero(np.diff(places))):
            found[:, own] = _mean_differences(windows, own, group.mase_lag)
            if lag_one_if_short and len(short := own[windows.origins[own] <= group.mase_lag]):
                found[:, short] = _mean_differences(windows, short, 1)
    _pair_by_weekday(windows, *found)
    found[found == 0] = np.nan
    return dict(zip(SCALES, found, strict=True))


def _mean_differences(windows: Windows, rows: Ints, lag: int) -> Floats:
    """A series is summed once: from each origin to the next, and then over those stretches."""
    starts, cuts = windows.panel.offsets[windows.series[rows]], windows.cuts[rows]
    values = windows.panel.values[starts[0] : cuts.max()]
    ends = np.maximum(cuts - lag, starts) - starts[0]
    is_first = np.diff(starts, prepend=-1) != 0
    begins = np.where(is_first, starts - starts[0], np.roll(ends, 1))
    # Differences that straddle two series or a last origin fall between the stretches summed.
    terms = np.zeros(len(values) + 1)
    np.subtract(values[lag:], values[:-lag], out=terms[: max(len(values) - lag, 0)])
    edges, counts = np.column_stack([begins, ends]).ravel(), ends - begins
    if (missing := np.isnan(terms)).any():
        terms[missing] = 0
        counts = counts - np.add.reduceat(missing, edges, dtype=np.int64)[::2]
    with np.errstate(all="ignore"):
        absolute = np.add.reduceat(np.abs(terms, out=terms), edges)[::2]
        squared = np.add.reduceat(np.square(terms, out=terms), edges)[::2]
        sums = np.where(ends > begins, [absolute, squared, counts], 0)
        if not is_first.all():
            sizes = np.diff(np.flatnonzero(is_first), append=len(rows))
            places = is_first.cumsum() - 1, ranges(np.zeros_like(sizes), sizes)
            table = np.zeros((3, len(sizes), sizes.max()))
            table[:, *places] = sums
            sums = table.cumsum(axis=2)[:, *places]
        return sums[:2] / sums[2]


def _pair_by_weekday(windows: Windows, absolute: Floats, squared: Floats) -> None:
    """Across a holiday, a seasonal lag by position would pair two different weekdays."""
    panel = windows.panel
    for group, block in windows.by_group():
        calendar = panel.calendars[panel.groups.index(group)]
        if calendar.opening is None or calendar.period == 1 or group.mase_lag % calendar.period:
            continue
        edges = block.start + np.flatnonzero(np.diff(windows.series[block], prepend=-1, append=-1))
        for rows in map(slice, edges[:-1], edges[1:], strict=True):
            series, origins = windows.series[rows.start], windows.origins[rows]
            y = panel.values[panel.offsets[series] :][: origins[-1]]
            slots = calendar.slots(panel.starts[series], len(y))
            if seasons.has_pattern(y[: origins[0]], slots[: origins[0]], calendar.period):
                changes = np.abs(seasons.paired_changes(y, slots, group.mase_lag))
                with np.errstate(all="ignore"):
                    counts = np.cumsum(~np.isnan(changes))[origins - 1]
                    absolute[rows] = np.nancumsum(changes)[origins - 1] / counts
                    squared[rows] = np.nancumsum(np.square(changes))[origins - 1] / counts
