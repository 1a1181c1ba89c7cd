"""The rule for finished forecasts, made here or elsewhere: all of a group, or none of it."""

import numpy as np

from harness.contract.forecast import NOT_RUN, PROBES, Forecasts, Status
from harness.data.outside import COMPETITION, Entry
from harness.data.windows import Windows


def forecasts_of(entry: Entry, windows: Windows) -> Forecasts:
    """Of forecasts made elsewhere."""
    found = Forecasts.blank(windows.shape, Status.OK)
    # A file may stay out of some groups. One with no forecast at all is a mistake.
    may_stay_out = entry.source == COMPETITION or not np.isnan(entry.point).all()
    for group, rows in windows.by_group():
        point = found.values[rows, : group.horizon, 0] = entry.point[rows, : group.horizon]
        if (missing := np.isnan(point)).all() and may_stay_out:
            found.status[rows] = Status.NOT_ENTERED
            continue
        faults = {}
        if entry.quantiles is not None and not np.isnan(entry.quantiles[rows]).all():
            spread = found.values[rows, : group.horizon, 1:] = entry.quantiles[
                rows, : group.horizon
            ]
            bad = np.isnan(spread).any(axis=(1, 2)) | (np.diff(spread) < 0).any(axis=(1, 2))
            faults = dict.fromkeys(np.flatnonzero(bad), "has missing or crossing quantiles")
        for row in np.flatnonzero(missing.any(axis=1)):
            step = "" if missing[row].all() else f" at step {missing[row].argmax() + 1}"
            faults[row] = f"has no forecast for this series{step}"
        for row, fault in faults.items():
            at = rows.start + row
            found.values[at], found.status[at] = np.nan, Status.INVALID
            found.notes[at] = f"{entry.label} {fault}."
    return found


def settle(forecasts: Forecasts, windows: Windows, panel: bool) -> Forecasts:
    """Give a status to the windows given up, and check each claim to stay out of a group.

    A `panel` method judges the whole group in each call, so one such claim is enough.
    """
    for group, rows in windows.by_group():
        status, notes = forecasts.status[rows], forecasts.notes[rows]
        pending, out = status == Status.PENDING, status == Status.NOT_ENTERED
        if (pending | out).all() or (panel and out.any()):
            forecasts.values[rows] = np.nan
            status[:], notes[:] = Status.NOT_ENTERED, notes[out.argmax()]
            continue
        status[pending | out] = Status.ERROR
        notes[pending] = (
            f"{NOT_RUN}: the method failed on all {PROBES} series tried in {group.name}."
        )
        notes[out] = (
            f"NotEntered was raised for only some series of {group.name}; it must be all or none."
        )
    return forecasts
