"""Where each series is cut last: at one time for all, or counting back from its own end.

With own ends, a series that stops early is tested on times that its siblings are trained on. A
total minus those siblings would then give away its test values. So series that share a clock share
a cutoff, unless their split is official.
"""

import re
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from harness.arrays import Bools, Ints
from harness.data.calendar import Calendar
from harness.data.panel import Panel
from harness.data.windows import Windows
from harness.errors import HarnessError

EACH = "each"


class Cutoffs(NamedTuple):
    origins: Ints  # for each series: its values up to the cutoff, were it long enough
    shared: str | None  # the common cutoff, unless every series is cut as its own end says


def last_origins(panel: Panel, scored: Bools, held_out: Ints, cutoff: str | None) -> Cutoffs:
    """`held_out` is the length of each series' test part."""
    own = panel.lengths - held_out
    if cutoff == EACH or (cutoff is None and (panel.has_split or not has_clock(panel))):
        return Cutoffs(own, None)
    origins, moved = own.copy(), []
    for code, calendar in enumerate(panel.calendars):
        series = np.flatnonzero(panel.group_codes == code)
        ticks = (panel.starts + (own - 1) * calendar.step)[series]
        tick = _tick_of(cutoff, panel, calendar) if cutoff else _majority(ticks[scored[series]])
        if tick is not None:
            origins[series] = (tick - panel.starts[series]) // calendar.step + 1
            if (origins != own)[series[scored[series]]].any():
                moved.append(_text(calendar.stamps(np.array([tick]))[0]))
    return Cutoffs(origins, ", ".join(dict.fromkeys(moved)) or None)


def refuse_leak(windows: Windows) -> None:
    """Refuse to hand out training data that reach into another series' test period."""
    panel = windows.panel
    if panel.has_split or not panel.has_times:
        return
    if not has_clock(panel) and _majority(windows.origins) is None:
        return  # The numbers only count each series' values.
    lasts, firsts = [], []
    for code, calendar in enumerate(panel.calendars):
        rows = windows.group_codes == code
        if rows.any():
            ticks = panel.starts[windows.series[rows]] + windows.origins[rows] * calendar.step
            lasts.append(calendar.stamps(ticks.max(keepdims=True) - calendar.step)[0])
            firsts.append(calendar.stamps(ticks.min(keepdims=True))[0])
    if max(lasts) >= min(firsts):
        raise HarnessError(
            f"The series of {panel.name} end at different times. One would be tested from "
            f"{_text(min(firsts))}, while the training data of another go on to {_text(max(lasts))}"
            ", and could give its test values away. Name the last training time for all with "
            "--cutoff, or give --cutoff each if the series are unrelated."
        )


def as_text(cutoff: Any) -> str:
    return cutoff.strip() if isinstance(cutoff, str) else _text(cutoff)


def has_clock(panel: Panel) -> bool:
    """Numbers that all start at 0, or all at 1, may only count each series' values."""
    are_counts = not np.ptp(panel.starts) and panel.starts[0] in (0, 1)
    return panel.calendars[0].is_dated or (panel.has_times and not are_counts)


def _majority(ticks: Ints) -> int | None:
    values, counts = np.unique(ticks, return_counts=True)
    return int(values[counts.argmax()]) if 2 * counts.max(initial=0) > len(ticks) else None


def _tick_of(cutoff: str, panel: Panel, calendar: Calendar) -> int:
    """The last tick at or before the cutoff. A day, month, quarter or year counts whole."""
    if not panel.has_times:
        raise HarnessError(f"{panel.name} has no times, so no --cutoff {cutoff}. Leave it out.")
    try:
        if not calendar.is_dated:
            return int(cutoff)
        if not re.match(r"\d{4}($|-|Q)", cutoff):
            raise ValueError(cutoff)
        end = pd.Timestamp(cutoff) if ":" in cutoff else pd.Period(cutoff).end_time
        moment = end.to_datetime64().astype("M8[us]")
    except ValueError:
        example = "a date such as 2024-06-30 or 2024-06" if calendar.is_dated else "a whole number"
        raise HarnessError(f"--cutoff must be {example}, or {EACH}; got {cutoff!r}.") from None
    if len({(each.unit, each.step) for each in panel.calendars}) > 1:
        moment = before_open_period(moment, calendar)
    return calendar.tick_by(moment)


def before_open_period(moment: np.datetime64, calendar: Calendar) -> np.datetime64:
    """A quarter's total would give away its later months, so a period must be over to count."""
    after = moment + np.timedelta64(1, "us")
    if calendar.unit == "month":
        month = after.astype("M8[M]")
        start = month - np.timedelta64(int(month.astype(np.int64)) % calendar.step, "M")
        return start - np.timedelta64(1, "us")
    if calendar.unit == "microsecond":
        return after - np.timedelta64(calendar.step, "us")
    return after - np.timedelta64(calendar.step * (7 if calendar.unit == "week" else 1), "D")


def _text(stamp: Any) -> str:
    return re.sub(r"[T ]00:00:00$", "", re.sub(r"\.0+$", "", str(stamp)))
