"""Reading the tables of a finished run."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from harness.arrays import Floats, Ints
from harness.contract.forecast import Forecasts, Status
from harness.data.windows import Windows
from harness.errors import HarnessError
from harness.store import tables
from harness.store.folder import BASELINE_SCORES, FAILURES, MANIFEST, SCORES, SERIES, Folder
from harness.store.manifest import Manifest

_HELD_BYTES = 64 << 20
_NOTES = {SCORES: "model", BASELINE_SCORES: "model", FAILURES: "message"}


class Snapshot:
    """The folder as `manifest` describes it, or an error if a later run has changed it since."""

    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        self._held: dict[str, pa.Buffer] = {}
        self._notes: list[tuple[pa.Table, Ints, Ints]] = []
        self._lock = threading.Lock()

    def hold(self) -> None:
        """Take the small files into memory, to outlast changes to the folder."""
        present = [
            name for name in self.folder.files_of(self.manifest) if self.folder.file(name).exists()
        ]
        sizes = {name: self.folder.file(name).stat().st_size for name in present}
        room = _HELD_BYTES
        for name in sorted(sizes, key=sizes.__getitem__):
            if (room := room - sizes[name]) > 0:
                # In Arrow's own memory: its threads may let go of it after Python has shut down.
                with self.open(name) as path, pa.OSFile(str(path)) as file:
                    self._held[name] = file.read_buffer()

    @contextmanager
    def open(self, name: str) -> Iterator[Any]:
        """Something that pyarrow can read the file from."""
        path = self.folder.file(name)
        try:
            if name in self._held:
                yield pa.BufferReader(self._held[name])
                return
            self._check_unchanged()
            yield path
            self._check_unchanged()
        except HarnessError:
            raise
        except (OSError, ValueError, KeyError, IndexError) as error:
            raise HarnessError(
                f"{path} is missing or damaged ({error}). Restore it, remove its method with "
                "--drop, or start the run afresh with --overwrite."
            ) from error

    def _check_unchanged(self) -> None:
        self.folder.settle()
        now = json.loads((self.folder.path / MANIFEST).read_bytes())
        if now["revision"] != self.manifest.revision:
            raise HarnessError(f"Another run has changed {self.folder.path}. Load it again.")

    def windows(self, values: bool) -> Windows:
        data = self.manifest.data
        with self.open(SERIES) as source:
            windows = tables.read_series(source, data.name, tuple(data.groups), values)
        return replace(windows, levels=tuple(self.manifest.protocol.quantiles))

    def need_forecasts(self) -> None:
        if self.manifest.protocol.scores_only:
            raise HarnessError(
                f"That needs forecasts, and {self.folder.path} keeps only their scores: "
                f"{', '.join(self.manifest.scoring.best)}, over the whole horizon."
            )

    def values(self, label: str, windows: Windows) -> Floats:
        """A method's point forecasts and quantiles, in the windows' shape."""
        self.need_forecasts()
        with self.open(self.manifest.methods[label].file) as source:
            return tables.read_forecasts(source, windows)

    def rows_by_method(
        self, name: str, windows: Windows, columns: list[str]
    ) -> tuple[pa.Table, Ints, Ints]:
        """A table's columns, with each row's method (a position in the manifest) and window."""
        with self.open(name) as source:
            table = tables.read(source, ["method", "unique_id", "origin", *columns])
            methods = tables.positions_in(table["method"], list(self.manifest.methods))
            return table, methods, tables.find_rows(table, windows)

    def forecasts(self, label: str, windows: Windows) -> Forecasts:
        """A method's values with their statuses and notes, put back together from the tables.

        If the run keeps scores only, those take the place of the steps.
        """
        metrics = [*self.manifest.scoring.best] if self.manifest.protocol.scores_only else []
        with self._lock:
            self._notes = self._notes or [
                self.rows_by_method(
                    name, windows, ["status", note, *(() if name == FAILURES else metrics)]
                )
                for name, note in _NOTES.items()
            ]
        record, found = self.manifest.methods[label], Forecasts.blank((len(windows), 0))
        blank = np.full((len(windows), len(metrics), 1), np.nan)
        found.values = blank if metrics else self.values(label, windows)
        for table, methods, rows in self._notes:
            own = np.flatnonzero(methods == list(self.manifest.methods).index(label))
            part = table.select([3, 4]).take(own)
            found.status[rows[own]] = tables.positions_in(part["status"], tables.STATUSES)
            found.notes[rows[own]] = part.column(1).cast(pa.string()).to_numpy()
            for k, name in enumerate(table.column_names[5:]):
                found.values[rows[own], k, 0] = table[name].to_numpy()[own]
        blank[found.status != Status.OK] = np.nan  # a failure may have had a substitute's scores
        for group, block in windows.by_group():
            found.cpu_seconds[block] = record.cpu_seconds[group.name] / (block.stop - block.start)
            if group.name in record.not_entered:
                found.notes[block] = record.not_entered[group.name]
            whole = ~np.isnan(found.values[block, : group.horizon, 0]).any(axis=1)
            if not metrics and (whole != (found.status[block] == Status.OK)).any():
                with self.open(record.file):
                    raise ValueError(f"it does not agree with {SCORES}")
        return found
