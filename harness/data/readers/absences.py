"""What a time with no row means: a gap, a zero, or a time when the market or shop was closed."""

from dataclasses import replace

import numpy as np

from harness.arrays import Bools, Ints
from harness.data.calendar import DAY, Opening, Stamps
from harness.data.panel import Panel, offsets_of, ranges
from harness.errors import HarnessError, plural

_MOST_ABSENT, _FEW_ABSENT = 0.1, 4  # a share of all times, and a count too small to tell


def interpret(panel: Panel, has_row: Bools, stamps: Stamps, absent: str | None) -> Panel:
    """`panel` has NaN wherever a time has no row. `absent` is the user's word on those times."""
    times = [_Times(panel, code) for code in range(len(panel.groups)) if _may_close(panel, code)]
    closed = np.zeros(len(has_row), dtype=bool)
    for each in times:
        closed[each.block] = each.close_regularly(stamps)
    if absent is None:
        _refuse_unwritten_zeros(panel, has_row, closed)
        for each in times:
            closed[each.block] = each.close_holidays()
    if closed.any():
        panel, has_row = _without(panel, closed, times), has_row[~closed]
    if absent == "zero":
        return _with_zeros(panel, has_row, stamps)
    if count := np.count_nonzero(~has_row):
        return replace(panel, notes=(*panel.notes, f"{count:,} skipped times are missing values"))
    return panel


def _block(panel: Panel, code: int) -> tuple[Ints, slice]:
    """A group's series, and where their values lie."""
    series = np.flatnonzero(panel.group_codes == code)
    return series, slice(panel.offsets[series[0]], panel.offsets[series[-1] + 1])


def _may_close(panel: Panel, code: int) -> bool:
    calendar, (series, block) = panel.calendars[code], _block(panel, code)
    hours = calendar.unit == "microsecond" and calendar.period > 1
    days = calendar.unit == "day" and calendar.step == 1
    in_step = not np.ptp(panel.starts[series] % calendar.step)
    return (hours or days) and in_step and bool(np.isnan(panel.values[block]).any())


class _Times:
    """Every time from a group's first to its last, and which of them are closed."""

    def __init__(self, panel: Panel, code: int) -> None:
        self.code, self.calendar = code, panel.calendars[code]
        self.series, self.block = _block(panel, code)
        step, starts = self.calendar.step, panel.starts[self.series]
        # For each value, the position of its time. Times that no series spans are not among them.
        ticks = starts.min() + step * ranges(
            (starts - starts.min()) // step, panel.lengths[self.series]
        )
        self.ticks, self.where = np.unique(ticks, return_inverse=True)
        self.seen = np.bincount(self.where, ~np.isnan(panel.values[self.block])) > 0
        self.closed = np.zeros(len(self.ticks), dtype=bool)
        self.unusual = self.closed.copy()  # outside the usual days and hours, open or not
        self.days = self.local = self.ticks
        self.period = self.calendar.period

    def close_regularly(self, stamps: Stamps) -> Bools:
        """Close the hours and weekdays that hardly ever have a value, and mark each value's."""
        if self.calendar.unit == "day":
            cycle = self.ticks % self.calendar.week
            self.unusual = _hardly_ever(cycle, self.seen, fewest=2)
        else:
            self.local = self.ticks + _utc_offsets(self.ticks, stamps)
            self.days, cycle = np.divmod(self.local, DAY)
            dates, day = np.unique(self.days, return_inverse=True)
            day_seen = np.bincount(day, self.seen) > 0
            self.unusual = _hardly_ever(dates % 7, day_seen, fewest=2)[day]
            # If there are closed hours, some weekdays may have more of them than others.
            if self._add_unusual(cycle, day_seen[day]):
                weekly = self.local % self.calendar.week
                cycle = weekly if self._add_unusual(weekly, day_seen[day]) else cycle
        self.closed = self.unusual & ~self.seen
        if self.unusual.any():
            self.period = len(np.unique(cycle[~self.unusual]))
        return self.closed[self.where]

    def _add_unusual(self, keys: Ints, trading: Bools) -> bool:
        among = trading & ~self.unusual
        rare = keys[among][_hardly_ever(keys[among], self.seen[among], fewest=3)]
        self.unusual |= np.isin(keys, rare)
        return bool(len(rare))

    def close_holidays(self) -> Bools:
        """Close each day without a value too, if there are other times off."""
        if ("0" in self.calendar.weekdays or self.closed.any()) and self.seen.any():
            seen = self.days[self.seen]
            self.closed |= (
                (seen[0] < self.days) & (self.days < seen[-1]) & ~np.isin(self.days, seen)
            )
        return self.closed[self.where]

    def opening(self) -> Opening:
        """With a usual week beyond the data, for forecasts of the future."""
        step, week = self.calendar.step, self.calendar.week
        ahead = np.arange(step, week + 1, step)
        ahead = ahead[~np.isin((self.local[-1] + ahead) % week, self.local[self.unusual] % week)]
        slots = np.cumsum(np.append(False, ~self.unusual))
        return Opening(
            np.append(self.ticks[~self.closed], self.ticks[-1] + ahead),
            np.append(slots[:-1][~self.closed], slots[-1] + np.arange(len(ahead))),
            self.period,
        )


def _hardly_ever(keys: Ints, seen: Bools, fewest: int) -> Bools:
    """Mark the times whose key has no value, or only a few, where that is not by chance."""
    _, key, counts = np.unique(keys, return_inverse=True, return_counts=True)
    shares = np.bincount(key, seen) / counts
    rare = shares <= (_MOST_ABSENT if shares.max(initial=0) > 1 - _MOST_ABSENT else 0)
    if rare.all():
        return np.zeros(len(keys), dtype=bool)
    chance = (1 - seen[~rare[key]].mean()) ** counts * len(counts)
    # Many such keys together are no chance either, though each has few times.
    return (rare & (counts >= fewest) & (chance ** rare.sum() < 0.01))[key]


def _utc_offsets(ticks: Ints, stamps: Stamps) -> Ints | int:
    """Opening hours follow the local clock. Each tick takes the offset of the nearest stamp."""
    if stamps.utc is None:
        return 0
    known, first = np.unique(stamps.utc.astype(np.int64), return_index=True)
    nearest = np.searchsorted(known[:-1] + np.diff(known) // 2, ticks)
    return (stamps.local - stamps.utc).astype(np.int64)[first[nearest]]


def _without(panel: Panel, closed: Bools, times: list[_Times]) -> Panel:
    calendars, groups, starts = [*panel.calendars], [*panel.groups], panel.starts.copy()
    for each in (each for each in times if each.closed.any()):
        calendar = replace(each.calendar, opening=each.opening())
        starts[each.series] = calendar.among_open(starts[each.series])
        calendars[each.code] = calendar
        groups[each.code] = replace(groups[each.code], period=calendar.period)
    count = sum(np.count_nonzero(each.closed) for each in times)
    columns = [column[~closed] for column in panel.covariates.columns]
    return replace(
        panel,
        groups=tuple(groups),
        calendars=tuple(calendars),
        starts=starts,
        values=panel.values[~closed],
        offsets=panel.offsets - np.searchsorted(np.flatnonzero(closed), panel.offsets),
        covariates=panel.covariates._replace(columns=columns),
        notes=(
            *panel.notes,
            f"{plural(count, 'closed time')} with no value in any series left out",
        ),
    )


def _refuse_unwritten_zeros(panel: Panel, has_row: Bools, closed: Bools) -> None:
    """Records of sales often have a row only for the days with a sale."""
    if np.count_nonzero(absent := ~has_row & ~closed) <= _FEW_ABSENT:
        return
    values = panel.values[~np.isnan(panel.values)]
    if not len(values) or not values.all() or (values % 1).any():
        return
    # A season that a series always lacks, such as one shop's Sunday, is a regular pattern.
    periods = np.array([group.period for group in panel.groups])[panel.group_codes]
    seasons = ranges(np.zeros_like(periods), panel.lengths) % periods.repeat(panel.lengths)
    seasons += offsets_of(periods)[:-1].repeat(panel.lengths)
    regular = (np.bincount(seasons, has_row) == 0) & (np.bincount(seasons) >= 3)
    absent &= ~regular[seasons]
    counts, totals, stretches, ones = (
        np.add.reduceat(marks, panel.offsets[:-1], dtype=np.int64)
        for marks in (absent, ~closed, np.diff(absent, prepend=False) & absent, panel.values == 1)
    )
    shares = counts / totals.clip(1)
    # A slow item is as wrong among many fast ones.
    is_slow = (shares > 1 / 3) & (stretches > _FEW_ABSENT) & (ones > 0)
    if counts.sum() > _MOST_ABSENT * totals.sum() or is_slow.any():
        raise HarnessError(
            "Its values are whole numbers and never zero, and many times have no value: "
            f"{shares.max():.0%} of those of series {panel.ids[shares.argmax()]}. If nothing was "
            "sold or counted then, give --absent zero. If the values are unknown, give "
            "--absent missing."
        )


def _with_zeros(panel: Panel, has_row: Bools, stamps: Stamps) -> Panel:
    """Each series goes on to its group's last time: its last row is only its last sale."""
    ends = np.full(len(panel.groups), np.iinfo(np.int64).min)
    np.maximum.at(ends, panel.group_codes, panel.starts + (panel.lengths - 1) * panel.steps)
    if len(ends) == 1:  # The last rows of a wide table may be all blank.
        ends[0] = panel.calendars[0].ticks(stamps)[~panel.calendars[0].is_closed(stamps)].max()
    lengths = (ends[panel.group_codes] - panel.starts) // panel.steps + 1
    count = lengths.sum() - np.count_nonzero(has_row)
    if count and panel.covariates.known:
        raise HarnessError(
            "The covariates that are known in advance have values only where there was a sale, "
            "which would give the test values away. Add a row for every time, with a target of 0."
        )
    panel = replace(panel, values=np.where(has_row, panel.values, 0))
    note = f"{plural(count, 'time')} with no row read as zero"
    return replace(panel.resized(lengths, fill=0), notes=(*panel.notes, note))
