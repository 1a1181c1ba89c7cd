"""Forecasts as they come in: a folder for each method, with its record and Parquet parts."""

import json
import shutil
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from harness.arrays import Ints
from harness.contract.forecast import Forecasts
from harness.files import file_name, replacing, write_json
from harness.store.manifest import Record, from_json

# Results wait in memory for this share of the time run so far, within these bounds. That is all
# that `kill -9` can cost, and a long run does not leave a file for every chunk.
_WAIT_SHARE, _LEAST_WAIT, _MOST_WAIT = 0.02, 0.25, 60.0
_MOST_WAITING = 1 << 23  # numbers
_MOST_KEPT = 1 << 23  # numbers that stay in memory once written, to save reading them back
_RECORD = "method.json"


class Part(NamedTuple):
    keys: Ints
    forecasts: Forecasts
    is_new: bool  # whether this command made it


class Parts:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        found = (json.loads(file.read_bytes()) for file in sorted(folder.glob(f"*/{_RECORD}")))
        self.records = {record["label"]: from_json(Record, record) for record in found}
        self._waiting: dict[tuple[str, tuple[int, ...]], list[Part]] = defaultdict(list)
        self._kept: dict[Path, Part] = {}
        self._n_waiting = self._n_kept = 0
        # Parts are numbered on from an earlier command's, so that a retry overrides a failure.
        self._number = max((int(part.stem) for part in folder.glob("*/*.parquet")), default=0)
        self._last_old = self._number
        self._began = self._flushed = time.monotonic()

    def has_work(self, label: str) -> bool:
        return any(self._home(label).glob("*.parquet"))

    def save(self, record: Record) -> None:
        self._home(record.label).mkdir(parents=True, exist_ok=True)
        write_json(self._home(record.label) / _RECORD, asdict(record))
        self.records[record.label] = record

    def discard(self, label: str) -> None:
        self.records.pop(label, None)
        if (home := self._home(label)).exists():
            (home / _RECORD).unlink(missing_ok=True)  # first: without it, the parts are ignored
            shutil.rmtree(home)

    def add(self, label: str, keys: Ints, forecasts: Forecasts) -> None:
        self._waiting[label, forecasts.values.shape[1:]].append(Part(keys, forecasts, True))
        self._n_waiting += forecasts.values.size

    def flush_if_due(self) -> None:
        now = time.monotonic()
        wait = min(max(_WAIT_SHARE * (now - self._began), _LEAST_WAIT), _MOST_WAIT)
        if now > self._flushed + wait or self._n_waiting > _MOST_WAITING:
            self.flush()

    def flush(self, needless: Collection[str] = ()) -> None:
        """Write what is waiting, except that of methods whose parts are about to be removed."""
        while self._waiting:
            (label, _), parts = self._waiting.popitem()
            if label in needless:
                continue
            forecasts = Forecasts.join([part.forecasts for part in parts])
            part = Part(np.concatenate([part.keys for part in parts]), forecasts, True)
            self._number += 1
            _write(path := self._home(label) / f"{self._number:09}.parquet", part)
            self._n_kept += forecasts.values.size
            if self._n_kept < _MOST_KEPT:
                self._kept[path] = part
        self._n_waiting, self._flushed = 0, time.monotonic()

    def read(self, label: str) -> Iterator[Part]:
        """The oldest first."""
        for path in sorted(self._home(label).glob("*.parquet")):
            try:
                yield self._kept.get(path) or _read(path, int(path.stem) > self._last_old)
            except OSError, pa.ArrowInvalid:
                if int(path.stem) > self._last_old:
                    raise
        for (own, _), parts in list(self._waiting.items()):
            if own == label:
                yield from parts

    def _home(self, label: str) -> Path:
        return self._folder / file_name(label)


def _write(path: Path, part: Part) -> None:
    values = part.forecasts.values
    steps = pa.FixedSizeListArray.from_arrays(values.ravel(), values[0].size)
    columns = {
        "key": part.keys,
        "values": steps,
        "status": part.forecasts.status,
        "note": pa.array(part.forecasts.notes, pa.string()),
        "cpu_seconds": part.forecasts.cpu_seconds,
    }
    # It is not synced: a part that a power cut spoils fails its checksum, and is made again.
    with replacing(path, durable=False) as temporary:
        pq.write_table(
            pa.table(columns, metadata={"horizon": str(values.shape[1])}),
            temporary,
            compression="none",
            use_dictionary=["note"],
            write_statistics=False,
            write_page_checksum=True,
        )


def _read(path: Path, is_new: bool) -> Part:
    with pq.ParquetFile(path, page_checksum_verification=True) as file:
        table = file.read(use_threads=False)
    values = table["values"].combine_chunks().flatten().to_numpy()
    values = values.reshape(len(table), int(table.schema.metadata[b"horizon"]), -1)
    rest = (table[name].to_numpy() for name in ("status", "note", "cpu_seconds"))
    return Part(table["key"].to_numpy(), Forecasts(values, *rest), is_new)
