"""The driver's loop: keep the workers fed, and store what comes back."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from harness.data.outside import Entry
from harness.data.windows import Windows
from harness.engine import runners
from harness.engine.entrants import Entrant
from harness.engine.journal import Journal
from harness.engine.planner import PROBES, Assignment, Planner
from harness.engine.progress import Progress
from harness.engine.task import Report, Task
from harness.engine.work import NOT_RUN, Chunk, Outcome, Status
from harness.methods.contract import Covariates

# A task that takes this many times longer than intended hands back what it has.
_PATIENCE = 5.0
_OUTPUT_SHOWN = 600


def forecast_all(
    windows: Windows,
    entrants: Sequence[Entrant],
    status: dict[str, NDArray[np.int8]],
    journal: Journal,
    seed: int,
    resources: runners.Resources,
    progress: Progress,
) -> None:
    """Make and journal every forecast that `status` has as pending, short of giving up."""
    planner = Planner(windows, status)
    if not planner.remaining:
        return
    with_covariates = any("covariates" in entrant.method.supplied for entrant in entrants)
    in_flight: dict[int, Assignment] = {}
    tickets, failed = itertools.count(), 0
    with (
        progress.counting(planner.total),
        runners.start(resources, entrants, len(windows), progress) as runner,
    ):
        try:
            while planner.remaining:
                slots, most = runner.capacity()
                while len(in_flight) < most and (work := planner.next(slots)):
                    chunk = _cut(windows, work, seed, with_covariates)
                    seconds = max(_PATIENCE * work.seconds, 2.0)
                    in_flight[ticket := next(tickets)] = work
                    runner.submit(
                        ticket,
                        Task(runner.token, chunk, work.positions, seconds, resources.timeout),
                    )
                for ticket, report in runner.collect():
                    failed += _record(
                        in_flight.pop(ticket), report, windows, planner, journal, progress
                    )
                journal.flush_if_due()
                left = planner.seconds_left()
                progress.update(planner.total - planner.remaining, failed, left and left / slots)
        finally:
            journal.flush()


def _cut(windows: Windows, work: Assignment, seed: int, with_covariates: bool) -> Chunk:
    group, rows = work.lane.group, work.rows
    (names, known, columns), covariates = windows.panel.covariates, None
    if with_covariates and names:
        ahead = (windows.cuts[rows, None] + np.arange(group.horizon)).ravel()
        future = np.array([column[ahead] for column in columns[len(names) - known :]]).reshape(
            known, len(ahead)
        )
        past = np.column_stack([windows.histories(rows, column)[0] for column in columns])
        covariates = Covariates(past, future.T, names, names[len(names) - known :])
    ids, origins = windows.ids.take(rows).to_pylist(), windows.origins[rows].tolist()
    return Chunk(
        *windows.histories(rows),
        ids,
        origins,
        group.horizon,
        group.period,
        seed,
        np.array(windows.levels),
        covariates,
    )


def _record(
    work: Assignment,
    report: Report,
    windows: Windows,
    planner: Planner,
    journal: Journal,
    progress: Progress,
) -> int:
    """Returns the number of failures."""
    failures = 0
    for label, outcome in report.outcomes.items():
        done = np.flatnonzero(outcome.status != Status.PENDING)
        rows, outcome = work.rows[work.positions[label][done]], outcome[done]
        journal.add(label, rows, outcome)
        failed = np.flatnonzero(outcome.status >= Status.ERROR)
        failures += len(failed)
        if len(failed):
            series, message = windows.ids[rows[failed[0]]], outcome.notes[failed[0]]
            progress.say(f"{label} failed on series {series}:\n{message}", once=("failed", label))
        if planner.record(work, label, rows, outcome.status, report.seconds[label]) and len(failed):
            progress.say(
                f"Giving up {label} on {work.lane.group.name}: "
                f"it failed on all {PROBES} series tried."
            )
    planner.finish(work)
    if report.output.strip():
        progress.say(
            f"A method printed:\n{report.output[:_OUTPUT_SHOWN].rstrip()}\n"
            "No more is shown; --workers 0 shows everything.",
            once="output",
        )
    return failures


def outcome_of(entry: Entry, windows: Windows) -> Outcome:
    """Forecasts made elsewhere, held to the same rules: all of a group, or none of it."""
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
            spread = outcome.values[rows, : group.horizon, 1:] = entry.quantiles[
                rows, : group.horizon
            ]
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


def settle(outcome: Outcome, windows: Windows) -> None:
    """Give a status to the windows given up, and check each claim to stay out of a group."""
    for group, rows in windows.by_group():
        status, notes = outcome.status[rows], outcome.notes[rows]
        pending, out = status == Status.PENDING, status == Status.NOT_ENTERED
        if (pending | out).all():
            status[:], notes[:] = Status.NOT_ENTERED, notes[out.argmax()]
            continue
        status[pending | out] = Status.ERROR
        notes[pending] = (
            f"{NOT_RUN}: the method failed on all {PROBES} series tried in {group.name}."
        )
        notes[out] = (
            f"NotEntered was raised for only some series of {group.name}; it must be all or none."
        )
