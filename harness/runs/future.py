"""Forecasts of the real future: beyond the end of the data, with nothing to score."""

import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from harness.arrays import Ints
from harness.contract.forecast import Forecasts, Status
from harness.contract.method import Method
from harness.data import export
from harness.data.panel import Panel
from harness.data.protocol import Protocol, groups_under
from harness.data.windows import Windows
from harness.engine.dispatch import Job
from harness.engine.session import Session
from harness.engine.training import Schedule
from harness.errors import HarnessError, plural, some
from harness.report.notes import gist
from harness.store.folder import Folder
from harness.store.manifest import Data, Manifest, Record
from harness.store.settling import settle
from harness.store.snapshot import Snapshot
from harness.store.store import Store
from harness.store.tables import forecast_columns

OPTIONS = ("horizon", "period", "quantiles", "seed", "window", "targets", "train_on", "unbounded")


def windows_after(panel: Panel, protocol: Protocol) -> Windows:
    """One window for each series that has a value, at the end of its data."""
    origins, rows_ahead = panel.present, np.zeros(len(panel.groups), np.int64)
    np.maximum.at(rows_ahead, panel.group_codes, panel.lengths - origins)
    groups = tuple(
        replace(group, horizon=group.horizon or rows)
        for group, rows in zip(panel.groups, rows_ahead.tolist(), strict=True)
    )
    if not (protocol.horizon or all(group.horizon for group in groups)):
        raise HarnessError(f"Say how many steps of {panel.name} to forecast, with --horizon.")
    panel = replace(
        panel, groups=groups_under(replace(panel, groups=groups), protocol), has_split=True
    )
    if panel.covariates.known:  # A series that ends early has its own rows of the future.
        origins = np.where(origins + panel.horizons <= panel.lengths, origins, panel.last_values)
    wanted = (panel.last_values > 0) & protocol.are_targets(panel)
    series, panel = np.flatnonzero(wanted), panel.resized(origins + panel.horizons)
    if not len(series):
        raise HarnessError(f"No series of {panel.name} has a value to forecast from.")
    spans = np.full_like(series, protocol.window) if protocol.window else None
    about = tuple(protocol.quantiles), origins, bool(protocol.targets)
    windows = Windows(panel, series, origins[series], np.ones_like(series), spans, *about)
    _check_covariates(windows)
    return windows.only(windows.observed[0] > 0)


def _check_covariates(windows: Windows) -> None:
    names, known, columns = windows.panel.covariates
    for name, column in list(zip(names, columns, strict=True))[len(names) - known :]:
        counted = replace(windows, panel=replace(windows.panel, values=column))
        if len(
            short := np.flatnonzero(counted.observed[1] < windows.panel.horizons[windows.series])
        ):
            raise HarnessError(
                f"{name!r} is known in advance, but it has no value at some step ahead for "
                f"{some(windows.ids.take(short[:5]).to_pylist(), len(short))}. Add a row for each "
                "step, with a blank target, or give a shorter --horizon."
            )


def forecast(
    windows: Windows, method: Method, protocol: Protocol, elsewhere: Panel | None, session: Session
) -> Forecasts:
    """The engine needs a store, so it gets one in a temporary folder."""
    methods = {each.label: each for each in (*method.all_members(), method)}
    data = Data(windows.panel.name, "", len(windows), [*windows.panel.groups], [], {}, 0)
    with tempfile.TemporaryDirectory(prefix="harness-") as scratch:
        store = Store(Snapshot(Folder(Path(scratch)), Manifest(data, protocol, {})), windows)
        for label in methods:
            store.open(Record(label), resume=False)
        lineup = session.expect(windows, methods, session.progress)
        (schedule := Schedule(windows, None, elsewhere)).check(methods.values())
        job = Job(session, lineup, store, windows, {method.label: method}, schedule)
        session.complete(job.complete())
        return settle(store.read(method.label, windows), windows, method.panel)


def as_table(windows: Windows, label: str, forecasts: Forecasts) -> tuple[pa.Table, dict[str, str]]:
    """The forecasts, and by id the message of each failure. Those series keep their rows, blank."""
    failed: Ints = np.flatnonzero(forecasts.status != Status.OK)
    ids = windows.ids.take(failed).to_pylist()
    if len(failed):
        message = (
            f"{label} gave no forecast for {plural(len(failed), 'series')} ({some(ids)}). "
            f"For {ids[0]}: {gist(forecasts.notes[failed[0]])}"
        )
        if len(failed) == len(windows):
            raise HarnessError(message)
        warnings.warn(message, stacklevel=3)
    steps = np.arange(windows.longest_horizon) < windows.panel.horizons[windows.series, None]
    values = forecasts.values[steps]
    if values[:, 1:].size and np.isnan(values[:, 1:]).all():
        raise HarnessError(
            f"{label} gives no quantiles. Leave them out. If it forecasts each series by itself, "
            "conformal(method=...) adds them."
        )
    table = export.table(windows, future=True).select(["unique_id", "ds"])
    for name, column in zip(forecast_columns(windows.levels), values.T, strict=True):
        table = table.append_column(name, pa.array(column, from_pandas=True))
    return table, dict(zip(ids, forecasts.notes[failed].tolist(), strict=True))
