"""A run's next tables. They are written aside, and then made current all at once."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from harness.contract.forecast import Forecasts
from harness.data.outside import Entry
from harness.files import file_name
from harness.store import models, settling, tables
from harness.store.folder import SERIES
from harness.store.manifest import Manifest
from harness.store.store import Store


class Revision:
    def __init__(
        self, store: Store, manifest: Manifest, made: Collection[str], entries: Sequence[Entry]
    ) -> None:
        """The manifest's other methods, beyond those `made` and the `entries`, stay as they are."""
        self.manifest, self._store, self._made = manifest, store, made
        self._entries = {entry.label: entry for entry in entries}
        self._folder = store.snapshot.folder
        self.staged = self._folder.stage()

    def finish(self, label: str) -> Forecasts:
        """A method's forecasts. New ones also get their file, and their summary in the manifest."""
        store, record = self._store, self.manifest.methods[label]
        if label in self._entries:
            forecasts = settling.forecasts_of(self._entries[label], store.windows)
        elif label in self._made:
            forecasts = settling.settle(
                store.read(label, store.windows), store.windows, record.panel
            )
        else:
            return store.snapshot.forecasts(label, store.windows)
        record.summarise(forecasts, store.windows)
        if not self.manifest.protocol.scores_only:
            tables.write_forecasts(self.staged / record.file, label, forecasts, store.windows)
        return forecasts

    def write_series(self) -> None:
        if not self._folder.file(SERIES).exists():
            tables.write_series(self.staged / SERIES, self._store.windows)

    def commit(self) -> None:
        """Parts stay only for unfinished work and for members, whose backtests are in no table."""
        parts, records = self._store.parts, self.manifest.methods
        done = {*self._made, *self._entries, *filter(self._store.is_complete, self._store.opened)}
        unfinished = {k: r for k, r in self._store.unfinished().items() if k not in done}
        members = {m for record in (records | unfinished).values() for m in record.members}
        needless = parts.records.keys() - unfinished.keys() - members
        current = {record.file for record in records.values()}
        remove = [old.file for old in self._store.finished.values() if old.file not in current]
        parts.flush(needless)
        self._folder.commit(self.manifest, remove, finished=sorted(map(file_name, needless)))
        for label in (done & members).intersection(self._store.unfinished()):
            parts.save(replace(parts.records[label], entered=False))
        kept = (record for label, record in parts.records.items() if label not in needless)
        models.remove_others(self._folder.path, [*records.values(), *kept])
