"""One store of forecasts, by method and window. Runs, resumes, members and baselines share it.

A method's forecasts are in its parts, or in the run's tables, or both. The two count as one only
if they come from the same attempt.
"""

import uuid
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from harness.arrays import Floats, Ints
from harness.contract.forecast import Forecasts, Status, timeout_message
from harness.data.windows import Windows
from harness.files import file_digest
from harness.store import models
from harness.store.keys import keys_of, match
from harness.store.manifest import Record
from harness.store.parts import Part, Parts
from harness.store.snapshot import Snapshot

# Scores have keys of their own, because a combination needs its members' forecasts beside them.
_SCORE_KEYS = -(2**62)

type Condense = Callable[[Ints, Floats], Floats]  # rows and their forecasts -> their scores


class Store:
    def __init__(
        self,
        snapshot: Snapshot,
        windows: Windows,
        timeout: float | None = None,
        condense: Condense | None = None,
    ) -> None:
        """`windows` are the run's own, and `timeout` is this command's.

        With `condense`, the run keeps scores only: a column of them takes the place of the steps.
        """
        self._condense = condense
        self.snapshot, self.windows, self._timeout = snapshot, windows, timeout
        self.finished = snapshot.manifest.methods  # those in the tables
        self.parts = Parts(snapshot.folder.parts)
        self.opened: dict[str, Record] = {}
        self._interrupted = set(self.unfinished())
        self._trusted: set[tuple[str, str]] = set()  # the models that may be unpickled

    def unfinished(self) -> dict[str, Record]:
        """The methods that a command has entered, and not yet brought into the tables."""
        return {label: record for label, record in self.parts.records.items() if record.entered}

    def discard(self, label: str) -> None:
        """A method's unfinished work."""
        self.parts.discard(label)
        self._interrupted.discard(label)

    def open(self, record: Record, resume: bool) -> str | None:
        """Go on with a method's stored forecasts if they still hold. If not, discard any parts and
        return the reason. Its old tables stay until the new ones are complete."""
        label, begun = record.label, self.parts.records.get(record.label)
        old = begun or self.finished.get(label)
        reason = _why_not(record, old, resume)
        self.opened[label] = record
        if old and not reason:
            record.attempt, record.files_read, record.fits = (
                old.attempt,
                old.files_read,
                {**old.fits},
            )
            if resume:
                self._trusted |= {(label, name) for name in old.fits}
            # Serving as a member does not end a method's own unfinished work.
            record.entered |= bool(begun and begun.entered)
            return None
        # At once, so that no interruption can leave the old forecasts to be trusted.
        record.attempt = uuid.uuid4().hex
        self.parts.discard(label)
        self.parts.save(record)
        return reason

    def is_complete(self, label: str) -> bool:
        """Whether the tables already hold all that could be made of an opened method."""
        old, new = self._in_tables(label), self.opened[label]
        is_whole = old and not old.failures and old.entered == new.entered
        return bool(is_whole) and label not in self._interrupted

    def read(self, label: str, windows: Windows) -> Forecasts:
        """What is known of those windows. The rest are pending.

        So are the failures of earlier commands, because the cause may have been outside the method.
        """
        n_metrics = len(self.snapshot.manifest.scoring.best)
        shape = (len(windows), n_metrics, 1) if self._as_scores(windows) else windows.shape
        found, keys = Forecasts.blank(shape), self._keys(windows)
        if self._in_tables(label):
            in_tables = self.snapshot.forecasts(label, self.windows)
            self._merge(Part(self._keys(self.windows), in_tables, False), found, keys, False)
        for part in self.parts.read(label):
            if part.forecasts.values.shape[2] >= shape[2]:  # backtests have no quantiles
                self._merge(part, found, keys, label in self._interrupted)
        return found

    def add(self, label: str, windows: Windows, rows: Ints, forecasts: Forecasts) -> None:
        if self.parts.records.get(label) is not self.opened[label]:
            self._save(label)
        if len(rows):
            if self._condense and self._as_scores(windows):
                forecasts = replace(forecasts, values=self._condense(rows, forecasts.values))
            self.parts.add(label, self._keys(windows, rows), forecasts)

    def model_path(self, label: str, name: str) -> Path:
        return models.path_of(self.snapshot.folder.path, self.opened[label], name)

    def has_model(self, label: str, name: str) -> bool:
        """Unpickling can run code. So without --resume, only this command's own models count."""
        return (label, name) in self._trusted and self.model_path(label, name).exists()

    def add_model(self, label: str, name: str, content: bytes, about: dict[str, Any]) -> None:
        self.opened[label].fits[name] = about
        self._save(label)
        models.write(self.model_path(label, name), content)
        self._trusted.add((label, name))

    def note_files(self, label: str, read: Mapping[str, str]) -> None:
        """Before adding the forecasts that came from reading them."""
        record, here = self.opened[label], Path.cwd()
        known = dict(record.files_read)
        for name, digest in read.items():
            path = str(Path(name).relative_to(here)) if Path(name).is_relative_to(here) else name
            known[path] = digest if known.get(path, digest) == digest else "varied"
        if known != record.files_read:
            record.files_read = known
            self._save(label)

    def _as_scores(self, windows: Windows) -> bool:
        return bool(self._condense) and windows is self.windows

    def _keys(self, windows: Windows, rows: Ints | slice = slice(None)) -> Ints:
        return keys_of(windows, rows) + (_SCORE_KEYS if self._as_scores(windows) else 0)

    def _save(self, label: str) -> None:
        if label not in self.parts.records:
            self.parts.discard(label)  # any parts that an interrupted discard has left
        self.parts.save(self.opened[label])

    def _in_tables(self, label: str) -> Record | None:
        old = self.finished.get(label)
        holds = old and old.attempt == self.opened[label].attempt
        is_there = old and (self._condense or self.snapshot.folder.file(old.file).exists())
        return old if holds and is_there else None

    def _merge(self, part: Part, found: Forecasts, keys: Ints, keep_timeouts: bool) -> None:
        present, rows = match(part.keys, keys)
        status = part.forecasts.status[present]
        holds = np.full(len(rows), part.is_new) | (status < Status.ERROR)
        if keep_timeouts and self._timeout:  # it would only use up the same limit again
            holds |= part.forecasts.notes[present] == timeout_message(self._timeout)
        holds &= found.status[rows] != Status.OK
        if holds.any():
            found[rows[holds]] = part.forecasts[present[holds]]


def _why_not(record: Record, old: Record | None, resume: bool) -> str | None:
    """Why nothing stored can be used, if so."""
    if old is None:
        return "its forecasts are not there"
    if record.code is None:
        return "it cannot be pickled, so there is no telling whether it has changed"
    for name, version in record.versions.items():
        if old.versions.get(name, version) != version:
            return f"{name} was {old.versions[name]} and is now {version}"
    if record.spec != old.spec:
        return f"it stood for {old.spec or old.label}"
    if record.code != old.code:
        return "its code, or a value that it uses, has changed, or the harness has"
    for path, digest in old.files_read.items():
        if file_digest(Path(path)) != digest:
            return f"it reads {path}, which has changed"
    if not (record.built_in or resume):
        return "it may depend on something that we cannot see (--resume reuses its forecasts)"
    return None
