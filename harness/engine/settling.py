"""Holding a finished outcome, made here or elsewhere, to the rule: all of a group, or none."""

import numpy as np

from harness.data.outside import Entry
from harness.data.windows import Windows
from harness.engine.planner import PROBES
from harness.engine.work import NOT_RUN, Outcome, Status


def outcome_of(entry: Entry, windows: Windows) -> Outcome:
    """Of forecasts made elsewhere."""
    outcome = Outcome.blank(windows.shape, Status.OK)
    for group, rows in windows.by_group():
        point = outcome.values[rows, : group.horizon, 0] = entry.point[rows, : group.horizon]
        if (missing := np.isnan(point)).all():
            outcome.status[rows] = Status.NOT_ENTERED
            continue
        faults = {
            row: "has no forecast for this series"
            + f" at step {missing[row].argmax() + 1}" * (not missing[row].all())
            for row in np.flatnonzero(missing.any(axis=1))
        }
        if entry.quantiles is not None and not np.isnan(entry.quantiles[rows]).all():
            spread = entry.quantiles[rows, : group.horizon]
            outcome.values[rows, : group.horizon, 1:] = spread
            bad = np.isnan(spread).any(axis=(1, 2)) | (np.diff(spread) < 0).any(axis=(1, 2))
            faults = (
                dict.fromkeys(np.flatnonzero(bad), "has missing or crossing quantiles") | faults
            )
        for row, fault in faults.items():
            failed = Outcome.blank(
                (1, *windows.shape[1:]), Status.INVALID, f"{entry.label} {fault}."
            )
            outcome[np.array([rows.start + row])] = failed
    return outcome


def settle(outcome: Outcome, windows: Windows, panel: bool) -> None:
    """Give a status to the windows given up, and check each claim to stay out of a group.

    A `panel` method judges the whole group in each call, so one such claim is enough.
    """
    for group, rows in windows.by_group():
        status, notes = outcome.status[rows], outcome.notes[rows]
        pending, out = status == Status.PENDING, status == Status.NOT_ENTERED
        if (pending | out).all() or (panel and out.any()):
            outcome.values[rows] = np.nan
            status[:], notes[:] = Status.NOT_ENTERED, notes[out.argmax()]
            continue
        status[pending | out] = Status.ERROR
        notes[pending] = (
            f"{NOT_RUN}: the method failed on all {PROBES} series tried in {group.name}."
        )
        notes[out] = (
            f"NotEntered was raised for only some series of {group.name}; it must be all or none."
        )
