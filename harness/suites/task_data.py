"""A task's data: where they are, how they are read, and where they are cut."""

from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.csv

from harness.data import readers, sources
from harness.data.calendar import Calendar
from harness.data.downloads import Remote, homes
from harness.data.hub import HubData
from harness.data.panel import ALL, Group, Panel, offsets_of, ranges
from harness.data.protocol import Protocol
from harness.data.readers import lists
from harness.data.readers.options import Reading
from harness.errors import HarnessError, no_file
from harness.suites.definition import Task
from harness.workspace.identity import digest


def is_at_hand(task: Task) -> bool:
    if task.data is not None:
        return all(remote.at_hand for remote in sources.remotes(task.data, entrants=False))
    if _in_mirror(task):
        return True
    if task.hub and task.path:
        return bool(HubData(task.hub, task.path).at_hand())
    return Path(task.path).exists() if task.path else _remote(task).at_hand


def fetch(task: Task) -> list[Path]:
    """Its files, which are downloaded if need be."""
    if task.data is not None:
        return [remote.fetch() for remote in sources.remotes(task.data, entrants=False)]
    if found := _in_mirror(task):
        return found
    if task.hub and task.path:
        return HubData(task.hub, task.path, task.revision).fetch()
    if task.path and not Path(task.path).exists():
        raise no_file(Path(task.path))
    return [Path(task.path) if task.path else _remote(task).fetch()]


def _in_mirror(task: Task) -> list[Path]:
    places = (home / task.mirror_path for home in homes() if task.mirror_path)
    return [path for path in places if path.is_file()][:1]


def _remote(task: Task) -> Remote:
    assert task.url
    folder = PurePosixPath(task.mirror_path).parent if task.mirror_path else digest(task.url)
    return Remote(f"{folder}/{PurePosixPath(urlsplit(task.url).path).name}", task.url, task.sha256)


class Loader:
    """It keeps the latest file, because tasks that share one are usually neighbours."""

    def __init__(self) -> None:
        self._latest: tuple[Any, Panel] | None = None

    def load(self, task: Task, protocol: Protocol) -> tuple[Panel, Protocol]:
        """The task's series, and the command's `protocol` with the task's origins added."""
        if isinstance(task.data, Panel):
            return task.data, protocol
        key = task.data, task.hub, task.path, task.url, task.matrix, task.reading
        if self._latest is None or self._latest[0] != key:
            self._latest = key, _read(task)
        panel = self._latest[1]
        own = {k: value for k in ("horizon", "period", "mase_lag") if (value := getattr(task, k))}
        panel = replace(
            panel,
            name=task.name,
            groups=tuple(replace(group, **own) for group in panel.groups),
            has_split=panel.has_split or bool(task.cutoff),
        )
        if not (horizon := min(group.horizon for group in panel.groups)):
            raise HarnessError("Its data have no test part of their own. Give it a horizon.")
        origins, stride = task.origins, task.stride
        if task.length:
            panel = panel.take(np.arange(len(panel)), panel.lengths.clip(max=task.length))
        if task.train:
            panel = _standardised(panel, _count(task.train, panel))
        if task.test:
            origins, stride = _count(task.test, panel) - horizon + 1, 1
            if origins < 1:
                raise HarnessError(
                    f"Its test part must have at least the horizon's {horizon} values."
                )
        if task.first_cutoff:
            panel = _ending_after(panel, task.first_cutoff, origins or 1, stride or horizon)
        cuts: Any = {"origins": origins, "stride": stride, "min_history": task.min_history}
        return panel, replace(protocol, **cuts, back=task.back or None)


def _read(task: Task) -> Panel:
    if task.data is not None:
        return sources.load(task.data, task.reading)
    first, *others = fetch(task)
    if task.matrix:
        with readers.naming(first):
            return _matrix(first)
    return readers.read(first.parent if others else first, Reading.of(task.reading))


def _matrix(path: Path) -> Panel:
    """A series for each column of numbers, by position: a repeated date stays a row of its own."""
    options = pyarrow.csv.ReadOptions(
        encoding="latin-1", autogenerate_column_names=".txt" in path.suffixes
    )
    table = pyarrow.csv.read_csv(path, options)
    columns = dict(zip(table.column_names, table.columns, strict=True))
    calendar, starts, note = Calendar(), np.ones(1, np.int64), "without dates"
    if (dates := columns.pop("date", None)) and pa.types.is_temporal(dates.type):
        calendar, starts, note = lists.regular(lists.as_dates(dates), np.array([len(table)]))
    count = len(columns)
    return Panel(
        path.name,
        (Group(ALL, 0, calendar.period, 0),),
        pa.array(list(columns)),
        pa.nulls(count, pa.string()),
        np.zeros(count, np.int64),
        np.concatenate([column.cast(pa.float64()).to_numpy() for column in columns.values()]),
        offsets_of([len(table)] * count),
        (calendar,),
        starts.repeat(count),
        notes=(f"a column per series; {note}",),
    )


def _count(size: float, panel: Panel) -> int:
    return int(size if size >= 1 else size * panel.lengths.min())


def _standardised(panel: Panel, count: int) -> Panel:
    training = [y[:count] for y in np.split(panel.values, panel.offsets[1:-1])]
    means, spreads = np.array([(np.nanmean(y), np.nanstd(y) or 1.0) for y in training]).T
    values = (panel.values - means.repeat(panel.lengths)) / spreads.repeat(panel.lengths)
    note = f"standardised by the mean and standard deviation of the first {count:,} values"
    return replace(panel, values=values, notes=(*panel.notes, note))


def _ending_after(panel: Panel, first_cutoff: str, origins: int, stride: int) -> Panel:
    """Make every series end with the last test window. As in fev, only whole windows count."""
    if not panel.calendars[0].is_dated or len(panel.groups) > 1:
        raise HarnessError("first_cutoff needs data with even dates, in one group.")
    calendar, horizon = panel.calendars[0], panel.groups[0].horizon
    tick = calendar.tick_by(np.datetime64(first_cutoff, "us"))
    first = (tick - panel.starts) // calendar.step + 1
    ends = first + (origins - 1) * stride + horizon
    whole = ((panel.lengths - first - horizon) // stride + 1).clip(0, origins)
    kept = np.where(whole, first + (whole - 1) * stride + horizon, first).clip(0, panel.lengths)
    begun = np.flatnonzero(ends > 0)
    panel, kept = panel.take(begun).resized(ends[begun]), kept[begun]
    panel.values[ranges(panel.offsets[:-1] + kept, panel.lengths - kept)] = np.nan
    return replace(panel, has_split=True)


def before_test(panel: Panel, protocol: Protocol) -> Protocol:
    """The protocol of validation windows that end where those of `protocol` begin.

    It has fewer origins if need be, so that the earliest keeps half of the training values.
    """
    if protocol.windows:
        raise HarnessError("Listed windows leave no place for validation. Use origins instead.")
    horizon = protocol.horizon or int(panel.horizons.max())
    count, stride = protocol.origins or 1, protocol.stride or horizon
    back = (protocol.back or 0) + (count - 1) * stride
    if protocol.validate:
        back += horizon + (count - 1) * stride
    training = int(np.median(panel.lengths)) - horizon - back
    fewer = int(np.clip((training // 2 - horizon) // stride + 1, 1, count))
    return replace(protocol, validate=True, origins=fewer, back=back - (fewer - 1) * stride or None)
